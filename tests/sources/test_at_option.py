import pyarrow as pa
import pytest

from podsteps.errors import PermanentError
from podsteps.sources.files import read_file


def test_at_is_rejected_for_other_formats(tmp_path):
    (path := tmp_path / "a.csv").write_text("id\n1\n")
    for source in (path, pa.table({"id": [1]})):
        with pytest.raises(PermanentError, match='at="data" applies only to JSON'):
            read_file(source, at="data")


def test_a_url_that_reports_further_pages_is_rejected(start_mock_server):
    server = start_mock_server(
        {"data": [{"id": 1}], "has_more": True}, {"data": [{"id": 1}], "has_more": False}
    )
    with pytest.raises(PermanentError, match="'has_more' is true"):
        read_file(f"{server.url}/a.json", at="data")
    assert read_file(f"{server.url}/a.json", at="data").read_all().to_pydict() == {"id": [1]}
