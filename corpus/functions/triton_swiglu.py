"""silu(gate) * up, by an autotuned Triton kernel."""

import torch
import triton
import triton.language as tl


@triton.autotune(
    [triton.Config({"BLOCK": 256}, num_warps=2), triton.Config({"BLOCK": 2048}, num_warps=8)], key=["n"]
)
@triton.jit
def swiglu_kernel(gate, up, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    g = tl.load(gate + at, mask=inside)
    tl.store(out + at, g * tl.sigmoid(g) * tl.load(up + at, mask=inside), mask=inside)


def swiglu(gate, up):
    out = torch.empty_like(gate)
    swiglu_kernel[lambda meta: (triton.cdiv(out.numel(), meta["BLOCK"]),)](gate, up, out, out.numel())
    return out
