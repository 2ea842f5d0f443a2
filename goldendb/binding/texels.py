"""Converts texels on the host, where the device's code does not convert formats itself."""

import re
from dataclasses import dataclass

import numpy as np

from goldendb.model.dtypes import SCALARS, Array, is_float
from goldendb.model.texels import TexelFormat

_ATTRIBUTE = re.compile(r"(r|rg|rgba)(8|16|32|64)(f|i|ui|_snorm|)")
_ATTRIBUTE_NUMBERS = {"f": "Float", "i": "Sint", "ui": "Uint", "_snorm": "Snorm", "": "Unorm"}


def format_of_attribute(name: str) -> TexelFormat | None:
    """From what a [format] attribute says, such as rgba8 or r32ui."""
    match = _ATTRIBUTE.fullmatch(name)
    return TexelFormat.named(match[1].upper() + match[2] + _ATTRIBUTE_NUMBERS[match[3]]) if match else None


@dataclass(frozen=True)
class TexelLayout:
    """The case's texels are `stored`, and the device holds them as `held`."""

    stored: TexelFormat
    held: TexelFormat

    def device_size(self, size: int) -> int:
        return size // self.stored.size * self.held.size

    def to_device(self, data: Array) -> Array:
        texels = _texels(data, self.stored)
        padded = np.zeros((len(texels), self.held.channels), SCALARS[self.held.scalar])
        padded[:, 3:] = np.iinfo(padded.dtype).max if self.held.normalized else 1
        shared = min(self.stored.channels, self.held.channels)
        padded[:, :shared] = _convert(texels[:, :shared], self.stored, self.held)
        return padded.reshape(-1).view(np.uint8)

    def from_device(self, data: Array, initial: Array) -> Array:
        """A number that the kernel left alone keeps its bits, even where converting would lose some."""
        result = initial.copy()
        shared = min(self.stored.channels, self.held.channels)
        now, before = (_texels(held, self.held)[:, :shared] for held in (data, self.to_device(initial)))
        changed = now.view(f"u{now.itemsize}") != before.view(f"u{now.itemsize}")
        np.copyto(
            _texels(result, self.stored)[:, :shared], _convert(now, self.held, self.stored), where=changed
        )
        return result


def _texels(data: Array, texel: TexelFormat) -> Array:
    whole = data[: len(data) // texel.size * texel.size]
    return whole.view(SCALARS[texel.scalar]).reshape(-1, texel.channels)


def _convert(values: Array, source: TexelFormat, target: TexelFormat) -> Array:
    """As on a GPU, floats that are taken for integers, or the reverse, keep their bits."""
    dtype = SCALARS[target.scalar]
    if source.normalized:
        values = np.maximum(values.astype(np.float32) / np.float32(np.iinfo(values.dtype).max), -1)
    wants_floats = target.normalized or is_float(dtype)
    if is_float(values.dtype) != wants_floats:
        values = (
            values.astype("u4").view("f4") if wants_floats else values.astype("f4").view(f"{dtype.kind}4")
        )
    if target.normalized:
        least = -1 if dtype.kind == "i" else 0
        values = np.rint(np.clip(np.nan_to_num(values.astype(np.float32)), least, 1) * np.iinfo(dtype).max)
    elif not wants_floats and dtype.itemsize < values.itemsize:
        values = np.clip(values, max(np.iinfo(dtype).min, np.iinfo(values.dtype).min), np.iinfo(dtype).max)
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(dtype)
