"""Each Python loader as its users would call it: `scripts.py LOADER FILE URL OPTIONS_JSON`."""

import json
import sys
from typing import Any


def load_with_podsteps(path: str, url: str, **options: Any) -> None:
    from podsteps.warehouse import load

    load(path, "t", url=url, **options)


def load_with_dlt(path: str, url: str, mode: str, key: list[str]) -> None:
    import dlt  # type: ignore[import-not-found]
    from pyarrow import csv, json, parquet

    # dlt's fastest input is an Arrow table. Its fastest output is Parquet through ADBC, except for a merge.
    if path.endswith(".csv"):
        table = csv.read_csv(path, parse_options=csv.ParseOptions(newlines_in_values=True))
    else:
        table = (parquet.read_table if path.endswith(".parquet") else json.read_json)(path)
    pipeline = dlt.pipeline("bench", destination=dlt.destinations.postgres(url), dataset_name="public")
    pipeline.run(
        table,
        table_name="t",
        write_disposition=mode,
        primary_key=key or None,
        loader_file_format="parquet" if path.endswith(".parquet") and mode == "replace" else "csv",
    )


def load_with_pandas(path: str, url: str, mode: str, key: list[str]) -> None:
    import pandas as pd

    readers: dict[str, Any] = {
        "csv": pd.read_csv,
        "parquet": pd.read_parquet,
        "xlsx": pd.read_excel,
        "jsonl": lambda path: pd.read_json(path, lines=True),
    }
    frame = readers[path.rpartition(".")[2]](path)
    frame.to_sql("t", url.replace("://", "+psycopg2://", 1), if_exists=mode, index=False, chunksize=50_000)


if __name__ == "__main__":
    loaders = {"function": load_with_podsteps, "dlt": load_with_dlt, "pandas": load_with_pandas}
    loaders[sys.argv[1]](*sys.argv[2:4], **json.loads(sys.argv[4]))
