"""A statement's rows as Arrow arrays, with the checks that no value changed."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from podsteps.schema.arrays import contains_any, to_numpy
from podsteps.sources.sql.adapter import RowBatch, SourceTable
from podsteps.sources.sql.mysql.columns import TIMESTAMP_EXPRESSION, ResultColumn, quote_identifier
from podsteps.sources.sql.mysql.protocol import Block, BoundValue, Field
from podsteps.sources.sql.mysql.rows import RowDecoder, create_array
from podsteps.sources.sql.mysql.session import Session
from podsteps.sources.sql.python_rows import create_column_error, refuse_inexact_values
from podsteps.sources.sql.python_values import InexactValueError

# The server substitutes one of these for a character that has no Unicode mapping, without a warning.
SUBSTITUTES = "?\ufffd"
INCOMPLETE_COLLATIONS = """
    select id from information_schema.collations
    where id in %s and character_set_name not regexp '^(utf|ucs2|latin1$|gb18030|binary)'
"""
# True if the conversion of a column to Unicode adds substitutes. Doubling a character counts it.
HAS_UNMAPPED_CHARACTER = """
    char_length(replace(replace(convert({0} using utf8mb4), '?', '??'), _utf8mb4 x'efbfbd', '??'))
    > char_length(replace({0}, '?', '??'))
"""


@dataclass
class ResultReader:
    """Converts the result of a query.

    Attributes:
        query: The query, with its columns not yet replaced by their expressions.
        table: The table that the query reads, or None for a user's query.
        key: The columns in which a zero date is refused.
    """

    session: Session
    query: str
    values: Sequence[BoundValue]
    columns: Sequence[ResultColumn]
    table: SourceTable | None = None
    key: Collection[str] = ()
    _suspect_indices: set[int] = field(default_factory=set, init=False)

    def read_batches(self, fields: Sequence[Field], blocks: Iterator[Block]) -> Iterator[RowBatch]:
        for block in blocks:
            decoder, arrays, zero_date_count = RowDecoder(block, fields), [], 0
            for index, column in enumerate(self.columns):
                with refuse_inexact_values(column.name, self.table):
                    array, count = self._read_column(decoder, index)
                arrays.append(array)
                zero_date_count += count
            yield RowBatch(arrays, zero_date_count)
        if self._suspect_indices:
            self._check_character_mappings()

    def _read_column(self, decoder: RowDecoder, index: int) -> tuple[pa.Array, int]:
        column, array = self.columns[index], decoder.decode_column(index)
        zero_date_count = decoder.zero_date_count
        if column.expression == TIMESTAMP_EXPRESSION:  # The zero TIMESTAMP is stored as the epoch.
            microseconds, null_count = to_numpy(array, "i8"), array.null_count
            array = create_array(microseconds, to_numpy(array.is_valid(), bool) & (microseconds != 0))
            zero_date_count += array.null_count - null_count
        if zero_date_count and column.name in self.key:
            raise InexactValueError("a zero date, which cannot become null in a key")
        array = column.convert_array(array)
        if array.type == pa.string() and contains_any(array, SUBSTITUTES):
            self._suspect_indices.add(index)
        return array, zero_date_count

    def _check_character_mappings(self) -> None:
        """Query the snapshot for the origin of the substitutes in each column that is not Unicode."""
        self.session.fetch_rows("set session character_set_results = null")
        fields = self.session.protocol.describe_statement(self.query)
        self.session.fetch_rows("set session character_set_results = utf8mb4")
        collation_ids = {index: fields[index].collation_id for index in sorted(self._suspect_indices)}
        incomplete_ids = self.session.fetch_rows(INCOMPLETE_COLLATIONS, [[*collation_ids.values()]])
        for index, collation_id in collation_ids.items():
            if (collation_id,) in incomplete_ids:
                name = self.columns[index].name
                condition = HAS_UNMAPPED_CHARACTER.format(quote_identifier(name))
                statement = f"select 1 from ({self.query}\n) as result where {condition} limit 1"
                if list(self.session.protocol.execute_statement(statement, self.values)[1]):
                    raise create_column_error(name, self.table, "a character with no Unicode mapping")
