# Skaffold sets both.
images:
  gitServer: ""
  demo: ""
