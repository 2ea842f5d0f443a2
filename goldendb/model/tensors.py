"""Reads PyTorch's tensors, without importing it."""

from typing import Any

import numpy as np

from goldendb.model.dtypes import NARROW, SCALARS, Array
from goldendb.model.errors import CaseError
from goldendb.model.packing import unpacked

TORCH_FLOAT4 = "float4_e2m1fn_x2"  # whose shape counts pairs


def from_torch(tensor: Any, torch: Any) -> Array:
    """PyTorch's own interfaces refuse the types of ml_dtypes, and tensors that are lazily conjugated or negated."""
    tensor, name = tensor.detach(), str(tensor.dtype).removeprefix("torch.")
    try:
        if name == TORCH_FLOAT4:
            pairs = np.atleast_1d(tensor.view(torch.uint8).numpy(force=True))
            numbers = unpacked(pairs.reshape(-1)).reshape(*pairs.shape[:-1], 2 * pairs.shape[-1])
            return numbers.view(SCALARS["float4_e2m1fn"])
        if name == "bfloat16" or name in NARROW:
            bits = tensor.resolve_neg().view(torch.int16 if name == "bfloat16" else torch.uint8)
            return np.asarray(bits.numpy(force=True)).view(SCALARS[name])
        return np.asarray(tensor.numpy(force=True))
    except (TypeError, RuntimeError) as error:
        raise CaseError(f"this tensor cannot be read: {error}. Convert it, or view it as integers") from None
