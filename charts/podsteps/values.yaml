# In production this chart and the official one read the same files, so a shared key must have one meaning.
steps:
  # The image of each directory in images/ that has a steps.py. Skaffold sets these.
  images: {}
  namespace: steps
  # The Secret whose keys steps can request.
  secret: step-secrets
  serviceAccount: default
  pullSecrets: []
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }
  # A PersistentVolumeClaim that steps mount read-only as data/.
  dataClaim: data

# The storage for the outputs that steps pass on. Set either `claim` or `url`.
store:
  claim: store
  # Such as s3://bucket/prefix.
  url: ""
  # A Secret of AWS_* variables, in the steps' namespace. Leave it empty if their service account has access.
  secret: ""

# The storage for Airflow's task logs. Set either `claim`, or `url` and a `secret` in this release's namespace.
taskLogs:
  claim: logs
  url: ""
  secret: ""

# Anything that an unfinished run needs is retained, regardless of its age.
retention:
  schedule: 17 3 * * *
  # Each is a number, or `forever`. The pods are those of failed steps.
  days: { outputs: 7, pods: 3, logs: 30, history: 90 }
  # Such as a cloud role that may delete the logs.
  serviceAccountAnnotations: {}

metrics:
  enabled: true
  # Its key `url` is the warehouse's URL, with the reader role.
  warehouseSecret: warehouse-reader

# Checks the settings of k8s/site.yaml, adds network policies, and disables synthetic data.
production: false

# As in the official chart. Its key `connection` is the URL of Airflow's database.
data: { metadataSecretName: airflow-keys }
# The name of the official chart's release, which is in this release's namespace.
airflowRelease: airflow
# As in the official chart. Under LocalExecutor the scheduler starts steps itself.
executor: KubernetesExecutor
