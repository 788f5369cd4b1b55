"""`podsteps doctor`. Its checks are read-only."""

import typer

from podsteps.cli.display import AsJson, print_json


def doctor(as_json: AsJson = False) -> None:
    """Check this machine, the project and the cluster, and suggest fixes."""
    from podsteps.deploy.doctor import cluster, machine, project_files

    findings = []
    for run_checks in (machine.run_checks, project_files.run_checks, cluster.run_checks):
        for finding in run_checks():
            findings.append(finding)
            if not as_json:
                print(finding, flush=True)
    if as_json:
        print_json(findings)
    if any(finding.state == "problem" for finding in findings):
        raise typer.Exit(1)
