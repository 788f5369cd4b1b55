apiVersion: v2
name: postgres
description: One PostgreSQL server for kind, with a database for Airflow and another for the warehouse.
version: 0.1.0
