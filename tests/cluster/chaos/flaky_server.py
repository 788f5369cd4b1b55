"""Serves 1,000 rows. The path lists the failures of the first responses, as in /429/500/rows.csv."""

import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ROWS = b"id,noise\n" + b"".join(b"%d,x\n" % number for number in range(1000))
request_counts = Counter()


class FlakyHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        failures = self.path.split("/")[1:-1][request_counts[self.path] :]
        behavior = failures[0] if failures else "200"
        request_counts[self.path] += 1
        if behavior == "hang":
            return time.sleep(600)
        self.send_response(200 if behavior == "truncate" else int(behavior))
        self.send_header("Content-Length", len(ROWS))
        self.send_header("Retry-After", 1)
        self.end_headers()
        return self.wfile.write(ROWS[: ROWS.index(b"500,")] if behavior == "truncate" else ROWS)


ThreadingHTTPServer(("", 8000), FlakyHandler).serve_forever()
