"""Stores mail in a Maildir, and reads it back as plain text."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from email import message_from_bytes, policy
from html.parser import HTMLParser
from mailbox import Maildir
from pathlib import Path
from typing import Any

LINE_BREAKING_TAGS = {"br", "div", "h1", "h2", "h3", "h4", "li", "p", "pre", "table", "tr"}


@dataclass(frozen=True)
class Mail:
    """A stored message: its time of arrival, its envelope recipients, its subject and its plain text."""

    date: datetime
    to: str
    subject: str
    body: str


class MailSink:
    """An aiosmtpd handler that stores every message and relays none."""

    def __init__(self, directory: Path) -> None:
        for subdirectory in ("cur", "new", "tmp"):
            (directory / subdirectory).mkdir(mode=0o700, parents=True, exist_ok=True)
        self._maildir = Maildir(directory)

    async def handle_DATA(self, server: object, session: object, envelope: Any) -> str:
        # The Date header's resolution of one second is too coarse to sort by, and To omits Bcc recipients.
        headers = (
            f"X-Arrived: {datetime.now(UTC).isoformat()}\nX-Recipients: {', '.join(envelope.rcpt_tos)}\n"
        )
        self._maildir.add(headers.encode() + envelope.content.replace(b"\r\n", b"\n"))
        return "250 OK"


def read_mail(folder: Path) -> list[Mail]:
    """Read the mail that the demo's SMTP server has stored. The server need not be running.

    Args:
        folder: The directory that was passed to `serve`.

    Returns:
        The messages, oldest first, with HTML converted to plain text. It is empty if `folder` does not exist.
    """
    if not (folder / "new").is_dir():
        return []
    maildir = Maildir(folder, create=False)
    messages = (_parse_message(maildir.get_bytes(key)) for key in maildir.iterkeys())
    return sorted(messages, key=lambda mail: mail.date)


def _parse_message(content: bytes) -> Mail:
    message = message_from_bytes(content, policy=policy.default)
    part = message.get_body(("plain", "html"))
    body = part.get_content() if part else ""
    if part and part.get_content_subtype() == "html":
        body = _HtmlTextParser.extract_text(body)
    arrival_time = datetime.fromisoformat(message["X-Arrived"])
    return Mail(arrival_time, str(message["X-Recipients"]), str(message.get("Subject", "")), body.strip())


class _HtmlTextParser(HTMLParser):
    """Extracts the text of an HTML message, with each link followed by its URL."""

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[str] = []
        self._link: str | None = None

    @classmethod
    def extract_text(cls, html: str) -> str:
        parser = cls()
        parser.feed(html)
        parser.close()
        return re.sub(r"\n\s*\n", "\n", "".join(parser._parts))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self._link = dict(attrs).get("href")
        elif tag in LINE_BREAKING_TAGS:
            self._parts.append("\n")

    def handle_endtag(self, tag: str) -> None:
        if tag == "a" and self._link and self._parts[-1:] != [self._link]:
            self._parts.append(f" <{self._link}>")
        elif tag in ("td", "th"):
            self._parts.append(" ")
        elif tag in LINE_BREAKING_TAGS:
            self._parts.append("\n")

    def handle_data(self, data: str) -> None:
        if not self.cdata_elem:  # Set within <style> and <script>.
            self._parts.append(data)
