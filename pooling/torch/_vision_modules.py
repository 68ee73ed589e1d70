"""Replacements for torchvision's ROI modules."""

from typing import Any

import torch
from torch import Tensor
from torchvision import ops
from torchvision.ops.poolers import _filter_input, _setup_scales

import pooling
from pooling._core.arrays import tensor_to_array
from pooling.torch import _vision
from pooling.torch._modules import REPLACEMENTS, Accelerated, replace
from pooling.torch._serving import is_inside_mode, outside_mode
from pooling.torch._tensors import is_served, is_unwatched, needs_gradients, run_as_torch

_BOX = ("output_size", "spatial_scale")
replace(ops.RoIPool, _vision.roi_pool, _BOX, globals())
replace(ops.RoIAlign, _vision.roi_align, (*_BOX, "sampling_ratio", "aligned"), globals())
replace(ops.PSRoIPool, _vision.ps_roi_pool, _BOX, globals())
replace(ops.PSRoIAlign, _vision.ps_roi_align, (*_BOX, "sampling_ratio"), globals())


class MultiScaleRoIAlign(Accelerated, ops.MultiScaleRoIAlign):  # type: ignore[misc]
    """Keeps torchvision's choice of scales and levels."""

    _pooling_original = ops.MultiScaleRoIAlign
    scales: Any
    map_levels: Any
    output_size: tuple[int, int]
    sampling_ratio: int

    def forward(self, x: dict[str, Tensor], boxes: list[Tensor], image_shapes: list[tuple[int, int]]) -> Any:  # type: ignore[override]
        if not torch.compiler.is_compiling() and is_inside_mode():
            return outside_mode("multiscale_roi_align", self.forward, x, boxes, image_shapes)
        features = _filter_input(x, self.featmap_names)
        if not all(is_served(feature) for feature in features):
            return ops.MultiScaleRoIAlign.forward(self, x, boxes, image_shapes)
        if self.scales is None or self.map_levels is None:
            self.scales, self.map_levels = _setup_scales(
                features, image_shapes, self.canonical_scale, self.canonical_level
            )
        rois, levels = _vision.box_rows(boxes).detach(), self.map_levels(boxes).clamp(0, len(features) - 1)
        is_inference = is_unwatched(*features) and not needs_gradients(*features)
        if is_inference and len({feature.dtype for feature in features}) == 1:
            arrays = [tensor_to_array(feature) for feature in features]
            pooled = features[0].new_empty(len(rois), features[0].shape[1], *self.output_size)
            arguments = arrays, rois, self.output_size, self.scales, self.sampling_ratio
            run_as_torch(
                pooling.multiscale_roi_align,
                *arguments,
                levels=levels,
                aligned=False,
                layout="NCHW",
                out=tensor_to_array(pooled),
            )
            return pooled
        result = features[0].new_zeros(len(rois), features[0].shape[1], *self.output_size)
        for level, (feature, scale) in enumerate(zip(features, self.scales, strict=True)):
            (chosen,) = torch.where(levels == level)
            result[chosen] = _vision.roi_align(feature, rois[chosen], self.output_size, scale, self.sampling_ratio).to(
                result.dtype
            )
        return result


REPLACEMENTS[ops.MultiScaleRoIAlign] = MultiScaleRoIAlign
