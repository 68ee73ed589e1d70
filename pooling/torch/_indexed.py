"""PyTorch's fractional pooling and unpooling. What our kernels do not take goes to PyTorch."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pooling.torch._operators import call
from pooling.torch._serving import drop_in
from pooling.torch._windows import LAYOUTS, THEIRS, Size, sizes, takes

_unpooled_size = functional._unpool_output_size  # type: ignore[attr-defined]


def _fractional(
    rank: int, x: Tensor, kernel_size: Any, output_size: Any, ratio: Any, return_indices: bool, samples: Tensor | None
) -> Any:
    kernel = counts = None
    # PyTorch places the windows in the type of x, which for half floats gives other windows than ours.
    if takes(x, rank) and x.element_size() > 2 and x.numel():
        ratios = ratio if isinstance(ratio, (tuple, list)) else [ratio] * rank
        if output_size is not None:
            counts = sizes(output_size, rank)
        elif ratio is not None and len(ratios) == rank:
            counts = sizes([int(x.shape[axis - rank] * ratios[axis]) for axis in range(rank)], rank)
        kernel = sizes(kernel_size, rank)
    planes = (x.shape[0] if x.dim() > rank + 1 else 1, x.shape[-rank - 1], rank) if kernel else None
    if (
        kernel is None
        or counts is None
        # In three dimensions it wants a cell to spare.
        or any([counts[axis] + kernel[axis] - 1 + (rank == 3) > x.shape[axis - rank] for axis in range(rank)])  # noqa: C419
        or (samples is not None and (samples.shape != planes or samples.dtype != x.dtype or not samples.is_cpu))
    ):
        return THEIRS[f"fractional_max_pool{rank}d"](x, kernel_size, output_size, ratio, return_indices, samples)
    assert planes is not None
    samples = torch.rand(planes, dtype=x.dtype, device="cpu") if samples is None else samples.detach()
    options = {"kernel_size": kernel, "output_size": counts, "layout": LAYOUTS[rank]}
    others = samples if x.dim() > rank + 1 else samples[0], None
    results = call("fractional_max_pool", x, options, others, True, bool(return_indices))
    return results if return_indices else results[0]


def _unpool(
    rank: int, y: Tensor, indices: Tensor, kernel_size: Any, stride: Any, padding: Any, output_size: Any
) -> Any:
    shape = None
    if takes(y, rank) and isinstance(indices, Tensor) and indices.is_cpu and indices.dtype == torch.int64:
        kernel, pads = sizes(kernel_size, rank), sizes(padding, rank, 0)
        steps = kernel if stride is None else sizes(stride, rank)
        if kernel is not None and steps is not None and pads is not None and indices.shape == y.shape:
            shape = sizes(_unpooled_size(y, kernel, steps, pads, output_size), rank)
    if shape is None:
        return THEIRS[f"max_unpool{rank}d"](y, indices, kernel_size, stride, padding, output_size)
    return call("max_unpool", y, {"output_size": shape, "layout": LAYOUTS[rank]}, (indices, None), rank != 2)[0]


@drop_in
def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Size,
    output_size: Size | None = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Replace :func:`torch.nn.functional.fractional_max_pool2d`, with its arguments, draws and results.

    Examples
    --------
    >>> pooling.torch.fractional_max_pool2d(torch.ones(1, 9, 9), 2, output_ratio=(0.7, 0.7)).shape
    torch.Size([1, 6, 6])
    """
    return _fractional(2, input, kernel_size, output_size, output_ratio, return_indices, _random_samples)


@drop_in
def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Size,
    output_size: Size | None = None,
    output_ratio: Any = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Replace :func:`torch.nn.functional.fractional_max_pool3d`, with its arguments, draws and results.

    Examples
    --------
    >>> pooling.torch.fractional_max_pool3d(torch.ones(1, 9, 9, 9), 2, 6).shape
    torch.Size([1, 6, 6, 6])
    """
    return _fractional(3, input, kernel_size, output_size, output_ratio, return_indices, _random_samples)


@drop_in
def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Replace :func:`torch.nn.functional.max_unpool1d`, with its arguments and results.

    Examples
    --------
    >>> y, indices = pooling.torch.max_pool1d(torch.ones(1, 4), 2, return_indices=True)
    >>> pooling.torch.max_unpool1d(y, indices, 2).shape
    torch.Size([1, 4])
    """
    return _unpool(1, input, indices, kernel_size, stride, padding, output_size)


@drop_in
def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Replace :func:`torch.nn.functional.max_unpool2d`, with its arguments and results.

    Examples
    --------
    >>> y, indices = pooling.torch.max_pool2d(torch.ones(1, 4, 4), 2, return_indices=True)
    >>> pooling.torch.max_unpool2d(y, indices, 2).shape
    torch.Size([1, 4, 4])
    """
    return _unpool(2, input, indices, kernel_size, stride, padding, output_size)


@drop_in
def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    output_size: Size | None = None,
) -> Tensor:
    """Replace :func:`torch.nn.functional.max_unpool3d`, with its arguments and results.

    Examples
    --------
    >>> y, indices = pooling.torch.max_pool3d(torch.ones(1, 4, 4, 4), 2, return_indices=True)
    >>> pooling.torch.max_unpool3d(y, indices, 2).shape
    torch.Size([1, 4, 4, 4])
    """
    return _unpool(3, input, indices, kernel_size, stride, padding, output_size)
