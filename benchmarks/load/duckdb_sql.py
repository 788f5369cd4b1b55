"""The SQL with which a DuckDB user would load each case, in one transaction."""

from benchmarks.load.cases import Case

CHECK_STATEMENT = """
    select error('A check failed.') from ({query})
    having count(distinct id) < count(*) or count(stock_code) < count(*)
        or not bool_and(quantity between 1 and 100 and unit_price > 0)
"""
# PostgreSQL's statements after a load that creates the table. podsteps creates the same indexes.
INDEX_STATEMENTS = {
    "merge": "create unique index on t (id)",
    "history": "create unique index on t (id) where valid_to is null",
    "partition": "create index on t (day)",
}
# PostgreSQL's statements that apply the temporary table `stage` to an existing table.
STAGE_STATEMENTS = {
    "merge": """
        insert into t table stage on conflict (id) do update set ({columns}) = ({excluded})
        where ({t}) is distinct from ({excluded})
    """,
    "history": """
        analyze stage (id);
        update t set valid_to = now() from stage
        where t.id = stage.id and valid_to is null and ({t}) is distinct from ({stage});
        insert into t select *, now() from stage
        where not exists (select from t where t.id = stage.id and valid_to is null)
    """,
    "partition": """
        analyze stage (day);
        delete from t where day in (select day from stage);
        insert into t table stage
    """,
}


def format_duckdb_sql(case: Case, is_new_table: bool) -> str:
    query = case.duckdb_query.format(path=case.input.prepare_file())
    if is_new_table or case.mode == "replace":
        if case.mode == "history":
            query = f"select *, now() as valid_from, null::timestamptz as valid_to from ({query})"
        copy = f"create or replace table warehouse.public.t as {query}"
        postgres_sql = INDEX_STATEMENTS.get(case.mode, "")
    else:
        names = [name for name in case.input.read_column_types() if name not in case.key]
        column_lists = {
            table: ", ".join(f"{table}.{name}" for name in names) for table in ("t", "stage", "excluded")
        }
        copy = f"create table warehouse.pg_temp.stage as {query}"
        postgres_sql = STAGE_STATEMENTS[case.mode].format(columns=", ".join(names), **column_lists)
    checks = [CHECK_STATEMENT.format(query=query)] if case.checks else []
    calls = [f"call postgres_execute('warehouse', '{sql}')" for sql in postgres_sql.split(";") if sql]
    return "; ".join([*checks, "begin", copy, *calls, "commit"])
