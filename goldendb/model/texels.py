"""The formats of texels, in textures and typed buffers."""

import re

from goldendb.model.base import Data
from goldendb.model.dtypes import SCALARS, size_of

_NAME = re.compile(r"(R|RG|RGB|RGBA|D)(8|16|32|64)(Float|Uint|Sint|Unorm|Snorm)")
_SCALAR_OF = {"Float": "float", "Uint": "uint", "Sint": "int", "Unorm": "uint", "Snorm": "int"}


class TexelFormat(Data, frozen=True):
    scalar: str
    channels: int
    normalized: bool = False

    @property
    def size(self) -> int:
        return size_of(self.scalar) * self.channels

    @property
    def name(self) -> str:
        integers = {"i": "Snorm", "u": "Unorm"} if self.normalized else {"i": "Sint", "u": "Uint"}
        return f"{'RGBA'[: self.channels]}{8 * size_of(self.scalar)}{integers.get(self.scalar[0], 'Float')}"

    @staticmethod
    def named(name: str) -> "TexelFormat | None":
        """From a name such as RGBA8Unorm or R32Float. Packed and reordered formats have none."""
        match = _NAME.fullmatch(name)
        if not match or (scalar := _SCALAR_OF[match[3]] + match[2]) not in SCALARS:
            return None
        return TexelFormat(scalar, len(match[1]), match[3].endswith("norm"))
