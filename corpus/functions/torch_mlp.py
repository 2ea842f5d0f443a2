"""A block of a transformer, in plain PyTorch."""

import torch.nn.functional as F


def mlp(x, up, down, eps=1e-5):
    hidden = F.gelu(F.layer_norm(x, x.shape[-1:], eps=eps) @ up)
    return {"y": x + hidden @ down, "peak": hidden.amax(dim=1)}
