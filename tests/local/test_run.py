import json
import signal
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest

from podsteps.testing.polling import wait_until

pytestmark = pytest.mark.xdist_group("local")

TEXTS = ["{{ 7 * 7 }}", "$(echo code) `echo code` $HOME", "{# text #}\r\n"]


def test_a_range_runs_each_day_and_show_prints_the_last(podsteps, read_output, warehouse_url, tmp_path):
    days = ("--date=2024-04-06", "--to=2024-04-07", "--param", 'note=a=b, "c" {{ day }}')
    result = podsteps("run", "rows", *days, "--json", PODSTEPS_WAREHOUSE_URL=warehouse_url)
    assert [report["state"] for report in json.loads(result.stdout)] == ["success"] * 2
    assert "rows for 2024-04-06\n  make_rows\n    Hello from a sibling module.\n" in result.stderr

    row = {"day": "2024-04-07", "number": 0, "price": "0.10", "note": 'a=b, "c" {{ day }}'}
    assert read_output("rows", "make_rows")["first"] == [row]
    assert podsteps("show", "rows", "make_rows", "--key=all", "--limit=1").stdout.endswith("(1 of 3 rows)\n")
    for name in ("first.csv", "first.parquet"):
        assert podsteps("show", "rows", "make_rows", "--key=first", "-o", tmp_path / name).exit_code == 0
    assert (tmp_path / "first.csv").read_text().splitlines()[1] == '2024-04-07,0,0.10,"a=b, ""c"" {{ day }}"'
    assert pq.read_table(tmp_path / "first.parquet")["note"].to_pylist() == [row["note"]]
    assert "Select one with --key" in podsteps("show", "rows", "make_rows", "-o", tmp_path / "all.csv").stderr
    assert "Did you mean 'make_rows'?" in podsteps("show", "rows", "make_row").stderr


def test_a_failed_task_is_debugged_and_rerun_on_the_stored_upstream_output(run, start_command, read_output):
    failed = run("rows", "2024-03-01", size=5, fail=True)
    assert (failed.state, failed.task("count_rows")["error"]) == ("failed", "ValueError: Requested failure.")

    debugged = start_command("run", "rows", "--task=count_rows", "--pdb")
    output, _ = debugged.communicate("p row_count * 1000\nquit\n")
    assert "(Pdb) 5000" in output
    assert "count_rows failed: ValueError: Requested failure." in output
    assert debugged.returncode == 1

    rerun = run("rows", "2024-03-01", "--task=count_rows", size=1, fail=False)
    assert (rerun.states, read_output("rows", "count_rows")) == ({"count_rows": "success"}, 5)


def test_a_rerun_of_a_day_removes_the_outputs_that_it_replaces(run, podsteps):
    counts = []
    for _ in range(2):
        assert run("rows", "2024-05-01").state == "success"
        counts.append(len(list(podsteps.home.glob("store/v1/rows/**/*.parquet"))))
    assert counts[0] == counts[1] >= 2


def test_each_iteration_of_a_loop_appends_its_own_rows(run, read_output, query):
    assert run("loops").state == "success"
    assert read_output("loops", "append_loop.append_row") == [1, 2, 3]
    assert query("select number from iterations order by 1") == [(2,), (2,), (3,)]
    assert query("select task_id from podsteps.ledger order by id") == [
        (f"append_loop.append_row#{n}",) for n in (1, 2, 3)
    ]


def test_a_failed_loop_iteration_reports_its_error(run):
    failed = [task for task in run("failing_loop").tasks if task["state"] == "failed"]
    assert [(task["map_index"], task["error"]) for task in failed] == [(2, "ValueError: Requested failure.")]


def test_a_steps_text_is_not_evaluated_in_a_fan_out_and_in_a_shell(run, read_output, podsteps, tmp_path):
    assert run("texts").state == "success"
    assert read_output("texts", "collect_texts") == read_output("texts", "by_name") == TEXTS
    assert read_output("texts", "echo_text", "--index=1") == TEXTS[1]
    assert podsteps("show", "texts", "shell").stdout == "|".join([*TEXTS, ""])


def test_a_step_gets_only_its_declared_secret_and_logs_redact_it(run, read_output, podsteps):
    result = run("secrets")
    assert read_output("secrets", "describe_secrets") == {
        "length": len("pa$$word-${HOME}"),
        "has_other_key": False,
    }
    assert result.output.count("The key is ***.") == 2
    assert result.task("shell")["error"].startswith("The command exited with code")
    file_contents = [path.read_bytes() for path in podsteps.home.rglob("*") if path.is_file()]
    assert file_contents
    assert not any(b"pa$$word" in content for content in file_contents)


def test_a_deadline_and_a_sensor_time_out(run, tmp_path):
    result = run("limits", None, "--sensor-timeout=0", pid_file=tmp_path / "pid")
    assert result.states == {"write_pid_and_sleep": "failed", "never": "failed"}
    assert "deadline of 1 s" in result.task("write_pid_and_sleep")["error"]


def test_stopping_the_command_stops_its_step_and_its_server(start_command, podsteps, tmp_path):
    pid_file = tmp_path / "pid"
    command = start_command("run", "waits", f"--param=pid_file={pid_file}", PODSTEPS_WAREHOUSE_URL="")
    wait_until(
        lambda: command.poll() is not None or (pid_file.exists() and pid_file.read_text()), interval=0.1
    )
    assert command.poll() is None, command.stdout.read()
    server_pid_file = Path(podsteps.home, "postgres/data/postmaster.pid")
    assert server_pid_file.exists()
    command.send_signal(signal.SIGTERM)
    assert "Traceback" not in command.communicate()[0]
    assert command.returncode
    assert not psutil.pid_exists(int(pid_file.read_text()))
    assert not server_pid_file.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("row", "There is no DAG 'row'. Did you mean 'rows'?"),
        ("rows --date 01/03/2024", "--date takes a date as YYYY-MM-DD, not '01/03/2024'."),
        ("rows --date 2999-01-01", "The run for 2999-01-01 is not due until"),
        ("rows --to 2024-03-01", "--to needs --date"),
        ("rows --date 2024-03-02 --to 2024-03-01", "is before --date"),
        ("rows --param size", "--param takes KEY=VALUE"),
        ("rows --param sise=1", "Did you mean 'size'?"),
        ("rows --param size=big", "--param size: 'big' is not of type 'number'."),
        ("rows --task cont_rows", "Did you mean 'count_rows'?"),
        ("rows --task count_rows --date 2001-01-01", "Run the entire DAG first."),
        ("future_start", "future_start has no task to run"),
    ],
)
def test_a_usage_error_is_one_line(podsteps, warehouse_url, arguments, message):
    result = podsteps("run", *arguments.split(), PODSTEPS_WAREHOUSE_URL=warehouse_url)
    [line] = (line for line in result.stderr.splitlines() if line.startswith("Error: "))
    assert (result.exit_code, result.stdout) == (1, "")
    assert message in line


def test_list_has_schedules_and_import_errors(podsteps, project):
    assert "daily at 06:00 Pacific/Auckland" in podsteps("list").stdout
    broken = project / "dags/broken.py"
    broken.write_text("from airflow.sdk import DAG\nfrom podsteps import image\nimage('trial').make_row\n")
    try:
        list_result, run_result = podsteps("list", "--json"), podsteps("run", "broken")
    finally:
        broken.unlink()
    listing = json.loads(list_result.stdout)
    assert (list_result.exit_code, run_result.exit_code) == (1, 1)
    assert {dag["dag_id"]: dag["tasks"] for dag in listing["dags"]}["rows"] == ["make_rows", "count_rows"]
    assert "Did you mean 'make_rows'?" in listing["import_errors"]["broken.py"]
    assert "Did you mean 'make_rows'?" in run_result.stderr
