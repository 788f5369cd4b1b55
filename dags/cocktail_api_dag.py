"""Stores one random drink a day in the table `cocktail`. The load is an upsert, so a drink may repeat.

The connection `cocktail_api` is the demo API, until `COCKTAIL_API_URL` in `.env` names the real one.

**On failure**
- `poll_api` got no response for five minutes. Check the connection: a wrong key gets an empty response.
- `fetch_cocktail` names the drink's missing fields. Clear `extract_cocktail` to fetch another.
- Clear any other task once its cause is fixed.
"""

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import dag

from podsteps import daily, defaults, image

cocktails, warehouse = image("cocktails"), image("warehouse")


@dag(
    description="One random drink a day, from an API into PostgreSQL",
    schedule=daily(),
    max_active_runs=1,
    default_args=defaults(),
    tags=["example", "api", "sensor"],
    doc_md=__doc__,
)
def cocktail_api_dag() -> None:
    create_table = SQLExecuteQueryOperator(
        task_id="create_table",
        conn_id="postgres",
        sql="""
            create table if not exists cocktail (
                id_drink integer primary key,
                str_drink text not null,
                str_category text not null,
                str_alcoholic text not null,
                str_glass text not null
            )
        """,
    )
    poll_api = HttpSensor(
        task_id="poll_api",
        http_conn_id="cocktail_api",
        endpoint="random.php",
        response_check=lambda response: bool(response.content),
        response_error_codes_allowlist=["404", "429", "500", "502", "503", "504"],  # Poll again on these.
        extra_options={"timeout": 30},
        mode="reschedule",  # Occupies no pod between polls.
        poke_interval=60,
        timeout=300,
    )
    drink = cocktails.extract_cocktail()
    create_table >> poll_api >> drink
    warehouse.load.override(task_id="store_cocktail")(
        cocktails.fetch_cocktail(drink), table="cocktail", mode="merge", key=["id_drink"]
    )


cocktail_api_dag()
