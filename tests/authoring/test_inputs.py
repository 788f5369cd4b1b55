"""Loads and steps whose inputs are empty fan-outs, were skipped, or failed."""

import json
from datetime import timedelta

import pytest

pytestmark = pytest.mark.xdist_group("authoring")


def test_an_empty_fan_out_clears_the_named_partition(run, get_regions):
    tables = ["direct", "transformed", "chained", "grouped"]
    assert run("fan_out").state == "success"
    assert get_regions() == {table: ["north", "south"] for table in tables}
    assert run("fan_out", count=0).state == "success"
    assert get_regions() == {table: [] for table in tables}


def test_records_are_tables_as_named_outputs_and_after_an_empty_fan_out(run, get_regions):
    for count, expected_regions in ((2, ["south"]), (0, [])):
        assert run("records", count=count).state == "success"
        assert get_regions() == {"records": expected_regions}


def test_an_empty_fan_out_is_no_rows_wherever_it_is_gathered(run, podsteps, get_regions):
    assert run("gathering", count=1).state == "success"
    assert get_regions()["listed"] == get_regions()["concatenated"] == ["east", "north"]

    result = run("gathering", count=0)
    assert [task_id for task_id, state in result.states.items() if state == "failed"] == ["replaced"]
    assert "allow" in result.task("replaced")["error"]
    assert json.loads(podsteps("show", "gathering", "count_rows", "--json").stdout) == [0, 0]
    assert get_regions() == {
        "files": [],
        "listed": ["east"],
        "concatenated": ["east"],
        "copied": [],
        "replaced": ["north"],
        "emptied": [],
    }


def test_a_skipped_input_is_omitted_unless_the_mode_deletes(run, get_regions):
    result = run("skipped_inputs")
    assert {task["state"] for task in result.tasks} == {"success", "skipped"}
    assert result.states["gather"] == "skipped"
    assert get_regions() == {
        "appended": ["north"],
        "merged": ["south"],
        "versioned": ["west"],
        "ordered_own_rule": ["north"],
        "kept": ["north"],
        "in_group": ["east", "south"],
    }
    assert """The input 'skip' was skipped, and mode="replace" needs every row.""" in result.output
    assert "was skipped, and delete_missing=True needs every row." in result.output


def test_a_failed_input_never_loads(run, get_regions):
    result = run("failed_input")
    assert result.states["default_rule"] == "upstream_failed"
    assert "The input 'fail' failed" in result.task("own_rule")["error"]
    assert get_regions() == {}


def test_a_load_on_a_branch_that_was_not_taken_stays_skipped(run):
    result = run("branches")
    succeeded = {task_id for task_id, state in result.states.items() if state != "skipped"}
    assert (result.state, succeeded) == (
        "success",
        {"choose", "taken", "list_no_regions", "north", "load_taken"},
    )


def test_a_timedelta_and_a_number_keep_their_types(run, podsteps):
    assert run("lookbacks").state == "success"
    expected = [timedelta(hours=2), timedelta(days=1), 5, 0.5, 0, 7, None]
    actual = json.loads(podsteps("show", "lookbacks", "describe_values", "--json").stdout)
    assert actual == [repr(value) for value in expected]


def test_other_forms_of_fan_out_options_and_rules(run, get_regions):
    result = run("edge_cases")
    loads = ["literal_list", "keyword_calls", "short_circuited", "strict.load"]
    assert result.state == "success"
    assert [result.states[task_id] for task_id in loads] == ["success", "success", "skipped", "skipped"]
    assert get_regions() == {
        "first": ["north"],
        "mapped": ["north"],
        "after_setup": ["north", "north"],
        "looped": ["east", "east"],
    }
