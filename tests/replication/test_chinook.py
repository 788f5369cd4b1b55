"""The Chinook sample database, from each of the three databases, through random changes."""

import random
import shutil
from datetime import datetime
from decimal import Decimal

import pytest

from podsteps.schema.names import to_snake_case

TEXTS = ["", " ", 'O\'Neil "x"', "\\N", "a\tb\nc", "Ærø 😀", "%s", None]
ROUND_COUNT = 4


@pytest.fixture
def tables(source, shared):
    """Loads Chinook without its foreign keys, and returns the names of its tables."""
    directory = shared / "data" / "chinook"
    if source.url.startswith("sqlite"):
        shutil.copyfile(directory / "Chinook_Sqlite.sqlite", source.path)
        return [name for (name,) in source.query("select name from sqlite_schema where type = 'table'")]
    is_mysql = source.url.startswith("mysql")
    script = (directory / f"Chinook_{'MySql' if is_mysql else 'PostgreSql'}.sql").read_text("utf-8-sig")
    statements = script[script.index("CREATE TABLE") :].split(";\n")
    script = ";\n".join(statement for statement in statements if "FOREIGN KEY" not in statement)
    source.query(script.replace("NVARCHAR", "VARCHAR") if is_mysql else script)  # NVARCHAR holds no emoji.
    schema = "database()" if is_mysql else "'public'"
    names = source.query(f"select table_name from information_schema.tables where table_schema = {schema}")
    return [name for (name,) in names]


def list_columns(source, table):
    if source.url.startswith("sqlite"):
        return [name for (name,) in source.query("select name from pragma_table_info(%s)", [table])]
    schema = "database()" if source.url.startswith("mysql") else "'public'"
    statement = (
        "select column_name from information_schema.columns "
        f"where table_schema = {schema} and table_name = %s order by ordinal_position"
    )
    return [name for (name,) in source.query(statement, [table])]


def change_value(value, generator):
    match value:
        case str() if value[:2] not in ("19", "20"):
            return generator.choice(TEXTS[:-1])
        case int():
            return generator.randrange(-5, 1 << 31)
        case float() | Decimal():
            return -value
        case datetime():
            return value.replace(second=generator.randrange(60))
    return value


def change_table(source, table, generator):
    """Insert, update and delete a few random rows."""
    columns = list_columns(source, table)
    key_size = 2 if to_snake_case(table) == "playlist_track" else 1
    has_key = " and ".join(f"{name} = %s" for name in columns[:key_size])
    rows = source.query(f"select * from {table} order by 1, 2")
    for row in generator.sample(rows, generator.randrange(4)):
        index = generator.randrange(1, len(row))
        match generator.choice(["insert", "update", "delete"]):
            case "insert":
                values = [generator.randrange(10_000, 1 << 31), *row[1:]]
                source.query(f"insert into {table} values ({', '.join(['%s'] * len(row))})", values)
            case "update":
                values = [change_value(row[index], generator), *row[:key_size]]
                source.query(f"update {table} set {columns[index]} = %s where {has_key}", values)
            case "delete" if len(rows) > 5:
                source.query(f"delete from {table} where {has_key}", row[:key_size])


@pytest.mark.parametrize("source", ["postgres", "mysql", "sqlite"], indirect=True)
@pytest.mark.parametrize("seed", [1, 2])
def test_every_value_is_equal_after_each_run(
    seed, source, tables, replicate, assert_equal, get_types, get_key
):
    result = replicate()
    assert (len(result.tables), sum(table.inserted for table in result.tables)) == (11, 15_607)
    assert get_key("raw.playlist_track") == "PRIMARY KEY (playlist_id, track_id)"
    types = get_types("raw.invoice")
    assert (types["total"], types["billing_city"]) == ("numeric(10,2)", "character varying(40)")
    assert types["invoice_date"].endswith("without time zone")
    generator, change_count = random.Random(seed), 0
    for round_number in range(ROUND_COUNT + 1):
        if round_number:
            for table in sorted(tables):
                change_table(source, table, generator)
            change_count += sum(
                table.inserted + table.updated + table.deleted for table in replicate().tables
            )
        for table in tables:
            assert_equal(table, to_snake_case(table))
    assert 20 < change_count < 200
    assert not any(table.inserted + table.updated + table.deleted for table in replicate(verify=True).tables)
