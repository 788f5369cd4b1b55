"""`skip_version_generation` depends on how Airflow declares its API. Review it when one of these fails."""

import os

import pytest


@pytest.fixture(scope="module", autouse=True)
def airflow_home(tmp_path_factory):
    os.environ.setdefault("AIRFLOW_HOME", str(tmp_path_factory.mktemp("airflow")))


def test_the_client_requests_the_declared_version():
    from airflow.api_fastapi.execution_api.versions import bundle
    from airflow.sdk.api.datamodels._generated import API_VERSION

    assert bundle.versions[0].value == API_VERSION
    assert not bundle.head_version.changes


def test_the_only_removed_route_is_the_reviewed_one():
    """A removed route stays in service, and takes precedence over a later one with a matching path."""
    from airflow.api_fastapi.execution_api.routes import execution_api_router
    from cadwyn.route_generation import _DELETED_ROUTE_TAG
    from fastapi.routing import iter_route_contexts

    routes = iter_route_contexts(execution_api_router.routes)
    removed_paths = [route.path for route in routes if _DELETED_ROUTE_TAG in route.tags]
    assert removed_paths == ["/dag-runs/{dag_id}/previous"]


def test_no_other_version_is_generated():
    from airflow.sdk.api.datamodels._generated import API_VERSION
    from airflow.sdk.execution_time.supervisor import InProcessTestSupervisor, in_process_api_server

    from podsteps.local.execution_api import skip_version_generation

    skip_version_generation()
    assert InProcessTestSupervisor._api_client().get("health").json() == {"status": "healthy"}
    routers = in_process_api_server().app.router.versioned_routers
    assert [version for version, router in routers.items() if router.routes] == [API_VERSION]
