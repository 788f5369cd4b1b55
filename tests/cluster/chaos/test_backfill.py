"""Twenty days of sales, four concurrent runs, while every Airflow component is replaced."""

import subprocess
from decimal import Decimal
from pathlib import Path

from podsteps.deploy import chart, kubectl
from podsteps.testing import wait_until

from ..smoke.test_pipeline import SALES_CSV

ROOT = Path(__file__).parents[3]
REAL_SALES = ROOT.parent / "shared/data/online-retail"
DAG = "daily_etl_pipeline"


def upgrade_airflow(*options):
    release = (
        "airflow",
        ROOT / ".cache" / chart.FILE_NAME,
        f"--kube-context={kubectl.CONTEXT}",
        "--namespace=airflow",
    )
    subprocess.run(
        ["helm", "upgrade", *release, "--reset-then-reuse-values", "--timeout=15m", *options], check=True
    )


def test_a_backfill_runs_during_a_helm_upgrade(cluster, data, totals, request):
    if REAL_SALES.is_dir():
        request.getfixturevalue("real_sales")
        expected = (42_481, Decimal("748957.02"))
    else:
        for day in (f"2010-12-{number:02}" for number in range(1, 21)):
            data.write_file(f"{day}.csv", SALES_CSV.format(day=day))
        expected = (60, Decimal("305.98"))

    def get_run_states():
        runs = cluster.get("dags", DAG, "dagRuns", run_type="backfill", limit=100)["dag_runs"]
        return [run["state"] for run in runs]

    def get_scheduler_pod_names():
        return {
            pod.metadata.name for pod in cluster.list_pods(kubectl.AIRFLOW_NAMESPACE, component="scheduler")
        }

    cluster.set_paused(DAG, False)
    cluster.airflow.send_request(
        *("POST", "backfills"),
        dag_id=DAG,
        from_date="2010-12-01T00:00:00Z",
        to_date="2010-12-23T00:00:00Z",
        max_active_runs=4,
        reprocess_behavior="completed",
        dag_run_conf={"source": data.source, "missing": "skip"},
    )
    wait_until(lambda: get_run_states().count("running") == 4 and cluster.list_pods(app="step", dag_id=DAG))
    old_pod_names = get_scheduler_pod_names()
    upgrade_airflow(f"--set-string=airflowPodAnnotations.replaces={min(old_pod_names)}")
    wait_until(lambda: set(get_run_states()) <= {"success", "failed"}, timeout=3600, interval=5)
    assert get_run_states() == ["success"] * 23
    assert not get_scheduler_pod_names() & old_pod_names
    assert totals("2010-12-01", "2010-12-23") == expected
