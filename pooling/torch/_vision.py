"""torchvision's region functions. Only tensors that our kernels do not take need torchvision itself."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from pooling._region.calls import Scale
from pooling.torch._arguments import Options
from pooling.torch._operators import call
from pooling.torch._serving import REPLACED_IN_VISION, is_inside_mode, outside_mode
from pooling.torch._tensors import is_served
from pooling.torch._windows import Size, sizes

type Boxes = Tensor | Sequence[Tensor]


def _bins(value: Any, rank: int) -> tuple[int, ...]:
    each = sizes(value, rank)
    if each is None:
        raise ValueError(f"output_size must be a positive integer, or one for each of {rank} axes, got {value!r}")
    return each


def box_rows(boxes: Boxes, size: int = 4) -> Tensor:
    """Join the boxes of each image into rows that start with the image; half types could not number a large batch."""
    if isinstance(boxes, Tensor):
        return boxes
    for image, each in enumerate(boxes):
        if not isinstance(each, Tensor) or each.dim() != 2 or each.shape[1] != size:
            found = f"shape {tuple(each.shape)}" if isinstance(each, Tensor) else type(each).__name__
            raise TypeError(
                f"boxes must be a (K, {size + 1}) tensor or a list of (k, {size}) ones, but boxes[{image}] has {found}"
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
    name: str, x: Tensor, boxes: Boxes, output_size: Size, spatial_scale: Any, ours: Options, **shared: Any
) -> Tensor:
    """Pool boxes. `shared` are keywords of both libraries, and `ours` make our function behave as torchvision's."""
    if not torch.compiler.is_compiling() and is_inside_mode():
        return outside_mode(name, partial(_region, name), x, boxes, output_size, spatial_scale, ours, **shared)
    is_theirs = x.dim() == 4 and not isinstance(spatial_scale, (tuple, list)) if isinstance(x, Tensor) else True
    if not is_served(x) and not is_theirs:
        raise NotImplementedError(
            f"torchvision's {name} takes only 2-D maps and one scale, and ours only float tensors on the CPU, outside "
            "torch.export, torch.func and forward-mode differentiation"
        )
    if not is_served(x):
        return _torchvisions(name)(x, boxes, output_size, spatial_scale, **shared)
    rank = x.dim() - 2 if name == "roi_align" and x.dim() in (3, 5) else 2
    scale = (
        [float(each) for each in spatial_scale] if isinstance(spatial_scale, (tuple, list)) else float(spatial_scale)
    )
    options = {"output_size": _bins(output_size, rank), "spatial_scale": scale, "layout": "NC" + "DHW"[-rank:]}
    return call(name, x, options | ours | shared, (box_rows(boxes, 2 * rank).detach(), None), True)[0]


def roi_pool(input: Tensor, boxes: Boxes, output_size: Size, spatial_scale: Scale = 1.0) -> Tensor:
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
    spatial_scale: Scale = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """Replace ``torchvision.ops.roi_align``, with its arguments and results.

    On the CPU it also takes series, volumes and a scale for each axis, as :func:`pooling.roi_align` does.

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


def _as_operator(function: Any, has_second_result: bool) -> Any:
    """Return a function with the arguments of the operator that torchvision's function of that name calls."""

    def operator(x: Tensor, rois: Tensor, spatial_scale: float, height: int, width: int, *rest: Any) -> Any:
        result = function(x, rois, (height, width), spatial_scale, *rest)
        return (result, None) if has_second_result else result

    return operator


for _function in (roi_pool, roi_align, ps_roi_pool, ps_roi_align):
    REPLACED_IN_VISION[_function.__name__] = _as_operator(_function, _function is not roi_align)
