"""The step's process: runs one call of one step. Never imports Airflow."""
