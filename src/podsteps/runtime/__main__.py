"""Runs the call that is passed on the command line, and writes its receipt."""

import os
import signal
import sys
import time
import traceback
from pathlib import Path
from tempfile import TemporaryFile
from types import TracebackType
from typing import NoReturn

from podsteps.errors import PodstepsError, Skip
from podsteps.protocol import (
    DEBUG_VARIABLE,
    RECEIPT_LOG_PREFIX,
    RECEIPT_VARIABLE,
    TERMINATION_MESSAGE_BYTES,
    Call,
    Receipt,
)
from podsteps.redaction import fork_redacted
from podsteps.runtime.call import call_step, has_imported_built_in_step
from podsteps.runtime.credentials import Credentials
from podsteps.runtime.process import exit_without_teardown, limit_blas_spinning

MAX_MESSAGE_LENGTH = 2000
# The original stdout, for the debugger: line editing does not work through the pipe that masks secrets.
TERMINAL_DESCRIPTOR = os.dup(1) if os.isatty(1) else None


def main() -> NoReturn:
    limit_blas_spinning()
    # A container's first process ignores SIGTERM unless it has a handler.
    signal.signal(signal.SIGTERM, lambda number, _: os._exit(128 + number))
    # One stream keeps the lines in order.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    try:
        call = Call.from_json("".join(sys.argv[1:]))
        credentials = Credentials(call)
    except Exception as error:
        sys.exit(write_receipt(handle_error(error)))
    if not credentials.redactor:
        exit_after_call(call, write_receipt(run_call(call, credentials)))
    # The parent writes the receipt after the child's last output, so that a long one is never masked.
    with TemporaryFile("w+") as receipt_file:
        exit_code = fork_redacted(credentials.redactor)
        if exit_code is None:
            receipt_file.write(run_call(call, credentials).to_json())
            receipt_file.flush()
            exit_after_call(call, 0)
        receipt_file.seek(0)
        text = receipt_file.read()
    exit_without_teardown(write_receipt(Receipt.from_json(text)) if text else exit_code)


def exit_after_call(call: Call, exit_code: int) -> NoReturn:
    if has_imported_built_in_step(call):
        exit_without_teardown(exit_code)
    sys.exit(exit_code)


def run_call(call: Call, credentials: Credentials) -> Receipt:
    started_at = time.monotonic()
    try:
        receipt = Receipt(value=call_step(call, credentials))
    except (Exception, SystemExit) as error:
        receipt = handle_error(error)
    receipt.message = credentials.redactor.redact_text(receipt.message)[:MAX_MESSAGE_LENGTH]
    receipt.duration_seconds = round(time.monotonic() - started_at, 3)
    return receipt


def handle_error(error: BaseException) -> Receipt:
    """Log `error`, start the debugger if it is enabled, and return the receipt for the error."""
    if isinstance(error, Skip):
        return Receipt("skipped", message=str(error))
    if isinstance(error, PodstepsError):
        receipt = Receipt.from_error(error)
        print(error)
    else:
        receipt = Receipt("failed", message="".join(traceback.format_exception_only(error)).strip())
        if isinstance(error, ModuleNotFoundError):
            receipt = Receipt("refused", message=f"{error}. Add its package to the image's requirements.in.")
        print("".join(traceback.format_exception(type(error), error, trim_traceback(error))), end="")
    if os.environ.get(DEBUG_VARIABLE):
        import pdb

        if TERMINAL_DESCRIPTOR:
            os.dup2(TERMINAL_DESCRIPTOR, 1)
        pdb.post_mortem(error.__traceback__)
    return receipt


def trim_traceback(error: BaseException) -> TracebackType | None:
    """Return the traceback of `error` without the runtime's leading frames."""
    frames = error.__traceback__
    while (
        frames
        and frames.tb_next
        and frames.tb_frame.f_globals.get("__package__") in (__package__, "importlib")
    ):
        frames = frames.tb_next
    return frames


def write_receipt(receipt: Receipt) -> int:
    """Write the receipt, and return the exit code for its status."""
    text = receipt.to_json()
    # Under the debugger the log is the terminal, and no kubelet truncates the file.
    if len(text) > TERMINATION_MESSAGE_BYTES and not os.environ.get(DEBUG_VARIABLE):
        print(f"\n{RECEIPT_LOG_PREFIX}{text}", file=sys.__stdout__, flush=True)
        text = RECEIPT_LOG_PREFIX
    Path(os.environ.get(RECEIPT_VARIABLE, "/dev/termination-log")).write_text(text)
    return 1 if receipt.is_failure else 0


main()
