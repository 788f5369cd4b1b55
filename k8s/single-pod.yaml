# `skaffold dev --profile single-pod`: the scheduler runs the operators, so a step's pod is the only pod.
# The trade-off: DAG code can read the scheduler's credentials, and a restart of the scheduler stops its tasks.
executor: LocalExecutor

scheduler:
  args: [python, -m, preloaded, scheduler]

workers:
  # Otherwise the chart makes the scheduler a StatefulSet.
  celery: { persistence: { enabled: false } }
