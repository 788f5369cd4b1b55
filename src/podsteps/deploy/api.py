"""A client for Airflow's REST API on the kind cluster, through a port-forward."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import quote

import httpx

from podsteps.deploy import kubectl, secrets
from podsteps.errors import NotFoundError, PodstepsError


class AirflowApi:
    def __init__(self, url: str, password: str) -> None:
        self.url = url
        self.http = httpx.Client(base_url=f"{url}/api/v2/", timeout=120, trust_env=False)
        response = self.http.post(f"{url}/auth/token", json={"username": "admin", "password": password})
        self.http.headers["Authorization"] = f"Bearer {_parse_response(response)['access_token']}"

    def get(self, *path: object, **parameters: Any) -> Any:
        return _parse_response(self.http.get(_join_path(path), params=parameters))

    def send_request(self, method: str, *path: object, **body: Any) -> Any:
        return _parse_response(self.http.request(method, _join_path(path), json=body))

    def list_all(self, key: str, *path: object, **parameters: Any) -> list[Any]:
        """Return the items under `key` from every page of a collection."""
        items: list[Any] = []
        while page := self.get(*path, **parameters, offset=len(items))[key]:
            items += page
        return items


@contextmanager
def connect_to_airflow() -> Iterator[AirflowApi]:
    password = secrets.read_value(secrets.KEYS_SECRET, "admin-password")
    with kubectl.forward_port("airflow-api-server", 8080) as port:
        api = AirflowApi(f"http://127.0.0.1:{port}", password)
        try:
            yield api
        finally:
            api.http.close()


def _join_path(path: tuple[object, ...]) -> str:
    return "/".join(quote(str(part), safe="") for part in path)


def _parse_response(response: httpx.Response) -> Any:
    if response.is_error:
        error_type = NotFoundError if response.status_code == 404 else PodstepsError
        raise error_type(f"Airflow's API returned HTTP {response.status_code}: {response.text[:500]}")
    return response.json() if response.content else None
