"""PyTorch's window functions. What our kernels do not take goes to PyTorch, with its own results and errors."""

from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from pooling._core.checks import LARGEST_SIZE
from pooling._operands import are_frozen
from pooling.torch._arguments import Options
from pooling.torch._operators import call
from pooling.torch._serving import drop_in
from pooling.torch._tensors import is_served, needs_gradients

type Size = int | Sequence[int]
type OutputSize = int | Sequence[int | None]
LAYOUTS = ("", "...L", "...HW", "...DHW")
# A user may put our functions in the place of PyTorch's, so those are looked up once, now.
THEIRS = {name: function for name, function in vars(functional).items() if "pool" in name}


def sizes(value: Any, rank: int, least: int = 1) -> tuple[int, ...] | None:
    """Return one size for each axis, or None if PyTorch has to judge this value."""
    if type(value) is int:
        return (value,) * rank if least <= value <= LARGEST_SIZE else None
    given = value if isinstance(value, (tuple, list)) else [value]
    each = tuple([int(size) if isinstance(size, np.integer) else size for size in given])
    for size in each:
        if not isinstance(size, (int, torch.SymInt)) or isinstance(size, bool) or not least <= size <= LARGEST_SIZE:
            return None
    return each * (rank // len(each)) if len(each) in (1, rank) else None


def takes(x: Any, rank: int) -> bool:
    """Tell whether our kernels take a tensor for a pool of some rank."""
    # Autocast widens the 3-D pools, and leaves the others alone.
    return (
        is_served(x)
        and 0 < x.dim() - rank < 3
        and 0 not in x.shape[-rank - 1 :]
        and not (rank == 3 and torch.is_autocast_enabled("cpu"))
    )


def _keywords(
    lengths: Sequence[int], rank: int, ceil_mode: bool, kernel_size: Any, stride: Any, padding: Any, dilation: Any = 1
) -> Options | None:
    kernel, pads, gaps = sizes(kernel_size, rank), sizes(padding, rank, 0), sizes(dilation, rank)
    steps = kernel if stride is None or (isinstance(stride, (tuple, list)) and not stride) else sizes(stride, rank)
    if kernel is None or steps is None or pads is None or gaps is None:
        return None
    for axis in range(-rank, 0):
        room = lengths[axis] + 2 * pads[axis] - (kernel[axis] - 1) * gaps[axis] - 1
        if 2 * pads[axis] > kernel[axis] or room < (1 - steps[axis] if ceil_mode else 0):
            return None
    return {
        "kernel_size": kernel,
        "stride": steps,
        "padding": pads,
        "dilation": gaps,
        "convention": "ceil" if ceil_mode else "valid",
        "layout": LAYOUTS[rank],
    }


_cached_keywords = lru_cache(maxsize=512)(_keywords)


def _geometry(x: Any, rank: int, window: tuple[Any, ...], ceil_mode: bool) -> Options | None:
    """Return our keywords for a sliding window, or None if the call is PyTorch's to make or to refuse."""
    if not takes(x, rank):
        return None
    # Only true integers may be keys, since True and 1.0 equal 1 but are mistakes.
    numbers = (window[0], *window[2:]) if window[1] is None else window
    if not torch.compiler.is_compiling() and type(x) is Tensor and are_frozen(*numbers):
        return _cached_keywords(x.shape, rank, bool(ceil_mode), *window)
    return _keywords(x.shape, rank, ceil_mode, *window)


def _max_pool(rank: int, x: Tensor, window: tuple[Any, ...], ceil_mode: bool, return_indices: bool) -> Any:
    options = _geometry(x, rank, window, ceil_mode)
    if options is None:
        return THEIRS[f"max_pool{rank}d"](x, *window, ceil_mode=ceil_mode, return_indices=return_indices)
    if not return_indices and needs_gradients(x) and prod(options["kernel_size"]) < 256:
        options = options | {"return_taps": True}
    results = call("max_pool", x, options, (None, None), rank == 3 and x.dim() == 4, bool(return_indices))
    return results if return_indices else results[0]


def _avg_pool(
    rank: int, x: Tensor, window: tuple[Any, ...], ceil_mode: bool, count_include_pad: bool, divisor: int | None
) -> Tensor:
    options = _geometry(x, rank, window, ceil_mode)
    if options is None or (divisor is not None and sizes(abs(divisor), 1) is None):
        kernel_size, stride, padding = window
        arguments = kernel_size, () if stride is None else stride, padding, ceil_mode, count_include_pad
        return THEIRS[f"avg_pool{rank}d"](x, *arguments, *[divisor] * (rank > 1))
    if not count_include_pad or divisor is not None:
        options = options | {"count_include_pad": False, "divisor_override": divisor and abs(divisor)}
    y = call("avg_pool", x, options, (None, None), rank == 3)[0]
    return -y if divisor is not None and divisor < 0 else y


def _adaptive(kind: str, rank: int, x: Tensor, output_size: Any, *return_indices: bool) -> Any:
    bins = None
    if takes(x, rank):
        if isinstance(output_size, (tuple, list)) and len(output_size) == rank:
            bins = sizes(
                [x.shape[axis - rank] if size is None else size for axis, size in enumerate(output_size)], rank
            )
        elif type(output_size) is int:
            bins = sizes(output_size, rank)
    if bins is None:
        return THEIRS[f"adaptive_{kind}_pool{rank}d"](x, output_size, *return_indices)
    options = {"output_size": output_size if type(output_size) is int else bins, "layout": LAYOUTS[rank]}
    results = call(f"adaptive_{kind}_pool", x, options, (None, None), rank == 3, any(return_indices))
    return results if any(return_indices) else results[0]


@drop_in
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


@drop_in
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


@drop_in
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


@drop_in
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


@drop_in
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


@drop_in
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


@drop_in
def adaptive_max_pool1d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Replace :func:`torch.nn.functional.adaptive_max_pool1d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_max_pool1d(torch.ones(1, 4), 2).shape
    torch.Size([1, 2])
    """
    return _adaptive("max", 1, input, output_size, return_indices)


@drop_in
def adaptive_max_pool2d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Replace :func:`torch.nn.functional.adaptive_max_pool2d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_max_pool2d(torch.ones(1, 4, 4), 2).shape
    torch.Size([1, 2, 2])
    """
    return _adaptive("max", 2, input, output_size, return_indices)


@drop_in
def adaptive_max_pool3d(input: Tensor, output_size: OutputSize, return_indices: bool = False) -> Any:
    """Replace :func:`torch.nn.functional.adaptive_max_pool3d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_max_pool3d(torch.ones(1, 4, 4, 4), 2).shape
    torch.Size([1, 2, 2, 2])
    """
    return _adaptive("max", 3, input, output_size, return_indices)


@drop_in
def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Replace :func:`torch.nn.functional.adaptive_avg_pool1d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_avg_pool1d(torch.ones(1, 4), 2).shape
    torch.Size([1, 2])
    """
    return _adaptive("avg", 1, input, output_size)


@drop_in
def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Replace :func:`torch.nn.functional.adaptive_avg_pool2d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_avg_pool2d(torch.ones(1, 4, 4), 2).shape
    torch.Size([1, 2, 2])
    """
    return _adaptive("avg", 2, input, output_size)


@drop_in
def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Replace :func:`torch.nn.functional.adaptive_avg_pool3d`, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.adaptive_avg_pool3d(torch.ones(1, 4, 4, 4), 2).shape
    torch.Size([1, 2, 2, 2])
    """
    return _adaptive("avg", 3, input, output_size)
