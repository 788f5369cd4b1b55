"""Conversion between pandas DataFrames and Arrow tables. pandas is imported only when one is converted."""

from typing import TYPE_CHECKING

import pyarrow as pa

if TYPE_CHECKING:
    import pandas as pd


def from_pandas(frame: pd.DataFrame) -> pa.Table:
    """Convert a DataFrame to an Arrow table, as for a step's result.

    Args:
        frame: The DataFrame. Each index level that holds data, and not row numbers, becomes a column.

    Returns:
        The table, in which NaN, NaT, `pd.NA` and None are null.

    Raises:
        PermanentError: A column cannot be converted without loss. The message names it.
    """
    from podsteps.sources.dataframes.arrow_conversion import convert_frame

    return convert_frame(frame)


def to_pandas(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Convert an Arrow table to the DataFrame that a step receives.

    The first call wraps a few pandas methods for the process, which changes only calls that involve a
    decimal or a date column.

    Args:
        table: The table or record batch.

    Returns:
        A writable DataFrame in which decimals stay exact, and integers stay integers next to nulls.
    """
    from podsteps.sources.dataframes.pandas_conversion import convert_table

    return convert_table(table)
