name: CI
on:
  push: { branches: [main] }
  pull_request:
permissions: { contents: read }

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: git fetch --quiet --unshallow # Not in projects.
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends prometheus # Not in projects.
      - run: make lint
      - run: make test

  smoke:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env: { SKAFFOLD_UPDATE_CHECK: "false" }
    steps:
      - uses: actions/checkout@v4
      # The runner has Docker, kind, kubectl and Helm.
      - name: Install Skaffold
        run: |
          sudo curl -fsSLo /usr/local/bin/skaffold https://storage.googleapis.com/skaffold/releases/v2.24.0/skaffold-linux-amd64
          sudo chmod +x /usr/local/bin/skaffold
          skaffold config set --global collect-metrics false
      - run: make smoke
      - if: failure()
        run: |
          kubectl --context kind-podsteps get pods --all-namespaces
          kubectl --context kind-podsteps --namespace airflow logs --selector tier=airflow --all-containers --tail 200 --prefix
