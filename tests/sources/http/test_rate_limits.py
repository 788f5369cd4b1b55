import threading

import pytest

from podsteps.errors import PermanentError
from podsteps.sources.http import Api, retries


@pytest.mark.parametrize(("rate_limit", "interval"), [(0.125, 8), ("15/minute", 4), ("1800 / hour", 2)])
def test_calls_retries_and_redirects_share_the_limit(start_mock_server, clock, rate_limit, interval):
    times, responses = [], [(503, {}, b""), (302, {"Location": "b"}, b""), [], []]
    api = Api(
        start_mock_server(lambda _: times.append(clock.now) or responses.pop(0)).url, rate_limit=rate_limit
    )
    assert [api.get(), api.get()] == [[], []]
    assert times == pytest.approx([0, interval, 2 * interval, 3 * interval])


def test_threads_share_the_limit(start_mock_server, clock):
    api = Api(start_mock_server([{}]).url, rate_limit=2)
    assert len(list(api.records("{id}", for_each=[{"id": number} for number in range(21)]))) == 21
    assert clock.now == 10


def test_retry_after_pauses_the_other_threads(start_mock_server, clock, monkeypatch):
    times = []
    api = Api(start_mock_server((429, {"Retry-After": 60}, b""), lambda _: times.append(clock.now) or []).url)

    def send_from_another_thread(_):
        thread = threading.Thread(target=api.get)
        thread.start()
        thread.join()

    monkeypatch.setattr(retries, "sleep", send_from_another_thread)
    api.get()
    assert times == [60, 60]


@pytest.mark.parametrize("rate_limit", [0, -1, "fast", "5/day", "1.2.3", float("nan"), True])
def test_an_invalid_rate_limit_is_an_error(rate_limit):
    with pytest.raises(PermanentError, match="rate_limit"):
        Api("http://127.0.0.1", rate_limit=rate_limit)
