"""The requests and responses of the demo API."""

import json
from dataclasses import dataclass, field
from datetime import datetime
from email.message import Message


@dataclass(frozen=True)
class Request:
    path: str
    query: dict[str, str]
    headers: Message
    body: str


@dataclass(frozen=True)
class Response:
    body: str | bytes
    content_type: str
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def create_json_response(value: object, status: int = 200) -> Response:
    return Response(json.dumps(value, default=datetime.isoformat), "application/json", status)
