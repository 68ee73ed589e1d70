"""torchvision's region functions. Only tensors that our kernels do not take need torchvision itself."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from pooling.torch._operators import call, is_served
from pooling.torch._windows import Size, sizes

type Boxes = Tensor | Sequence[Tensor]


def pair(name: str, value: Any) -> tuple[int, ...]:
    """Return a height and a width."""
    both = sizes(value, 2)
    if both is None:
        raise ValueError(f"{name} must be a positive integer or a pair of them, got {value!r}")
    return both


def box_rows(boxes: Boxes) -> Tensor:
    """Join one ``(k, 4)`` tensor for each image into ``(K, 5)`` rows; half types could not number a large batch."""
    if isinstance(boxes, Tensor):
        return boxes
    for image, each in enumerate(boxes):
        if not isinstance(each, Tensor) or each.dim() != 2 or each.shape[1] != 4:
            found = f"shape {tuple(each.shape)}" if isinstance(each, Tensor) else type(each).__name__
            raise TypeError(
                f"boxes must be a (K, 5) tensor or a list of (k, 4) tensors, but boxes[{image}] has {found}"
            )
    wide = [each.to(torch.promote_types(each.dtype, torch.float32)) for each in boxes]
    return torch.cat([torch.nn.functional.pad(each, (1, 0), value=image) for image, each in enumerate(wide)])


def _region(name: str, x: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float, *options: Any) -> Tensor:
    if not is_served(x):
        theirs: Tensor = getattr(import_module("torchvision.ops"), name)(x, boxes, output_size, spatial_scale, *options)
        return theirs
    numbers = [int(option) for option in options] + [1] * (name == "ps_roi_align")
    return call(
        name, "NCHW", x, (*pair("output_size", output_size), *numbers), (float(spatial_scale),), box_rows(boxes)
    )[0]


def roi_pool(input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0) -> Tensor:
    """Replace ``torchvision.ops.roi_pool``, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.roi_pool(torch.ones(1, 1, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]]), 2).shape
    torch.Size([1, 1, 2, 2])
    """
    return _region("roi_pool", input, boxes, output_size, spatial_scale)


def roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Replace ``torchvision.ops.roi_align``, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.roi_align(torch.ones(1, 1, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]]), 2).shape
    torch.Size([1, 1, 2, 2])
    """
    return _region("roi_align", input, boxes, output_size, spatial_scale, sampling_ratio, aligned)


def ps_roi_pool(input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0) -> Tensor:
    """Replace ``torchvision.ops.ps_roi_pool``, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.ps_roi_pool(torch.ones(1, 4, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]]), 2).shape
    torch.Size([1, 1, 2, 2])
    """
    return _region("ps_roi_pool", input, boxes, output_size, spatial_scale)


def ps_roi_align(
    input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0, sampling_ratio: int = -1
) -> Tensor:
    """Replace ``torchvision.ops.ps_roi_align``, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.ps_roi_align(torch.ones(1, 4, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]]), 2).shape
    torch.Size([1, 1, 2, 2])
    """
    return _region("ps_roi_align", input, boxes, output_size, spatial_scale, sampling_ratio)
