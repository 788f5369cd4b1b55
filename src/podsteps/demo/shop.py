"""A synthetic shop's database, whose rows are inserted, updated and deleted from day to day."""

import os
from datetime import date

from podsteps.errors import PermanentError
from podsteps.protocol import EXAMPLES_VARIABLE

CREATE_TABLES = """
    select pg_advisory_xact_lock(hashtext('demo_shop'));
    create schema if not exists demo_shop;
    create table if not exists demo_shop.customers (id integer primary key, name text not null, email text);
    create table if not exists demo_shop.orders (
        id bigint primary key, customer_id integer, day date, total numeric(8, 2), status text
    );
    create table if not exists demo_shop.audit_log (day date primary key);
    delete from demo_shop.customers;
    delete from demo_shop.orders;
    insert into demo_shop.customers
        select id, 'Made-up Customer ' || id, id || '@example.invalid' from generate_series(1, 12) as id
"""
# Ten orders are placed each day, shipped on the next, and deleted after a week.
INSERT_ORDERS = """
    insert into demo_shop.orders
    select id, 1 + mod(id, 12), day, 5 + mod(id * 7919, 10000) / 100.0,
        case when age = 0 then 'placed' else 'shipped' end
    from generate_series(0, 6) as age, generate_series(0, 9) as number,
        lateral (select %(day)s::date - age as day) as days,
        lateral (select to_char(day, 'YYYYMMDD')::bigint * 10 + number as id) as ids
"""


def write_shop(url: str, day: date) -> None:
    """Give the schema `demo_shop` of the PostgreSQL database at `url` the rows that it has on `day`."""
    if os.environ.get(EXAMPLES_VARIABLE) == "off":
        raise PermanentError("The synthetic shop is disabled here. Replicate a real `source`.")
    import psycopg

    with psycopg.connect(url) as connection:
        connection.execute(CREATE_TABLES)
        connection.execute(INSERT_ORDERS, {"day": day})
        connection.execute("insert into demo_shop.audit_log values (%s) on conflict do nothing", [day])
