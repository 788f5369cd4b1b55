"""Manages the kind cluster, its Secrets and its backups, and releases to a production cluster."""
