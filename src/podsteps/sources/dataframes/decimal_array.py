"""The `decimal` dtype: exact numbers that combine with integers, floats and nulls as a float column does."""

# pandas-stubs omits the methods that pandas offers to subclasses.
# mypy: disable-error-code="attr-defined"

import operator
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.extensions import ExtensionArray, ExtensionDtype, register_extension_dtype
from pandas.api.indexers import check_array_indexer
from pandas.api.types import is_list_like, pandas_dtype
from pandas.core.arraylike import OpsMixin, maybe_dispatch_ufunc_to_dunder_op

from podsteps.schema.decimals import MAX_PRECISION, DecimalScalar, get_decimal_type, to_decimal
from podsteps.sources.dataframes import decimal_aggregation as aggregation
from podsteps.sources.dataframes import decimal_compute as compute

COMPARISONS = {
    "eq": pc.equal,
    "ne": pc.not_equal,
    "lt": pc.less,
    "le": pc.less_equal,
    "gt": pc.greater,
    "ge": pc.greater_equal,
}
ROUNDING_UFUNCS = {"floor": "down", "ceil": "up", "trunc": "towards_zero", "rint": "half_to_even"}
AGGREGATES: dict[str, Callable[..., pa.Array]] = {
    "sum": aggregation.sum_groups,
    "mean": aggregation.average_groups,
    "prod": aggregation.multiply_groups,
    "median": partial(aggregation.compute_quantiles, quantiles=[0.5], interpolation="linear"),
}
ACCUMULATIONS = {"cumsum": "add", "cumprod": "mul"}
# These select one of the values, so pandas can compute them from the values' order alone.
SELECTIONS = ("min", "max", "first", "last", "cummin", "cummax")


@register_extension_dtype
class DecimalDtype(ExtensionDtype):
    """It has no parameters: the precision and scale of an array follow from its values."""

    name = "decimal"
    type = Decimal
    na_value = np.nan
    _is_numeric = True

    def __repr__(self) -> str:
        return self.name

    @classmethod
    def construct_array_type(cls) -> Any:
        return DecimalArray

    def __from_arrow__(self, array: pa.Array | pa.ChunkedArray) -> DecimalArray:
        return DecimalArray(array)


class DecimalArray(OpsMixin, ExtensionArray):
    """Holds an immutable Arrow decimal array, which each assignment replaces."""

    __pandas_priority__ = 1200  # Above the other arrays, so that they defer to its operators.
    dtype = DecimalDtype()

    def __init__(self, array: pa.Array | pa.ChunkedArray) -> None:
        if isinstance(array, pa.ChunkedArray):
            array = array.combine_chunks()
        if array.type.scale < 0 or array.type.bit_width < 128:
            array = array.cast(
                get_decimal_type(array.type.precision - array.type.scale, max(array.type.scale, 0))
            )
        self._array = array

    # Construction and conversion

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        return cls(_to_arrow(scalars, parse_text=True))

    @classmethod
    def _from_sequence_of_strings(cls, strings: Any, *, dtype: Any = None, copy: bool = False) -> Self:
        return cls._from_sequence(strings)

    @classmethod
    def _from_factorized(cls, values: Any, original: Any) -> Self:
        return cls._from_sequence(values)

    @classmethod
    def _concat_same_type(cls, to_concat: Sequence[Self]) -> Self:
        return cls(pa.concat_arrays(compute.unify_decimals([part._array for part in to_concat])))

    def _cast_pointwise_result(self, values: Any) -> Any:
        if any(isinstance(value, Decimal) for value in values):
            try:
                return type(self)(_to_arrow(values))
            except TypeError, OverflowError:
                pass
        return pd.Series(values, dtype=object).infer_objects().array

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        return self._array if type is None else self._array.cast(type)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A decimal array cannot become a NumPy array without a copy.")
        if np.dtype(dtype or object).kind == "f":
            return compute.to_floats(self._array).astype(dtype, copy=False)
        values = compute.to_objects(self._array, DecimalScalar)
        values[self.isna()] = np.nan
        return values.astype(dtype or object, copy=False)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        dtype = pandas_dtype(dtype)
        if isinstance(dtype, ExtensionDtype) and dtype.kind in "iu":
            return dtype.__from_arrow__(self._array.cast(pa.int64()))
        if isinstance(dtype, ExtensionDtype) and dtype.kind == "f":
            return pd.Series(compute.to_floats(self._array)).astype(dtype).array
        return super().astype(dtype, copy)

    def map(self, mapper: Any, na_action: Any = None) -> Any:
        if type(mapper) is dict:  # A float key does not have the hash of the decimal that it represents.
            mapper = {to_decimal(key) if isinstance(key, float) else key: v for key, v in mapper.items()}
        return self._cast_pointwise_result(pd.Series(np.asarray(self)).map(mapper, na_action).array)

    def _formatter(self, boxed: bool = False) -> Callable[[Any], str]:
        return str

    # Indexing

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[Any]:
        return iter(np.asarray(self))

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            (key,) = (part for part in key if part is not Ellipsis)
        if pd.api.types.is_integer(key):
            value = self._array[key].as_py()
            return np.nan if value is None else DecimalScalar(value)
        if isinstance(key, slice) and key.step in (None, 1):
            return type(self)(self._array[key])
        return self.take(np.arange(len(self))[check_array_indexer(self, key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        values = _to_arrow(value)
        indices = np.arange(len(self))
        offsets = np.arange(len(values)) if is_list_like(value) else 0
        indices[check_array_indexer(self, key)] = len(self) + offsets
        self._array = pa.concat_arrays(compute.unify_decimals([self._array, values])).take(indices)

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Self:
        indices = np.asarray(indices, np.intp)
        is_negative = indices < 0
        if not allow_fill:
            return type(self)(self._array.take(indices + is_negative * len(self)))
        result = type(self)(self._array.take(pa.array(indices, mask=is_negative)))
        if not pd.isna(fill_value):
            result[is_negative] = fill_value
        return result

    def copy(self) -> Self:
        return type(self)(self._array)

    def isna(self) -> np.ndarray:
        return np.array(self._array.is_null(), bool)

    @property
    def nbytes(self) -> int:
        return int(self._array.nbytes)

    def interpolate(self, *, index: pd.Index, axis: int, copy: bool, **options: Any) -> Self:
        estimates = pd.Series(compute.to_floats(self._array), index).interpolate(**options)
        return self.fillna(estimates.to_numpy())

    # Sorting and hashing

    def _values_for_argsort(self) -> Any:
        return aggregation.encode_order(self._array)[0].to_numpy(float, na_value=np.nan)

    def factorize(self, use_na_sentinel: bool = True) -> tuple[np.ndarray, Self]:
        encoded = self._array.dictionary_encode("mask" if use_na_sentinel else "encode")
        return np.asarray(encoded.indices.fill_null(-1)).astype(np.intp), type(self)(encoded.dictionary)

    def unique(self) -> Self:
        return type(self)(self._array.unique())

    def duplicated(self, keep: Any = "first") -> Any:
        return pd.Index(self.factorize()[0]).duplicated(keep)

    def isin(self, values: Any) -> Any:
        numbers = [value for value in values if not isinstance(value, str) and value not in (np.inf, -np.inf)]
        return np.array(pc.is_in(*compute.unify_decimals([self._array, _to_arrow(numbers)])), bool)

    # Operators

    def _arith_method(self, other: Any, op: Callable[..., Any]) -> Any:
        name = op.__name__.removeprefix("r")
        is_reflected = name != op.__name__
        if name == "divmod":
            operands = (other, self) if is_reflected else (self, other)
            return operator.floordiv(*operands), operator.mod(*operands)
        try:
            operand = self._to_operand(other)
        except TypeError, OverflowError:  # An infinity or a timedelta, for example.
            return op(compute.to_floats(self._array), other)
        operands = (operand, self._array) if is_reflected else (self._array, operand)
        return type(self)(compute.apply_operation(name, *operands))

    def _cmp_method(self, other: Any, op: Callable[..., Any]) -> Any:
        try:
            left, right = compute.unify_decimals([self._array, self._to_operand(other)])
        except TypeError:
            return op(np.asarray(self), other)
        except OverflowError:
            return op(compute.to_floats(self._array), other)
        result = COMPARISONS[op.__name__](left, right if is_list_like(other) else right[0])
        return np.array(result.fill_null(op is operator.ne), bool)

    def _to_operand(self, other: Any) -> pa.Array:
        if is_list_like(other) and len(other) != len(self):
            raise ValueError(f"The operands have different lengths: {len(self)} and {len(other)}.")
        return _to_arrow(other)

    def __neg__(self) -> Self:
        return type(self)(pc.negate(self._array))

    def __pos__(self) -> Self:
        return self.copy()

    def __abs__(self) -> Self:
        return type(self)(pc.abs(self._array))

    def round(self, decimals: int = 0, *args: Any, **kwargs: Any) -> Self:
        return type(self)(compute.round_decimals(self._array, decimals))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(value, pd.Series | pd.Index | pd.DataFrame) for value in inputs):
            return NotImplemented
        result = maybe_dispatch_ufunc_to_dunder_op(self, ufunc, method, *inputs, **kwargs)
        if result is not NotImplemented:
            return result
        if method == "__call__" and not kwargs:
            if mode := ROUNDING_UFUNCS.get(ufunc.__name__):
                return type(self)(compute.round_decimals(self._array, 0, mode))
            if ufunc in (np.maximum, np.minimum):
                other = inputs[inputs[0] is self]
                return self._where(
                    (self >= other if ufunc is np.maximum else self <= other) | self.isna(), other
                )
        floats = (np.asarray(x, float) if isinstance(x, DecimalArray | Decimal) else x for x in inputs)
        return getattr(ufunc, method)(*floats, **kwargs)

    # Aggregation

    def _reduce(self, name: str, *, skipna: bool = True, keepdims: bool = False, **options: Any) -> Any:
        options.pop("axis", None)
        if name in ("sum", "mean", "min", "max"):
            result = aggregation.reduce_array(self._array, name, skipna, options.get("min_count", 0))
        elif name in AGGREGATES:
            result = self._apply_to_one_group(name, skipna, options.get("min_count", 0))[0]
        else:
            source = self if name in ("argmin", "argmax") else pd.Series(compute.to_floats(self._array))
            result = getattr(source, name)(skipna=skipna, **options)
            return np.array([result]) if keepdims else result
        if keepdims:
            return self._from_sequence([result])
        # A step can return NA, but not NaN.
        return pd.NA if result is None or pd.isna(result) else DecimalScalar(result)

    def _accumulate(self, name: str, *, skipna: bool = True, **options: Any) -> Any:
        return self._apply_to_one_group(name, skipna)

    def _apply_to_one_group(self, how: str, skipna: bool, min_count: int = 0) -> Any:
        ids = np.zeros(len(self), np.intp)
        return self._groupby_op(
            how=how, has_dropped_na=False, min_count=min_count, ngroups=1, ids=ids, skipna=skipna
        )

    def _quantile(self, qs: np.ndarray, interpolation: str) -> Self:
        ids = np.zeros(len(self), np.intp)
        return self._groupby_quantile(qs=qs, interpolation=interpolation, ids=ids, ngroups=1)

    def _groupby_quantile(self, *, qs: Any, interpolation: str, ids: Any, ngroups: int, **_: Any) -> Self:
        ids = np.sort(ids)  # pandas has sorted the values by group, but not `ids`.
        return type(self)(aggregation.compute_quantiles(self._array, ids, ngroups, list(qs), interpolation))

    def _groupby_op(self, *, how: str, ids: np.ndarray, ngroups: int, **options: Any) -> Any:
        skipna = options.get("skipna", True)
        if how in AGGREGATES:
            result = type(self)(AGGREGATES[how](self._array, ids, ngroups))
            is_null = aggregation.count_groups(self._array, ids, ngroups) < options["min_count"]
            if not skipna:
                is_null[ids[self.isna() & (ids >= 0)]] = True
            return result._where(~is_null, None)
        if how in ACCUMULATIONS:
            result = type(self)(aggregation.accumulate_groups(ACCUMULATIONS[how], self._array, ids, ngroups))
            return result if skipna else result._where(~pd.Series(self.isna()).groupby(ids).cummax(), None)
        if how in (*SELECTIONS, "rank", "idxmin", "idxmax"):
            proxy, distinct = aggregation.encode_order(self._array)
        else:
            proxy = pd.array(compute.to_floats(self._array), "Float64")
        result = proxy._groupby_op(how=how, ids=ids, ngroups=ngroups, **options)
        if how in SELECTIONS:
            return type(self)(distinct.take(pa.array(result)))
        return result.to_numpy(float, na_value=np.nan) if result.dtype == "Float64" else result


def _to_arrow(values: Any, parse_text: bool = False) -> pa.Array:
    """Convert numbers to an Arrow decimal array, and a scalar to one of length 1.

    Raises:
        TypeError: A value is not a number.
        OverflowError: A value is infinite or too large.
    """
    if isinstance(values, pd.Series | pd.Index):
        values = values.array
    if isinstance(values, DecimalArray):
        return values.__arrow_array__()
    if not is_list_like(values):
        values = [values]
    type_code = values.dtype.kind if hasattr(values, "dtype") else "O"
    if type_code in "biu":
        integers = pa.array(values)
        return (integers.cast(pa.int8()) if type_code == "b" else integers).cast(pa.decimal128(38))
    if type_code in "mM":
        raise TypeError(f"Cannot convert {values.dtype} to decimal.")
    if type_code == "f":
        # Converts each distinct float once, from its shortest representation.
        encoded = pa.array(values, from_pandas=True).dictionary_encode()
        return _to_arrow(encoded.dictionary.cast(pa.string()).to_pylist(), parse_text=True).take(
            encoded.indices
        )
    numbers = [
        None if is_null else Decimal(value) if parse_text and isinstance(value, str) else to_decimal(value)
        for value, is_null in zip(values, pd.isna(np.fromiter(values, object)), strict=True)
    ]
    if any(number and (number.is_infinite() or number.adjusted() >= MAX_PRECISION) for number in numbers):
        raise OverflowError(f"A decimal must be finite and have at most {MAX_PRECISION} digits.")
    return compute.from_objects(numbers)
