"""Predicates on how a value is pickled, for both the test process and the worker."""

import io
import pickle
import sys
from collections.abc import Iterator
from typing import Any


def is_reader(value: Any) -> bool:
    """Return True if `value` is a `pyarrow.RecordBatchReader`, without importing pyarrow."""
    pyarrow = sys.modules.get("pyarrow")
    return pyarrow is not None and isinstance(value, pyarrow.RecordBatchReader)


def is_dataframe(value: Any) -> bool:
    """Return True if `value` is a `pandas.DataFrame`, without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def is_iterator(value: Any) -> bool:
    """Return True if `value` is an iterator other than a file, whose other methods would be lost."""
    return isinstance(value, Iterator) and not isinstance(value, io.IOBase)


def can_pickle(value: Any) -> bool:
    """Return True if `value` survives a round trip through pickle. An exception must keep its message."""
    try:
        copy = pickle.loads(pickle.dumps(value))
    except Exception:
        return False
    return not isinstance(value, BaseException) or str(copy) == str(value)
