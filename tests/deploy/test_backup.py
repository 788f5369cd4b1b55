"""Dumping and restoring on a real server, and the validation of a backup."""

import json
import subprocess
import uuid
from urllib.parse import urlsplit

import psycopg
import pyarrow as pa
import pytest

from podsteps.deploy import backup
from podsteps.deploy.dumps import Server
from podsteps.errors import PermanentError
from podsteps.local.postgres import find_bin_directory
from podsteps.warehouse import load

pytestmark = pytest.mark.xdist_group("backup")


@pytest.fixture
def server(new_database, warehouse_url, tmp_path):
    """Two databases with a row database_url, dumped to `tmp_path` and then changed."""
    url, programs = urlsplit(warehouse_url), find_bin_directory()
    environment = {
        "PGHOST": url.hostname,
        "PGPORT": str(url.port),
        "PGUSER": url.username,
        "PGPASSWORD": url.password,
    }

    def run_program(program, *arguments, stdin=b"", stdout=subprocess.PIPE):
        input_option = {"input": stdin} if isinstance(stdin, bytes) else {"stdin": stdin}
        result = subprocess.run(
            [programs / program, *arguments], env=environment, stdout=stdout, check=True, **input_option
        )
        return (result.stdout or b"").decode()

    server = Server(
        run_program, [database_url.rpartition("/")[2] for database_url in (new_database(), warehouse_url)]
    )
    for name in server.databases:
        server.run_sql(name, "create table notes as select 'saved' as note")
    server.dump(tmp_path)
    for name in server.databases:
        server.run_sql(name, "update notes set note = 'later'")
    return server


def read_notes(server):
    return [note for name in server.databases for note in server.run_sql(name, "table notes")]


def test_rows_roles_and_privileges_are_restored(server, tmp_path, warehouse_url, query):
    warehouse, role = server.databases[1], f"analyst_{uuid.uuid4().hex}"
    for table in ("orders", "dropped"):
        load(pa.table({"n": [1, 2]}), table, url=warehouse_url, mode="append")
    query(f"drop table dropped; create role {role}; grant select on orders to {role}")
    query(f"revoke all on database {warehouse} from public")
    server.dump(tmp_path)
    query(f"drop table orders; drop role {role}; grant all on database {warehouse} to public")
    session = psycopg.connect(warehouse_url)

    with server.restore(tmp_path):
        session.close()

    assert query("select sum(n) from orders") == [(3,)]
    assert query("select relation::text from podsteps.ledger order by id") == [("orders",), (None,)]
    privileges_query = (
        "select has_table_privilege(%s, 'orders', 'select'), has_database_privilege(%s, %s, 'connect')"
    )
    assert query(privileges_query, [role, role, warehouse]) == [(True, False)]
    assert query("select datname from pg_database where starts_with(datname, %s)", [warehouse]) == [
        (warehouse,)
    ]


def test_a_restore_that_fails_changes_neither_database(server, tmp_path):
    with pytest.raises(KeyboardInterrupt), server.restore(tmp_path):
        assert read_notes(server) == ["saved", "saved"]
        raise KeyboardInterrupt
    assert read_notes(server) == ["later", "later"]

    last_dump = tmp_path / server.list_dump_files()[-1]
    last_dump.write_bytes(last_dump.read_bytes()[:-40])
    with pytest.raises(subprocess.CalledProcessError), server.restore(tmp_path):
        pass
    assert read_notes(server) == ["later", "later"]


def test_the_previous_data_of_an_interrupted_restore_is_kept(server, tmp_path):
    server.run_sql("postgres", f"create database {server.databases[0]}_before_restore")
    with pytest.raises(PermanentError, match="was interrupted"), server.restore(tmp_path):
        pass
    assert read_notes(server) == ["later", "later"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [(None, "has no keys.json"), ("{", "is corrupt"), (json.dumps({"format": 2}), "has format 2")],
)
def test_an_invalid_backup_is_rejected(tmp_path, keys, message):
    for name in backup.SERVER.list_dump_files():
        (tmp_path / name).touch()
    if keys:
        (tmp_path / backup.KEYS_FILE).write_text(keys)
    with pytest.raises(PermanentError, match=message):
        backup.read_keys(tmp_path)
