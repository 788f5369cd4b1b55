import json
import os
import signal
import subprocess
import sys
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podsteps import redaction
from podsteps.redaction import Redactor

KEY = "made-up/Zq81 é"


@pytest.mark.parametrize(
    ("secret", "text", "expected"),
    [
        ("7391", "7391 pin=7391, '7391' 17391 7391a x_7391", "*** pin=***, '***' 17391 7391a x_7391"),
        ("73915", "x73915y", "x***y"),
        ("a.*", "a.* abc", "*** abc"),
        ("", "nothing", "nothing"),
        ("token-1\n", "Bearer token-1.", "Bearer ***."),
        (KEY, f"{quote(KEY)} {json.dumps(KEY)} {KEY.encode()}", "*** \"***\" b'***'"),
        ('{\n  "key": "abcdef"\n}', '{ found: "key": "abcdef" }', "{ found: *** }"),
    ],
)
def test_a_text_is_masked(secret, text, expected):
    assert Redactor([secret]).redact_text(text) == expected


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.lists(st.text("ab \n", max_size=7), max_size=3), st.lists(st.text("ab \né", max_size=6)))
def test_the_result_does_not_depend_on_how_the_stream_is_split(secrets, chunks):
    redactor = Redactor(secrets)
    streamed = b"".join(redactor.redact_chunk(chunk.encode()) for chunk in chunks)
    streamed += redactor.redact_chunk(b"", final=True)
    assert streamed.decode() == redactor.redact_text("".join(chunks))


def test_only_the_possible_prefix_of_a_secret_is_buffered():
    redactor = Redactor([KEY])
    assert redactor.redact_chunk(b"x" * 1000 + b" made") == b"x" * 1000 + b" "
    assert redactor.redact_chunk(b" it") == b"made it"


@pytest.fixture
def start_command():
    def start(*command):
        return subprocess.Popen(
            redaction.wrap_command(list(command), ["KEY", "PIN"], [sys.executable], redaction.__file__),
            env={"PATH": os.environ["PATH"], "KEY": KEY, "PIN": "7391", "PYTHONHOME": "/for/the/command"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    return start


@pytest.mark.parametrize(
    ("script", "output", "exit_code"),
    [
        ('echo "$KEY" >&2; printf "\\377\\000%s\\376 %s" "$KEY" "$PIN"', b"***\n\xff\0***\xfe ***", 0),
        ('printf made-; sleep 0.05; echo "${KEY#made-}"; printf made-; exit 99', b"***\nmade-", 99),
        ("yes | head -n 1; kill -9 $$", b"y\n", 137),
    ],
)
def test_a_command_keeps_its_other_bytes_and_its_exit_code(start_command, script, output, exit_code):
    process = start_command("sh", "-c", script)
    assert (process.communicate()[0], process.returncode) == (output, exit_code)


def test_a_long_log_is_complete(start_command):
    lines = start_command("sh", "-c", 'seq -f "%.0f $KEY" 100000 300000').communicate()[0].splitlines()
    assert lines == [b"%d ***" % number for number in range(100_000, 300_001)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_command_gets_no_further_variable(start_command):
    names = {line.partition(b"=")[0] for line in start_command("env").communicate()[0].splitlines()}
    assert names == {b"PATH", b"KEY", b"PIN", b"PYTHONHOME"}


def test_the_error_names_a_missing_program(start_command):
    process = start_command("no-such-program")
    assert process.communicate()[0] == b"Cannot start 'no-such-program': No such file or directory.\n"
    assert process.returncode == 127


def test_a_background_process_does_not_delay_the_exit(start_command):
    with start_command("sh", "-c", "exec 3<&0; cat <&3 & echo started") as process:
        assert process.wait(timeout=60) == 0
        assert process.stdout.readline() == b"started\n"


def test_sigterm_reaches_the_command(start_command):
    script = "trap 'echo \"stopped $KEY\"; exit 3' TERM; echo ready; while :; do sleep 0.05; done"
    with start_command("sh", "-c", script) as process:
        assert process.stdout.readline() == b"ready\n"
        process.send_signal(signal.SIGTERM)
        assert (process.stdout.read(), process.wait()) == (b"stopped ***\n", 3)
