"""The retry policy for Kubernetes API calls. Its three minutes cover a restart of the API server."""

import tenacity
from kubernetes.client.exceptions import ApiException
from urllib3.exceptions import HTTPError


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, ApiException):
        return error.status in (0, 410, 429) or error.status >= 500
    return isinstance(error, HTTPError | ConnectionError)


retry_api_call = tenacity.retry(
    retry=tenacity.retry_if_exception(_is_transient),
    wait=tenacity.wait_exponential(multiplier=0.2, max=5),
    stop=tenacity.stop_after_attempt(40),
    reraise=True,
)
