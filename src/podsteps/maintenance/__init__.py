"""The cluster's maintenance jobs: nightly retention, and the metrics exporter for Prometheus.

Both run in the step image `warehouse`, and query Airflow's database with plain SQL.
"""
