import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq


def test_options_reach_the_loader(command, query, tmp_path):
    (path := tmp_path / "a.dat").write_bytes(
        "Id\tNamé\tday\n1\té\t03/04/2024\n2\t\t03/04/2024\n".encode("cp1252")
    )
    result = command(
        *(path, "t", "--format=csv", "--separator=tab", "--encoding=cp1252", "--date-order=dmy", "--json"),
        *("--mode=partition", "--partition=day=2024-04-03", "--type=Id=text"),
        *('--checks={"not_null": ["namé"]}', "--quarantine=0.5"),
    )
    assert json.loads(result.stdout).items() >= {"table": "public.t", "rows": 1, "quarantined": 1}.items()
    assert query("select id, namé, day::text from t") == [("1", "é", "2024-04-03")]


def test_the_summary_counts_the_written_rows(command, tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b\n1,2\n")
    outputs = [command(path, "t", "--mode=merge", "--key=a, b").stdout for _ in range(2)]
    assert outputs == [
        "Loaded 1 row into public.t: 1 inserted.\n",
        "Loaded 1 row into public.t: none written.\n",
    ]


def test_skipped_lines_are_reported(command, tmp_path):
    (path := tmp_path / "a.csv").write_text("Sales for March\n\nitem,qty\ntea,2\n")
    assert "skipped line 1 above the header on line 3: 'Sales for March'" in command(path, "t").stdout


def test_data_libraries_are_imported_lazily_and_pandas_never(warehouse_url, tmp_path):
    (tmp_path / "a.csv").write_text('a;b;c\n1,5;"x\ny";25.03.2024 10:00\n;;\n')
    (tmp_path / "a.jsonl").write_text('{"d": [1], "e": 1.5, "f": true}\n')
    pq.write_table(pa.table({"g": [[{"h": 1.5}], None]}), tmp_path / "a.parquet")
    code = f"""
import sys, podsteps.cli.load, podsteps.sources.files
from podsteps.warehouse import load
assert not {{"pyarrow", "psycopg", "numpy"}} & set(sys.modules)
assert load("{tmp_path}/a.*", "t").rows == 4
assert "pandas" not in sys.modules
"""
    subprocess.run(
        [sys.executable, "-c", code], env=os.environ | {"PODSTEPS_WAREHOUSE_URL": warehouse_url}, check=True
    )
