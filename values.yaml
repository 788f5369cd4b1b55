# Values for the official Airflow chart. Skaffold sets the image; k8s/ has what differs in production.
airflowVersion: 3.4.1
executor: KubernetesExecutor
enableServiceLinks: false

images:
  migrationsWaitTimeout: 600

# charts/postgres serves the database, and charts/podsteps grants narrower permissions than the chart would.
postgresql: { enabled: false }
statsd: { enabled: false }
redis: { enabled: false }
allowPodLaunching: false

securityContexts:
  pod: { runAsNonRoot: true, runAsUser: 50000, fsGroup: 0, fsGroupChangePolicy: OnRootMismatch, seccompProfile: { type: RuntimeDefault } }

dags:
  # Workers read the DAG processor's checkout. Without this each one clones the repository, as a multi-node cluster needs.
  persistence: { enabled: true, existingClaim: dags }
  gitSync:
    enabled: true
    repo: git://git-server/project.git
    branch: main
    ref: main
    subPath: dags
    period: 1s
    maxFailures: -1
    # A worker may still be reading the previous commit.
    env: [{ name: GITSYNC_STALE_WORKTREE_TIMEOUT, value: 10m }]
    startupProbe: { enabled: false }
    securityContexts:
      container: { runAsUser: 65533, allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }

logs:
  persistence: { enabled: true, existingClaim: logs }

env:
  - { name: PODSTEPS_LAUNCHER, value: pod }
  - { name: PODSTEPS_NAMESPACE, value: steps }
  # Otherwise the image's entrypoint waits for a database that workers cannot reach.
  - { name: CONNECTION_CHECK_MAX_COUNT, value: "0" }

config:
  core:
    # Each running task is a worker and a step, about 600 MB together. Six fit in 6 GB with all their steps.
    parallelism: 6
    # With Python's default, each child process would import Airflow again.
    mp_start_method: fork
  api:
    base_url: http://localhost:8080
  scheduler:
    scheduler_idle_sleep_time: 0.25
  dag_processor:
    # A changed file is parsed at the next refresh, so the others need not be parsed often.
    refresh_interval: 1
    min_file_process_interval: 600
  logging:
    # Otherwise each refresh prints three lines, which flood the output of `skaffold dev`.
    namespace_levels: airflow.dag_processing.manager=WARNING
  kubernetes_executor:
    worker_pods_creation_batch_size: 8
  workers:
    # Recording an asset event takes about 5 ms, and a replication has one for each table.
    execution_api_timeout: 120

# Airflow's own secrets exist before the chart does, so no upgrade changes them.
data: { metadataSecretName: airflow-keys }
fernetKeySecretName: airflow-keys
apiSecretKeySecretName: airflow-keys
jwtSecretName: airflow-keys

# The chart would pass these to workers too, which run DAG code. Only the components marked `trusted` get them.
enableBuiltInSecretEnvVars:
  AIRFLOW__CORE__FERNET_KEY: false
  AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: false
  AIRFLOW_CONN_AIRFLOW_DB: false
  AIRFLOW__API__SECRET_KEY: false

migrateDatabaseJob: &trusted
  env: &keys
    - { name: AIRFLOW__DATABASE__SQL_ALCHEMY_CONN_CMD, value: cat /run/airflow/connection }
    - { name: AIRFLOW__CORE__FERNET_KEY_CMD, value: cat /run/airflow/fernet-key }
    - { name: AIRFLOW__API__SECRET_KEY_CMD, value: cat /run/airflow/api-secret-key }
    - { name: AIRFLOW__SECRETS__BACKEND, value: airflow.secrets.local_filesystem.LocalFilesystemBackend }
    - { name: AIRFLOW__SECRETS__BACKEND_KWARGS, value: '{"connections_file_path": "/run/airflow/connections.json"}' }
  extraVolumeMounts: [{ name: keys, mountPath: /run/airflow, readOnly: true }]
  extraVolumes:
    - name: keys
      projected:
        sources: [{ secret: { name: airflow-keys } }, { secret: { name: airflow-connections } }]

createUserJob:
  <<: *trusted
  args:
    - bash
    - -c
    - >-
      exec airflow users create --role Admin --username admin --firstname Admin --lastname Admin
      --email admin@example.invalid --password="$(</run/airflow/admin-password)"
  # Only the chart's notes show this.
  defaultUser: { password: "(run make password)" }
  # On install only, so that a rebuilt step does not wait for it.
  useHelmHooks: false
  jobAnnotations:
    helm.sh/hook: post-install
    helm.sh/hook-weight: "2"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded

apiServer:
  <<: *trusted
  waitForMigrations: { env: *keys }
  resources: &small
    requests: { cpu: 50m, memory: 350Mi }
  # The chart's probes time out too soon on two busy cores.
  startupProbe: { periodSeconds: 2, failureThreshold: 300 }
  readinessProbe: { initialDelaySeconds: 0, timeoutSeconds: 20 }
  livenessProbe: { timeoutSeconds: 20, failureThreshold: 12 }

scheduler:
  <<: *trusted
  waitForMigrations: { env: *keys }
  resources: *small
  logGroomerSidecar: { enabled: false }
  startupProbe: { periodSeconds: 5, failureThreshold: 120, timeoutSeconds: 60 }
  # Each of these probes starts a new Airflow process, which is most of an idle cluster's CPU usage.
  livenessProbe: &infrequentProbe { initialDelaySeconds: 300, periodSeconds: 300, timeoutSeconds: 120, failureThreshold: 2 }

dagProcessor:
  <<: *trusted
  args: [python, -m, preloaded, dag-processor]
  waitForMigrations: { env: *keys }
  resources: *small
  logGroomerSidecar: { enabled: false }
  livenessProbe: *infrequentProbe
  # Two git-syncs must not share one checkout.
  strategy: { type: Recreate, rollingUpdate: null }
  terminationGracePeriodSeconds: 10

triggerer:
  <<: *trusted
  waitForMigrations: { env: *keys }
  resources: *small
  logGroomerSidecar: { enabled: false }
  livenessProbe: *infrequentProbe
  persistence: { enabled: false }
  terminationGracePeriodSeconds: 10

workers:
  kubernetes:
    resources:
      requests: { cpu: 10m, memory: 300Mi }
    # Airflow does not forward SIGTERM to the task, which would be killed with its step running and its log not uploaded.
    containerLifecycleHooks:
      preStop: { exec: { command: [sh, -c, kill -TERM -1] } }
    # After 30 seconds without events the executor restarts its watch, and misses a pod that is deleted in that gap.
    terminationGracePeriodSeconds: 20
