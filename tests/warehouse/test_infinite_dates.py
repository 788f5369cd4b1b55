import pytest


@pytest.mark.parametrize("data_type", ["date", "timestamp", "timestamptz"])
def test_infinite_dates(load, query, data_type):
    load("n,v\n1,2024-01-01\n2,infinity\n3,\n", types={"v": data_type}, time_zone="UTC")
    load("n,v\n4,-infinity\n5,NA\n", mode="append")
    expected = [(1, True, False), (2, False, True), (4, False, False)]
    assert query("select n, isfinite(v), v = 'infinity' from t where v is not null order by n") == expected
    assert query("select n from t where v = '-infinity'") == [(4,)]
