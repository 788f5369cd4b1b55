"""`podsteps mail`."""

from typing import Annotated

from typer import Option

from podsteps.cli.display import AsJson, OnCluster, print_json

MESSAGE_FORMAT = "Date: {date}\nTo: {to}\nSubject: {subject}\n\n{body}"


def mail(
    last: Annotated[
        int | None, Option(min=1, metavar="NUMBER", help="Print only this many of the newest messages.")
    ] = None,
    cluster: OnCluster = False,
    as_json: AsJson = False,
) -> None:
    """Print the messages that the mail sink has stored, oldest first."""
    if cluster:
        from podsteps.deploy.access import fetch_mail as read_messages
    else:
        from podsteps.local.mail import read_messages

    messages = read_messages()[-last:] if last else read_messages()
    if as_json:
        print_json(messages)
    else:
        print(f"\n\n{'-' * 40}\n".join(map(MESSAGE_FORMAT.format_map, messages)) or "There is no mail.")
