# The official chart's defaults, with KubernetesExecutor and git-sync. The rest only lets it start on two cores.
airflowVersion: 3.4.1
executor: KubernetesExecutor
defaultAirflowRepository: podsteps-stock
images: { migrationsWaitTimeout: 600 }
dags:
  gitSync:
    enabled: true
    repo: git://git-server.airflow/project.git
    branch: main
    ref: main
    subPath: benchmarks/steps/stock/dags
postgresql: { enabled: false }
statsd: { enabled: false }
triggerer: { enabled: false }
apiServer: &lenient_probes
  startupProbe: { failureThreshold: 90 }
  livenessProbe: &liveness_probe { failureThreshold: 60 }
scheduler: *lenient_probes
dagProcessor: { livenessProbe: *liveness_probe }
