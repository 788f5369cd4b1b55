"""The conventions that a column carries from one load to the next, and from one file to another."""

from contextlib import closing
from datetime import date
from decimal import Decimal

import pytest

from podsteps.errors import PermanentError
from podsteps.sources.files import read_file
from podsteps.sources.files.dataset import Dataset
from podsteps.sources.files.options import ReadOptions


@pytest.fixture
def convert(tmp_path):
    """Converts column v of a file as the loader does, and returns its values and encoded conventions."""

    def convert_column(content, conventions="", data_type="numeric", **options):
        (tmp_path / "a.csv").write_text(content)
        with closing(Dataset(tmp_path / "a.csv", ReadOptions.from_mapping(options))) as data:
            data.infer_schema()
            data.columns["v"].encoded_conventions = conventions
            [values] = data.convert_batches({"v": data_type}, lambda batch: batch.arrays["v"].to_pylist())
            return values, data.columns["v"].encoded_conventions

    return convert_column


def test_a_decimal_mark_applies_only_within_its_dialect(convert):
    _, conventions = convert("id;v\n1;2,5\n")
    values, conventions = convert("id,v\n2,1.234\n", conventions)
    assert values == ["1.234"]
    assert convert("id;v\n3;1.234\n", conventions)[0] == ["1234"]
    assert convert('id,v\n4,"1,234"\n', conventions)[0] == ["1234"]
    with pytest.raises(PermanentError, match=r'decimal="\."'):
        convert("id\tv\n5\t1,234\n", conventions)


def test_files_of_one_column_share_a_decimal_mark(convert):
    assert convert("v\n1.234\n", convert("v\n2,5\n")[1])[0] == ["1234"]


def test_a_stored_mark_without_a_dialect(convert):
    assert convert("id;v\n1;1.234\n", ",")[0] == ["1234"]
    assert convert('id,v\n1,"1,234"\n', ".")[0] == ["1234"]
    assert convert("id;v\n1;03/04/2024\n", "dmy", "date")[0] == [date(2024, 4, 3)]
    for content, conventions in [
        ("id,v\n1,1.234\n", ","),
        ("id\tv\n1\t1.234\n", ","),
        ("id;v\n1;1,234\n", "."),
    ]:
        with pytest.raises(PermanentError, match=r'decimal="\."'):
            convert(content, conventions)


def test_files_of_one_load_keep_their_own_decimal_marks(tmp_path):
    for index, content in enumerate(["id;v\n1;2,5\n", "id,v\n2,1.234\n", "id;v\n3;1.234\n"]):
        (tmp_path / f"{index}.csv").write_text(content)
    values = read_file(f"{tmp_path}/*.csv").read_all()["v"].to_pylist()
    assert values == [Decimal("2.5"), Decimal("1.234"), 1234]


def test_a_column_keeps_its_currency(convert):
    _, conventions = convert("id,v\n1,$2.50\n", types={"v": "numeric"})
    assert convert("id,v\n2,$3.50\n", conventions)[0] == ["3.50"]
    with pytest.raises(PermanentError, match=r"is in €, but .* are in \$"):
        convert("id,v\n3,€3.50\n", conventions, types={"v": "numeric"})


def test_a_later_file_of_only_markers_fits_the_column(convert):
    assert convert("id,v\n2,N/A\n")[0] == convert("id,v\n2,N/A\n", data_type="date")[0] == [None]
