apiVersion: v2
name: podsteps
description: Complements the official Airflow chart with the steps' pod template, image tags and permissions.
version: 0.1.0
