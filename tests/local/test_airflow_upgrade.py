"""The stored runs and outputs after an upgrade of Airflow."""

import os
import subprocess
import sys


def test_earlier_runs_and_their_outputs_remain_readable(podsteps_in, project, warehouse_url):
    podsteps = podsteps_in(project)
    assert podsteps("run", "rows", PODSTEPS_WAREHOUSE_URL=warehouse_url).exit_code == 0
    rows = podsteps("show", "rows", "make_rows", "--key=all").stdout
    podsteps.stop()
    [database] = podsteps.home.glob("airflow/airflow-*.db")
    settings = {
        "AIRFLOW_HOME": str(database.parent),
        "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{database}",
    }
    downgrade = [sys.executable, "-m", "airflow", "db", "downgrade", "--yes", "--to-version=3.3.0"]
    subprocess.run(downgrade, env=os.environ | settings, check=True)
    older_database = database.rename(database.with_name("airflow-3.3.0.db"))

    assert podsteps("show", "rows", "make_rows", "--key=all").stdout == rows
    assert podsteps("run", "rows", "--task=count_rows", PODSTEPS_WAREHOUSE_URL=warehouse_url).exit_code == 0
    assert older_database.exists()
