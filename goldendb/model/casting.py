"""Fits arrays from outside, such as a file's or a reference's, to a buffer's type."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from goldendb.model.blob import Blob
from goldendb.model.dtypes import (
    SCALARS,
    Array,
    DType,
    Field,
    Record,
    describe,
    is_float,
    size_of,
    to_numpy,
    word_of,
)
from goldendb.model.errors import CaseError
from goldendb.model.masks import as_array, has_mask
from goldendb.model.outcome import Output


def from_numpy(dtype: np.dtype[Any]) -> DType:
    if dtype.names and dtype.fields:
        members = [(name, *dtype.fields[name][:2]) for name in dtype.names]
        fields = (
            Field(name, from_numpy(member.base), offset, member.shape) for name, member, offset in members
        )
        return Record(tuple(fields), dtype.itemsize)
    if dtype.name not in SCALARS:
        raise CaseError(f"arrays of {dtype} are not supported")
    return dtype.name


def cast(values: Any, dtype: DType, shape: tuple[int, ...], pad: bool = False) -> bytes:
    """Floats are rounded; any other change of a value is an error. With `pad`, zeros follow a short array."""
    result = np.zeros(size_of(dtype, shape), np.uint8)
    _assign(result.view(to_numpy(dtype)).reshape(shape), values, dtype, pad)
    return result.tobytes()


def _assign(target: Array, values: Any, dtype: DType, pad: bool) -> None:
    if isinstance(dtype, Record):
        given = values.keys() if isinstance(values, Mapping) else np.asarray(values).dtype.names or ()
        if set(given) != {field.name for field in dtype.fields}:
            raise CaseError(f"expected an array or dict with the fields of {describe(dtype)}")
        for field in dtype.fields:
            _assign(target[field.name], values[field.name], field.dtype, pad)
        return

    source = _as_numbers(values, dtype)
    if pad and source.ndim == target.ndim > 0 and source.shape[1:] == target.shape[1:]:
        target = target[: len(source)]
    # A flat array may stand for any shape, but two shapes that disagree suggest a transposition.
    if source.size != target.size or (
        min(source.squeeze().ndim, target.squeeze().ndim) > 1
        and source.squeeze().shape != target.squeeze().shape
    ):
        raise CaseError(f"it has the shape {list(source.shape)}, but the buffer's is {list(target.shape)}")
    source = source.reshape(target.shape)
    with np.errstate(all="ignore"):
        target[...] = source
    if target.dtype.kind in "biu" and not np.array_equal(target, source):
        raise CaseError(f"{source[target != source].flat[0]} does not fit {dtype}")


def _as_numbers(values: Any, dtype: str) -> Array:
    try:
        source = as_array(values)
    except (ValueError, TypeError) as error:
        raise CaseError(f"it is not an array: {error}") from None
    if has_mask(source) and (masked := np.count_nonzero(np.ma.getmaskarray(source))):
        raise CaseError(
            f"{masked} of its elements are masked or missing, and a buffer has no mask. "
            "Give them values, as with .filled(0)"
        )
    source = np.asarray(source)
    if source.dtype == np.dtype("V2") and dtype == "bfloat16":  # as a .npy file records that type
        return source.view(SCALARS[dtype])
    kinds = "biuc" if dtype.startswith("complex") else "biu"
    if source.dtype.kind not in kinds and not is_float(source.dtype):
        raise CaseError(f"values of {source.dtype} cannot become {dtype}")
    return source


def as_output(name: str, values: object) -> Output:
    """In their own type."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise CaseError(f"these are not the numbers of an array: {error}") from None
    dtype = from_numpy(array.dtype)
    return Output(name, dtype, array.shape, Blob(cast(array, dtype, array.shape), word_of(dtype)))
