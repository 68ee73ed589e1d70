"""The operators that PyTorch lacks, with the arguments of the NumPy functions of the same names."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from pooling._region.calls import Scale
from pooling.torch._arguments import Options
from pooling.torch._operators import Others, call
from pooling.torch._serving import is_inside_mode, outside_mode
from pooling.torch._tensors import FLOATS, is_transformed
from pooling.torch._vision import Boxes, box_rows
from pooling.torch._windows import Size


def call_extra(name: str, x: Any, options: Options, others: Others = (None, None), locates: bool = False) -> Any:
    """Run an operator for which PyTorch has no kernel to fall back on."""
    if not torch.compiler.is_compiling() and is_inside_mode():
        return outside_mode(name, partial(call_extra, name), x, options, others, locates)
    if not (isinstance(x, Tensor) and x.is_cpu and x.dtype in FLOATS):
        found = f"a {x.dtype} tensor on {x.device}" if isinstance(x, Tensor) else type(x).__name__
        raise TypeError(f"input must be a float tensor on the CPU, got {found}; PyTorch has no {name} of its own")
    for tensor in (x, *others):
        if tensor is None:
            continue
        if not (isinstance(tensor, Tensor) and tensor.is_cpu):
            raise TypeError(f"{name} takes its boxes, indices, offsets and top_down as CPU tensors, got {tensor!r:.80}")
        if is_transformed() and (
            torch._C._are_functorch_transforms_active() or forward_ad.unpack_dual(tensor).tangent is not None
        ):
            raise NotImplementedError(
                f"{name} works neither with forward-mode differentiation nor inside torch.func; use torch.autograd.grad"
            )
    return call(name, x, options, others, False, locates)


def sliding_options(
    kernel_size: Any, stride: Any, padding: Any, dilation: Any, convention: Any, layout: Any
) -> Options:
    return {
        "kernel_size": kernel_size,
        "stride": stride,
        "padding": padding,
        "dilation": dilation,
        "convention": convention,
        "layout": layout,
    }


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
    layout: str | None = None,
) -> Tensor:
    """Do :func:`pooling.weighted_pool` on a tensor, with autograd.

    Examples
    --------
    >>> pooling.torch.weighted_pool(torch.tensor([1.0, 3.0]), 2, layout="L")
    tensor([2.5000])
    """
    return call_extra(
        "weighted_pool", input, sliding_options(kernel_size, stride, padding, dilation, convention, layout)
    )[0]


def stochastic_pool(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Any = 0,
    dilation: Size = 1,
    *,
    convention: str = "valid",
    layout: str | None = None,
    rng: int | torch.Generator | None = None,
    return_indices: bool = False,
) -> Any:
    """Do :func:`pooling.stochastic_pool` on a tensor, with autograd. By default it follows ``torch.manual_seed``.

    Examples
    --------
    >>> pooling.torch.stochastic_pool(torch.tensor([0.0, 3.0]), 2, layout="L")
    tensor([3.])
    """
    options = sliding_options(kernel_size, stride, padding, dilation, convention, layout)
    results = call_extra("stochastic_pool", input, options, (None, _seed(rng)), return_indices)
    return results if return_indices else results[0]


def probabilistic_max_pool(
    z: Tensor,
    kernel_size: Size,
    *,
    top_down: Tensor | None = None,
    rng: int | torch.Generator | None = None,
    layout: str | None = None,
) -> tuple[Tensor, ...]:
    """Do :func:`pooling.probabilistic_max_pool` on a tensor, with autograd for `p` and `h`.

    Examples
    --------
    >>> pooling.torch.probabilistic_max_pool(torch.zeros(3), 3, layout="L")
    (tensor([0.7500]), tensor([0.2500, 0.2500, 0.2500]))
    """
    options = {"kernel_size": kernel_size, "layout": layout}
    results: tuple[Tensor, Tensor] = call_extra("probabilistic_max_pool", z, options, (top_down, None))
    if rng is None:
        return results
    fixed_top_down = None if top_down is None else top_down.detach()
    return *results, *call_extra("probabilistic_max_pool", z.detach(), options, (fixed_top_down, _seed(rng)))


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
    layout: str | None = None,
) -> Tensor:
    """Do :func:`pooling.deformable_ps_roi_pool` on tensors, with autograd for `input` and `offsets`.

    Examples
    --------
    >>> rois = torch.tensor([[0.0, 1, 1, 5, 5]])
    >>> pooling.torch.deformable_ps_roi_pool(torch.ones(1, 3, 8, 8), rois, torch.zeros(1, 2, 2, 2), 2).shape
    torch.Size([1, 3, 2, 2])
    """
    options = {
        "output_size": output_size,
        "spatial_scale": spatial_scale,
        "group_size": group_size,
        "samples": samples,
        "offset_scale": offset_scale,
        "layout": layout,
    }
    return call_extra("deformable_ps_roi_pool", input, options, (box_rows(rois).detach(), offsets))[0]


def segment_pool(
    input: Tensor,
    offsets: Tensor | Sequence[int],
    reduction: str = "avg",
    *,
    axis: int = 0,
    nodata: float | None = None,
    empty: float | None = None,
) -> Tensor:
    """Do :func:`pooling.segment_pool` on a tensor, with autograd.

    Examples
    --------
    >>> pooling.torch.segment_pool(torch.tensor([1.0, 3.0, 8.0]), torch.tensor([0, 2, 3]))
    tensor([2., 8.])
    """
    options = {"reduction": reduction, "axis": axis, "nodata": nodata, "empty": empty}
    return call_extra("segment_pool", input, options, (torch.as_tensor(offsets), None))[0]


def roi_align_rotated(
    input: Tensor,
    rois: Boxes,
    output_size: Size,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    *,
    aligned: bool = True,
    clockwise: bool = False,
    layout: str | None = None,
) -> Tensor:
    """Do :func:`pooling.roi_align_rotated` on tensors, with autograd for `input`.

    Examples
    --------
    >>> pooling.torch.roi_align_rotated(torch.ones(1, 3, 8, 8), torch.tensor([[0.0, 4, 4, 5, 2, 0.3]]), 2).shape
    torch.Size([1, 3, 2, 2])
    """
    options = {
        "output_size": output_size,
        "spatial_scale": spatial_scale,
        "sampling_ratio": sampling_ratio,
        "aligned": aligned,
        "clockwise": clockwise,
        "layout": layout,
    }
    return call_extra("roi_align_rotated", input, options, (box_rows(rois, 5).detach(), None))[0]


def precise_roi_pool(
    input: Tensor, rois: Boxes, output_size: Size, spatial_scale: Scale = 1.0, *, layout: str | None = None
) -> Tensor:
    """Do :func:`pooling.precise_roi_pool` on tensors, with autograd for `input` and `rois`.

    Examples
    --------
    >>> pooling.torch.precise_roi_pool(torch.ones(1, 3, 8, 8), torch.tensor([[0.0, 1, 1, 5, 5]]), 2).shape
    torch.Size([1, 3, 2, 2])
    """
    options = {"output_size": output_size, "spatial_scale": spatial_scale, "layout": layout}
    return call_extra("precise_roi_pool", input, options, (box_rows(rois), None))[0]


def multiscale_roi_align(
    features: Sequence[Tensor],
    rois: Boxes,
    output_size: Size,
    spatial_scales: Sequence[Scale],
    sampling_ratio: int = 2,
    *,
    finest_scale: float = 56,
    levels: Tensor | None = None,
    aligned: bool = True,
) -> Tensor:
    """Do :func:`pooling.multiscale_roi_align` on (N, C, ...) tensors, with autograd for `features`.

    Examples
    --------
    >>> volumes = [torch.zeros(1, 1, 8, 8, 8), torch.ones(1, 1, 4, 4, 4)]
    >>> boxes = torch.tensor([[0.0, 0, 0, 0, 8, 8, 8], [0, 0, 0, 0, 3, 3, 3]])
    >>> pooling.torch.multiscale_roi_align(volumes, boxes, 1, [1, 0.5], finest_scale=4).flatten()
    tensor([1., 0.])
    """
    if len(spatial_scales) != len(features) or not len(features):
        raise ValueError(f"spatial_scales is {spatial_scales}; give one for each of the {len(features)} levels")
    rank = features[0].dim() - 2
    given = rois if not isinstance(rois, Tensor) or rois.shape[-1] != 2 * rank else [rois]
    rows = box_rows(given, 2 * rank).detach().to(torch.promote_types(features[0].dtype, torch.float32))
    if levels is None:
        sides = (rows[:, 1 + rank :] - rows[:, 1 : 1 + rank]).prod(1).clamp_min(0) ** (1 / rank)
        levels = (sides / finest_scale + 1e-6).log2().floor().clamp(0, len(features) - 1)
    results = []
    for level, (x, scale) in enumerate(zip(features, spatial_scales, strict=True)):
        # The boxes of other levels become padding rows, so that no shape depends on the data.
        own = torch.cat([torch.where(levels == level, rows[:, 0], -1)[:, None], rows[:, 1:]], 1)
        options = {"output_size": output_size, "spatial_scale": scale, "sampling_ratio": sampling_ratio}
        options |= {"aligned": aligned, "layout": "NC" + "DHW"[-rank:]}  # type: ignore[dict-item]
        results.append(call_extra("roi_align", x, options, (own, None))[0])
    return sum(results[1:], results[0])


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
    options = {
        "output_size": output_size,
        "method": method,
        "extrapolation_value": extrapolation_value,
        "layout": layout,
    }
    return call_extra("crop_and_resize", input, options, (boxes, box_indices))[0]
