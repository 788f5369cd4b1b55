"""Rows from a database, through one adapter for each type of database."""

from podsteps.sources.sql.reader import read_sql

__all__ = ["read_sql"]
