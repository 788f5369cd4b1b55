"""Classifies HTTP failures as transient or permanent, and retries the transient ones."""

import logging
import ssl
from collections.abc import Callable
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from time import sleep, time

import httpx
import tenacity

from podsteps.errors import NotFoundError, PermanentError, PodstepsError

DEFAULT_RETRIES = 4
MAX_RETRY_AFTER = 300
BACKOFF = tenacity.wait_exponential(multiplier=0.5, max=30) + tenacity.wait_random(0, 0.25)

log = logging.getLogger(__name__)


class TransientError(PodstepsError):
    """A failure after which the request is retried, in no less than `min_delay` seconds."""

    def __init__(self, message: str, min_delay: float = 0, *, is_unprocessed: bool = False) -> None:
        super().__init__(message)
        self.min_delay = min_delay
        self.is_unprocessed = is_unprocessed  # The server is known not to have acted on the request.


def call_with_retries[T](function: Callable[[], T], retries: int) -> T:
    """Call `function`, and call it again up to `retries` times while it raises TransientError."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        stop=tenacity.stop_after_attempt(retries + 1),
        wait=lambda state: max(_get_error(state).min_delay, BACKOFF(state)),
        before_sleep=_log_retry,
        sleep=sleep,
        retry_error_callback=_raise_final_error,
    )(function)


def create_status_error(response: httpx.Response, display_url: str, excerpt: str) -> PodstepsError:
    """Return the error for an unexpected status. Only the masked `excerpt` of the response is quoted."""
    status = response.status_code
    message = f"{display_url} returned HTTP {status} {httpx.codes.get_reason_phrase(status)}".rstrip() + "."
    if excerpt:
        message += f" Response: {excerpt}"
    if status in (404, 410):
        return NotFoundError(message)
    is_rate_limited = status == 403 and "Retry-After" in response.headers
    if not (
        is_rate_limited or status in (202, 408, 425, 429) or (status >= 500 and status not in (501, 505))
    ):
        return PermanentError(message)
    return create_delayed_error(message, get_retry_after(response), is_unprocessed=response.is_client_error)


def create_delayed_error(message: str, delay: float, *, is_unprocessed: bool) -> PodstepsError:
    """Return the error for a request that may be retried in `delay` seconds, unless that is too long."""
    if delay > MAX_RETRY_AFTER:
        return PodstepsError(f"{message} Retry-After is {delay:.0f} s, and the limit is {MAX_RETRY_AFTER} s.")
    return TransientError(message, delay, is_unprocessed=is_unprocessed)


def create_network_error(error: httpx.RequestError, display_url: str) -> PodstepsError:
    """Return the error for a failed request. Only a ConnectError is quoted: others can contain headers."""
    if isinstance(error, httpx.ConnectError):
        message = f"Could not connect to {display_url}: {error}."
        if _is_certificate_error(error):
            return PermanentError(message)
        return TransientError(message, is_unprocessed=True)
    return TransientError(
        f"The response of {display_url} was truncated or malformed ({type(error).__name__})."
    )


def _is_certificate_error(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def get_retry_after(response: httpx.Response) -> float:
    """Return the delay in seconds, from a number or an HTTP date, or 0 if Retry-After is neither."""
    header = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return max(0, float(header))
    with suppress(ValueError, OverflowError):
        if timestamp := parsedate_tz(header):
            return max(0, mktime_tz(timestamp) - time())
    return 0


def _get_error(state: tenacity.RetryCallState) -> TransientError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, TransientError)
    return error


def _log_retry(state: tenacity.RetryCallState) -> None:
    log.warning("%s Retrying in %.1f s.", _get_error(state), state.upcoming_sleep)


def _raise_final_error(state: tenacity.RetryCallState) -> None:
    raise PodstepsError(f"{_get_error(state)} No retries remain after attempt {state.attempt_number}.")
