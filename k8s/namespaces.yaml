# Steps have their own namespace, so that the permission to start one cannot mount Airflow's Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: airflow
  labels: { pod-security.kubernetes.io/enforce: restricted }
---
apiVersion: v1
kind: Namespace
metadata:
  name: steps
  labels: { pod-security.kubernetes.io/enforce: restricted }
