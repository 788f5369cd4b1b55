"""The built-in steps, which load into PostgreSQL. Add your own steps below the import."""

from podsteps.warehouse.steps import *  # noqa: F403
