"""Fits arrays from outside, such as a file's or a reference's, to a buffer's type."""

from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np

from goldendb.model.blob import Blob
from goldendb.model.dtypes import (
    NARROW,
    SCALARS,
    Array,
    DType,
    Field,
    Record,
    bits_of,
    describe,
    finite_range,
    is_float,
    is_narrow_float,
    is_packed,
    size_of,
    to_numpy,
    widened,
    word_of,
)
from goldendb.model.errors import CaseError
from goldendb.model.masks import as_array, has_mask
from goldendb.model.outcome import Output
from goldendb.model.packing import LOW_HALF

_NAMES = {dtype.name: name for name, dtype in SCALARS.items()}


def from_numpy(dtype: np.dtype[Any]) -> DType:
    if dtype.names and dtype.fields:
        members = [(name, *dtype.fields[name][:2]) for name in dtype.names]
        fields = (
            Field(name, from_numpy(member.base), offset, member.shape) for name, member, offset in members
        )
        return Record(tuple(map(unpacked_field, fields)), dtype.itemsize)
    if (name := _NAMES.get(dtype.name)) is None:
        raise CaseError(f"arrays of {dtype} are not supported")
    return name


def unpacked_field(field: Field) -> Field:
    if is_packed(field.dtype):
        raise CaseError(f"a struct cannot hold {field.dtype}. Give its bytes, as uint8")
    return field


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
    if source.dtype == target.dtype and not is_packed(dtype):
        target[...] = source
        return
    source = widened(source)
    with np.errstate(all="ignore"):
        target[...] = source.astype(np.float64) if dtype in NARROW else source
    if is_narrow_float(target.dtype):
        check_narrow(source, dtype)
    elif (
        not (is_float(target.dtype) or target.dtype.kind == "c") and (lost := widened(target) != source).any()
    ):
        raise CaseError(f"{source[lost].flat[0]} does not fit {dtype}")


def check_narrow(values: Array, dtype: str) -> None:
    """Past its range a kernel may saturate, or give NaN or infinity, so only the author can say what is meant."""
    least, most = finite_range(narrow := SCALARS[dtype])
    with np.errstate(all="ignore"):
        wide = values.astype(np.float64)
        rounded = wide.astype(narrow).astype(np.float64)
        slack = 1 + float(ml_dtypes.finfo(narrow).eps) / 4  # nearly half a step
        is_within = np.isfinite(rounded) & (np.abs(wide) <= most * slack)
    if (lost := ~(is_within | (rounded == wide) | (np.isnan(rounded) & np.isnan(wide)))).any():
        raise CaseError(
            f"{wide[lost].flat[0]:g} does not fit {dtype}, which runs from {least:g} to {most:g}. "
            "Clip the values, as a saturating conversion does"
        )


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
    if dtype in ("bfloat16", *NARROW) and source.dtype == np.dtype(f"V{size_of(dtype)}"):  # as in a .npy file
        source = source.view(SCALARS[dtype])
    if source.dtype == np.uint8 and is_narrow_float(SCALARS[dtype]):
        raise CaseError(
            f"its uint8 could be numbers or their bits. Use .astype(float) or .view(ml_dtypes.{dtype})"
        )
    if is_packed(name := _NAMES.get(source.dtype.name, "")):
        bits = bits_of(source)
        is_extended = (bits >= 0xF8) & (name == "packed_int4")  # with its sign, as some libraries leave it
        if ((bits > LOW_HALF) & ~is_extended).any():
            raise CaseError(
                f"an array of {source.dtype} has one number in a byte, but this has two. Unpack it"
            )
    kinds = "biufc" if dtype.startswith("complex") else "biuf"
    if source.dtype.kind not in kinds and name not in ("bfloat16", *NARROW):
        raise CaseError(f"values of {source.dtype} cannot become {dtype}")
    return source


def as_output(name: str, values: object) -> Output:
    """In their own type."""
    try:
        array = as_array(values)
    except ValueError as error:
        raise CaseError(f"these are not the numbers of an array: {error}") from None
    dtype = from_numpy(array.dtype)
    return Output(name, dtype, array.shape, Blob(cast(array, dtype, array.shape), word_of(dtype)))
