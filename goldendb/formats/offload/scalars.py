"""Numbers as LLVM's YAML reader takes them, which is not how YAML does."""

import math
import re
from fractions import Fraction

import numpy as np

from goldendb.model.dtypes import SCALARS
from goldendb.model.expectations import FORMAT_DTYPES

_INTEGER = re.compile(r"(-?)(0[xX][0-9a-fA-F]+|0[bB][01]+|0o[0-7]+|0[0-7]*|[1-9][0-9]*)")
_DECIMAL = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)", re.IGNORECASE | re.ASCII)
_HEXADECIMAL = re.compile(r"[-+]?0x([0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)(p[-+]?[0-9]+)?", re.IGNORECASE)


def parse_integer(text: str, dtype: str) -> int:
    found = _INTEGER.fullmatch(text)
    if not found:
        raise ValueError(f"`{text}` is not an integer")
    value = int(found[2], 8 if re.fullmatch("0[0-7]+", found[2]) else 0) * (-1 if found[1] else 1)
    limits = np.iinfo(SCALARS[dtype])
    if not limits.min <= value <= limits.max:
        raise ValueError(f"{text} is outside the range of {dtype}, {limits.min} to {limits.max}")
    return value


def parse_float(text: str) -> float:
    """C's `strtod`."""
    if _DECIMAL.fullmatch(text):
        return float(text)
    if not _HEXADECIMAL.fullmatch(text):
        raise ValueError(
            f"`{text}` is not a number. Write it as in C, without a suffix: 1.5, 0x1p-3, inf, nan"
        )
    try:
        return float.fromhex(text)
    except OverflowError:
        return -math.inf if text.startswith("-") else math.inf


def encode(text: str, format: str) -> bytes:
    """One element of a buffer."""
    dtype = FORMAT_DTYPES[format]
    if dtype == "float64":
        return np.float64(parse_float(text)).tobytes()
    if dtype == "float32":
        return _parse_float32(text).tobytes()
    if dtype == "float16":
        if not _INTEGER.fullmatch(text):
            raise ValueError(f"`{text}` is not a Float16 bit pattern. Write 1.0 as 0x3c00")
        dtype = "uint16"
    return np.array(parse_integer(text, dtype), SCALARS[dtype]).tobytes()


def _parse_float32(text: str) -> np.float32:
    """C's `strtof`. Rounding through a double goes wrong where the double is halfway between two floats."""
    value = parse_float(text)
    with np.errstate(over="ignore"):
        below, above = (np.float32(math.nextafter(value, side)) for side in (-math.inf, math.inf))
        if below < above and _DECIMAL.fullmatch(text) and (exact := Fraction(text)) != value:
            return above if exact > value else below
        return np.float32(value)
