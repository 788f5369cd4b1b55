"""A user's query as Arrow batches."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from podsteps.errors import PermanentError
from podsteps.schema.model import Schema
from podsteps.sources.sql.adapter import Parameters, QueryResult, RowBatch
from podsteps.sources.sql.mysql.columns import TIMESTAMP_EXPRESSION, ResultColumn, describe_field
from podsteps.sources.sql.mysql.parameters import bind_parameters
from podsteps.sources.sql.mysql.results import ResultReader
from podsteps.sources.sql.mysql.session import Session, translate_errors
from podsteps.sources.sql.mysql.subqueries import select_expressions
from podsteps.sources.sql.python_rows import check_column_names

log = logging.getLogger(__name__)


def read_query(session: Session, query: str, parameters: Parameters) -> QueryResult:
    if not isinstance(query, str):
        raise PermanentError(f"A query of MySQL or MariaDB must be a string, not {type(query).__name__}.")
    query, values = bind_parameters(session, query.rstrip("; \t\r\n"), parameters)
    columns = _describe_query(session, query)
    statement = select_expressions(session, query, columns)
    fields, blocks = session.protocol.execute_statement(statement, values)
    # The type of a column that depends on a parameter is known only now.
    for index, actual in enumerate(map(describe_field, fields)):
        if not columns[index].expression:
            if _omit_needless_expression(session, actual).expression:
                raise PermanentError(
                    f"The type of the column {actual.name!r} depends on a parameter. Cast it."
                )
            columns[index] = replace(actual, name=columns[index].name, expression=None)
    schema = Schema(tuple(column.to_schema_column() for column in columns)).to_arrow()
    batches = ResultReader(session, query, values, columns).read_batches(fields, blocks)
    return QueryResult(schema, _generate_record_batches(session, batches, schema))


def _describe_query(session: Session, query: str) -> list[ResultColumn]:
    fields = session.protocol.describe_statement(query)
    if not fields:
        raise PermanentError("The query selects no column. Only one read-only query is accepted.")
    check_column_names([field.name for field in fields])
    return [_omit_needless_expression(session, describe_field(field)) for field in fields]


def _omit_needless_expression(session: Session, column: ResultColumn) -> ResultColumn:
    is_needless = session.is_utc and column.expression == TIMESTAMP_EXPRESSION
    return replace(column, expression=None) if is_needless else column


def _generate_record_batches(
    session: Session, batches: Iterator[RowBatch], schema: pa.Schema
) -> Iterator[pa.RecordBatch]:
    zero_date_count = 0
    with translate_errors(session.name):
        for batch in batches:
            zero_date_count += batch.zero_date_count
            yield pa.record_batch(batch.arrays, schema=schema)
    if zero_date_count:
        log.warning("Zero dates from %s that became null: %d.", session.name, zero_date_count)
