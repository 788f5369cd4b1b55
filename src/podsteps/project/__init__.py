"""A project's files: creating them, adding pipelines, upgrading, and reading settings."""
