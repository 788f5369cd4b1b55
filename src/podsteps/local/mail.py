"""Reads the messages that the local mail sink has stored."""

from dataclasses import asdict
from typing import Any

from podsteps.demo.mail import read_mail
from podsteps.project import workspace


def read_messages() -> list[dict[str, Any]]:
    """Return the messages as JSON objects, oldest first."""
    messages = read_mail(workspace.get_mail_directory())
    return [asdict(message) | {"date": message.date.isoformat()} for message in messages]
