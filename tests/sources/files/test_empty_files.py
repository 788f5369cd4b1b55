import gzip
from contextlib import closing

import pytest

from podsteps.sources.files.dataset import Dataset
from podsteps.sources.files.options import ReadOptions


@pytest.mark.parametrize(
    ("name", "content", "is_empty"),
    [
        ("a.csv", b"", True),
        ("a.csv", b"\xef\xbb\xbf \r\n", True),
        ("a.csv.gz", gzip.compress(b""), True),
        ("a.json", b"\xff\xfe", True),
        ("a.jsonl", b"\n\n", True),
        ("a.json", b"[]", False),
        ("a.csv", b"a,b\n", False),
    ],
)
def test_files_without_content_are_listed(tmp_path, name, content, is_empty):
    (path := tmp_path / name).write_bytes(content)
    with closing(Dataset(path, ReadOptions())) as dataset:
        dataset.infer_schema()
        assert dataset.empty_files == ([str(path)] if is_empty else [])
