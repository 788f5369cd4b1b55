"""Installs each peer into its own virtual environment."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.load.inputs import CACHE

PEERS = {
    # The extensions are third parties' repackagings, so only the benchmarks install them.
    "duckdb": [
        "duckdb==2.0.0",
        "duckdb-extension-postgres-scanner==2.0.0",
        "duckdb-extension-mysql-scanner==2.0.0",
    ],
    "ingestr": ["ingestr==1.1.22"],
    "dlt": ["dlt[postgres,parquet]==1.31.*", "adbc-driver-postgresql"],
    "pandas": ["pandas==3.*", "pyarrow", "sqlalchemy", "psycopg2-binary", "openpyxl"],
}


def install_peer(peer: str, executable: str = "python") -> str:
    """Install `peer` on first use, and return the path of its `executable`."""
    directory, requirements = CACHE / peer, PEERS[peer]
    if not (directory / "installed").exists():
        uv = shutil.which("uv") or str(Path(sys.executable).with_name("uv"))
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, directory], check=True)
        subprocess.run([uv, "pip", "install", "--quiet", "--python", directory, *requirements], check=True)
        (directory / "installed").touch()
    return str(directory / "bin" / executable)


def get_peer_version(peer: str) -> str:
    script = f"from importlib.metadata import version; print(version({peer!r}))"
    return subprocess.check_output([install_peer(peer), "-c", script], text=True).strip()
