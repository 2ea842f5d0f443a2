"""`.npy` files, whose format has no names for the types of ml_dtypes, and holds them as plain bytes."""

import io
from pathlib import Path
from typing import cast

import numpy as np

from goldendb.model.dtypes import Array

# NumPy saves float8_e5m2 under the first name, which it then refuses to load.
_UNLOADABLE, _ONE_BYTE = b"'<f1'", b"'|V1'"


def load(path: Path) -> Array:
    try:
        return cast(Array, np.lib.format.open_memmap(path, mode="r"))
    except ValueError:
        with path.open("rb") as file:
            np.lib.format.read_magic(file)
        return cast(Array, np.load(io.BytesIO(_loadable(path.read_bytes()))))


def saved(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return _loadable(file.getvalue())


def _loadable(data: bytes) -> bytes:
    header = data[: data.find(b"}")]
    return header.replace(_UNLOADABLE, _ONE_BYTE) + data[len(header) :] if _UNLOADABLE in header else data
