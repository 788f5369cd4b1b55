"""A URL in place of a connection's name."""

import json
from pathlib import Path

import pytest

from podsteps import Connection, PermanentError
from podsteps.signatures import Parameter, Signature

pytestmark = pytest.mark.xdist_group("pipelines")  # That worker has Airflow imported.

SIGNATURE = Signature("extract", (Parameter("shop", "Connection"),))


@pytest.fixture
def code():
    from podsteps.authoring.plan import StepCode

    return StepCode(Path("images/shop"), SIGNATURE)


def plan_connection(code, url):
    from podsteps.authoring.plan import plan_function

    [process] = plan_function(code, {"shop": url}, [])
    [fields] = process.private_env.values()
    return Connection(**json.loads(fields))


@pytest.mark.parametrize(
    ("url", "login", "extra"),
    [
        ("sqlite:///data/shop.db", None, {}),
        ("sqlite:////data/10:30@shop.db", None, {}),
        ("postgresql://a%40b@[::1]:5432/shop?sslmode=require", "a@b", {"sslmode": "require"}),
    ],
)
def test_a_url_is_passed_unchanged(code, url, login, extra):
    assert plan_connection(code, url) == Connection(url, url, login, None, extra)


def test_an_http_url_becomes_a_base_url(code):
    connection = plan_connection(code, "https://reader@api.example.com/v2/?version=3")
    assert (connection.url, connection.login) == ("https://api.example.com/v2/", "reader")
    assert connection.extra == {"version": "3"}


@pytest.mark.parametrize(
    "url",
    [
        "mysql://reader:hunter2@db/shop",
        "mysql://:hunter2@db/shop",
        "mysql://reader@server:hunter2@db/shop",
        "postgresql://reader:1/hunter2#?@db/shop",
        "postgresql://db/shop?sslmode=require&password=hunter2",
        "mssql+pyodbc:///?odbc_connect=PWD%3Dhunter2",
        "host=db user=reader password=hunter2",
    ],
)
def test_a_password_is_refused_when_parsed_and_when_rendered(code, url):
    from airflow.sdk import DAG

    from podsteps.authoring.steps import Step

    step = Step(code)
    for call in (
        lambda: step(shop=url),
        lambda: step.partial(shop=url)(),
        lambda: step.expand(shop=["shop", url]),
        lambda: step.expand_kwargs([{"shop": url}]),
        lambda: plan_connection(code, url),
    ):
        with DAG("urls"), pytest.raises(PermanentError, match=r"'shop' .* connections\.yaml") as failure:
            call()
        assert "hunter2" not in str(failure.value)


def test_the_import_error_does_not_quote_the_line_with_the_password(podsteps_in, tmp_path):
    for name in ("dags", "images/shop"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "images/shop/steps.py").write_text("def extract(shop: Connection): ...")
    for name, call in (("called", "(shop={})"), ("mapped", ".expand_kwargs([dict(shop={})])")):
        (tmp_path / f"dags/{name}.py").write_text(
            "from airflow.sdk import DAG\nfrom podsteps import image\n"
            f"with DAG({name!r}): image('shop').extract{call.format(repr('mysql://a:hunter2@db/shop'))}"
        )
    result = podsteps_in(tmp_path)("list")
    assert result.stderr.count("connections.yaml") == 2
    assert "hunter2" not in result.stdout + result.stderr
