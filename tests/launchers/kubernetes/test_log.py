"""Each line of a container's log reaches the task's log exactly once, however its stream ends."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.xdist_group("pipelines")  # That worker has Airflow imported.

LOG = Path(__file__).with_name("scenarios").joinpath("success.base.txt").read_bytes()
# The three identical lines have identical timestamps too.
EXPECTED_LINES = ["Reading the orders", "page", "page", "page", "Café Zoë: 3 rows", "no final newline"]
OFFSETS = {
    "at the start": 0,
    "in a timestamp": 10,
    "after a line": LOG.index(b"\n") + 1,
    "between identical lines": LOG.index(b"page\n") + 5,
    "in a character": LOG.index("é".encode()) + 1,
    "at the end": len(LOG),
}


def read_output(create_try):
    task = create_try("success")
    assert task.execute() == 3
    return task.output


def test_an_intact_log_is_forwarded_once(create_try):
    assert read_output(create_try) == EXPECTED_LINES


@pytest.mark.parametrize("ending", ["abort", "close"])
@pytest.mark.parametrize("offset", OFFSETS.values(), ids=OFFSETS)
def test_an_interrupted_stream_resumes(create_try, api, offset, ending):
    api.queue_log_response(end=offset, ending=ending)
    assert read_output(create_try) == EXPECTED_LINES


def test_a_stream_resumes_after_repeated_interruptions(create_try, api):
    for name in ("between identical lines", "after a line", "in a character"):
        api.queue_log_response(end=OFFSETS[name], ending="abort")
    assert read_output(create_try) == EXPECTED_LINES


def test_the_final_read_is_retried(create_try, api):
    api.queue_log_response(end=OFFSETS["after a line"])
    api.queue_log_response(end=OFFSETS["in a character"], ending="abort")
    assert read_output(create_try) == EXPECTED_LINES


def test_a_rotated_log_continues_after_its_last_line(create_try, api):
    offset = LOG.rindex(b"page\n") + 5
    api.queue_log_response(end=offset)
    api.queue_log_response(start=offset)
    assert read_output(create_try) == EXPECTED_LINES


def test_an_idle_stream_times_out_and_resumes(create_try, api, monkeypatch):
    monkeypatch.setattr("podsteps.launchers.kubernetes.log.READ_TIMEOUT_SECONDS", 1)
    api.queue_log_response(end=OFFSETS["after a line"], ending="stall")
    assert read_output(create_try) == EXPECTED_LINES


@pytest.mark.parametrize("status", [400, 404, 500])
def test_an_error_response_loses_no_line(create_try, api, status):
    api.queue_log_response(end=0, status=status)
    assert read_output(create_try) == EXPECTED_LINES


@pytest.mark.parametrize("ending", ["abort", "close"])
def test_a_receipt_survives_an_interruption_inside_its_line(create_try, api, ending):
    api.queue_log_response(end=-100, ending=ending)
    assert create_try("receipt_in_log").execute() == list(range(900))
