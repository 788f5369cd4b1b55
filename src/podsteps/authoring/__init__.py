"""The API for DAGs, which runs in Airflow's processes. Never imports pandas or pyarrow."""
