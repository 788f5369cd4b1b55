# Your cluster. Fill in each empty setting that is not marked optional, and commit. No secret belongs here.
# Both charts read this after production.yaml, so any other value of theirs can go here too.
release:
  # The cluster's name in `kubectl config get-contexts`.
  context: ""
  # Such as registry.example.com/data. Each image is tagged with its commit.
  registry: ""
  # Optional, such as [linux/amd64]. Otherwise those of the cluster's nodes.
  platforms: []

site:
  # The UI's host name.
  host: ""
  # The namespaces from which the UI, and the metrics, may be reached.
  ingressNamespace: ""
  prometheusNamespace: ""

ingress:
  apiServer:
    ingressClassName: ""

dags:
  gitSync:
    # This repository's SSH address, such as git@git.example.com:data/pipelines.git.
    repo: ""
    # Its host's lines for known_hosts.
    knownHosts: ""

# Each such as s3://bucket/prefix. Retention deletes expired files there, so share neither with another deployment.
store:
  url: ""
taskLogs:
  url: ""

# Optional. Secrets for the registry, by name: for Airflow, and for the steps' image wherever it runs.
imagePullSecrets: []
steps:
  pullSecrets: []
  # A service account in the steps' namespace, such as one that is bound to a cloud role.
  serviceAccount: default
