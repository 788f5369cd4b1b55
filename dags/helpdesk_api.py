"""Loads a help desk's tickets and their comments into `helpdesk.tickets` and `helpdesk.comments`.

The API needs OAuth2, returns the tickets in pages, and takes a request for each ticket's comments.

**On failure** both tables are unchanged. Check the client's id and secret in the connection `demo_helpdesk`,
and clear the failed task.
"""

from airflow.sdk import dag

from podsteps import daily, defaults, image

warehouse = image("warehouse")


@dag(
    description="An API with OAuth2, paging and child requests, read with no code of your own",
    schedule=daily(),
    max_active_runs=1,
    default_args=defaults(),
    tags=["example", "api"],
    doc_md=__doc__,
)
def helpdesk_api() -> None:
    read_helpdesk = warehouse.read_api.partial(connection="demo_helpdesk", auth="oauth2")
    tickets = read_helpdesk.override(task_id="tickets")(
        "tickets", at="tickets", paging={"type": "next_url", "at": "next"}
    )
    comments = read_helpdesk.override(task_id="comments")(
        "tickets/{id}/comments", at="comments", for_each=tickets, parent_fields={"ticket_id": "id"}
    )
    warehouse.load_all.override(task_id="load")(
        {"helpdesk.tickets": tickets, "helpdesk.comments": comments}, mode="replace"
    )


helpdesk_api()
