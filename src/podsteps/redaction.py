"""Masks secrets in everything that a process and its children write to stdout and stderr.

As a script, `redaction.py COUNT VARIABLE... COMMAND...` runs a command with the values of COUNT environment
variables masked. It imports only the standard library, because it also runs in images without podsteps.
"""

import json
import os
import re
import select
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, quote_plus

MASK = b"***"
# A shorter secret is masked only as a whole token, because it also occurs by chance inside other tokens.
MIN_SUBSTRING_LENGTH = 5
# At least the capacity of a pipe, so that one read empties it.
READ_BYTES = 1 << 20
POLL_SECONDS = 0.1


class Redactor:
    """Replaces secrets with `MASK`, in a string or in a byte stream."""

    def __init__(self, secrets: Iterable[str]) -> None:
        patterns = {
            variant: _build_pattern(variant, whole_token=len(os.fsdecode(variant)) < MIN_SUBSTRING_LENGTH)
            for secret in secrets
            for variant in _list_variants(secret)
        }
        # Longest first, because a regular expression takes the first alternative that matches.
        self._variants = sorted(patterns, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(patterns.__getitem__, self._variants)) or b"(?!)")
        self._previous_byte = self._pending = b""

    def __bool__(self) -> bool:
        return bool(self._variants)

    def redact_text(self, text: str) -> str:
        return self._pattern.sub(MASK, text.encode(errors="backslashreplace")).decode()

    def redact_chunk(self, chunk: bytes, *, final: bool = False) -> bytes:
        """Return the next part of the masked stream. Unless `final`, buffer a possible secret prefix."""
        data = self._previous_byte + self._pending + chunk
        position = len(self._previous_byte)
        limit = len(data) if final else self._find_partial_match(data, position)
        parts = []
        for match in self._pattern.finditer(data, position):
            if match.start() >= limit:
                break
            parts += [data[position : match.start()], MASK]
            position = match.end()
        end = max(position, limit)
        self._previous_byte, self._pending = data[:end][-1:], data[end:]
        return b"".join([*parts, data[position:end]])

    def _find_partial_match(self, data: bytes, start: int) -> int:
        """Return the lowest index from which the rest of `data` is a prefix of a secret."""
        lowest = len(data)
        for variant in self._variants:
            index = data.find(variant[0], max(start, len(data) - len(variant)), lowest)
            while index >= 0 and not variant.startswith(data[index:]):
                index = data.find(variant[0], index + 1, lowest)
            if index >= 0:
                lowest = index
        return lowest


def _list_variants(secret: str) -> set[bytes]:
    """Return `secret` verbatim, escaped as in a URL, a repr or JSON, and each of its lines."""
    text = secret.strip()
    encoded = os.fsencode(text)
    escaped = [quote(encoded), quote(encoded, safe=""), quote_plus(encoded)]
    escaped += [repr(text)[1:-1], repr(encoded)[2:-1], json.dumps(text)[1:-1]]
    # A short line, such as the brace of a JSON key file, is no secret by itself.
    lines = (line for line in map(str.strip, text.splitlines()) if len(line) >= MIN_SUBSTRING_LENGTH)
    return {os.fsencode(variant) for variant in (text, *escaped, *lines) if variant}


def _build_pattern(variant: bytes, whole_token: bool) -> bytes:
    literal = re.escape(variant)
    # The literal comes before the lookbehind, so that `re` can skip to its first byte.
    return rb"%b(?<!\w%b)(?!\w)" % (literal, literal) if whole_token else literal


def fork_redacted(redactor: Redactor) -> int | None:
    """Fork, and return None in the child. In the parent, mask the child's output and return its exit code.

    A thread would lose the last output of a crash, and deadlock with native code that prints under the GIL.
    """
    read_end, write_end = os.pipe()
    if not (child := os.fork()):
        os.dup2(write_end, 1)
        os.dup2(write_end, 2)
        os.close(read_end)
        os.close(write_end)
        return None
    os.close(write_end)
    signal.signal(signal.SIGTERM, lambda number, _: os.kill(child, number))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # A terminal sends it to the child too.
    with open(1, "wb", closefd=False) as output:
        exited, is_open = 0, True
        # A background process may keep the pipe open, so the loop ends with the child and not at EOF.
        while not exited:
            exited, status = os.waitpid(child, os.WNOHANG if is_open else 0)
            if is_open and select.select([read_end], [], [], 0 if exited else POLL_SECONDS)[0]:
                is_open = bool(chunk := os.read(read_end, READ_BYTES))
                output.write(redactor.redact_chunk(chunk))
                output.flush()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        output.write(redactor.redact_chunk(b"", final=True))
    exit_code = os.waitstatus_to_exitcode(status)
    return exit_code if exit_code >= 0 else 128 - exit_code


def wrap_command(command: list[str], variables: list[str], python: list[str], script: str) -> list[str]:
    """Return `command` with the values of `variables` masked. `script` is the path of this file."""
    # Isolated, because the PYTHON* variables of the environment are meant for `command`.
    return [*python, "-I", "-S", "-B", "-X", "utf8", script, str(len(variables)), *variables, *command]


def run_command(variables: list[str], command: list[str]) -> int:
    if (exit_code := fork_redacted(Redactor(os.environ[name] for name in variables))) is not None:
        return exit_code
    # Undo Python's start-up, which ignores two signals and sets LC_CTYPE in the C locale.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    with suppress(OSError):
        if b"\0LC_CTYPE=" not in b"\0" + Path("/proc/self/environ").read_bytes():
            os.environ.pop("LC_CTYPE", None)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"Cannot start {command[0]!r}: {error.strerror}.")
        return 127


if __name__ == "__main__":
    command_index = 2 + int(sys.argv[1])
    sys.exit(run_command(sys.argv[2:command_index], sys.argv[command_index:]))
