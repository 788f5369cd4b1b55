image: postgres:17-trixie
# `make kind-up` creates both, so that they outlive this release.
existingClaim: postgres
existingSecret: postgres
resources:
  requests: { cpu: 50m, memory: 256Mi }
