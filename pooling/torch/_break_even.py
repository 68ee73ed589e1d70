"""From which size on our kernels win back what it costs to call them from PyTorch."""

from math import inf

import torch
from torch import Tensor

_NEVER = inf
# These are the elements of a planar and of a channels-last tensor, without and then with autograd.
_BY_KIND: dict[str, tuple[float, float, float, float]] = {
    "max_pool": (8e3, 150e3, 20e3, 300e3),
    "avg_pool": (8e3, 150e3, 20e3, 300e3),
    "adaptive_max_pool": (8e3, 150e3, 20e3, 300e3),
    "adaptive_avg_pool": (8e3, 150e3, 20e3, 300e3),
    "fractional_max_pool": (8e3, 150e3, 20e3, 300e3),
    "max_unpool": (8e3, 150e3, 20e3, 300e3),
}
LEAST = {f"{kind}{rank}d": sizes for kind, sizes in _BY_KIND.items() for rank in (1, 2, 3)}


def pays(name: str, x: Tensor) -> bool:
    """Tell whether a tensor is large enough for our kernel to be the faster one."""
    return x.numel() >= LEAST[name][(not x.is_contiguous()) + 2 * (x.requires_grad and torch.is_grad_enabled())]
