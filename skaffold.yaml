apiVersion: skaffold/v4beta14
kind: Config
metadata:
  name: podsteps

build:
  tagPolicy: { inputDigest: {} }
  local: { concurrency: 2 }
  artifacts:
    - image: podsteps-airflow
      custom: { buildCommand: bash images/build.sh, dependencies: { command: bash images/build.sh files airflow } }
    - image: podsteps-demo
      custom: { buildCommand: bash images/build.sh, dependencies: { command: bash images/build.sh files demo } }
    - image: podsteps-git-server
      custom: { buildCommand: bash images/build.sh, dependencies: { command: bash images/build.sh files git-server } }
      # A saved file is copied to the git server and committed there, and git-sync delivers it to Airflow.
      sync:
        manual: [{ src: "**", dest: /srv/tree }]
        hooks:
          after: [{ container: { command: [git-server, commit] } }]
    # Step images. `podsteps images` rewrites this block.
    - image: podsteps-cocktails
      custom: { buildCommand: bash images/build.sh, dependencies: { command: bash images/build.sh files cocktails } }
    - image: podsteps-examples
      custom: { buildCommand: bash images/build.sh, dependencies: { command: bash images/build.sh files examples } }
    - image: podsteps-sales
      custom: { buildCommand: bash images/build.sh, dependencies: { command: bash images/build.sh files sales } }
    - image: podsteps-warehouse
      custom: { buildCommand: bash images/build.sh, dependencies: { command: bash images/build.sh files warehouse } }
    # End of step images.

deploy:
  kubeContext: kind-podsteps
  tolerateFailuresUntilDeadline: true
  statusCheckDeadlineSeconds: 900
  helm:
    flags:
      install: [--timeout=15m]
      upgrade: [--timeout=15m]
    hooks:
      before: [{ host: { command: [.venv/bin/podsteps, cluster, secrets] } }]
      after:
        - host:
            command: [echo, "Airflow is at http://localhost:8080. Log in as admin; `make password` prints the password."]
    releases:
      # First, so that a rebuilt step is in use while the others are still being checked.
      - name: podsteps
        namespace: airflow
        chartPath: charts/podsteps
        skipBuildDependencies: true
        setValueTemplates:
          # Step images. `podsteps images` rewrites this block.
          steps.images.cocktails: "{{.IMAGE_FULLY_QUALIFIED_podsteps_cocktails}}"
          steps.images.examples: "{{.IMAGE_FULLY_QUALIFIED_podsteps_examples}}"
          steps.images.sales: "{{.IMAGE_FULLY_QUALIFIED_podsteps_sales}}"
          steps.images.warehouse: "{{.IMAGE_FULLY_QUALIFIED_podsteps_warehouse}}"
          # End of step images.
      - name: dev
        namespace: airflow
        chartPath: charts/dev
        skipBuildDependencies: true
        setValueTemplates:
          images.gitServer: "{{.IMAGE_FULLY_QUALIFIED_podsteps_git_server}}"
          images.demo: "{{.IMAGE_FULLY_QUALIFIED_podsteps_demo}}"
      - name: postgres
        namespace: airflow
        chartPath: charts/postgres
        skipBuildDependencies: true
        wait: true
      - name: airflow
        namespace: airflow
        chartPath: .cache/airflow-1.22.0.tgz
        skipBuildDependencies: true
        valuesFiles: [values.yaml]
        setValueTemplates:
          defaultAirflowRepository: "{{.IMAGE_REPO_podsteps_airflow}}"
          defaultAirflowTag: "{{.IMAGE_TAG_podsteps_airflow}}"

portForward:
  - { resourceType: service, resourceName: airflow-api-server, namespace: airflow, port: 8080, localPort: 8080, address: 127.0.0.1 }

profiles:
  - name: single-pod
    patches:
      - { op: add, path: /deploy/helm/releases/0/valuesFiles, value: [k8s/single-pod.yaml] }
      - { op: add, path: /deploy/helm/releases/3/valuesFiles/-, value: k8s/single-pod.yaml }
  # `make release` uses this. Images and DAGs come from one commit, and kind's services are not deployed.
  - name: production
    patches:
      - { op: replace, path: /build/tagPolicy, value: { gitCommit: { variant: CommitSha } } }
      # The git server and the demo, then PostgreSQL and their release.
      - { op: remove, path: /build/artifacts/2 }
      - { op: remove, path: /build/artifacts/1 }
      - { op: remove, path: /deploy/helm/releases/2 }
      - { op: remove, path: /deploy/helm/releases/1 }
      - { op: remove, path: /deploy/helm/hooks }
      - { op: remove, path: /deploy/kubeContext }
      - { op: remove, path: /portForward }
      - { op: add, path: /deploy/helm/releases/0/valuesFiles, value: [k8s/production.yaml, k8s/site.yaml] }
      - { op: add, path: /deploy/helm/releases/1/valuesFiles, value: [values.yaml, k8s/production.yaml, k8s/site.yaml] }
      - { op: add, path: /deploy/helm/releases/1/setValueTemplates/dags.gitSync.ref, value: "{{.IMAGE_TAG_podsteps_airflow}}" }
      - { op: add, path: /deploy/helm/releases/1/setValueTemplates/dags.gitSync.branch, value: "{{.IMAGE_TAG_podsteps_airflow}}" }
