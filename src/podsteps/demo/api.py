"""The demo API: drinks, artworks, sales, a bucket, a help desk and the stored mail."""

from collections.abc import Sequence
from dataclasses import asdict
from datetime import date
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl

from podsteps.demo import bucket, helpdesk
from podsteps.demo.drinks import Drink, query_drinks
from podsteps.demo.gallery import generate_artworks
from podsteps.demo.mail import read_mail
from podsteps.demo.messages import Request, Response, create_json_response
from podsteps.demo.sales import made_up_sales


class DemoApi(ThreadingTCPServer):
    """Not an HTTPServer, which looks its own name up in DNS before it starts."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128
    timeout = 0

    def __init__(self, address: tuple[str, int], drinks: Sequence[Drink], mail_directory: Path) -> None:
        super().__init__(address, _RequestHandler)
        self._drinks, self._mail_directory = drinks, mail_directory

    def route_request(self, request: Request) -> Response:
        match list(filter(None, request.path.split("/"))):
            case ["health"]:
                return create_json_response({"status": "ok"})
            case ["api", "json", "v1", _key, endpoint]:
                body = query_drinks(self._drinks, endpoint, request.query)
                return create_json_response(body) if body else Response("", "text/html")
            case ["gallery"]:
                if day := _parse_date(request.query.get("day", "")):
                    return create_json_response({"artworks": generate_artworks(day)})
                return create_json_response(
                    {"error": "Set the parameter day, as in /gallery?day=YYYY-MM-DD."}, 400
                )
            case ["sales", name] if name.endswith(".csv") and (day := _parse_date(name.removesuffix(".csv"))):
                return Response(made_up_sales(day), "text/csv")
            case [bucket.BUCKET]:
                return bucket.list_objects(request)
            case [bucket.BUCKET, key]:
                return bucket.get_object(request, key)
            case ["helpdesk", *segments]:
                return helpdesk.route_request(request, segments)
            case ["mail"]:
                return create_json_response([asdict(mail) for mail in read_mail(self._mail_directory)])
        return create_json_response({"error": "The demo API has no such endpoint."}, 404)


class _RequestHandler(BaseHTTPRequestHandler):
    server: DemoApi
    timeout = 30

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        response = self.server.route_request(
            Request(path, dict(parse_qsl(query, keep_blank_values=True)), self.headers, request_body)
        )
        body = response.body.encode() if isinstance(response.body, str) else response.body
        self.send_response(response.status)
        self.send_header("Content-Type", f"{response.content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        for name, value in response.headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: a path may hold a real key."""


def _parse_date(text: str) -> date | None:
    try:
        return date.fromisoformat(text)
    except ValueError:
        return None
