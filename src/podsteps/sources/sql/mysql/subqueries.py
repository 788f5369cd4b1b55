"""Selects expressions over a query's result, and preserves the order that a subquery would lose."""

import re
from collections.abc import Sequence

import pymysql

from podsteps.errors import PermanentError
from podsteps.sources.sql.mysql.columns import ResultColumn
from podsteps.sources.sql.mysql.session import NO_LIMIT, Session

QUOTED_TEXT_OR_COMMENT = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|/\*.*?\*/|(?:#|--(?=\s))[^\n]*""", re.DOTALL
)
INNERMOST_PARENTHESES = re.compile(r"\([^()]*\)")
SET_OPERATOR = re.compile(r"\b(?:union|intersect|except)\b", re.IGNORECASE)
ORDER_CLAUSE = re.compile(r"\border\s+by\b.*?(?=\b(?:limit|offset|fetch)\b|\Z)", re.IGNORECASE | re.DOTALL)


def select_expressions(session: Session, query: str, columns: Sequence[ResultColumn]) -> str:
    """Return a statement with the rows of `query` in their order, and the expression of each of `columns`."""
    if not any(column.expression for column in columns):
        return query
    while (
        (query := query.strip()).startswith("(")
        and query.endswith(")")
        and _mask_nested_text(query).isspace()
    ):
        query = query[1:-1]
    suffix = _get_union_order(query)
    # With a limit, the server materializes the subquery. Otherwise MySQL may convert a TIMESTAMP to local
    # time and back, and MariaDB ignores ORDER BY.
    if not session.is_mariadb:
        query = _add_limit(session, query)
    elif not suffix and re.search(r"\border\b", query, re.IGNORECASE):
        # Only with `rownum` does a temporary table on disk keep the order of its rows.
        query, suffix = _add_limit(session, query), "where rownum() > 0"
    expressions = ", ".join(column.format_expression() for column in columns)
    return f"select {expressions} from ({query}\n) as result {suffix}"


def _get_union_order(query: str) -> str:
    """Return the ORDER BY clause of a union, if any. It can refer only to the columns of the result."""
    top_level = _mask_nested_text(query)
    clause = ORDER_CLAUSE.search(top_level) if SET_OPERATOR.search(top_level) else None
    return query[clause.start() : clause.end()] if clause else ""


def _mask_nested_text(query: str) -> str:
    """Replace the quoted text, the comments and everything in parentheses with as many spaces."""
    for pattern in (QUOTED_TEXT_OR_COMMENT, INNERMOST_PARENTHESES):
        while pattern.search(query):
            query = pattern.sub(lambda match: " " * len(match[0]), query)
    return query


def _add_limit(session: Session, query: str) -> str:
    limited_query = f"{query}\nlimit {NO_LIMIT}"
    try:
        session.protocol.describe_statement(limited_query)
    except pymysql.ProgrammingError:
        if re.search(r"\b(limit|fetch|offset)\b", query, re.IGNORECASE):
            return query
        raise PermanentError(
            "A query that returns a TIMESTAMP or BIT column must be a SELECT without a locking clause."
        ) from None
    return limited_query
