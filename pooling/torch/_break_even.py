"""From which size on our kernels win back what it costs to call them from PyTorch.

`python asv_bench/break_even.py` shows both sides of each threshold.
"""

from math import inf
from typing import Any

import torch
from torch import Tensor

# These are the cells that PyTorch reads on each thread: planar and channels-last, and then both with autograd.
_BY_KIND: dict[str, tuple[float, float, float, float]] = {
    "max_pool": (12e3, 160e3, 80e3, 1.6e6),
    "avg_pool": (14e3, 400e3, 60e3, 1.6e6),
    "adaptive_max_pool": (24e3, 200e3, 300e3, inf),
    "adaptive_avg_pool": (10e3, 600e3, 1e6, 2e6),
    "fractional_max_pool": (12e3, 12e3, 30e3, 30e3),
    "max_unpool": (100e3, 100e3, 400e3, 400e3),
}
LEAST = {f"{kind}{rank}d": sizes for kind, sizes in _BY_KIND.items() for rank in (1, 2, 3)}
#: However much its windows overlap, a tensor must have this share of the least number of cells.
LEAST_SHARE = 1 / 8


def _argument(arguments: tuple[Any, ...], options: dict[str, Any], place: int, name: str) -> Any:
    """Return the last entry of a size, or None if it is missing or wrong."""
    value = arguments[place] if len(arguments) > place else options.get(name)
    value = value[-1] if isinstance(value, tuple | list) and value else value
    return value if type(value) is int and value > 0 else None


def pays(name: str, x: Tensor, arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """Tell whether our kernel is the faster one for a call of PyTorch's function."""
    least = LEAST[name][(not x.is_contiguous()) + 2 * (x.requires_grad and torch.is_grad_enabled())]
    cells: float = x.numel()
    if name.startswith(("max_pool", "avg_pool")):
        kernel, stride = _argument(arguments, options, 1, "kernel_size"), _argument(arguments, options, 2, "stride")
        cells *= (kernel / stride) ** int(name[-2]) if kernel and stride else 1
    elif name.startswith("adaptive_avg") and _argument(arguments, options, 1, "output_size") == 1:
        cells = 0  # PyTorch takes a plain mean, at the speed of memory.
    return cells >= least * torch.get_num_threads()
