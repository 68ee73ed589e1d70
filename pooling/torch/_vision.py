"""torchvision's region functions. Only tensors that our kernels do not take need torchvision itself."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from pooling.torch._arguments import Options
from pooling.torch._operators import call
from pooling.torch._tensors import is_served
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


def _torchvisions(name: str) -> Any:
    """Return a function from the module that defines it, since a user may put ours in its place in the package."""
    from torchvision.ops.ps_roi_align import ps_roi_align
    from torchvision.ops.ps_roi_pool import ps_roi_pool
    from torchvision.ops.roi_align import roi_align
    from torchvision.ops.roi_pool import roi_pool

    return {"ps_roi_align": ps_roi_align, "ps_roi_pool": ps_roi_pool, "roi_align": roi_align, "roi_pool": roi_pool}[
        name
    ]


def _region(
    name: str, x: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float, ours: Options, **shared: Any
) -> Tensor:
    """Pool boxes. `shared` are keywords of both libraries, and `ours` make our function behave as torchvision's."""
    if not is_served(x):
        return _torchvisions(name)(x, boxes, output_size, spatial_scale, **shared)
    options = {"output_size": pair("output_size", output_size), "spatial_scale": float(spatial_scale), "layout": "NCHW"}
    return call(name, x, options | ours | shared, (box_rows(boxes).detach(), None), True)[0]


def roi_pool(input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0) -> Tensor:
    """Replace ``torchvision.ops.roi_pool``, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.roi_pool(torch.ones(1, 1, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]]), 2).shape
    torch.Size([1, 1, 2, 2])
    """
    return _region("roi_pool", input, boxes, output_size, spatial_scale, {})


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
    return _region(
        "roi_align",
        input,
        boxes,
        output_size,
        spatial_scale,
        {},
        sampling_ratio=int(sampling_ratio),
        aligned=bool(aligned),
    )


def ps_roi_pool(input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0) -> Tensor:
    """Replace ``torchvision.ops.ps_roi_pool``, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.ps_roi_pool(torch.ones(1, 4, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]]), 2).shape
    torch.Size([1, 1, 2, 2])
    """
    return _region("ps_roi_pool", input, boxes, output_size, spatial_scale, {"convention": "torchvision"})


def ps_roi_align(
    input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: float = 1.0, sampling_ratio: int = -1
) -> Tensor:
    """Replace ``torchvision.ops.ps_roi_align``, with its arguments and results.

    Examples
    --------
    >>> pooling.torch.ps_roi_align(torch.ones(1, 4, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]]), 2).shape
    torch.Size([1, 1, 2, 2])
    """
    return _region("ps_roi_align", input, boxes, output_size, spatial_scale, {}, sampling_ratio=int(sampling_ratio))
