# For `promtool test rules`. Its clock starts at 0, so each timestamp here is seconds from the start.
rule_files: [../../k8s/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'podsteps_run_ended_timestamp_seconds{dag_id="sales",state="failed"}', values: 0x1700 }
      - { series: 'podsteps_run_ended_timestamp_seconds{dag_id="healthy",state="success"}', values: 0x1700 }
      - { series: 'podsteps_table_loaded_timestamp_seconds{table="a.old",dag_id="sales"}', values: 0x1700 }
      - { series: 'podsteps_table_loaded_timestamp_seconds{table="a.fresh",dag_id="healthy"}', values: 0+60x1700 }
      - { series: 'podsteps_table_loaded_timestamp_seconds{table="a.manual"}', values: 0x1700 }
      - { series: 'podsteps_heartbeat_timestamp_seconds{job_type="SchedulerJob",instance="x"}', values: 0+60x10 600x30 }
      - { series: 'podsteps_heartbeat_timestamp_seconds{job_type="TriggererJob",instance="x"}', values: 0+60x40 }
      - { series: 'podsteps_database_up{database="airflow",instance="x"}', values: 1x40 }
    alert_rule_test:
      - alertname: RunFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: { dag_id: sales, state: failed, severity: warning }
            exp_annotations: { summary: A run of sales failed. }
      - { alertname: RunFailed, eval_time: 25h }
      - { alertname: TableStale, eval_time: 25h }
      - alertname: TableStale
        eval_time: 27h
        exp_alerts:
          - exp_labels: { dag_id: sales, table: a.old, severity: warning }
            exp_annotations: { summary: sales last loaded a.old 1d 3h 0m 0s ago. }
      - { alertname: SchedulerDead, eval_time: 13m }
      - alertname: SchedulerDead
        eval_time: 16m
        exp_alerts:
          - exp_labels: { database: airflow, instance: x, severity: critical }
            exp_annotations: { summary: "No scheduler sends heartbeats, so no task starts." }
      - { alertname: MetricsMissing, eval_time: 40m }
      - alertname: MetricsMissing
        eval_time: 1h
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "The exporter is down, or cannot read a database." }
