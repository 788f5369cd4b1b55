import psycopg
import pytest

from podsteps.local.postgres import run_private_server


def test_the_private_server_requires_its_password_and_stops_after_its_last_user(tmp_path):
    directory = tmp_path / "my data"
    with run_private_server(directory) as url:
        with run_private_server(directory) as same_url, psycopg.connect(same_url) as connection:
            connection.execute(
                "create table settings as select current_setting('unix_socket_directories') as sockets"
            )
        with pytest.raises(psycopg.OperationalError, match="password"):
            psycopg.connect(url, password="incorrect")
    assert directory.stat().st_mode & 0o077 == 0
    assert not (directory / "data/postmaster.pid").exists()
    with run_private_server(directory) as url, psycopg.connect(url) as connection:
        assert connection.execute("table settings").fetchall() == [("",)]
