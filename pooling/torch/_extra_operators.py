"""The operators that PyTorch lacks, with the arguments of the NumPy functions of the same names."""

from typing import Any

import torch
from torch import Tensor

from pooling._core.checks import choice
from pooling._core.layout import rank_of
from pooling._window.geometry import CONVENTIONS, NAMED_PADDINGS
from pooling.torch._arguments import CROP_METHODS, sliding_numbers
from pooling.torch._operators import FLOATS, call
from pooling.torch._vision import Boxes, box_rows, pair
from pooling.torch._windows import Size, sizes


def _checked(x: Any) -> Tensor:
    if not (isinstance(x, Tensor) and x.is_cpu and x.dtype in FLOATS):
        found = f"a {x.dtype} tensor on {x.device}" if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(
            f"input must be a float tensor on the CPU, got {found}; PyTorch has no kernel of its own for this"
        )
    return x


def _sizes(name: str, value: Any, rank: int, least: int = 1) -> tuple[int, ...]:
    each = sizes(value, rank, least)
    if each is None:
        raise ValueError(f"{name} must be an integer from {least} up, or {rank} of them, got {value!r}")
    return each


def _geometry(
    layout: str, kernel_size: Size, stride: Size | None, padding: Any, dilation: Size, convention: str
) -> tuple[int, ...]:
    rank, rule = rank_of(layout), choice("convention", convention, CONVENTIONS)
    if isinstance(padding, str):
        if convention != "valid":
            raise ValueError(f"padding={padding!r} cannot go with convention={convention!r}; leave out the convention")
        padding, rule = 0, choice("padding", padding, NAMED_PADDINGS)
    pairs = [_sizes("padding", each, 2, 0) for each in (padding if isinstance(padding, (tuple, list)) else [padding])]
    before, after = (_sizes("padding", [each[end] for each in pairs], rank, 0) for end in (0, 1))
    kernel = _sizes("kernel_size", kernel_size, rank)
    steps = kernel if stride is None else _sizes("stride", stride, rank)
    return sliding_numbers(kernel, steps, before, after, _sizes("dilation", dilation, rank), rule)


def _seed(rng: int | torch.Generator | None) -> Tensor:
    if isinstance(rng, int):
        return torch.tensor(rng)
    return torch.randint(2**62, ()) if rng is None else torch.randint(2**62, (), generator=rng)


def weighted_pool(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    dilation: Size = 1,
    *,
    convention: str = "valid",
    layout: str = "NCHW",
) -> Tensor:
    """Do :func:`pooling.weighted_pool` on a tensor, with autograd.

    Examples
    --------
    >>> pooling.torch.weighted_pool(torch.tensor([1.0, 3.0]), 2, layout="L")
    tensor([2.5000])
    """
    return call(
        "weighted_pool", layout, _checked(input), _geometry(layout, kernel_size, stride, padding, dilation, convention)
    )[0]


def stochastic_pool(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    dilation: Size = 1,
    *,
    convention: str = "valid",
    layout: str = "NCHW",
    rng: int | torch.Generator | None = None,
    return_indices: bool = False,
) -> Any:
    """Do :func:`pooling.stochastic_pool` on a tensor, with autograd. By default it follows ``torch.manual_seed``.

    Examples
    --------
    >>> pooling.torch.stochastic_pool(torch.tensor([0.0, 3.0]), 2, layout="L")
    tensor([3.])
    """
    numbers = _geometry(layout, kernel_size, stride, padding, dilation, convention)
    results = call("stochastic_pool", layout, _checked(input), numbers, (), _seed(rng), None, return_indices)
    return results if return_indices else results[0]


def probabilistic_max_pool(
    z: Tensor,
    kernel_size: Size,
    *,
    top_down: Tensor | None = None,
    rng: int | torch.Generator | None = None,
    layout: str = "NCHW",
) -> tuple[Tensor, ...]:
    """Do :func:`pooling.probabilistic_max_pool` on a tensor, with autograd for `p` and `h`.

    Examples
    --------
    >>> pooling.torch.probabilistic_max_pool(torch.zeros(3), 3, layout="L")
    (tensor([0.7500]), tensor([0.2500, 0.2500, 0.2500]))
    """
    kernel = _sizes("kernel_size", kernel_size, rank_of(layout))
    results = call("probabilistic_max_pool", layout, _checked(z), kernel, (), None, top_down)
    if rng is None:
        return results
    fixed_top_down = None if top_down is None else top_down.detach()
    return *results, *call("probabilistic_max_pool", layout, z.detach(), kernel, (), _seed(rng), fixed_top_down)


def deformable_ps_roi_pool(
    input: Tensor,
    rois: Boxes,
    offsets: Tensor | None,
    output_size: Size,
    spatial_scale: float = 1.0,
    *,
    group_size: Size = 1,
    samples: int = 4,
    offset_scale: float = 0.1,
    layout: str = "NCHW",
) -> Tensor:
    """Do :func:`pooling.deformable_ps_roi_pool` on tensors, with autograd for `input` and `offsets`.

    Examples
    --------
    >>> rois = torch.tensor([[0.0, 1, 1, 5, 5]])
    >>> pooling.torch.deformable_ps_roi_pool(torch.ones(1, 3, 8, 8), rois, torch.zeros(1, 2, 2, 2), 2).shape
    torch.Size([1, 3, 2, 2])
    """
    numbers = (*pair("output_size", output_size), *pair("group_size", group_size), *_sizes("samples", samples, 1))
    reals = float(spatial_scale), float(offset_scale)
    return call("deformable_ps_roi_pool", layout, _checked(input), numbers, reals, box_rows(rois), offsets)[0]


def crop_and_resize(
    input: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    output_size: Size,
    *,
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    layout: str = "NHWC",
) -> Tensor:
    """Do :func:`pooling.crop_and_resize` on tensors, with autograd for `input` and `boxes`.

    Examples
    --------
    >>> boxes = torch.tensor([[0.0, 0, 1, 1]])
    >>> pooling.torch.crop_and_resize(torch.ones(1, 8, 8, 3), boxes, torch.tensor([0]), 2).shape
    torch.Size([1, 2, 2, 3])
    """
    numbers = (*pair("output_size", output_size), CROP_METHODS.index(choice("method", method, CROP_METHODS)))
    return call("crop_and_resize", layout, _checked(input), numbers, (float(extrapolation_value),), box_indices, boxes)[
        0
    ]
