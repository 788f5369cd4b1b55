"""`podsteps ui`."""

import sys
from contextlib import suppress
from typing import Annotated

from typer import Option


def ui(
    port: Annotated[int, Option(min=1, max=65535, help="The port on 127.0.0.1.")] = 8080,
    browser: Annotated[bool, Option(help="Open the UI in a browser, when run from a terminal.")] = True,
) -> None:
    """Run Airflow's UI and scheduler on this project, without a cluster, until Ctrl-C."""
    import webbrowser

    from podsteps.local.commands import serve_project

    with suppress(KeyboardInterrupt), serve_project(port) as server:
        print(f"Airflow is at {server.url}")
        print(f"Log in as {server.username}, with the password {server.password}")
        print("Ctrl-C stops it.", flush=True)
        if browser and sys.stdout.isatty():
            webbrowser.open(server.url)
        server.monitor_components()
