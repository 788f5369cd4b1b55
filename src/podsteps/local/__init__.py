"""Runs a project without a cluster: Airflow on SQLite, an environment for each image, and the services."""

# JSON: the unset variables of each omitted connection, by its name in upper case as in AIRFLOW_CONN_*.
UNSET_CONNECTIONS_VARIABLE = "PODSTEPS_UNSET_CONNECTIONS"
