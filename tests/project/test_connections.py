import json

import pytest

from podsteps.errors import PermanentError
from podsteps.project.connections import get_connection, read_connections, resolve_connections


@pytest.fixture
def connections(tmp_path):
    def resolve_text(text, isolated=False, **variables):
        (tmp_path / "connections.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
        return resolve_connections(tmp_path, variables, isolated=isolated).fields

    return resolve_text


def test_variables_are_substituted_literally(connections):
    text = "shop:\n  url: ${SHOP_URL:-${DEMO}/shop}\n  password: ${PASSWORD}\n"
    shop = connections(text, DEMO="postgresql://me%40home@db:5433", PASSWORD="${DEMO}: #1")["shop"]
    fields = [shop[name] for name in ("conn_type", "login", "password", "host", "port", "schema")]
    assert fields == ["postgres", "me@home", "${DEMO}: #1", "db", 5433, "shop"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shop: postgresql://me:hunter2@h1:5432,h2:x/db", "invalid URL"),
        ("shop: postgresql://me:hunter2@h1,/db", "invalid URL"),
        ("shop: postgresql://me:hunter2@[::1,h2/db", "invalid URL"),
        ("shop: smtp://me:hunter2@h1:25,h2:25", "invalid URL"),
        ("shop: postgresql://me:hunter2/x@db", "write / as %2F"),
        ("shop: mysql://me:12/hunter2@db/shop", "write / as %2F"),
        ("shop: mysql://me:12#hunter2@db/shop", "write / as %2F"),
        ("- shop", "`name: URL`"),
        ("shop: [", "not valid YAML"),
        ("shop: {url: 'http://shop', pasword: x}", "Did you mean 'password'"),
        ("shop: {url: 'http://shop', extra: x}", "`extra` must be a mapping"),
    ],
)
def test_the_error_for_an_invalid_connection_omits_its_password(connections, text, message):
    with pytest.raises(PermanentError, match=message) as raised:
        connections(text)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("entry", "is_supplied"),
    [
        ("${URL}", True),
        ("${URL:-https://rates.example.com}", True),
        ("${UNSET:-${URL}/v2/}", True),
        ("postgresql://reader:${PASSWORD}@${HOST}:5433/shop", True),
        ("{conn_type: postgres, host: '${HOST}'}", True),
        ("postgresql://${HOST}:5432,[${IPV6_HOST}]:5433/shop", True),
        ("postgresql://${HOST}:5432,db.example.com:5433/shop", False),
        ("postgresql://reader:${UNSET}@${HOST}/shop", False),
        ("${UNSET}", False),
        ("${UNSET:-https://rates.example.com}", False),
        ("postgresql://reader@localhost/shop", False),
        ("postgresql://reader:${PASSWORD}@db.example.com/shop", False),
        ("https://${HOST}.example.com", False),
        ("{url: '${URL}', host: db.example.com}", False),
        ("{conn_type: aws, password: '${PASSWORD}'}", False),
    ],
)
def test_a_test_gets_a_connection_only_if_it_supplies_the_host(connections, entry, is_supplied):
    variables = {"URL": "http://127.0.0.1:8000", "HOST": "127.0.0.1", "IPV6_HOST": "::1", "PASSWORD": "fake"}
    assert ("shop" in connections(f"shop: {entry}", isolated=True, **variables)) == is_supplied


def test_connections_with_unset_variables_are_omitted_with_one_warning(tmp_path, capsys):
    (tmp_path / "connections.yaml").write_text(
        "api: ${API_URL}\n"
        "shop: postgresql://me:${PASSWORD}@${HOST}/${HOST}\n"
        "crm: {url: '${API_URL}', extra: {token: '${TOKEN:-${FALLBACK}}', region: '${REGION:-}'}}\n"
    )
    assert list(read_connections(tmp_path, {"API_URL": "http://127.0.0.1:1", "HOST": ""})) == ["api"]
    output = capsys.readouterr()
    [warning] = output.err.splitlines()
    assert warning.endswith(
        ".env, so these connections are omitted: 'shop' (HOST, PASSWORD), 'crm' (FALLBACK)."
    )
    assert output.out == ""


def test_there_is_no_warning_if_every_variable_is_set(tmp_path, capsys):
    (tmp_path / "connections.yaml").write_text("api: ${API_URL}")
    assert list(read_connections(tmp_path, {"API_URL": "http://127.0.0.1:1"})) == ["api"]
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("hosts", "expected_host", "expected_port"),
    [
        ("h1:5432,h2:5433", "h1,h2", "5432,5433"),
        ("h1,h2", "h1,h2", ","),
        ("h1,h2:5433", "h1,h2", ",5433"),
        ("[::1]:5432,[2001:db8::2],h3:5434", "::1,2001:db8::2,h3", "5432,,5434"),
        ("%2Frun%2FPostgres:5432,h2:5433", "/run/Postgres,h2", "5432,5433"),
    ],
)
def test_a_multi_host_url_has_libpq_host_options(connections, hosts, expected_host, expected_port):
    shop = connections(f"shop: postgresql://me:a,b%40c@{hosts}/db?target_session_attrs=read-write")["shop"]
    fields = [shop[name] for name in ("conn_type", "login", "password", "host", "port", "schema")]
    assert fields == ["postgres", "me", "a,b@c", hosts, None, "db"]
    options = {"host": expected_host, "port": expected_port, "target_session_attrs": "read-write"}
    assert json.loads(shop["extra"]) == options | {"sqlalchemy_query": options}


def test_explicit_fields_override_a_multi_host_url(connections):
    shop = connections("shop: {url: 'postgresql://h1:5432,h2:5433/db', host: h3}")["shop"]
    assert (shop["host"], shop["extra"]) == ("h3", "{}")
    shop = connections("shop: {url: 'postgresql://h1,h2:5433/db', port: 6432}")["shop"]
    assert json.loads(shop["extra"])["port"] == "6432,5433"


def test_a_multi_host_url_of_another_database_has_no_libpq_options(connections):
    shop = connections("shop: mongodb://h1:27017,h2:27018/db?replicaSet=main")["shop"]
    assert (shop["host"], json.loads(shop["extra"])) == ("h1:27017,h2:27018", {"replicaSet": "main"})


@pytest.mark.parametrize(
    ("url", "expected_path"),
    [("sqlite:////data/my%20shop.db", "/data/my shop.db"), ("sqlite:///data/shop.db", "data/shop.db")],
)
def test_a_sqlite_path_is_absolute_or_relative(connections, url, expected_path):
    assert connections(f"shop: {url}")["shop"]["host"] == expected_path


PASSWORD = "p%40%3A%2F%3F%23%25%20%2B%C3%A9"
UNCHANGED_URLS = [
    *(f"{scheme}://me:{PASSWORD}@db:3307/my%20shop" for scheme in ("mysql", "mariadb", "mysql+pymysql")),
    f"mysql://me:{PASSWORD}@[::1]:3307/shop?ssl_ca=%2Fca.pem",
    f"mssql+pyodbc://me:{PASSWORD}@db\\sales/shop?driver=ODBC%20Driver%2018%20for%20SQL%20Server",
    "mssql://db/shop?driver=FreeTDS",
    f"oracle+oracledb://me:{PASSWORD}@db:1521?service_name=shop",
    "oracle+cx_oracle://me@db/shop",
    f"sftp://me:{PASSWORD}@files:2222/drop/in",
    "firebird://me@db//var/shop.fdb",
    "sqlite:////data/a%20%3F%23%25.db",
]
AIRFLOW_FIELDS = "host: db, login: me, password: 1234, schema: shop"


@pytest.mark.parametrize(
    ("entry", "expected_url"),
    [
        *((url, url) for url in UNCHANGED_URLS),
        ("{url: 'mysql://me@db/shop', password: 'p@:/?#% +é'}", f"mysql://me:{PASSWORD}@db/shop"),
        ("sqlite:////data/a#1.db", "sqlite:////data/a%231.db"),
        (
            f"{{conn_type: mysql, {AIRFLOW_FIELDS}, extra: {{client: mysqlclient, ssl: {{ca: ca.pem}}}}}}",
            "mysql://me:1234@db/shop?ssl=%7B%22ca%22%3A%20%22ca.pem%22%7D",
        ),
        (f"{{conn_type: mssql, {AIRFLOW_FIELDS}}}", "mssql+pymssql://me:1234@db/shop"),
        (f"{{conn_type: oracle, {AIRFLOW_FIELDS}, extra: {{sid: xe}}}}", "oracle://me:1234@db/xe"),
        (f"{{conn_type: oracle, {AIRFLOW_FIELDS}, extra: {{dsn: xe}}}}", "oracle://me:1234@?dsn=xe"),
        (
            f"{{conn_type: oracle, {AIRFLOW_FIELDS}, extra: {{service_name: pdb}}}}",
            "oracle://me:1234@db?service_name=pdb&current_schema=shop",
        ),
    ],
)
def test_a_step_and_a_command_get_the_same_url(connections, tmp_path, monkeypatch, entry, expected_url):
    from podsteps.authoring.connections import AirflowConnection, fetch_connection

    fields = connections(f"shop: {entry}")["shop"]
    monkeypatch.setattr(AirflowConnection, "get", lambda name: AirflowConnection(conn_id=name, **fields))
    connection = get_connection(tmp_path, {}, "shop")
    assert connection.url == expected_url
    assert connection == fetch_connection("shop")


def test_a_relative_sqlite_path_starts_at_the_projects_root(tmp_path):
    (tmp_path / "connections.yaml").write_text("shop: sqlite:///data/shop.db")
    assert get_connection(tmp_path, {}, "shop").url == f"sqlite:///{tmp_path}/data/shop.db"


@pytest.mark.parametrize(
    ("name", "variables", "message"),
    [
        ("shpo", {}, "Did you mean 'shop'"),
        ("crm", {}, "'crm' in connections.yaml needs CRM_URL"),
        ("shop", {"PODSTEPS_ISOLATED": "1"}, "no connection 'shop'"),
    ],
)
def test_an_unavailable_connection_is_refused(tmp_path, name, variables, message):
    (tmp_path / "connections.yaml").write_text("shop: mysql://db/shop\ncrm: ${CRM_URL}")
    with pytest.raises(PermanentError, match=message):
        get_connection(tmp_path, variables, name)


def test_a_variable_supplies_a_connection_that_the_file_lacks(tmp_path):
    assert get_connection(tmp_path, {"AIRFLOW_CONN_SHOP": "mysql://db/shop"}, "shop").url == "mysql://db/shop"
