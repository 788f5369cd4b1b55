"""Writes a table as CSV with the text escaped that a spreadsheet would evaluate as a formula."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

# A spreadsheet may skip leading whitespace, and may treat a full-width sign as the ASCII one.
FORMULA = r"(?s)^([\t\r\n]|[\s\pZ]*[-=+@－＝＋＠].)"
SIGNED_NUMBER = r"^ *[-+][0-9.,]*[0-9]([eE][-+]?[0-9]+)?%? *$"
TEXT_TYPES = (
    pa.string(),
    pa.large_string(),
    pa.string_view(),
    pa.binary(),
    pa.large_binary(),
    pa.binary_view(),
)


def write_escaped_csv(table: pa.RecordBatchReader, path: Path) -> int:
    """Write `table` with an apostrophe before each formula, including in the header. Return their count."""
    names, escaped_count = _escape_formulas(pa.array(table.schema.names, pa.string()))
    types = [pa.string() if _is_text(data_type) else data_type for data_type in table.schema.types]
    schema = pa.schema(zip(names.to_pylist(), types, strict=True))
    with pa.csv.CSVWriter(str(path), schema) as writer:
        for batch in table:
            columns = batch.columns
            for index, column in enumerate(columns):
                if _is_text(column.type):
                    columns[index], count = _escape_formulas(column.cast(pa.string()))
                    escaped_count += count
            writer.write(pa.record_batch(columns, schema=schema))
    return escaped_count


def _is_text(data_type: pa.DataType) -> bool:
    if pa.types.is_dictionary(data_type):
        return _is_text(data_type.value_type)
    if isinstance(data_type, pa.BaseExtensionType):
        return bool(data_type.storage_type in TEXT_TYPES)
    return data_type in TEXT_TYPES or bool(pa.types.is_fixed_size_binary(data_type))


def _escape_formulas(texts: pa.Array) -> tuple[pa.Array, int]:
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, FORMULA), pc.match_substring_regex(texts, SIGNED_NUMBER)
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts), is_formula.true_count
