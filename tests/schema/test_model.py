"""Database types, and their encoding as Arrow field metadata."""

from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from podsteps.schema.database_types import DatabaseType, get_common_type, parse_database_type
from podsteps.schema.model import DATABASE_TYPE_KEY, Column, Schema, annotate_field
from podsteps.schema.validation import is_valid_array

SCHEMA = Schema(
    (
        Column("id", pa.string(), DatabaseType("uuid")),
        Column("prices", pa.list_(pa.decimal128(10, 2)), DatabaseType("numeric", (10, 2), is_array=True)),
        Column("note", pa.string()),
    )
)


def test_a_schema_round_trips_through_arrow_and_parquet(tmp_path):
    pq.write_table(SCHEMA.to_arrow().empty_table(), tmp_path / "a.parquet")
    assert Schema.from_arrow(pq.read_schema(tmp_path / "a.parquet")) == SCHEMA


def test_a_cast_invalidates_an_annotation_but_another_layout_does_not():
    field = SCHEMA.columns[0].to_arrow()
    assert Column.from_arrow(field.with_type(pa.binary())).database_type is None
    for layout in (pa.large_string(), pa.dictionary(pa.int32(), pa.string())):
        assert Column.from_arrow(field.with_type(layout)).database_type == DatabaseType("uuid")


def test_annotating_a_field_preserves_its_other_metadata():
    field = pa.field("id", pa.string(), nullable=False, metadata={"owner": "sales"})
    assert annotate_field(annotate_field(field, DatabaseType("uuid")), None).equals(
        field, check_metadata=True
    )


@pytest.mark.parametrize(
    "type_name",
    [
        *(b"uuid); drop table t; --", b"uuid default 1", b"uuid\n", b"\xff", b"", b"serial", b"uuid(3)"),
        *(b"character varying(0)", b"character", b"numeric(2,3)", b"numeric(5)", b"timestamp(7)", b"box[]"),
    ],
)
def test_an_invalid_annotation_is_ignored(type_name):
    field = SCHEMA.columns[0].to_arrow()
    field = field.with_metadata(field.metadata | {DATABASE_TYPE_KEY: type_name})
    assert Column.from_arrow(field).database_type is None


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("smallint", "integer", "integer"),
        ("integer[]", "bigint[]", "bigint[]"),
        ("numeric(10,2)", "numeric(6,4)", "numeric(12,4)"),
        ("numeric(10,2)", "numeric", "numeric"),
        ("numeric(1000,0)", "numeric(1000,9)", "numeric"),
        ("character varying(3)", "character varying(20)", "character varying(20)"),
        ("timestamp(0) with time zone", "timestamptz(3)", "timestamptz(3)"),
        ("character(2)", "character(3)", None),
        ("json", "jsonb", None),
        ("integer", "integer[]", None),
    ],
)
def test_the_common_type_holds_both(first, second, expected):
    types = [parse_database_type(first), parse_database_type(second)]
    assert get_common_type(*types) == get_common_type(*reversed(types))
    assert get_common_type(*types) == (expected and parse_database_type(expected))


@pytest.mark.parametrize(
    ("type_name", "valid", "invalid"),
    [
        ("numeric(4,2)", ["-99.990", "0", "1e1", "00.5"], ["100", "0.001", "1e-3", "1e2", "NaN"]),
        ("numeric(2,2)", [Decimal("-0.500")], [Decimal("1.00"), Decimal("0.125")]),
        ("smallint", [-(2**15), 2**15 - 1], [2**15]),
        ("character varying(2)", ["", "名前"], ["ab "]),
        ("character(2)", ["a "], ["a", "abc"]),
    ],
)
def test_values_are_validated_against_the_type(type_name, valid, invalid):
    database_type = parse_database_type(type_name)
    assert is_valid_array(database_type, pa.array([*valid, None]))
    assert not any(is_valid_array(database_type, pa.array([*valid, value])) for value in invalid)
