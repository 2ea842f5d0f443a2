"""The contents that Slang's runner makes up: random numbers and texture patterns."""

import random

import numpy as np

from goldendb.model.dtypes import Array
from goldendb.model.shader import Texture

_STATE_WORDS = 624


class Generator:
    """MT19937 as Slang has it: the seed state is used untwisted, and one tempering mask lacks a digit."""

    def __init__(self) -> None:
        state = [0x34234]
        for index in range(1, _STATE_WORDS):
            state.append((1812433253 * (state[-1] ^ state[-1] >> 30) + index) % 2**32)
        self._twister = random.Random()
        self._twister.setstate((3, (*state, _STATE_WORDS), None))
        self._unused: Array = np.array(state, np.uint32)

    def _draw(self, count: int) -> Array:
        states = [self._unused]
        for _ in range(len(self._unused), count, _STATE_WORDS):
            self._twister.getrandbits(32 * _STATE_WORDS)
            states.append(np.array(self._twister.getstate()[1][:-1], np.uint32))
        words, self._unused = np.split(np.concatenate(states), [count])
        words = words ^ words >> 11
        words ^= words << 7 & 0x9D2C5680
        words ^= words << 15 & 0x0EFC6000
        tempered: Array = words ^ words >> 18
        return tempered

    def floats(self, count: int, low: float = -1.0, high: float = 1.0) -> Array:
        unit = (self._draw(count) & 0x7FFFFFFF).astype(np.float32) / np.float32(2**31)
        values: Array = np.float32(low) + (np.float32(high) - np.float32(low)) * unit
        return values.view(np.uint32)

    def integers(self, count: int, low: int | None = None, high: int = 2**31 - 1) -> Array:
        if low is None:
            return self._draw(count)
        if high - low <= 1:
            return np.full(count, low % 2**32, np.uint32)
        return (self._draw(count).astype(np.int64) % min(high - low, 2**32) + low % 2**32).astype(np.uint32)


def texels(texture: Texture, scalar: str, content: str) -> Array:
    """Every layer is the same, and every mip level is drawn afresh."""
    integer = "int" in scalar and not texture.normalized
    levels = [_level(extent, content, integer)[..., : texture.channels] for extent in texture.level_extents]
    layer = np.concatenate([level.reshape(-1, texture.channels) for level in levels])
    if "float" in scalar:
        layer = layer.astype(np.float32) / np.float32(255)
    return np.tile(layer.astype(scalar), (texture.images, 1))


def _level(extent: tuple[int, int, int], content: str, integer: bool) -> Array:
    side, one = extent[0], 1 if integer else 255
    rgba = np.full((*extent[::-1], 4), 0 if content == "zero" else one, np.uint8)
    z, y, x = np.indices(extent[::-1], sparse=True)
    if content == "chessboard":
        bright = (x < side // 2) ^ (y < side // 2) ^ (z < side // 2)
        rgba[~bright] = 0 if integer else (128, 128, 128, 255)
    elif content not in ("zero", "one"):
        for channel, position in enumerate((x, y, z)):
            rgba[..., channel] = position.astype(np.float32) / np.float32(max(side - 1, 1)) * np.float32(one)
    return rgba
