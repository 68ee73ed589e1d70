"""ONNX's pooling operators on our kernels, in the form of its reference evaluator."""

from math import prod
from typing import Any

import numpy as np
from onnx.reference.op_run import OpRun

import pooling
from pooling._core.arrays import Array, as_shape
from pooling._core.checks import choice

_NAMED_PADDINGS = {"NOTSET": None, "VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def _layout(x: Array) -> str:
    if not 3 <= x.ndim <= 5:
        raise ValueError(f"X has shape {x.shape}, but must have a batch, channels and one to three spatial axes")
    return "NC" + "DHW"[2 - x.ndim :]


def _geometry(x: Array, attributes: dict[str, Any]) -> dict[str, Any]:
    rank = x.ndim - 2
    named = _NAMED_PADDINGS[choice("auto_pad", attributes.get("auto_pad") or "NOTSET", _NAMED_PADDINGS)]
    pads = attributes.get("pads") or [0] * 2 * rank
    return {
        "kernel_size": attributes["kernel_shape"],
        "stride": attributes.get("strides") or 1,
        "padding": named or list(zip(pads[:rank], pads[rank:], strict=True)),
        "dilation": attributes.get("dilations") or 1,
        "convention": "ceil" if attributes.get("ceil_mode") and not named else "valid",
        "layout": _layout(x),
    }


class _Operator(OpRun):
    op_domain = ""


class MaxPool(_Operator):
    """Indices count through the whole tensor; with ``storage_order=1``, column by column within a plane."""

    def _run(self, x: Array, **attributes: Any) -> tuple[Array, ...]:
        if len(self.output) == 1:
            return (pooling.max_pool(x, **_geometry(x, attributes)),)
        y, indices = pooling.max_pool(x, return_indices=True, **_geometry(x, attributes))
        plane, cells = x.shape[2:], indices.clip(0)
        if attributes.get("storage_order"):
            cells = np.ravel_multi_index(np.unravel_index(cells, plane), plane, order="F")
        starts = np.arange(prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * len(plane)) * prod(plane)
        return y, np.where(indices < 0, -1, starts + cells)


class AveragePool(_Operator):
    """With `count_include_pad`, dilation and no padding, ONNX's own tests count the overhang of `ceil_mode` too."""

    def _run(self, x: Array, **attributes: Any) -> tuple[Array]:
        counts_padding = bool(attributes.get("count_include_pad"))
        is_dilated = max(attributes.get("dilations") or [1]) > 1
        counts_overhang = counts_padding and is_dilated and not any(attributes.get("pads") or ())
        divisor = prod(attributes["kernel_shape"]) if counts_overhang else None
        return (
            pooling.avg_pool(x, count_include_pad=counts_padding, divisor_override=divisor, **_geometry(x, attributes)),
        )


class LpPool(_Operator):
    """Takes a float `p` too, as opset 1 does."""

    def _run(self, x: Array, p: float = 2, **attributes: Any) -> tuple[Array]:
        return (pooling.lp_pool(x, p=p, **_geometry(x, attributes)),)


def _global(operator: Any, x: Array, **options: Any) -> tuple[Array]:
    """Pool any number of spatial axes."""
    pooled = operator(x.reshape(*x.shape[:2], prod(x.shape[2:])), layout="NCL", **options)
    return (pooled.reshape(x.shape[:2] + (1,) * (x.ndim - 2)),)


class GlobalMaxPool(_Operator):
    """NaN propagates."""

    def _run(self, x: Array) -> tuple[Array]:
        return _global(pooling.global_max_pool, x)


class GlobalAveragePool(_Operator):
    """Half types add up in float32."""

    def _run(self, x: Array) -> tuple[Array]:
        return _global(pooling.global_avg_pool, x)


class GlobalLpPool(_Operator):
    """Takes a float `p` too, as opset 1 does."""

    def _run(self, x: Array, p: float = 2) -> tuple[Array]:
        return _global(pooling.global_lp_pool, x, p=p)


class MaxUnpool(_Operator):
    """Indices count through the whole result."""

    def _run(self, y: Array, indices: Array, output_shape: Array | None = None, **attributes: Any) -> tuple[Array]:
        if output_shape is None:
            pads = np.reshape(attributes.get("pads") or [0] * 2 * (y.ndim - 2), (2, -1)).sum(0)
            lengths = (np.array(y.shape[2:]) - 1) * (attributes.get("strides") or 1) + attributes["kernel_shape"] - pads
            output_shape = np.append(y.shape[:2], lengths)
        shape = as_shape("output_shape", output_shape)
        if not y.size:
            return (np.zeros(shape, y.dtype),)
        return (pooling.max_unpool(y.ravel(), indices.ravel(), prod(shape), layout="L").reshape(shape),)


class MaxRoiPool(_Operator):
    """Boxes are rows of (image, x1, y1, x2, y2)."""

    def _run(self, x: Array, rois: Array, pooled_shape: list[int], spatial_scale: float = 1.0) -> tuple[Array]:
        return (pooling.roi_pool(x, rois, pooled_shape, spatial_scale, layout="NCHW"),)


class RoiAlign(_Operator):
    """Boxes are shifted by half a cell only from opset 16 on."""

    def _run(self, x: Array, rois: Array, batch_indices: Array, **attributes: Any) -> tuple[Array]:
        aligned = (
            self.run_params["opsets"].get("", 16) >= 16 and attributes["coordinate_transformation_mode"] == "half_pixel"
        )
        pooled = pooling.roi_align(
            x,
            np.column_stack([batch_indices, rois.astype(np.float64)]),
            (attributes["output_height"], attributes["output_width"]),
            attributes["spatial_scale"],
            attributes["sampling_ratio"],
            aligned=aligned,
            layout="NCHW",
            mode="onnx_max" if choice("mode", attributes["mode"], ("avg", "max")) == "max" else "avg",
        )
        return (pooled,)


#: Pass these as ``ReferenceEvaluator(model, new_ops=OPS)``.
OPS = [MaxPool, AveragePool, LpPool, GlobalMaxPool, GlobalAveragePool, GlobalLpPool, MaxUnpool, MaxRoiPool, RoiAlign]
