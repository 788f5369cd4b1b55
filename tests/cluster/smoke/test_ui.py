"""A user's first visit, in headless Chromium. SCREENSHOT=docs/ui.png saves a screenshot."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from podsteps.deploy import secrets

DAG = "daily_etl_pipeline"
UI = "localhost:8080"


@pytest.fixture
def page(cluster):
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    assert executable, "Install Chromium."
    # The login redirects to the UI's default address, whose port may be in use. No other host resolves.
    resolver_rules = f"MAP {UI} {cluster.airflow.url.removeprefix('http://')}, MAP * ~NOTFOUND"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable, args=[f"--host-resolver-rules={resolver_rules}"]
        )
        page = browser.new_page(viewport={"width": 1500, "height": 760})
        page.set_default_timeout(120_000)
        yield page


def test_a_user_logs_in_triggers_a_dag_and_reads_a_steps_log(cluster, page):
    cluster.set_paused(DAG, False)
    page.goto(f"http://{UI}")
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", secrets.read_value(secrets.KEYS_SECRET, "admin-password"))
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Dags", exact=True).first.wait_for()

    page.goto(f"http://{UI}/dags/{DAG}")
    page.get_by_role("button", name="Trigger").first.click()
    page.get_by_role("dialog").get_by_role("button", name="Trigger", exact=True).click()
    page.wait_for_url(re.compile("/runs/manual"))
    last_task = page.get_by_role("row").filter(has=page.get_by_role("link", name="end", exact=True))
    expect(last_task).to_contain_text("Success", timeout=600_000)

    page.goto(f"{page.url}/tasks/validate")
    page.get_by_text(re.compile(r"\d+ lines, and revenue of")).first.wait_for()
    if path := os.environ.get("SCREENSHOT"):
        page.screenshot(path=path)
