"""The sources of rows: files, HTTP APIs and SQL databases."""
