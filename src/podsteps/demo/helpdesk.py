"""A synthetic help desk: OAuth2 by client credentials, pages of tickets, and the comments of each ticket."""

from base64 import b64encode
from typing import Any
from urllib.parse import parse_qsl

from podsteps.demo.messages import Request, Response, create_json_response

CLIENT_ID, CLIENT_SECRET, ACCESS_TOKEN = "made-up-client", "made-up-secret", "made-up-token"
SUBJECTS = ("Late delivery", "Broken teapot", "Wrong size", "Refund")
TICKET_COUNT, PAGE_SIZE = 25, 10


def generate_tickets() -> list[dict[str, Any]]:
    return [
        {"id": number, "subject": f"Made-up {SUBJECTS[number % 4]}", "is_open": number % 3 == 0}
        for number in range(1, TICKET_COUNT + 1)
    ]


def generate_comments(ticket_id: int) -> list[dict[str, Any]]:
    """Return up to three comments. As in many real APIs, they do not name their ticket."""
    return [
        {"id": ticket_id * 10 + index, "text": f"Made-up reply {index + 1}"} for index in range(ticket_id % 4)
    ]


def route_request(request: Request, segments: list[str]) -> Response:
    """Respond to `request`, whose path below `/helpdesk` has `segments`."""
    if segments == ["oauth", "token"]:
        return _issue_token(request)
    if request.headers.get("Authorization") != f"Bearer {ACCESS_TOKEN}":
        return create_json_response({"error": "invalid_token"}, 401)
    match segments:
        case ["tickets"] if (page := request.query.get("page", "1")).isdecimal() and int(page) > 0:
            end = int(page) * PAGE_SIZE
            next_page = f"/helpdesk/tickets?page={int(page) + 1}" if end < TICKET_COUNT else None
            tickets = generate_tickets()[end - PAGE_SIZE : end]
            return create_json_response({"tickets": tickets, "next": next_page})
        case ["tickets", number, "comments"] if number.isdecimal() and 0 < int(number) <= TICKET_COUNT:
            return create_json_response({"comments": generate_comments(int(number))})
    return create_json_response({"error": "The help desk has no such resource."}, 404)


def _issue_token(request: Request) -> Response:
    form = dict(parse_qsl(request.body))
    if form.get("grant_type") != "client_credentials":
        return create_json_response({"error": "unsupported_grant_type"}, 400)
    basic = f"Basic {b64encode(f'{CLIENT_ID}:{CLIENT_SECRET}'.encode()).decode()}"
    form_client = (form.get("client_id"), form.get("client_secret"))
    if request.headers.get("Authorization") != basic and form_client != (CLIENT_ID, CLIENT_SECRET):
        return create_json_response({"error": "invalid_client"}, 401)
    return create_json_response({"access_token": ACCESS_TOKEN, "token_type": "Bearer", "expires_in": 3600})
