"""Configures the Execution API that `dag.test()` serves in this process."""

from functools import cache

from airflow.sdk.api.datamodels._generated import API_VERSION
from airflow.sdk.execution_time.supervisor import in_process_api_server


@cache
def skip_version_generation() -> None:
    """Serve Airflow's routes as they are declared, which is the version that its own client requests.

    On the first request, Cadwyn would otherwise spend 2 s on a copy of every route for each API version.
    """
    # Imported late, so that the caller can start other processes before this slow import.
    from airflow.api_fastapi.execution_api.routes import execution_api_router

    app = in_process_api_server().app
    app.router.versioned_routers[API_VERSION].include_router(execution_api_router)
    app._cadwyn_initialized = True
