"""The option `new_files`: which files are loaded, and what happens to those that change."""

import gzip
import io
import json
import os
import shutil
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from podsteps import Connection
from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.sources.files.filesystems.local import LocalFileSystem
from podsteps.warehouse import Load, load_all, steps

APPEND = {"mode": "append", "new_files": True}


def get_counts(result):
    return result.loaded_files, result.known_files, result.deferred_files


def create_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def read_rows(query):
    """Returns each row's id and the name of its file."""
    return lambda: query("select id, regexp_replace(_source_file, '.*/', '') from t order by 1, 2")


@pytest.fixture
def opened_names(monkeypatch):
    names, open_file = [], LocalFileSystem.open_file

    def record_open(filesystem, entry):
        names.append(Path(entry.path).name)
        return open_file(filesystem, entry)

    monkeypatch.setattr(LocalFileSystem, "open_file", record_open)
    return names


def test_each_file_is_opened_and_loaded_once(drop, load_new, query, read_rows, opened_names):
    path = drop.write_file("b.csv", "id\n1\n2\n")
    assert get_counts(load_new()) == (1, 0, 0)
    drop.write_file("a.csv", "id\n3\n", age=10**7)
    results = [load_new(), load_new()]
    assert [(get_counts(loaded), loaded.has_no_new_files) for loaded in results] == [
        ((1, 1, 0), False),
        ((0, 2, 0), True),
    ]
    assert opened_names == ["b.csv", "a.csv"]
    path.unlink()
    assert load_new().has_no_new_files
    assert read_rows() == [(1, "b.csv"), (2, "b.csv"), (3, "a.csv")]
    assert query("select _source_file from t where id = 1") == [(str(path),)]
    assert query("select count(*) from podsteps.ledger") == [(2,)]


def test_another_pattern_or_working_directory_finds_the_same_records(drop, load, load_new, monkeypatch):
    drop.write_file("a.csv", "id\n1\n")
    load_new()
    monkeypatch.chdir(drop.path)
    assert get_counts(load(["a.csv", "../drop/*.csv"], **APPEND)) == (0, 1, 0)


def test_no_file_creates_no_table_and_a_missing_directory_fails(drop, load_new, query):
    assert load_new(checks={"rows": [1, None]}).has_no_new_files
    assert query("select to_regclass('t')") == [(None,)]
    drop.path.rmdir()
    with pytest.raises(NotFoundError):
        load_new()


def test_a_retry_knows_that_its_task_loaded_the_files(drop, load_new, set_task):
    drop.write_file("a.csv", "id\n1\n")
    set_task()
    assert [load_new().repeated for _ in range(2)] == [False, True]
    set_task(run_id="next")
    assert not load_new().repeated


def test_a_touched_or_recompressed_file_is_opened_once_more(drop, load_new, opened_names):
    for mtime in (1, 2):
        drop.write_file("a.csv.gz", gzip.compress(b"id\n1\n", mtime=mtime))
        assert load_new().inserted == (mtime == 1)
    assert get_counts(load_new()) == (0, 1, 0)
    assert opened_names == ["a.csv.gz"] * 2


@pytest.mark.parametrize(("age", "expected"), [(5, "in the last 60 s"), (-3600, "in the future")])
def test_a_recent_file_is_deferred_and_reported(drop, load_new, opened_names, age, expected):
    path = drop.write_file("a.csv", "id\n1\n", age=age)
    result = load_new()
    assert (get_counts(result), result.has_no_new_files, opened_names) == ((0, 0, 1), True, [])
    assert expected in result.notes[0]
    assert str(path) in result.notes[0]
    drop.write_file("a.csv", "id\n1\n2\n", age=61)
    assert load_new().inserted == 2


def test_a_file_dated_far_in_the_future_is_loaded(drop, load_new):
    drop.write_file("a.csv", "id\n1\n", age=-(10**8))
    assert [load_new().inserted for _ in range(2)] == [1, 0]


class TestConcurrentWriter:
    @pytest.fixture
    def write_on_open(self, drop, monkeypatch):
        drop.write_file("a.csv", "id\n1\n")
        open_file = LocalFileSystem.open_file

        def set_content(content):
            def write_and_open(filesystem, entry):
                monkeypatch.setattr(LocalFileSystem, "open_file", open_file)
                drop.write_file("a.csv", content)
                return open_file(filesystem, entry)

            monkeypatch.setattr(LocalFileSystem, "open_file", write_and_open)

        return set_content

    def test_a_file_that_grows_is_deferred(self, load_new, write_on_open):
        write_on_open("id\n1\n2\n")
        assert get_counts(load_new()) == (0, 0, 1)
        assert load_new().inserted == 2

    def test_a_rewrite_of_the_same_size_is_a_transient_error(self, load_new, write_on_open, read_rows):
        write_on_open("id\n2\n")
        with pytest.raises(PodstepsError, match=r"a\.csv changed while") as error:
            load_new()
        assert not isinstance(error.value, PermanentError)
        load_new()
        assert read_rows() == [(2, "a.csv")]


class TestChangedFile:
    @pytest.fixture(autouse=True)
    def load_files(self, drop, load_new):
        drop.write_file("a.csv", "id\n1\n")
        drop.write_file("b.csv", "id\n2\n")
        load_new()

    def test_it_is_refused_by_default(self, drop, load_error, read_rows):
        drop.write_file("c.csv", "id\n4\n")
        drop.write_file("a.csv", "id\n3\n")
        message = load_error(drop.pattern, **APPEND)
        assert all(text in message for text in ("a.csv", 'changed_files="replace"', 'changed_files="append"'))
        assert read_rows() == [(1, "a.csv"), (2, "b.csv")]

    @pytest.mark.parametrize(("action", "retained"), [("replace", []), ("append", [(1, "a.csv")])])
    def test_changed_files_decides(self, drop, load_new, read_rows, action, retained):
        drop.write_file("a.csv", "id\n3\n")
        assert load_new(changed_files=action).deleted == 1 - len(retained)
        assert load_new().has_no_new_files
        assert read_rows() == [*retained, (2, "b.csv"), (3, "a.csv")]

    def test_replace_indexes_the_column_and_frees_unique_values(self, drop, load_new, query):
        drop.write_file("a.csv", "id\n1\n3\n")
        load_new(changed_files="replace", checks={"unique": ["id"]})
        assert query("select count(*) from pg_indexes where indexdef ~ 'public.t .*_source_file'") == [(1,)]

    def test_an_empty_rewrite_deletes_only_with_allow_empty(self, drop, load_new, load_error, read_rows):
        options = APPEND | {"changed_files": "replace"}
        drop.write_file("c.csv", "id\n3\n")
        drop.write_file("a.csv", "")
        assert "a.csv is empty" in load_error(drop.pattern, allow_empty=True, **options)
        drop.write_file("a.csv", "id\n")
        assert "allow_empty=True" in load_error(drop.pattern, **options)
        load_new(allow_empty=True, **options)
        assert read_rows() == [(2, "b.csv"), (3, "c.csv")]

    def test_a_rotated_file_keeps_its_rows_under_its_new_name(self, drop, load_new, read_rows):
        (drop.path / "a.csv").rename(drop.path / "a1.csv")
        drop.write_file("a.csv", "id\n3\n")
        assert get_counts(load_new()) == (1, 2, 0)
        drop.write_file("a1.csv", "id\n4\n")
        load_new(changed_files="replace")
        assert read_rows() == [(2, "b.csv"), (3, "a.csv"), (4, "a1.csv")]

    def test_a_moved_directory_loads_nothing(self, drop, load, opened_names):
        directory = drop.path.rename(drop.path.with_name("moved"))
        assert [get_counts(load(directory / "*", **APPEND)) for _ in range(2)] == [(0, 2, 0)] * 2
        assert opened_names == ["a.csv", "b.csv"]

    @pytest.mark.parametrize("pattern", ["*", "c*"])
    def test_a_copy_is_loaded_and_reported(self, drop, load, pattern):
        shutil.copy2(drop.path / "a.csv", drop.path / "c.csv")
        result = load(drop.path / pattern, **APPEND)
        assert result.inserted == 1
        assert f"c.csv (as {drop.path}/a.csv)" in result.notes[0]


def test_an_archive_is_tracked_by_member(drop, load, load_error, read_rows, opened_names):
    members = {"x.csv": "id\n1\n", "y.csv": "id\n2\n"}
    path = drop.write_file("a.zip", create_zip(members))
    assert [load(f"{path}#{name}", **APPEND).rows for name in ("x.csv", "*.csv", "*.csv")] == [1, 1, 0]
    assert opened_names == ["a.zip"] * 2
    drop.write_file("a.zip", create_zip(members | {"y.csv": "id\n3\n"}))
    assert "a.zip#y.csv has changed" in load_error(f"{path}#*.csv", **APPEND)
    load(f"{path}#*.csv", changed_files="replace", **APPEND)
    assert read_rows() == [(1, "a.zip#x.csv"), (3, "a.zip#y.csv")]


def test_an_archive_of_one_file_is_that_file(drop, load, load_new, read_rows):
    for number in (1, 2):
        drop.write_file("a.zip", create_zip({f"v{number}.csv": f"id\n{number}\n"}))
        load_new(changed_files="replace")
    assert read_rows() == [(2, "a.zip")]
    assert load(drop.path / "*.zip#*.csv", **APPEND).has_no_new_files
    assert read_rows() == [(2, "a.zip#v2.csv")]


def test_formats_can_be_mixed(drop, load_new, read_rows):
    pq.write_table(pa.table({"id": [1]}), buffer := io.BytesIO())
    drop.write_file("a.parquet", buffer.getvalue())
    drop.write_file("b.jsonl", '{"id": 2}')
    load_new()
    assert read_rows() == [(1, "a.parquet"), (2, "b.jsonl")]


@pytest.mark.parametrize("content", ["", "id\n"])
def test_a_file_without_rows_is_new_again_once_it_has_some(drop, load, load_new, content):
    load("id\n")
    drop.write_file("a.csv", content)
    assert [get_counts(load_new()) for _ in range(2)] == [(1, 0, 0), (0, 1, 0)]
    drop.write_file("a.csv", "id\n1\n")
    assert load_new().inserted == 1


def test_a_zero_byte_file_cannot_create_the_table(drop, load_new):
    path = drop.write_file("a.csv", "")
    result = load_new()
    assert (get_counts(result), result.has_no_new_files) == ((0, 0, 1), True)
    assert result.notes == [f"Empty: {path}."]


@pytest.mark.parametrize(
    "content",
    ["id\nx\n", "<html>\n<p>Sign in</p>\n", gzip.compress(b"id\n3\n")[:-6], "id,_source_file\n3,x\n"],
)
def test_a_bad_file_is_named_and_changes_nothing(drop, load_new, load_error, read_rows, content):
    drop.write_file("a.csv", "id\n1\n")
    load_new()
    drop.write_file("b.csv", "id\n2\n")
    path = drop.write_file("c.csv", content)
    assert load_error(drop.pattern, **APPEND).startswith(str(path))
    assert read_rows() == [(1, "a.csv")]
    path.unlink()
    assert load_new().inserted == 1


def test_quarantined_rows_are_not_loaded_again(drop, load_new, query):
    path = drop.write_file("a.csv", "id\n1\n-1\n")
    options = {"checks": {"range": {"id": [0, None]}}, "quarantine": 0.5}
    assert [load_new(**options).quarantined for _ in range(2)] == [1, 0]
    assert query("select data ->> '_source_file' from t_quarantine") == [(str(path),)]


def test_the_header_source_file_is_no_collision(drop, load, load_new, query):
    drop.write_file("a.csv", "id\n1\n")
    load_new()
    path = drop.write_file("b.csv", "id,source_file\n2,x\n")
    load_new()
    load("id,Source File\n3,y\n", mode="append")
    assert query("select source_file, _source_file from t where id > 1") == [("x", str(path)), ("y", None)]


def test_a_declared_column_is_used_unless_it_has_other_values(drop, load_new, load_error, query):
    drop.write_file("a.csv", "id\n1\n")
    query("create table t (id int, _source_file varchar(500) not null); insert into t values (0, 'x')")
    assert "has values in _source_file" in load_error(drop.pattern, **APPEND)
    query("truncate t")
    assert [load_new().inserted for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"new_files": True}, 'needs mode="append" or "merge" or "history"'),
        (APPEND | {"mode": "replace"}, "needs mode="),
        (APPEND | {"mode": "partition", "key": "id"}, "needs mode="),
        (APPEND | {"mode": "merge", "key": "id", "delete_missing": True}, "combined with `new_files`"),
        (APPEND | {"mode": "merge", "key": "id", "changed_files": "append"}, 'needs mode="append"'),
        (APPEND | {"cursor": "id"}, "only one of them"),
        ({"mode": "append", "changed_files": "append"}, "needs new_files=True"),
        ({"connection": "vendor"}, "must be a podsteps.Connection"),
    ],
)
def test_invalid_combinations_are_refused(options, expected):
    with pytest.raises(PermanentError, match=expected):
        Load([], "t", **options)


def test_an_input_that_is_no_file_is_refused(load_error, drop, warehouse_url):
    assert "not a Table" in load_error(pa.table({"id": [1]}), **APPEND)
    os.mkfifo(drop.path / "pipe.csv")
    assert "no size and modification time" in load_error(drop.pattern, **APPEND)
    with pytest.raises(PermanentError, match="another step returned"):
        steps.load([drop.path / "a.csv"], "t", Connection("postgres", warehouse_url), **APPEND)


def test_load_all_reports_each_table(drop, load_new, warehouse_url):
    drop.write_file("a.csv", "id\n1\n")
    load_new()
    results = load_all([Load(drop.pattern, table, **APPEND) for table in "tu"], warehouse_url)
    assert [(loaded.has_no_new_files, loaded.inserted) for loaded in results] == [(True, 0), (False, 1)]


def test_the_command_reports_a_bounded_number_of_files(command, drop):
    for index in range(60):
        drop.write_file(f"{index}.csv", f"Orders\n\nid,name\n{index},a\n", age=100 * (index % 2))
    arguments = (drop.pattern, "t", "--mode=append", "--new-files")
    result = json.loads(command(*arguments, "--json").stdout)
    assert [result[f"{name}_files"] for name in ("loaded", "known", "deferred")] == [30, 0, 30]
    assert result["notes"][-2] == "10 more notes are omitted."
    assert result["notes"][-1].endswith(" and 25 more.")
    summary = command(*arguments).stdout.splitlines()[:2]
    assert summary == ["No new files for public.t.", "Files: 0 loaded, 30 known, 30 deferred."]
