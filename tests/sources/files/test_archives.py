import gzip
import io
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from podsteps.errors import NotFoundError
from podsteps.sources.files import read_file


def create_zip(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(content := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def create_parquet():
    pq.write_table(pa.table({"n": [1]}), content := io.BytesIO())
    return content.getvalue()


def create_workbook():
    workbook = openpyxl.Workbook()
    for row in (["n"], [1]):
        workbook.active.append(row)
    workbook.save(content := io.BytesIO())
    return content.getvalue()


MEMBERS = {
    "data/a.CSV": b"n\n1\n",
    "a.csv.gz": gzip.compress(b"n\n1\n"),
    "a.jsonl": b'{"n": 1}',
    "a.parquet": create_parquet(),
    "a.xlsx": create_workbook(),
}


@pytest.mark.parametrize("name", MEMBERS)
def test_the_only_data_file_is_read(read, name):
    ignored_members = dict.fromkeys(["data/", "README.txt", "terms.pdf", "__MACOSX/._a.csv", ".DS_Store"], "")
    assert read(create_zip({name: MEMBERS[name], **ignored_members}), "a.zip") == {"n": [1]}


def test_several_data_files_require_a_member_pattern(read_error, tmp_path):
    message = read_error(create_zip({"b.csv": "n\n2\n", "a.csv": "n\n1\n", "c.dat": "n\n3\n"}), "a.zip")
    assert "'a.csv', 'b.csv', 'c.dat'" in message
    assert "a.zip#a.csv" in message
    assert read_file(f"{tmp_path}/a.zip#*.csv").read_all().to_pydict() == {"n": [1, 2]}
    assert read_file(f"{tmp_path}/*.zip#c.dat", format="csv").read_all().to_pydict() == {"n": [3]}
    with pytest.raises(NotFoundError, match=r"matches 'd\.csv'"):
        read_file(f"{tmp_path}/a.zip#d.csv")


def test_a_member_wildcard_also_matches_the_directory_separator(tmp_path):
    members = {"a.csv": "n\n3\n", "2024/b.csv": "n\n2\n", "2024/03/c.csv": "n\n1\n"}
    (tmp_path / "a.zip").write_bytes(create_zip(members))
    assert read_file(f"{tmp_path}/a.zip#*.csv").read_all().to_pydict() == {"n": [1, 2, 3]}
    assert read_file(f"{tmp_path}/a.zip#2024/*.csv").read_all().to_pydict() == {"n": [1, 2]}


def test_errors_name_the_archive_and_the_member(read_error):
    stored = create_zip({"a.csv": "n\n123\n"}, zipfile.ZIP_STORED)
    encrypted = bytearray(stored)
    encrypted[stored.index(b"PK\x01\x02") + 8] |= 1
    for content, expected in [
        (create_zip({"a.csv": "a,b\n1,2\n3\n"}), "a.zip#a.csv, line 3"),
        (create_zip({"a.dat": "n\n1\n"}), "a.zip#a.dat: the format cannot be inferred"),
        (create_zip({}), "a.zip: the archive contains no file"),
        (stored[:-9], "a.zip: the zip archive is corrupt"),
        (stored.replace(b"123", b"124"), "a.zip#a.csv: the zip archive is corrupt"),
        (bytes(encrypted), "a.zip#a.csv: the file is encrypted"),
    ]:
        assert expected in read_error(content, "a.zip")
