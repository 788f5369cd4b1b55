"""The cached input files, and the column types that they must be loaded with."""

import csv
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple, Self

from podsteps.runtime.store import LAYOUT_VERSION

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache" / "bench-load"
INPUTS = CACHE / LAYOUT_VERSION  # In the store's layout, so that a step can read them as stored outputs.

# As docs/files.md specifies them.
TYPES = {
    **dict.fromkeys(["id", "customer_id", "quantity"], "bigint"),
    **dict.fromkeys(["stock_code", "description", "country", "body"], "text"),
    **dict.fromkeys(["unit_price", "weight"], "numeric"),
    "ordered_at": "timestamp",
    "is_gift": "boolean",
    "day": "date",
    "tags": "jsonb",
}
TYPES_BY_FORMAT = {
    "parquet": {"weight": "double precision"},
    "json": {"ordered_at": "text"},
    "jsonl": {"ordered_at": "text"},
}
TYPES_BY_SHAPE = {"retyped": {"quantity": "text"}}


class Input(NamedTuple):
    shape: str  # Selects the generator in data.py.
    row_count: int
    format: str  # A file extension, or `parts` for a directory of CSV files.

    def scale_rows(self, factor: float) -> Self:
        return self._replace(row_count=max(100, round(self.row_count * factor)))

    def prepare_file(self) -> Path:
        """Generate the input unless it is cached, and return its path or glob."""
        path = INPUTS / f"{self.shape}-{self.row_count}.{self.format}"
        if not path.exists():
            INPUTS.mkdir(parents=True, exist_ok=True)
            command = [sys.executable, "-m", "benchmarks.load.data", path, *map(str, self)]
            subprocess.run(command, cwd=ROOT, check=True)
        return path / "*.csv" if self.format == "parts" else path

    def prepare_reference_file(self) -> Path:
        """Return the path of the same rows as one CSV file, which PostgreSQL can parse."""
        return self._replace(format="csv").prepare_file()

    def read_column_types(self) -> dict[str, str]:
        types = TYPES | TYPES_BY_FORMAT.get(self.format, {}) | TYPES_BY_SHAPE.get(self.shape, {})
        with self.prepare_reference_file().open(encoding="utf-8") as file:
            header = next(csv.reader(file))
        # The nested `item.weight` and the repeated `weight_2` have the type of `weight`.
        return {name.replace(".", "_"): types[re.sub(r".*\.|_\d+$", "", name)] for name in header}
