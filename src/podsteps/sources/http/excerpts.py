"""The start of a server's error message, without the secrets that the server may have echoed."""

import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterable, Iterator
from itertools import groupby
from urllib.parse import unquote

import msgspec

from podsteps.redaction import MASK, Redactor

EXCERPT_LENGTH = 500
# Far more than is shown, so that a secret that crosses the end of the excerpt is still recognized.
SCANNED_LENGTH = 16 * EXCERPT_LENGTH
# Any part of a secret of this length is masked, because a server may truncate or wrap what it echoes.
FRAGMENT_LENGTH = 8
MAX_ENCODING_DEPTH = 4
JSON_ESCAPE = re.compile(
    r'\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u(?![dD][89a-fA-F])\w{4}|\\["\\/bfnrt]', re.ASCII
)


def create_excerpt(text: str, secrets: Iterable[str]) -> str:
    """Return the start of `text` on one line, with its escape sequences decoded and `secrets` masked."""
    is_truncated = len(text) > SCANNED_LENGTH
    text = _decode_text(text[:SCANNED_LENGTH])
    variants = {variant for secret in secrets for variant in _generate_variants(secret)}
    text = _mask_fragments(text, variants)
    text = Redactor(variant for variant in variants if len(variant) < FRAGMENT_LENGTH).redact_text(text)
    if is_truncated:  # The last characters may be the start of a secret, too short to be recognized.
        text = text[: -4 * FRAGMENT_LENGTH]
    return text[:EXCERPT_LENGTH] + ("..." if is_truncated or len(text) > EXCERPT_LENGTH else "")


def _decode_text(text: str) -> str:
    """Undo URL, JSON and HTML escaping. Encoders differ in what they escape, so variants would miss some."""
    import html  # Its table of entities is slow to import.

    for _ in range(MAX_ENCODING_DEPTH):
        text = html.unescape(unquote(JSON_ESCAPE.sub(_decode_json_escape, text)))
    return "".join(filter(str.isprintable, " ".join(text.split())))


def _decode_json_escape(match: re.Match[str]) -> str:
    try:
        return msgspec.json.decode(f'"{match[0]}"', type=str)
    except msgspec.DecodeError:
        return match[0]


def _generate_variants(secret: str) -> Iterator[str]:
    yield from map(_decode_text, (secret, secret.replace(" ", "+")))
    data = secret.encode(errors="replace")
    # Inside a longer base64 value, a secret has one of three alignments.
    for offset in range(3):
        start, end = (offset * 8 + 5) // 6, (offset + len(data)) * 8 // 6
        for encode in (b64encode, urlsafe_b64encode):
            encoded = encode(bytes(offset) + data).decode()
            yield encoded[start:end]
            if not offset:
                yield encoded.rstrip("=")


def _mask_fragments(text: str, variants: Iterable[str]) -> str:
    fragments = {fragment for variant in variants for fragment in _generate_fragments(variant)}
    is_masked = [False] * len(text)
    for index, fragment in enumerate(_generate_fragments(text)):
        if fragment in fragments:
            is_masked[index : index + FRAGMENT_LENGTH] = [True] * FRAGMENT_LENGTH
    runs = groupby(range(len(text)), is_masked.__getitem__)
    return "".join(MASK.decode() if masked else "".join(text[i] for i in run) for masked, run in runs)


def _generate_fragments(text: str) -> Iterator[str]:
    return (text[i : i + FRAGMENT_LENGTH].lower() for i in range(len(text) - FRAGMENT_LENGTH + 1))
