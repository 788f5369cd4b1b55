# How production differs from kind, for both the official chart and charts/podsteps. Your settings go in site.yaml.

# charts/podsteps fails to render if a required setting of site.yaml is empty.
production: true

# No volume is shared, so pods may run on any node.
store: { claim: "", secret: storage }
taskLogs: { claim: "", secret: storage }
steps: { dataClaim: "" }
logs:
  persistence: { enabled: false }

dags:
  persistence: { enabled: false }
  gitSync:
    # Skaffold sets `ref` and `branch` to the commit that the images are tagged with.
    sshKeySecret: deploy-key
    period: 10s
    # A worker clones at start-up. It must fail, and be retried, if the remote stays down.
    maxFailures: 12

extraEnv: |
  - { name: PODSTEPS_EXAMPLES, value: "off" }
  # Only the ingress and Airflow's own pods can reach the API server, by the network policies.
  - { name: FORWARDED_ALLOW_IPS, value: "*" }
extraEnvFrom: |-
  {{ with .Values.taskLogs.secret }}- secretRef: { name: {{ . }} }{{ end }}

config:
  core:
    parallelism: 32
    execution_api_server_url: http://{{ .Release.Name }}-api-server:8080/execution/
  api:
    base_url: https://{{ .Values.site.host }}
  logging:
    remote_logging: "True"
    remote_base_log_folder: "{{ .Values.taskLogs.url }}"
    delete_local_logs: "True"
  dag_processor:
    # The files change only with a release, which starts a new processor.
    refresh_interval: 300
    min_file_process_interval: 300

ingress:
  apiServer:
    enabled: true
    pathType: Prefix
    hosts: [{ name: "{{ .Values.site.host }}", tls: { enabled: true, secretName: airflow-tls } }]

# Airflow's own counters and timers, for Prometheus.
statsd:
  enabled: true
  serviceAccount: { automountServiceAccountToken: false }
  securityContexts:
    pod: { runAsNonRoot: true, runAsUser: 65534, seccompProfile: { type: RuntimeDefault } }
  resources:
    requests: { cpu: 10m, memory: 64Mi }

apiServer:
  args: [bash, -c, exec airflow api-server --proxy-headers]
  replicas: 2
  podDisruptionBudget: { enabled: true }
  resources: &resources
    requests: { cpu: 250m, memory: 768Mi }

scheduler:
  replicas: 2
  podDisruptionBudget: { enabled: true }
  resources: *resources
  livenessProbe: &frequentProbe { periodSeconds: 60, timeoutSeconds: 50, failureThreshold: 5 }

dagProcessor:
  resources: *resources
  livenessProbe: *frequentProbe
  # Its logs stay in its pod.
  logGroomerSidecar: { enabled: true, retentionDays: 3 }

triggerer:
  livenessProbe: *frequentProbe

workers:
  kubernetes:
    resources:
      requests: { cpu: 100m }
