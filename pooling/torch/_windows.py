"""PyTorch's window functions. What our kernels do not take goes to PyTorch, with its own results and errors."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pooling._core.checks import LARGEST_SIZE
from pooling.torch._arguments import sliding_numbers
from pooling.torch._operators import call, is_served

type Size = int | Sequence[int]
type OutputSize = int | Sequence[int | None]
_LAYOUTS = ("", "...L", "...HW", "...DHW")


def sizes(value: Any, rank: int, least: int = 1) -> tuple[int, ...] | None:
    """Return one size for each axis, or None if PyTorch has to judge this value."""
    if type(value) is int:
        return (value,) * rank if least <= value <= LARGEST_SIZE else None
    given = value if isinstance(value, (tuple, list)) else [value]
    each = tuple([int(size) if isinstance(size, np.integer) else size for size in given])
    for size in each:
        if not isinstance(size, (int, torch.SymInt)) or not least <= size <= LARGEST_SIZE:
            return None
    return each * (rank // len(each)) if len(each) in (1, rank) else None


def _takes(x: Any, rank: int) -> bool:
    # Autocast widens the 3-D pools, and leaves the others alone.
    return (
        is_served(x)
        and 0 < x.dim() - rank < 3
        and 0 not in x.shape[-rank - 1 :]
        and not (rank == 3 and torch.is_autocast_enabled("cpu"))
    )


def _numbers(
    lengths: Sequence[int], rank: int, ceil_mode: bool, kernel_size: Any, stride: Any, padding: Any, dilation: Any = 1
) -> tuple[int, ...] | None:
    kernel, pads, gaps = sizes(kernel_size, rank), sizes(padding, rank, 0), sizes(dilation, rank)
    steps = kernel if stride is None or (isinstance(stride, (tuple, list)) and not stride) else sizes(stride, rank)
    if kernel is None or steps is None or pads is None or gaps is None:
        return None
    for axis in range(-rank, 0):
        room = lengths[axis] + 2 * pads[axis] - (kernel[axis] - 1) * gaps[axis] - 1
        if 2 * pads[axis] > kernel[axis] or room < (1 - steps[axis] if ceil_mode else 0):
            return None
    return sliding_numbers(kernel, steps, pads, pads, gaps, "ceil" if ceil_mode else "valid")


_cached_numbers = lru_cache(maxsize=512, typed=True)(_numbers)


def _geometry(x: Any, rank: int, window: tuple[Any, ...], ceil_mode: bool) -> tuple[int, ...] | None:
    """Return a sliding window's numbers, or None if the call is PyTorch's to make or to refuse."""
    if not _takes(x, rank):
        return None
    if not torch.compiler.is_compiling() and type(x) is Tensor:
        try:
            return _cached_numbers(x.shape, rank, ceil_mode, *window)
        except TypeError:  # a list cannot be a key
            pass
    return _numbers(x.shape, rank, ceil_mode, *window)


def _max_pool(rank: int, x: Tensor, window: tuple[Any, ...], ceil_mode: bool, return_indices: bool) -> Any:
    numbers = _geometry(x, rank, window, ceil_mode)
    if numbers is None:
        return getattr(functional, f"max_pool{rank}d")(x, *window, ceil_mode=ceil_mode, return_indices=return_indices)
    results = call("max_pool", _LAYOUTS[rank], x, numbers, (), None, None, bool(return_indices))
    return results if return_indices else results[0]


def _avg_pool(
    rank: int, x: Tensor, window: tuple[Any, ...], ceil_mode: bool, count_include_pad: bool, divisor: int | None
) -> Tensor:
    numbers = _geometry(x, rank, window, ceil_mode)
    if numbers is None or (divisor is not None and sizes(abs(divisor), 1) is None):
        theirs: Tensor = getattr(functional, f"avg_pool{rank}d")(
            x,
            window[0],
            () if window[1] is None else window[1],
            window[2],
            ceil_mode,
            count_include_pad,
            *[divisor] * (rank > 1),
        )
        return theirs
    y = call("avg_pool", _LAYOUTS[rank], x, (*numbers, int(count_include_pad), abs(divisor or 0)))[0]
    return -y if divisor is not None and divisor < 0 else y


def _adaptive(kind: str, rank: int, x: Tensor, output_size: Any, *return_indices: bool) -> Any:
    bins = None
    if _takes(x, rank):
        if isinstance(output_size, (tuple, list)) and len(output_size) == rank:
            bins = sizes(
                [x.shape[axis - rank] if size is None else size for axis, size in enumerate(output_size)], rank
            )
        elif type(output_size) is int:
            bins = sizes(output_size, rank)
    if bins is None:
        return getattr(functional, f"adaptive_{kind}_pool{rank}d")(x, output_size, *return_indices)
    results = call(f"adaptive_{kind}_pool", _LAYOUTS[rank], x, bins, (), None, None, any(return_indices))
    return results if any(return_indices) else results[0]


def max_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Replace :func:`torch.nn.functional.max_pool1d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.max_pool1d(torch.ones(1, 4), 2).shape
    torch.Size([1, 2])
    """
    return _max_pool(1, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Replace :func:`torch.nn.functional.max_pool2d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.max_pool2d(torch.ones(1, 4, 4), 2).shape
    torch.Size([1, 2, 2])
    """
    return _max_pool(2, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """Replace :func:`torch.nn.functional.max_pool3d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.max_pool3d(torch.ones(1, 4, 4, 4), 2).shape
    torch.Size([1, 2, 2, 2])
    """
    return _max_pool(3, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """Replace :func:`torch.nn.functional.avg_pool1d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.avg_pool1d(torch.ones(1, 4), 2).shape
    torch.Size([1, 2])
    """
    return _avg_pool(1, input, (kernel_size, stride, padding), ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Replace :func:`torch.nn.functional.avg_pool2d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.avg_pool2d(torch.ones(1, 4, 4), 2).shape
    torch.Size([1, 2, 2])
    """
    return _avg_pool(2, input, (kernel_size, stride, padding), ceil_mode, count_include_pad, divisor_override)


def avg_pool3d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """Replace :func:`torch.nn.functional.avg_pool3d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.avg_pool3d(torch.ones(1, 4, 4, 4), 2).shape
    torch.Size([1, 2, 2, 2])
    """
    return _avg_pool(3, input, (kernel_size, stride, padding), ceil_mode, count_include_pad, divisor_override)


def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Replace :func:`torch.nn.functional.adaptive_max_pool1d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_max_pool1d(torch.ones(1, 4), 2).shape
    torch.Size([1, 2])
    """
    return _adaptive("max", 1, input, output_size, return_indices)


def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Replace :func:`torch.nn.functional.adaptive_max_pool2d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_max_pool2d(torch.ones(1, 4, 4), 2).shape
    torch.Size([1, 2, 2])
    """
    return _adaptive("max", 2, input, output_size, return_indices)


def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Replace :func:`torch.nn.functional.adaptive_max_pool3d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_max_pool3d(torch.ones(1, 4, 4, 4), 2).shape
    torch.Size([1, 2, 2, 2])
    """
    return _adaptive("max", 3, input, output_size, return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Replace :func:`torch.nn.functional.adaptive_avg_pool1d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_avg_pool1d(torch.ones(1, 4), 2).shape
    torch.Size([1, 2])
    """
    return _adaptive("avg", 1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Replace :func:`torch.nn.functional.adaptive_avg_pool2d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_avg_pool2d(torch.ones(1, 4, 4), 2).shape
    torch.Size([1, 2, 2])
    """
    return _adaptive("avg", 2, input, output_size)


def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Replace :func:`torch.nn.functional.adaptive_avg_pool3d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_avg_pool3d(torch.ones(1, 4, 4, 4), 2).shape
    torch.Size([1, 2, 2, 2])
    """
    return _adaptive("avg", 3, input, output_size)
