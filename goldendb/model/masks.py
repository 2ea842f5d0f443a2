"""Arrays in which some elements have no value, which `np.asarray` would silently give one."""

import sys
from typing import Any

import numpy as np

from goldendb.model.dtypes import Array
from goldendb.model.errors import CaseError
from goldendb.model.tensors import from_torch


def as_array(values: Any) -> Array:
    """As `np.asarray`, but gives a masked array for one, for a list with one, and for pandas' missing values."""
    if hasattr(values, "__dask_graph__"):  # whose own conversion drops the masks of its chunks
        values = values.compute()
    if (torch := sys.modules.get("torch")) and isinstance(values, torch.Tensor) and values.is_cpu:
        return from_torch(values, torch)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.DataFrame):
        columns = as_array([column for _, column in values.items()])
        return columns.T if has_mask(columns) else np.asarray(values)
    if isinstance(values, list | tuple):
        if all(isinstance(item, int | float | np.generic) for item in values):
            return np.asarray(values)
        items = list(map(as_array, values))
        return _stacked(items) if any(map(has_mask, items)) else np.asarray(values)
    # Only pandas' nullable and Arrow types have a `numpy_dtype`.
    dtype = getattr(getattr(values, "dtype", None), "numpy_dtype", None)
    if dtype is not None and dtype.kind in "biuf" and (missing := np.asarray(values.isna())).any():
        return np.ma.masked_array(values.to_numpy(dtype, na_value=dtype.type(0).item()), missing)
    if hasattr(values, "is_null") and np.asarray(values.is_null()).any():  # Arrow's own arrays, and Polars'
        raise CaseError(f"this {type(values).__name__} has nulls. Fill them, or pass a NumPy masked array")
    array = np.asanyarray(values)
    return array if has_mask(array) else np.asarray(array)


MASK_SUFFIX = ".mask"  # of the buffer in which `golden.check` stores an array's mask


def has_mask(array: Array) -> bool:
    """Whether it is a masked array, even one in which nothing is masked. Imports nothing."""
    return "numpy.ma" in sys.modules and isinstance(array, np.ma.MaskedArray)


def split(array: Array) -> tuple[Array, Array]:
    """A masked array's values, with zero for each that is masked, and its mask."""
    values, mask = np.array(np.ma.getdata(array)), np.ma.getmaskarray(array)
    _clear(values, mask)
    return values, mask


def _stacked(items: list[Array]) -> Array:
    values, masks = zip(*map(split, items), strict=True)
    return np.ma.masked_array(np.stack(values), np.stack(masks))


def _clear(values: Array, mask: Array) -> None:
    if values.dtype.names:
        for name in values.dtype.names:
            _clear(values[name], mask[name])
    else:
        values[mask] = 0
