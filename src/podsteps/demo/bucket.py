"""A vendor's drop directory, as a read-only S3 bucket that ignores credentials.

A file of synthetic sales arrives each midnight UTC, and is removed after a week.
"""

import re
from datetime import UTC, date, datetime, time, timedelta
from email.utils import format_datetime
from hashlib import md5

from podsteps.demo.messages import Request, Response
from podsteps.demo.sales import made_up_sales

BUCKET = "vendor-drop"
RETENTION_DAYS = 7


def list_files() -> dict[str, date]:
    """Return the day of each file's sales, by the file's key, in sorted order."""
    today = datetime.now(UTC).date()
    days = (today - timedelta(age) for age in range(RETENTION_DAYS, 0, -1))
    return {f"sales-{day}.csv": day for day in days}


def list_objects(request: Request) -> Response:
    """Respond to ListObjectsV2 and HeadBucket."""
    entries = []
    for key, day in list_files().items():
        if key.startswith(request.query.get("prefix", "")):
            content = made_up_sales(day).encode()
            entries.append(
                f"<Contents><Key>{key}</Key><Size>{len(content)}</Size><ETag>{_compute_etag(content)}</ETag>"
                f"<LastModified>{_get_upload_time(day):%FT%TZ}</LastModified></Contents>"
            )
    return Response(
        f"<ListBucketResult><Name>{BUCKET}</Name><KeyCount>{len(entries)}</KeyCount>"
        f"<IsTruncated>false</IsTruncated>{''.join(entries)}</ListBucketResult>",
        "application/xml",
    )


def get_object(request: Request, key: str) -> Response:
    """Respond to GetObject and HeadObject."""
    if not (day := list_files().get(key)):
        return Response("<Error><Code>NoSuchKey</Code></Error>", "application/xml", 404)
    content = made_up_sales(day).encode()
    headers = {
        "ETag": _compute_etag(content),
        "Last-Modified": format_datetime(_get_upload_time(day), usegmt=True),
    }
    if match := re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", "")):
        start = int(match[1])
        part = content[start : int(match[2] or len(content)) + 1]
        headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
        return Response(part, "text/csv", 206, headers)
    return Response(content, "text/csv", 200, headers)


def _get_upload_time(day: date) -> datetime:
    return datetime.combine(day + timedelta(1), time(), UTC)


def _compute_etag(content: bytes) -> str:
    return f'"{md5(content, usedforsecurity=False).hexdigest()}"'
