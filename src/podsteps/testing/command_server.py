"""Runs many `podsteps` commands in one process, because Airflow takes longer to start than a DAG to run.

Each line of stdin is the JSON `[arguments, environment]`. Each response is a line with the exit code.
The commands' stdout is appended to the file that the first argument names.
"""

import json
import os
import sys

from podsteps.cli.main import main


def serve_commands(stdout_path: str) -> None:
    requests, responses = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(stdout_path, os.O_WRONLY | os.O_APPEND), 1)
    for request in requests:
        sys.argv[1:], environment = json.loads(request)
        os.environ.clear()
        os.environ.update(environment)
        try:
            main()
        except SystemExit as system_exit:
            if isinstance(system_exit.code, str):
                print(system_exit.code, file=sys.stderr)
            sys.stdout.flush()
            print(int(bool(system_exit.code)), file=responses, flush=True)


if __name__ == "__main__":
    serve_commands(sys.argv[1])
