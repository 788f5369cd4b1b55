"""Serves the demo API and the mail sink until SIGTERM."""

import argparse
import signal
import sys
from pathlib import Path

from podsteps.demo.services import serve
from podsteps.errors import PodstepsError

STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m podsteps.demo", description=__doc__)
    parser.add_argument("--host", default="127.0.0.1", help="default: loopback")
    parser.add_argument("--api-port", type=int, default=0, help="default: a free port")
    parser.add_argument("--smtp-port", type=int, default=0, help="default: a free port")
    parser.add_argument(
        "--mail", dest="mail_folder", metavar="DIRECTORY", type=Path, required=True, help="the mail directory"
    )
    parser.add_argument("--drinks", type=Path, help='a file of {"drinks": [...]} to serve instead')
    options = parser.parse_args()
    # Blocked before any thread starts, so that only `sigwait` gets them, also as a container's process 1.
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        with serve(**vars(options)) as services:
            print(f"Synthetic data at {services.api_url}, mail on port {services.smtp_port}", flush=True)
            signal.sigwait(STOP_SIGNALS)
    except PodstepsError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
