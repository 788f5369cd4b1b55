import random
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest

from podsteps.warehouse import binary


def generate_literals():
    generator = random.Random(1)
    for _ in range(2000):
        digits = "".join(generator.choices("0000123456789", k=generator.randint(1, 17)))
        point = generator.randint(0, len(digits))
        yield generator.choice(["", "-"]) + f"{digits[:point]}.{digits[point:]}".rstrip(".")


def encode_values(array, layout):
    return binary.encode_rows([(array, "numeric")], len(array), layout).to_pylist()


@pytest.mark.parametrize("layout", ["stable", "compact", "canonical"])
def test_server_reads_each_layout(warehouse_url, layout):
    literals = [*generate_literals(), None, "NaN", "-Infinity", "1e3", "+1.5", "1" * 30 + ".5"]
    with psycopg.connect(warehouse_url) as connection:
        connection.execute("create temp table t (n numeric)")
        with connection.cursor().copy("copy t from stdin (format binary)") as copy:
            copy.write(b"".join([binary.HEADER, *encode_values(pa.array(literals), layout), binary.TRAILER]))
        expected = connection.execute("select unnest(%s::text[])::numeric::text", [literals]).fetchall()
        assert connection.execute("select n::text from t").fetchall() == expected


@pytest.mark.parametrize(
    "array",
    [
        pa.array(generate_literals()),
        pa.array([Decimal(text) for text in ("0", "-0.01", "10000", "12345.67")], pa.decimal128(10, 2)),
        pa.array([0, -1, 10**8, 10**17]),
    ],
    ids=["literals", "decimals", "integers"],
)
def test_canonical_layout_is_the_servers(query, array):
    expected = query(
        "select numeric_send(unnest(%s::text[])::numeric)", [array.cast(pa.string()).to_pylist()]
    )
    assert [(row[6:],) for row in encode_values(array, "canonical")] == expected


def test_stable_layout_has_six_groups():
    [row] = encode_values(pa.array(["-12345.6"]), "stable")
    assert row[6:].hex(" ", 2) == "0006 0004 4000 0001 0000 0000 0000 0001 0929 1770"
