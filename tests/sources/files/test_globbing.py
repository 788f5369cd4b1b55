"""The rules of a glob, which are the same on every file system."""

import re
from types import SimpleNamespace

import pytest

from podsteps.errors import NotFoundError, PermanentError
from podsteps.sources.files.discovery import NoMatchingFileError, find_files, share_sessions
from podsteps.sources.files.filesystems import globbing

PATHS = ["in/a.csv", "in/b.csv", "in/old/c.csv", "in/old/older/a.csv", "top 1.csv", "top [1].csv"]
HIDDEN_PATHS = ["in/.b.csv", "in/.staging/d.csv"]
MATCHES = {
    "in/b.csv": ["in/b.csv"],
    "in/*.csv": PATHS[:2],
    "in/?.csv": PATHS[:2],
    "in/[!a].csv": ["in/b.csv"],
    "in/[!a]*.csv": ["in/b.csv"],
    "*.csv": PATHS[4:],
    "*/*/*.csv": ["in/old/c.csv"],
    "*/old/c.csv": ["in/old/c.csv"],
    "**/*.csv": PATHS,
    "**/**/c.csv": ["in/old/c.csv"],
    "**/old/*.csv": ["in/old/c.csv"],
    "in/**": PATHS[:4],
    "in/**/a.csv": ["in/a.csv", "in/old/older/a.csv"],
    "in/*/**": PATHS[2:4],
    "top [1].csv": ["top [1].csv"],
    "top [12].csv": ["top 1.csv"],
    "in/.*.csv": ["in/.b.csv"],
    "**/.b.csv": ["in/.b.csv"],
    "in/.staging/*": ["in/.staging/d.csv"],
}


@pytest.fixture(params=["local", "s3", "sftp"])
def root(request, tmp_path):
    """A directory or a bucket of each file system, with `PATHS` and `HIDDEN_PATHS`."""
    url, connection, directory = str(tmp_path), None, tmp_path

    def write_file(path, content):
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(content)

    if request.param != "local":
        server = request.getfixturevalue({"s3": "s3_bucket", "sftp": "sftp_server"}[request.param])
        url, connection = server.url, server.connection
        directory = getattr(server, "directory", None)
    for path in PATHS + HIDDEN_PATHS:
        (write_file if directory else server.write_file)(path, path)

    def match_pattern(pattern):
        return [file.name.removeprefix(f"{url}/") for file in find_files(f"{url}/{pattern}", connection)]

    with share_sessions():
        yield SimpleNamespace(url=url, directory=directory, match_pattern=match_pattern)


@pytest.mark.parametrize("max_requests", [0, 100])
def test_a_glob_matches_the_same_files_everywhere(root, monkeypatch, max_requests):
    monkeypatch.setattr(globbing, "MAX_DIRECTORY_REQUESTS", max_requests)
    assert {pattern: root.match_pattern(pattern) for pattern in MATCHES} == MATCHES


def test_an_empty_match_is_distinct_from_a_missing_file(root):
    for pattern in ("in/*.CSV", "*/c.csv", "in/**/e.csv"):
        with pytest.raises(NoMatchingFileError, match=re.escape(f"{root.url}/{pattern}")):
            root.match_pattern(pattern)
    with pytest.raises(NotFoundError, match=re.escape(f"{root.url}/in/d.csv")) as exc_info:
        root.match_pattern("in/d.csv")
    assert exc_info.type is NotFoundError
    with pytest.raises(PermanentError, match="in is a directory"):
        root.match_pattern("in")


@pytest.mark.parametrize("root", ["local", "sftp"], indirect=True)
def test_an_empty_directory_is_distinct_from_a_missing_one(root):
    (root.directory / "empty").mkdir()
    with pytest.raises(NoMatchingFileError):
        root.match_pattern("empty/*.csv")
    for pattern in ("emtpy/*.csv", "emtpy/**"):
        with pytest.raises(NotFoundError, match="/emtpy does not exist") as exc_info:
            root.match_pattern(pattern)
        assert exc_info.type is NotFoundError


@pytest.mark.parametrize("root", ["local", "sftp"], indirect=True)
def test_links_are_followed_and_match_each_file_once(root):
    (root.directory / "in/old/loop").symlink_to("..")
    (root.directory / "in/latest").symlink_to("old")
    (root.directory / "in/staged").symlink_to(".staging")
    assert root.match_pattern("in/**") == [*PATHS[:4], "in/staged/d.csv"]
    assert root.match_pattern("in/*/c.csv") == ["in/latest/c.csv"]
