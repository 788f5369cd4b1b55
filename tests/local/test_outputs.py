"""`podsteps show`."""

import json

import pytest

pytestmark = pytest.mark.xdist_group("local")


def test_show_reports_an_incomplete_fan_out_and_escaped_formulas(run, podsteps, tmp_path):
    assert run("incomplete").state == "failed"
    show = ("show", "incomplete", "make_cell")

    saved = podsteps(*show, "-o", tmp_path / "out.csv")
    assert "incomplete: no output from 1 of 3 tasks, at index 1 (failed)." in saved.stderr
    assert "Escaped 1 cell " in saved.stderr
    assert (tmp_path / "out.csv").read_text().splitlines() == ['"cell"', '"\'=1+1"', '"-5"']

    assert "Escaped" not in podsteps(*show, "-o", tmp_path / "out.csv", "--no-escape-formulas").stderr
    assert (tmp_path / "out.csv").read_text().splitlines() == ['"cell"', '"=1+1"', '"-5"']

    assert "--index 1 has no output. Its state is failed." in podsteps(*show, "--index=1").stderr
    assert "--index 3 is out of range" in podsteps(*show, "--index=3").stderr
    last = podsteps(*show, "--index=2", "--json")
    assert (json.loads(last.stdout), last.stderr) == ([{"cell": "-5"}], "")
