"""From which size on our kernels win back what it costs to call them from PyTorch.

`python asv_bench/break_even.py --always` shows both sides of each threshold. A tiny call of PyTorch's takes two
microseconds, so the choice must take a small part of one.
"""

from typing import Any

import torch
from torch import Tensor

type Limits = tuple[float, float, float, float, float]

# No tensor of fewer cells than the first number pays, however much its windows overlap. The others are the cells that
# PyTorch must read on each thread: planar and channels-last, and then both with autograd.
_BY_KIND: dict[str, Limits] = {
    "max_pool": (3e3, 12e3, 160e3, 80e3, 1.6e6),
    "avg_pool": (3e3, 14e3, 400e3, 60e3, 1.6e6),
    "adaptive_max_pool": (24e3, 24e3, 200e3, 300e3, 1.6e6),
    "adaptive_avg_pool": (10e3, 10e3, 600e3, 1e6, 2e6),
    "fractional_max_pool": (20e3, 20e3, 20e3, 50e3, 150e3),
    "max_unpool": (60e3, 60e3, 60e3, 400e3, 400e3),
}
LEAST = {f"{kind}{rank}d": limits for kind, limits in _BY_KIND.items() for rank in (1, 2, 3)}
LEAST["max_pool1d"] = (80e3, 100e3, 160e3, 80e3, 1.6e6)  # PyTorch has a quick kernel for this one.
SERVES_ALL = False  # Tests and benchmarks set this, and limits of 0, to serve even the calls that pay at no size.
_MOST_OVERLAP = 25  # Below this share of a threshold, a call is not looked at more closely.
_RANKS = {f"{kind}_pool{rank}d": rank for kind in ("max", "avg") for rank in (1, 2, 3)}


def _last(value: Any) -> int:
    """Return the last entry of a size, or 0 if it is missing or wrong."""
    value = value[-1] if isinstance(value, tuple | list) and value else value
    return value if type(value) is int and value > 0 else 0


def pays(name: str, x: Tensor, arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Tell whether our kernel is the faster one for a call of PyTorch's function."""
    limits, cells = LEAST[name], float(x.numel())
    if cells < limits[0]:
        return False
    is_planar = x.is_contiguous()
    if cells * _MOST_OVERLAP < limits[2 - is_planar]:
        return False
    size = arguments[1] if len(arguments) > 1 else options.get("kernel_size") or options.get("output_size")
    size = size if type(size) is int else _last(size)
    if name in _RANKS:
        stride = arguments[2] if len(arguments) > 2 else options.get("stride")
        if stride and (stride := stride if type(stride) is int else _last(stride)):
            cells *= (size / stride) ** _RANKS[name]
    elif size == 1 and name.startswith("adaptive_avg"):
        return SERVES_ALL  # PyTorch takes a plain mean, at the speed of memory.
    if cells < limits[2 - is_planar]:
        return False
    if not is_planar and (arguments[6:7] == (True,) or options.get("return_indices")) and name in _RANKS:
        return SERVES_ALL  # It finds the indices of whole pixels as fast as we do.
    trains = x.requires_grad and torch.is_grad_enabled()
    return cells >= limits[2 - is_planar + 2 * trains] * torch.get_num_threads()
