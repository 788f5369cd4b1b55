import json
from urllib.parse import parse_qsl

import pytest

from podsteps.sources.http import oauth, rate_limits, retries


class FakeClock:
    def __init__(self):
        self.now = 0.0

    def get_time(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    """The clock of rate limits and token lifetimes. It advances only by a sleep, or by the test."""
    clock = FakeClock()
    monkeypatch.setattr(rate_limits, "sleep", clock.advance)
    for module in (rate_limits, oauth):
        monkeypatch.setattr(module, "monotonic", clock.get_time)
    return clock


@pytest.fixture(autouse=True)
def retry_delays(retry_delays, clock, monkeypatch):
    def record_delay(seconds):
        retry_delays.append(seconds)
        clock.advance(seconds)

    monkeypatch.setattr(retries, "sleep", record_delay)
    return retry_delays


@pytest.fixture
def start_mock_server(start_mock_server):
    """Add POST to the mock server. A request's `body` is its parsed JSON or form."""

    def start_server(*responses, **options):
        server = start_mock_server(*responses, **options)

        class Handler(server.RequestHandlerClass):
            def do_POST(self):
                self.content = self.rfile.read(int(self.headers["Content-Length"])).decode()
                is_json = self.headers["Content-Type"] == "application/json"
                self.body = json.loads(self.content) if is_json else dict(parse_qsl(self.content))
                self.do_GET()

        server.RequestHandlerClass = Handler
        return server

    return start_server
