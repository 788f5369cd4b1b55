"""Fetches the official Airflow chart to the path that skaffold.yaml expects."""

import os
import shutil
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from podsteps.errors import PermanentError
from podsteps.sources.http import download

VERSION = "1.22.0"
FILE_NAME = f"airflow-{VERSION}.tgz"
# The archive keeps every release. The index, on another host, publishes each one's sha256.
ARCHIVE_URL = f"https://archive.apache.org/dist/airflow/helm-chart/{VERSION}/{FILE_NAME}"
INDEX_URL = "https://airflow.apache.org/index.yaml"


def fetch_chart(root: Path, archive_url: str = ARCHIVE_URL, index_url: str = INDEX_URL) -> Path:
    """Copy the chart from `AIRFLOW_CHART`, or else download and verify it once. Return its path."""
    target = root / ".cache" / FILE_NAME
    target.parent.mkdir(exist_ok=True)
    if local_copy := os.environ.get("AIRFLOW_CHART"):
        if not Path(local_copy).is_file():
            raise PermanentError(
                f"AIRFLOW_CHART is {local_copy}, which is not a file. Set it to a copy of {FILE_NAME}."
            )
        if not (target.exists() and target.samefile(local_copy)):
            shutil.copyfile(local_copy, target)
    elif not target.exists():
        with TemporaryDirectory(dir=target.parent) as directory:
            archive, index = Path(directory, FILE_NAME), Path(directory, "index.yaml")
            download(archive_url, archive)
            download(index_url, index)
            releases = yaml.safe_load(index.read_bytes())["entries"]["airflow"]
            expected_digest = {release["version"]: release["digest"] for release in releases}.get(VERSION)
            if sha256(archive.read_bytes()).hexdigest() != expected_digest:
                raise PermanentError(f"{archive_url} does not match its sha256 in {index_url}.")
            archive.rename(target)
    return target
