# Prometheus rules over the metrics of charts/podsteps. docs/runbook.md describes the response to each.
groups:
  - name: podsteps
    rules:
      # Resolves when the run is cleared or marked as a success, or else after a day.
      - alert: RunFailed
        expr: time() - podsteps_run_ended_timestamp_seconds{state="failed"} < 24 * 3600
        labels: { severity: warning }
        annotations:
          summary: A run of {{ $labels.dag_id }} failed.

      # For daily loads. For a table with another schedule, add a separate rule and exclude it here.
      - alert: TableStale
        expr: time() - podsteps_table_loaded_timestamp_seconds{dag_id!=""} > 26 * 3600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.dag_id }} last loaded {{ $labels.table }} {{ $value | humanizeDuration }} ago."

      - alert: SchedulerDead
        expr: >-
          podsteps_database_up{database="airflow"} == 1
          unless on (instance) time() - podsteps_heartbeat_timestamp_seconds{job_type="SchedulerJob"} < 120
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: No scheduler sends heartbeats, so no task starts.

      # The rules above cannot fire while a database is down, because their series are absent.
      - alert: MetricsMissing
        expr: podsteps_database_up == 0 or absent(podsteps_database_up)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The exporter is down, or cannot read a database.
