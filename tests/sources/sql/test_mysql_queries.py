"""`read_sql` on MariaDB: parameters, errors, timeouts and connection options."""

import ipaddress
import json
import socket
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from urllib.parse import quote, urlencode, urlsplit
from uuid import UUID

import numpy as np
import pyarrow as pa
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from podsteps.errors import NotFoundError, PermanentError, PodstepsError
from podsteps.sources.sql import read_sql
from podsteps.sources.sql.factory import open_adapter
from podsteps.testing.mariadb import MySQLDatabase, run_mariadb_server
from podsteps.testing.polling import wait_until

ENDLESS_QUERY = "select seq, repeat('a', 1000) from seq_1_to_1000000000000"
OTHER_SESSIONS = (
    "select id from information_schema.processlist where db = database() and id != connection_id()"
)


@pytest.fixture
def database(mysql_database):
    database = mysql_database()
    database.query("create table t (a int primary key); insert into t values (1), (2), (3)")
    return database


def read_values(url, query, parameters=None, **options):
    return read_sql(url, query, parameters, **options).read_all().column(0).to_pylist()


def test_parameters_are_bound_exactly(database):
    values = [
        *(None, -(2**63), 2**64 - 1, 10**30, 0.1 + 0.2, Decimal("-1.50"), Decimal("1e3"), np.int32(5), True),
        *("'; drop table t -- \\ %s ? 😀", "é" * 200, b"\0\xff'", date.min, datetime.max),
        -timedelta(days=2, microseconds=1),
    ]
    query = f"select {', '.join(f'%s as c{index}' for index in range(len(values)))}"
    assert [*read_sql(database.url, query, values).read_all().to_pylist()[0].values()] == values
    assert read_values(database.url, "select %s", [time(1, 2, 3, 4)]) == [timedelta(0, 3723, 4)]
    assert read_values(database.url, "select %s", [UUID(int=1)]) == [str(UUID(int=1))]


@pytest.mark.parametrize(
    ("condition", "parameters", "expected"),
    [
        ("a between %(a)s and %(a)s + 1", {"a": 2}, [2, 3]),
        ("a %% 2 = %s", [0], [2]),
        ("a % 2 = 1 and '%s?' != ''", None, [1, 3]),
        ("a in %s and a > %s", [[1, 3], 1], [3]),
        ("a in %s", [[]], []),
        ("a not in %s", [()], [1, 2, 3]),
    ],
)
def test_placeholders(database, condition, parameters, expected):
    assert read_values(database.connection, f"select a from t where {condition}", parameters) == expected


def test_parameter_with_offset_is_an_instant(database):
    database.query("create table u (at timestamp(6)); insert into u values (from_unixtime(1700000000.5))")
    instant, query = datetime.fromtimestamp(1700000000.5, UTC), "select at from u where at = %s"
    assert read_values(database.url, query, [instant]) == [instant]
    assert read_values(f"{database.url}?init_command=set time_zone = '%2B00:00'", query, [instant]) == [
        instant
    ]
    with pytest.raises(PermanentError, match="occurs twice"):
        read_values(database.url, query, [datetime(2024, 11, 3, 6, 30, tzinfo=UTC)])


def test_empty_result_has_its_schema(database):
    assert read_sql(database.url, "select a from t where false").read_all().schema.types == [pa.int32()]


@pytest.mark.parametrize(
    ("query", "parameters", "message"),
    [
        ("select a, a from t", None, "2 columns named 'a'"),
        ("select b from t", None, "Unknown column"),
        ("select '%s'", ["a"], "0 placeholders, and 1 values"),
        ("select ?", None, "1 placeholders, and 0 values"),
        ("select %s", [{}], "type dict"),
        ("select %s", [float("nan")], "type float"),
        ("select %s", ["\ud800"], "surrogates"),
        ("select 1; delete from t", None, "syntax"),
        ("delete from t", None, "selects no column|READ ONLY"),
        ("delete from t returning a", None, "selects no column|READ ONLY"),
        ("drop table t", None, "selects no column|READ ONLY"),
        ("select delete_rows()", None, "READ ONLY"),
        ("select cast(a as char), (select a from t) from t", None, "more than 1 row"),
    ],
)
def test_invalid_query_is_refused_and_changes_nothing(database, query, parameters, message):
    database.query("create function delete_rows() returns int begin delete from t; return 1; end")
    with pytest.raises(PermanentError, match=message):
        read_values(database.url, query, parameters)
    assert database.query("select count(*) from t") == [(3,)]


def test_missing_table_is_not_found(database):
    with pytest.raises(NotFoundError, match=r"the connection 'mysql'.*missing"):
        read_values(database.connection, "select * from missing")


def test_timeout_is_transient(database):
    with pytest.raises(PodstepsError, match="max_statement_time") as failure:
        read_values(database.url, "select a from t where sleep(100) = 0", timeout=0.05)
    assert not isinstance(failure.value, PermanentError)


def test_query_may_be_silent_for_longer_than_connect_timeout(database):
    assert read_values(f"{database.url}?connect_timeout=1", "select sleep(1.2)") == [0]


def test_dropping_reader_ends_query_without_reading_its_rows(database):
    reader = read_sql(database.url, ENDLESS_QUERY)
    assert reader.read_next_batch().nbytes < 8 * 2**20
    del reader
    wait_until(lambda: not database.query(OTHER_SESSIONS), timeout=30, interval=0.02)


@pytest.mark.parametrize("target", ["query", "connection"])
def test_interrupted_result_is_transient_error(database, target):
    reader = read_sql(database.url, ENDLESS_QUERY)
    reader.read_next_batch()
    database.query(f"kill {target} %s", max(database.query(OTHER_SESSIONS)))
    with pytest.raises(PodstepsError) as failure:
        reader.read_all()
    assert not isinstance(failure.value, PermanentError)


def test_private_attributes_of_pymysql_are_unchanged(database):
    with open_adapter(database.url) as adapter:
        connection = adapter.session.protocol.connection
        assert connection._sock.gettimeout() is None
        assert connection._sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert connection._sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT) == 3
        connection._execute_command(3, "select 1")
        assert connection._read_packet().get_all_data() == b"\x01"  # The number of fields.
        assert connection._read_bytes(4)[3] == 2  # The next packet's sequence number.
        assert connection._rfile.read1(4) == b"\x03def"
        assert not connection.client_flag & 1 << 24  # CLIENT_DEPRECATE_EOF would remove the EOF packets.


def test_password_may_have_any_character_and_is_in_no_error(database):
    password, parts = "pä€ss/@?#word", urlsplit(database.url)
    user, address = parts.path[1:], f"127.0.0.1:{parts.port}"
    database.query("create user %s@'127.0.0.1' identified by %s", [user, password])
    assert read_values(f"mariadb+pymysql://{user}:{quote(password, safe='')}@{address}", "select 1") == [1]
    for invalid, message in [
        ("word", "Access denied"),
        ("1/word", "Percent-encode"),
        ("1?word=", "Percent-encode"),
    ]:
        with pytest.raises(PermanentError, match=message) as failure:
            read_values(f"mysql://{user}:{invalid}@{address}", "select 1")
        assert "word" not in str(failure.value).replace("password", "")
        assert failure.value.__cause__ is None


def test_refused_connection_is_transient(closed_port):
    with pytest.raises(PodstepsError, match="Can't connect") as failure:
        read_values(f"mysql://user@127.0.0.1:{closed_port}/shop", "select 1")
    assert not isinstance(failure.value, PermanentError)


def test_server_that_never_responds_is_transient():
    with closing(socket.create_server(("127.0.0.1", 0))) as server, pytest.raises(PodstepsError) as failure:
        read_values(f"mysql://user@127.0.0.1:{server.getsockname()[1]}?connect_timeout=1", "select 1")
    assert not isinstance(failure.value, PermanentError)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("sslmode=required", "Did you mean 'ssl_mode'"),
        ("ssl_mode=verify", "must be one of"),
        ("ssl_verify_cert=maybe", "true or false"),
        ("ssl={", "JSON object"),
        ("ssl_disabled=true&ssl_verify_cert=true", "disables TLS"),
        ("ssl_ca=/missing.pem", "cannot be used"),
        ("connect_timeout=0", "connect_timeout"),
    ],
)
def test_invalid_option_is_refused(database, options, message):
    with pytest.raises(PermanentError, match=message):
        read_values(f"{database.url}?{options}", "select 1")


def test_unix_socket_and_extras_of_airflow(database, closed_port):
    [(path,)] = database.query("select @@socket")
    user = urlsplit(database.url).path[1:]
    database.query("create user %s@localhost", [user])
    options = urlencode(
        {"unix_socket": path, "charset": "latin1", "cursor": "sscursor", "local_infile": True}
    )
    assert read_values(f"mysql://{user}@127.0.0.1:{closed_port}?{options}", "select '😀'") == ["😀"]


def write_certificate(path):
    """Write a key and its self-signed certificate for 127.0.0.1."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string(f"CN={path.stem}")
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    path.write_bytes(
        builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return str(path)


def test_tls_is_verified_when_requested(tmp_path):
    certificate, other = (write_certificate(tmp_path / name) for name in ("server.pem", "other.pem"))

    def is_encrypted(host="127.0.0.1", **options):
        query = (
            "select variable_value from information_schema.session_status where variable_name = 'ssl_cipher'"
        )
        return read_values(f"{url.replace('127.0.0.1', host)}?{urlencode(options)}", query) != [""]

    with run_mariadb_server(
        tmp_path / "server", f"--ssl-cert={certificate}", f"--ssl-key={certificate}"
    ) as url:
        assert is_encrypted()
        assert is_encrypted(ssl_mode="required")
        assert is_encrypted(ssl_mode="VERIFY_IDENTITY", ssl_ca=certificate)
        assert is_encrypted("localhost", ssl=json.dumps({"ca": certificate}))
        assert not is_encrypted(ssl_mode="disabled")
        for options in (
            {"ssl_ca": other},
            {"ssl": {"ca": other}},
            {"ssl_verify_cert": "true"},
            {"host": "localhost", "ssl_ca": certificate, "ssl_verify_identity": "true"},
        ):
            with pytest.raises(PermanentError, match="certificate verify failed"):
                is_encrypted(**options)
        rows = read_values(MySQLDatabase(url).create_database().url, "select seq from seq_1_to_400000")
        assert rows == list(range(1, 400_001))
    with (
        run_mariadb_server(tmp_path / "server", "--skip-ssl") as url,
        pytest.raises(PermanentError, match="SSL"),
    ):
        is_encrypted(ssl_mode="required")
