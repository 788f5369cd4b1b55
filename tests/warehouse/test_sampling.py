"""A load that predicts its schema from a sample must end as one that reads every row first."""

import gzip
import random
from dataclasses import asdict

import pytest

from podsteps.errors import PermanentError, PodstepsError
from podsteps.sources.files import batches, sampling
from podsteps.sources.files.formats import decoding
from podsteps.warehouse import loading, rewrite

COLUMNS = {
    "id": str,
    "amount": lambda number: f"{number}.25",
    "count": lambda number: str(number % 7),
    "day": lambda number: f"2024-01-{number % 28 + 1:02}",
    "local_day": lambda number: f"{number % 10 + 13}/01/2024",
    "flag": lambda number: "true",
    "name": lambda number: f"name {number}",
    "sparse": lambda number: "",
}
UNUSUAL_CELLS = [
    *("", '""', " 5 ", "NA", "007", "1.5", '"1,5"', "1.234", "1e3", "99999999999999999999", "text", "1"),
    *("2024-02-30", "2024-01-01 10:00", "01/13/2024", "02/01/2024", "a\0b", '"a\nb"', '"a"b', "a,b"),
]
MODES = [
    {"mode": "replace"},
    {"mode": "append"},
    {"mode": "merge", "key": "id"},
    {"mode": "merge", "key": "id", "delete_missing": True},
    {"mode": "merge", "key": "id", "cursor": "day"},
    {"mode": "partition", "key": "count"},
    {"mode": "append", "checks": {"not_null": ["amount"]}},
    {"mode": "append", "types": {"amount": "numeric(10,2)"}},
]


def create_rows(start=0, count=120):
    return [
        [format_cell(number) for format_cell in COLUMNS.values()] for number in range(start, start + count)
    ]


def format_csv(rows, header=tuple(COLUMNS)):
    return "".join(f"{','.join(row)}\n" for row in [header, *rows])


@pytest.fixture(autouse=True)
def attempts(monkeypatch):
    """Makes 1 kB a sample, and returns the type of each dataset that a load has opened."""
    for module in (decoding, batches):
        monkeypatch.setattr(module, "CHUNK_BYTES", 1000)
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 1000)
    names, open_input = [], loading.open_input

    def record_input(*arguments, **options):
        names.append(type(data := open_input(*arguments, **options)).__name__)
        return data

    monkeypatch.setattr(loading, "open_input", record_input)
    return names


@pytest.mark.parametrize("seed", range(6))
def test_result_equals_that_of_full_inference(load, query, types, monkeypatch, attempts, tmp_path, seed):
    generator = random.Random(seed)
    monkeypatch.setattr(rewrite, "TRUNCATE_ABOVE_BYTES", generator.choice([0, 1 << 30]))

    def load_and_describe(paths, table, options, sample_bytes):
        monkeypatch.setattr(sampling, "SAMPLE_BYTES", sample_bytes)
        try:
            outcome = asdict(load(paths, table, **options)) | {"table": ""}
        except PermanentError as error:
            return str(error).replace(table, "")
        state = query("select memory from podsteps.ledger_memory where relation = %s::regclass", [table])
        return outcome, types(table), state, query(f"select t::text from {table} t order by 1")

    for _ in range(5):
        query("drop table if exists sampled, complete")
        for _ in range(3):
            rows = create_rows(generator.choice([0, 60]))
            for _ in range(generator.choice([0, 1, 1, 2])):
                generator.choice(rows)[generator.randrange(len(COLUMNS))] = generator.choice(UNUSUAL_CELLS)
            size = generator.choice([5, 50, 120])
            paths = [tmp_path / f"{start}.csv" for start in range(0, len(rows), size)]
            for path in paths:
                path.write_text(format_csv(rows[int(path.stem) :][:size]))
            options = generator.choice(MODES)
            actual = load_and_describe(paths, "sampled", options, 1000)
            assert actual == load_and_describe(paths, "complete", options, 1 << 30)
    restart_count = attempts.count("Dataset") - attempts.count("SampledDataset")
    assert 0 < restart_count < attempts.count("SampledDataset")


@pytest.mark.parametrize("options", MODES[:-1])
def test_uniform_rows_are_read_in_one_attempt(load, query, attempts, options):
    for start in (0, 120):
        assert load(format_csv(create_rows(start)), **options).rows == 120
    assert attempts == ["SampledDataset"] * 2
    assert query("select amount::text from t where id = 239") == [("239.25",)]


@pytest.mark.parametrize(
    ("column", "cell", "expected_type"),
    [("count", "007", "text"), ("count", "1.5", "numeric"), ("sparse", "1", "bigint"), ("day", "x", "text")],
)
def test_last_row_changes_a_type(load, query, types, attempts, column, cell, expected_type):
    rows = create_rows()
    rows[-1][list(COLUMNS).index(column)] = cell
    assert load(format_csv(rows)).inserted == 120
    assert attempts == ["SampledDataset", "Dataset"]
    assert types()[column] == expected_type
    assert query(f"select {column}::text from t where id = 119") == [(cell,)]
    assert query("select count(*) from podsteps.ledger") == [(1,)]


@pytest.mark.parametrize("content", ["id,other\n500,x\n", "other\n", "id\n500\n"])
def test_later_file_has_other_columns(load, types, attempts, tmp_path, content):
    (tmp_path / "a.csv").write_text(format_csv(create_rows()))
    (tmp_path / "b.csv").write_text(content)
    assert load(f"{tmp_path}/*.csv").rows == 119 + content.count("\n")
    assert attempts == ["SampledDataset", "Dataset"]
    assert ("other" in types()) == ("other" in content)


def test_later_empty_file_replaces_nothing(load, load_error, query, tmp_path):
    load(format_csv(create_rows()))
    (tmp_path / "b.csv").touch()
    assert "b.csv is empty" in load_error(f"{tmp_path}/*.csv", mode="replace")
    assert query("select count(*) from t") == [(120,)]


def test_notes_on_later_rows_are_reported(load, attempts):
    result = load(format_csv(create_rows()) + format_csv(create_rows(120)))
    assert attempts == ["SampledDataset"]
    assert [note.partition(": ")[2] for note in result.notes] == ["skipped a repeated header on line 122."]


@pytest.mark.parametrize("definition", ["int generated always as identity", "numbered"])
def test_wrong_prediction_uses_no_sequence_values(load, query, definition):
    load(format_csv(create_rows(count=1)))
    query("create sequence numbers; create domain numbered as int default nextval('numbers')")
    query(f"delete from t; alter table t add serial_number {definition}")
    rows = create_rows()
    rows[-1][2] = "NA"
    load(format_csv(rows), mode="append")
    assert query("select min(serial_number), max(serial_number) from t") == [(1, 120)]


def test_wrong_prediction_does_not_hide_a_cancellation(load, query, wait_for_row, monkeypatch):
    copying = "from pg_stat_activity where query like 'copy %' and datname = current_database() and state"

    def cancel_and_mispredict(*_):
        wait_for_row(f"select 1 {copying} = 'active'")
        query(f"select pg_cancel_backend(pid) {copying} = 'active'")
        raise sampling.PredictionError

    monkeypatch.setattr(sampling.SampledDataset, "_verify_values", cancel_and_mispredict)
    with pytest.raises(PodstepsError, match="canceling statement due to user request"):
        load(format_csv(create_rows()))


def test_compressed_file_is_sampled(load, attempts, monkeypatch, tmp_path):
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 100)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(format_csv(create_rows()).encode()))
    assert load(tmp_path / "a.csv.gz").rows == 120
    assert attempts == ["SampledDataset"]


def test_objects_in_a_bucket_are_downloaded_before_any_row_is_sent(load, attempts, s3_bucket):
    names = [f"in/{start}.csv" for start in (0, 120, 240)]
    for index, name in enumerate(names):
        s3_bucket.write_file(name, format_csv(create_rows(120 * index)))
    assert load(f"{s3_bucket.url}/in/*.csv", connection=s3_bucket.connection).rows == 360
    assert (attempts, s3_bucket.list_downloads()) == (["Dataset"], names)


def test_file_that_changes_between_passes_is_read_again(load, query, attempts, monkeypatch, tmp_path):
    """A first merge with a duplicate key reads its input twice."""
    reindex = loading.Job._index_new_table

    def replace_file(job):
        if len(attempts) == 1:
            (tmp_path / "a.csv").write_text(format_csv([*create_rows(count=100), ["007", "text"] + [""] * 6]))
        return reindex(job)

    monkeypatch.setattr(loading.Job, "_index_new_table", replace_file)
    load(format_csv(create_rows() + create_rows(count=1)), mode="merge", key="id")
    assert query("select count(*), count(*) filter (where id = '007') from t") == [(101, 1)]
