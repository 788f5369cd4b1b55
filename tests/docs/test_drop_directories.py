"""Runs the examples of docs/drop-directories.md."""

import os

import pytest

pytestmark = pytest.mark.xdist_group("docs")

PAGE = "docs/drop-directories.md"


def test_the_command_and_the_function_share_their_records(
    read_examples, run_page, project, query, warehouse_url, monkeypatch, capsys
):
    (path := project / "drop" / "monday.csv").parent.mkdir()
    path.write_text("order_id\n1\n2\n")
    os.utime(path, (0, 0))
    assert "Files: 1 loaded, 0 known, 0 deferred." in run_page(PAGE)
    [source] = [source for language, source in read_examples(PAGE) if language == "python"]
    monkeypatch.chdir(project)
    monkeypatch.setenv("PODSTEPS_WAREHOUSE_URL", warehouse_url)
    exec(source, {})
    assert capsys.readouterr().out.strip() == "0 1 0"
    assert query("select count(*), min(_source_file) from raw.orders") == [(2, str(path.resolve()))]
