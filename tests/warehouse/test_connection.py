from unittest.mock import Mock

import psycopg

from podsteps.warehouse.database import _set_if_supported, connect_in_background, open_transaction


def test_a_load_opens_one_connection(load, monkeypatch):
    monkeypatch.setattr(psycopg, "connect", connect := Mock(wraps=psycopg.connect))
    assert load("a\n1\n").rows == 1
    assert connect.call_count == 1


def test_only_the_first_transaction_gets_the_background_connection(warehouse_url):
    with (
        connect_in_background(warehouse_url),
        open_transaction(warehouse_url) as first,
        open_transaction(warehouse_url) as second,
    ):
        assert first.connection is not second.connection


def test_an_unsupported_setting_leaves_the_transaction_and_its_settings_intact(warehouse_url):
    with open_transaction(warehouse_url) as database:
        _set_if_supported(database.connection, "default_toast_compression = unsupported")
        assert database.fetch_value("select current_setting('client_connection_check_interval')") == "2s"
        assert database.fetch_value("select current_setting('work_mem')") == "64MB"
