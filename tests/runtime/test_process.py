import json
import logging

import pytest

from podsteps.launchers.output import OutputParser
from podsteps.launchers.process import Process
from podsteps.protocol import BUILT_IN_VARIABLE, RECEIPT_LOG_PREFIX, TERMINATION_MESSAGE_BYTES, Call

KEY = "s3cret/+ 'key"
CALL_WITH_SECRET = Call("steps:step", {}, secrets={"key": "KEY"})
CALL_WITH_CONNECTION = Call("steps:step", {}, connections={"postgres": "CONNECTION"})


def encode_connection(password):
    url = f"postgresql://writer:{password}@127.0.0.1/db"
    return {"CONNECTION": json.dumps({"name": "postgres", "url": url, "password": password})}


def test_text_arrives_unchanged_however_long(run_step):
    text = "$(HOME) {{ day }} %s \"'\\\r\n\0é🍸" * 5000
    assert run_step("def step(text): return text == " + repr(text), text=text).value is True


def test_a_step_of_small_values_imports_no_table_library(run_step):
    source = "import sys\ndef step(): return sorted({'airflow', 'pandas', 'pyarrow'} & set(sys.modules))"
    assert run_step(source).value == []


def test_a_failure_shows_its_own_exception_and_only_its_own_frames(run_step):
    result = run_step("def step():\n    return {}['colour']")
    assert (result.exit_code, result.status, result.message) == (1, "failed", "KeyError: 'colour'")
    assert 'steps.py", line 2, in step' in result.log
    assert "runtime" not in result.log.replace("test_", "")


@pytest.mark.parametrize(
    ("statement", "exit_code", "status", "message"),
    [
        ("raise podsteps.Skip('closed')", 0, "skipped", "closed"),
        ("raise podsteps.PermanentError('bad')", 1, "refused", "bad"),
        ("raise SystemExit(0)", 1, "failed", "SystemExit"),
        ("return float('nan')", 1, "refused", "NaN"),
        ("return 'x' * 10**6", 1, "refused", "Return a table"),
    ],
)
def test_the_receipt_has_the_status_and_the_message(run_step, statement, exit_code, status, message):
    result = run_step(f"import podsteps\ndef step(): {statement}")
    assert (result.exit_code, result.status) == (exit_code, status)
    assert message in result.message


def test_a_missing_package_is_a_permanent_error(run_step):
    result = run_step("import missing_package")
    assert result.status == "refused"
    assert (
        result.message == "No module named 'missing_package'. Add its package to the image's requirements.in."
    )
    assert result.log.count("File ") == 1


def test_a_killed_step_writes_no_receipt_for_its_partial_output(run_step):
    source = """
import os, pyarrow as pa
def step():
    yield pa.table({"a": [1]})
    os.kill(os.getpid(), 9)
"""
    result = run_step(source)
    assert (result.exit_code, result.termination_message) == (-9, "")


def test_a_receipt_too_long_for_the_kubelet_is_sent_through_the_log(run_step):
    result = run_step(
        f"def step():\n    print('no end of line', end='')\n    return 'é' * {TERMINATION_MESSAGE_BYTES}"
    )
    assert result.termination_message == RECEIPT_LOG_PREFIX
    parser = OutputParser(logging.getLogger())
    for line in result.log.encode().splitlines():
        parser.handle_line(line)
    assert json.loads(parser.logged_receipt)["value"] == "é" * TERMINATION_MESSAGE_BYTES


def test_the_error_names_an_invalid_argument(run_step):
    assert run_step("def step(size: int): ...", size="big").message.startswith("Argument 'size': ")
    assert "Did you mean 'size'?" in run_step("def step(size=1): ...", sise=2).message


def test_an_image_with_another_signature_is_not_run_and_is_a_transient_error(run_step):
    result = run_step("def step(day: int = 2): print('ran')", Call("steps:step", {}, "step(day: int=1)"))
    assert result.status == "failed"
    assert "The DAG calls step(day: int=1), and the image has step(day: int=2)" in result.message
    assert "ran\n" not in result.log


def test_a_secret_reaches_neither_the_log_nor_the_receipt(run_step):
    source = """
import logging, urllib.parse
def step(key):
    print(key, repr(key), [str(key)], urllib.parse.urlencode({"key": key}))
    logging.warning("%s", key)
    raise ValueError(f"{len(key)} characters: {key}")
"""
    result = run_step(source, CALL_WITH_SECRET, {"KEY": KEY})
    assert result.message == f"ValueError: {len(KEY)} characters: ***"
    assert "s3cret" not in result.log


@pytest.mark.parametrize("variable", ["AWS_SECRET_ACCESS_KEY", "PODSTEPS_SOURCE_AWS_SESSION_TOKEN"])
def test_aws_keys_are_masked_though_the_step_does_not_declare_them(run_step, variable):
    result = run_step("import os\ndef step(): print(os.environ)", env={variable: "made-up-key"})
    assert f"'{variable}': '***'" in result.log


def test_a_secret_is_masked_in_every_write_to_stdout_and_stderr(run_step):
    source = """
import ctypes, os, subprocess, sys, time
def step(key):
    subprocess.run(["sh", "-c", 'echo "child $KEY" >&2'])
    sys.__stdout__.buffer.write(b"buffer " + key.encode() + b"\\n")
    os.write(2, b"split " + key[:4].encode())
    time.sleep(0.05)
    os.write(1, key[4:].encode() + b"\\n")
    native = (key.encode() + b"\\n") * 20_000  # More than a pipe holds, and PyDLL keeps the GIL.
    ctypes.PyDLL(None).write(1, native, len(native))
"""
    result = run_step(source, CALL_WITH_SECRET, {"KEY": KEY})
    assert result.status == "done"
    assert result.log.splitlines() == ["child ***", "buffer ***", "split ***", *["***"] * 20_000]


def test_the_last_output_of_a_killed_step_is_masked_and_not_lost(run_step):
    source = "import os\ndef step(key):\n    print(key, 'last', end='')\n    os.kill(os.getpid(), 9)"
    result = run_step(source, CALL_WITH_SECRET, {"KEY": KEY})
    assert (result.exit_code, result.termination_message, result.log) == (137, "", "*** last")


@pytest.mark.parametrize("secret", ["7", "done", "format", "podsteps"])
@pytest.mark.parametrize("item_count", [1, TERMINATION_MESSAGE_BYTES])
def test_masking_alters_no_receipt(run_step, secret, item_count):
    source = f"def step(key):\n    print(key, end='')\n    return [7] * {item_count}"
    result = run_step(source, CALL_WITH_SECRET, {"KEY": secret})
    parser = OutputParser(logging.getLogger())
    for line in result.log.encode().splitlines():
        parser.handle_line(line)
    receipt = parser.get_receipt(Process("base", []), result.exit_code, result.termination_message)
    assert (receipt.status, receipt.value, parser.last_line) == ("done", [7] * item_count, "***")


@pytest.mark.parametrize("password", ["warehouse", "inserted", "table"])
@pytest.mark.parametrize(
    "result", ["Loaded('warehouse.orders')", "[Loaded('warehouse.orders')]", "pa.table({'n': [1]})"]
)
def test_a_password_that_occurs_in_a_report_or_a_reference_fails_no_step(run_step, password, result):
    source = (
        f"import pyarrow as pa\nfrom podsteps.warehouse import Loaded\ndef step(postgres): return {result}"
    )
    assert run_step(source, CALL_WITH_CONNECTION, encode_connection(password)).status == "done"


@pytest.mark.parametrize(
    ("built_in", "result", "status"),
    [("1", "'warehouse-7'", "done"), ("1", "postgres.url", "refused"), ("", "postgres.password", "refused")],
)
def test_only_a_built_in_step_may_return_text_that_contains_its_password(run_step, built_in, result, status):
    environment = encode_connection("warehouse") | {BUILT_IN_VARIABLE: built_in}
    assert (
        run_step(f"def step(postgres): return {result}", CALL_WITH_CONNECTION, environment).status == status
    )


def test_a_step_may_not_return_its_secret(run_step):
    result = run_step("def step(key): return {'url': '/?key=' + key}", CALL_WITH_SECRET, {"KEY": KEY})
    assert (result.status, result.value) == ("refused", None)
    assert "contains KEY" in result.message
