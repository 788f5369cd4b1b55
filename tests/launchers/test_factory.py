"""The choice of launcher, and the subprocess launcher's part of the interface."""

import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from podsteps.errors import PermanentError
from podsteps.launchers.process import Process
from podsteps.protocol import ENVIRONMENTS_VARIABLE, LAUNCHER_VARIABLE, LIB_PATH_VARIABLE

pytestmark = pytest.mark.xdist_group("pipelines")  # That worker has Airflow imported.


@pytest.fixture
def create_launcher(tmp_path, monkeypatch):
    from podsteps.launchers import factory

    (tmp_path / "shop/bin").mkdir(parents=True)
    monkeypatch.setenv(ENVIRONMENTS_VARIABLE, str(tmp_path))
    monkeypatch.setenv(LIB_PATH_VARIABLE, str(tmp_path / "lib"))

    def create(name):
        monkeypatch.delenv(LAUNCHER_VARIABLE, raising=False)
        if name is not None:
            monkeypatch.setenv(LAUNCHER_VARIABLE, name)
        return factory.create_launcher(SimpleNamespace(deadline_seconds=60), Path(tmp_path, "images/shop"))

    return create


@pytest.mark.parametrize(
    ("name", "message"), [(None, "is not set"), ("", "is ''"), ("docker", "is 'docker'")]
)
def test_there_is_no_fallback_launcher(create_launcher, name, message):
    with pytest.raises(PermanentError, match=f"PODSTEPS_LAUNCHER {message}. Set it to pod or subprocess"):
        create_launcher(name)


def test_kill_stops_the_running_subprocess_and_no_later_one_starts(create_launcher, tmp_path, monkeypatch):
    launcher = create_launcher("subprocess")
    monkeypatch.setattr("podsteps.launchers.subprocess.STEP_LOGGER.info", lambda *_: launcher.kill())
    scripts = {"first": "import time; print('started'); time.sleep(600)", "second": "open('second', 'x')"}
    processes = [
        Process(name, [sys.executable, "-u", "-c", script], is_external=True)
        for name, script in scripts.items()
    ]
    assert launcher.launch(processes, {}).message == "The command exited with code -9. Its last line: started"
    assert not (tmp_path / "second").exists()


def test_a_subprocess_cannot_resume_a_deferred_pod(create_launcher):
    with pytest.raises(PermanentError, match="was deferred with PODSTEPS_LAUNCHER=pod"):
        create_launcher("subprocess").resume([], {}, {"name": "pod", "namespace": "steps"})
