"""NumPy references. Each takes args and params by name, and returns the expected outputs."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def convolve(weights, src):
    padded = np.pad(src.astype(float), len(weights) // 2, mode="edge")
    return {"dst": (sliding_window_view(padded, weights.shape) * weights).sum(axis=(2, 3))}


def _stretch(line, size):
    centres = (np.arange(size) + 0.5) * len(line) / size
    return np.interp(centres, np.arange(len(line)) + 0.5, line)


def resize(photo, left, top, crop_width, crop_height, width, height):
    crop = photo[top : top + crop_height, left : left + crop_width].astype(float)
    wide = np.apply_along_axis(_stretch, 1, crop, width)
    return {"dst": np.apply_along_axis(_stretch, 0, wide, height)}
