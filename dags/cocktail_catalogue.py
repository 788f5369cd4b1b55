"""Searches the API by first character, and loads `cocktails.drinks` and `cocktails.ingredients`.

The API silently truncates long responses, so the load upserts drinks and never deletes one.

**On failure** nothing was loaded. Clear only the failed task: the outputs of the others are stored.
"""

import string
from textwrap import wrap

from airflow.sdk import Param, dag, task

from podsteps import defaults, image

cocktails, warehouse = image("cocktails"), image("warehouse")


@dag(
    description="Every drink and its ingredients, by a fan-out over first characters",
    schedule=None,
    max_active_runs=1,
    default_args=defaults(),
    params={
        "characters": Param(
            string.ascii_lowercase + string.digits,
            type="string",
            pattern=r"^\S+$",
            description="The first characters of the names to search for",
        )
    },
    tags=["example", "api", "fan-out"],
    doc_md=__doc__,
)
def cocktail_catalogue() -> None:
    @task
    def groups(characters: str) -> list[str]:
        """Group the characters, because starting a pod takes longer than a request."""
        return wrap(characters, 12)

    tables = cocktails.gather(cocktails.sweep.expand(characters=groups("{{ params.characters }}")))
    warehouse.load_all.override(task_id="load")(
        {"cocktails.drinks": tables["drinks"], "cocktails.ingredients": tables["ingredients"]},
        mode="merge",
        key=["id_drink"],
        # A drink's ingredients are replaced together, which deletes those that its recipe no longer has.
        per_table={"cocktails.ingredients": {"mode": "partition"}},
    )


cocktail_catalogue()
