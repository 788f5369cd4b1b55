"""The tasks that valid calls of a step create, and the errors of invalid calls."""

import re
import runpy
import subprocess
import sys

import pytest

pytestmark = pytest.mark.xdist_group("pipelines")  # That worker has Airflow imported.

STEPS = '''
import a_package_that_airflow_lacks

type Shop = Connection
type Orders = pd.DataFrame
type Parts = dict[str, Orders]
type Nested = int | list[Nested]

def extract(day: date, shop: Shop, api_key: podsteps.Secret, limit: Nested = 10) -> pd.DataFrame:
    """Get the day's orders."""

def split(orders: pd.DataFrame, *, by: str) -> Parts: ...
def store(orders: pd.DataFrame, table: TableName, owner: str = "", **options): ...
def variadic(*parts): ...
async def asynchronous(): ...
def _helper(): ...
'''
DAG = """
from airflow.sdk import DAG
from podsteps import defaults, image

shop = image("shop")
with DAG("calls", default_args=defaults()) as dag:
    {}
"""


@pytest.fixture
def parse_dag(tmp_path):
    (tmp_path / "images/shop").mkdir(parents=True)
    (tmp_path / "images/shop/steps.py").write_text(STEPS, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "dags").mkdir()

    def parse_statement(statement):
        (tmp_path / "dags/calls.py").write_text(DAG.format(statement))
        return runpy.run_path(str(tmp_path / "dags/calls.py"))["dag"]

    return parse_statement


def test_a_call_is_a_pod_task_with_its_docstring_and_its_dependencies(parse_dag):
    from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

    dag = parse_dag(
        "shop.split.override(memory='1Gi', retries=5)(shop.extract('{{ day }}', 3), by='country')"
    )
    extract, split = dag.tasks
    assert isinstance(extract, KubernetesPodOperator)
    assert (extract.doc_md, extract.op_kwargs) == ("Get the day's orders.", {"day": "{{ day }}", "limit": 3})
    assert (split.upstream_task_ids, split.memory, split.retries) == ({"extract"}, "1Gi", 5)
    assert (extract.multiple_outputs, split.multiple_outputs) == (False, True)


def test_a_table_that_is_written_is_an_asset_and_default_args_are_not_passed_to_the_step(parse_dag):
    [store] = parse_dag("shop.store(None, 'sales.orders', anything=1)").tasks
    assert [asset.name for asset in store.outlets] == ["sales.orders"]
    assert store.op_kwargs == {"orders": None, "table": "sales.orders", "anything": 1}


def test_a_mapped_step_keeps_its_operator_arguments(parse_dag):
    [task] = parse_dag("shop.extract.override(retries=7).partial(limit=1).expand(day=['a', 'b'])").tasks
    assert (task.is_mapped, task.retries, task.doc_md) == (True, 7, "Get the day's orders.")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("image('shops')", "no step image 'shops'. Did you mean 'shop'?"),
        ("shop.extrakt()", "no step 'extrakt'. Did you mean 'extract'?"),
        ("shop.extract(dy=1)", "no argument 'dy'. Did you mean 'day'?"),
        ("shop.extract.expand(dy=[1])", "no argument 'dy'. Did you mean 'day'?"),
        ("shop.extract(1, retries=1)", "Operator arguments go in .override()."),
        ("shop.extract.override(memroy='1Gi')", "Did you mean 'memory'?"),
        ("shop.extract.override(limit=1)", "The step's own arguments go in the call."),
        ("shop.extract()", "shop.extract() requires the argument 'day'."),
        ("shop.extract(1, day=1)", "got 'day' twice"),
        ("shop.split(None, 'country')", "takes 1 positional"),
        ("shop.variadic()", "has *args"),
        ("shop.asynchronous()", "no step 'asynchronous'"),
        ("shop._helper()", "_helper"),
        ("shop.shell('echo {{ params.name }}')", "cannot be a template"),
        ("shop.shell(shop.extract(1))", "written in the DAG"),
        ("shop.shell.expand(command=shop.extract(1))", "written in the DAG"),
    ],
)
def test_an_invalid_call_is_an_import_error_with_a_hint(parse_dag, statement, message):
    with pytest.raises(Exception, match=re.escape(message)):
        parse_dag(statement)


def test_parsing_imports_no_table_library(parse_dag, tmp_path):
    parse_dag("shop.extract(1)")
    script = "import runpy, sys; runpy.run_path(sys.argv[1]); print({'pandas', 'pyarrow'} & set(sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "dags/calls.py"], text=True)
    assert output.splitlines()[-1] == "set()"
