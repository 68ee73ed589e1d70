"""ROI align (Mask R-CNN), on one map or on a pyramid."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pooling._core.arrays import Array, ArrayOrShape, as_array, float_type
from pooling._core.checks import LARGEST_SIZE, Sizes, choice, flag, integer
from pooling._region.boxes import Rois, real_array, require_numbers
from pooling._region.calls import MOST_SAMPLES, Boxes, Maps, Scale, Settings, backward, bin_counts, forward, scale

type Mode = Literal["avg", "max", "onnx_max"]


def align_settings(
    output_size: Any, sampling_ratio: Any, aligned: Any, end_inclusive: Any = False, mode: Any = "avg", rank: int = 2
) -> Settings:
    """Check the arguments that all kinds of ROI align share."""
    return Settings(
        "align",
        bin_counts("output_size", output_size, rank),
        choice("mode", mode, ("avg", "max", "onnx_max")),
        (1, 1),
        max(integer("sampling_ratio", sampling_ratio, -LARGEST_SIZE, MOST_SAMPLES), 0),
        flag("aligned", aligned),
        flag("end_inclusive", end_inclusive),
    )


def roi_align(
    x: ArrayLike,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: Scale = 1.0,
    sampling_ratio: int = 0,
    *,
    aligned: bool = True,
    end_inclusive: bool = False,
    mode: Mode = "avg",
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return the mean of bilinear samples in each bin of each box.

    A sample more than one cell outside the map counts as 0.

    Parameters
    ----------
    x : array_like
        A batch of feature maps with one, two or three spatial axes.
    rois : array_like or list of array_like
        Rows of (image, x1, y1, x2, y2); on series (image, x1, x2), and on volumes (image, x1, y1, z1, x2, y2, z2).
        x runs along the last spatial axis. Without the image, there is one array of rows for each image, or just one
        for a single image. Image -1 marks a padding row, which gives zeros.
    output_size : int or sequence of int
        The bins of a box along each spatial axis, in the array's order.
    layout : str, optional
        ``"NCL"``, ``"NCHW"`` or ``"NCDHW"`` by default, or those axes in another order, such as ``"NHWC"``.
    spatial_scale, out
        As in :func:`roi_pool`.
    sampling_ratio : int
        Samples for each bin and axis, at most 256. With 0 or less, the bin's size in cells, rounded up.
    aligned : bool
        Shift boxes by half a cell, so that cell ``i`` covers ``[i, i + 1)``. torchvision's default is False.
        With False, and without `end_inclusive`, a box is at least one cell wide.
    end_inclusive : bool
        Add 1 to the far corner before scaling. With ``aligned=False`` this is MindSpore's ``roi_end_mode=1``.
    mode : {"avg", "max", "onnx_max"}
        The mean of the samples, their maximum, or ONNX's maximum over each sample's weighted corners.

    Returns
    -------
    ndarray
        In the layout of `x`, with the boxes in place of the images. Integers give floats.

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 1, 4, 4)
    >>> pooling.roi_align(x, [[1, 1, 3, 3]], 2)
    array([[[[ 5.,  6.],
             [ 9., 10.]]]])
    """
    maps = Maps([x], layout, [spatial_scale], any_rank=True)
    settings = align_settings(output_size, sampling_ratio, aligned, end_inclusive, mode, maps.rank)
    return forward(settings, maps, maps.boxes(rois), out)


def roi_align_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: Scale = 1.0,
    sampling_ratio: int = 0,
    *,
    aligned: bool = True,
    end_inclusive: bool = False,
    mode: Mode = "avg",
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`roi_align` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. With ``mode="avg"``, its shape will do.
    rois, output_size, spatial_scale, sampling_ratio, aligned, end_inclusive, mode, layout, out
        As in :func:`roi_align`.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.roi_align_backward([[[[4.0]]]], (1, 1, 2, 2), [[0, 0, 2, 2]], 1)
    array([[[[1., 1.],
             [1., 1.]]]])
    """
    maps = Maps([x], layout, [spatial_scale], mode != "avg", any_rank=True)
    settings = align_settings(output_size, sampling_ratio, aligned, end_inclusive, mode, maps.rank)
    return backward(settings, maps, maps.boxes(rois), grad, [out])[0]


def _pyramid(features: Any, spatial_scales: Any, layout: Any, needs_values: bool) -> Maps:
    if not isinstance(features, list | tuple) or not features:
        raise TypeError(f"features must be a list of maps, finest first, got {type(features).__name__}")
    scales = real_array("spatial_scales", spatial_scales)
    if scales.shape[:1] != (len(features),):
        raise ValueError(
            f"spatial_scales is {spatial_scales!r}; give one number for each of the {len(features)} levels"
        )
    return Maps(features, layout, scales.tolist(), needs_values, True, "spatial_scales")


def _boxes_on_levels(rois: Any, maps: Maps, levels: Any, finest_scale: Any, end_inclusive: bool, like: Any) -> Boxes:
    rows, finest = maps.boxes(rois).rows, scale("finest_scale", finest_scale)
    if levels is None:
        model = as_array("grad", like) if maps.model is None else maps.model
        precision: Any = np.float64 if float_type(model.dtype).itemsize == 8 else np.float32
        most = 1e12 if maps.rank == 3 else 1e18  # The product of the sides must stay finite.
        corners = rows[:, 1:].clip(-most, most).astype(precision)
        sides = corners[:, maps.rank :] - corners[:, : maps.rank] + precision(end_inclusive)
        root = (np.positive, np.sqrt, np.cbrt)[maps.rank - 1]
        size = root(np.maximum(sides.prod(1), 0)) / precision(finest) + precision(1e-6)
        return Boxes(rows, np.floor(np.log2(size)).clip(0, len(maps.shapes) - 1).astype(np.int64))
    numbers = real_array("levels", levels)
    if numbers.shape != (len(rows),):
        raise ValueError(f"levels has shape {numbers.shape}; give one level for each of the {len(rows)} boxes")
    require_numbers("levels", "level", numbers, 0, len(maps.shapes))
    return Boxes(rows, numbers.astype(np.int64))


def multiscale_roi_align(
    features: Sequence[ArrayLike],
    rois: Rois,
    output_size: Sizes,
    spatial_scales: Sequence[Scale],
    sampling_ratio: int = 2,
    *,
    finest_scale: float = 56,
    levels: ArrayLike | None = None,
    aligned: bool = True,
    end_inclusive: bool = False,
    mode: Mode = "avg",
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Align each box once, on its own level of a feature pyramid.

    Parameters
    ----------
    features : list of array_like
        The levels, finest first, with the same batch, channels and type.
    spatial_scales : sequence of float
        The `spatial_scale` of each level.
    finest_scale : float
        A box goes to level ``floor(log2(sqrt(w * h) / finest_scale + 1e-6))``, clipped to those there are.
        On series and volumes, the root is the length, and the cube root of the volume.
    levels : array_like of int, optional
        The level of each box, in place of that rule.
    rois, output_size, sampling_ratio, aligned, end_inclusive, mode, layout, out
        As in :func:`roi_align`.

    Returns
    -------
    ndarray
        The boxes in the order given.

    Examples
    --------
    >>> pyramid = [np.zeros((1, 1, 64, 64)), np.ones((1, 1, 32, 32))]
    >>> boxes = [[0, 0, 200, 200], [0, 0, 50, 50]]
    >>> pooling.multiscale_roi_align(pyramid, boxes, 1, [1 / 4, 1 / 8]).ravel()
    array([1., 0.])
    """
    maps = _pyramid(features, spatial_scales, layout, True)
    settings = align_settings(output_size, sampling_ratio, aligned, end_inclusive, mode, maps.rank)
    return forward(settings, maps, _boxes_on_levels(rois, maps, levels, finest_scale, end_inclusive, None), out)


def multiscale_roi_align_backward(
    grad: ArrayLike,
    features: Sequence[ArrayOrShape],
    rois: Rois,
    output_size: Sizes,
    spatial_scales: Sequence[Scale],
    sampling_ratio: int = 2,
    *,
    finest_scale: float = 56,
    levels: ArrayLike | None = None,
    aligned: bool = True,
    end_inclusive: bool = False,
    mode: Mode = "avg",
    layout: str | None = None,
    out: Sequence[Array] | None = None,
) -> list[Array]:
    """Return the gradient of :func:`multiscale_roi_align` with respect to each level.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    features : list of array_like or of tuple of int
        The forward input. With ``mode="avg"``, the shapes will do.
    rois, output_size, spatial_scales, sampling_ratio, finest_scale, levels, aligned, end_inclusive, mode, layout
        As in :func:`multiscale_roi_align`.
    out : list of ndarray, optional
        One array for each level.

    Returns
    -------
    list of ndarray
        Shaped like `features`, of `grad`'s float type.

    Examples
    --------
    >>> pyramid = [np.zeros((1, 1, 64, 64)), np.ones((1, 1, 32, 32))]
    >>> boxes = [[0, 0, 200, 200], [0, 0, 50, 50]]
    >>> grads = pooling.multiscale_roi_align_backward(np.ones((2, 1, 1, 1)), pyramid, boxes, 1, [1 / 4, 1 / 8])
    >>> [float(grad.sum()) for grad in grads]
    [1.0, 1.0]
    """
    maps = _pyramid(features, spatial_scales, layout, mode != "avg")
    settings = align_settings(output_size, sampling_ratio, aligned, end_inclusive, mode, maps.rank)
    if out is not None and not (isinstance(out, list | tuple) and len(out) == len(features)):
        raise TypeError(f"out must be a list of {len(features)} arrays, one for each level, got {type(out).__name__}")
    boxes = _boxes_on_levels(rois, maps, levels, finest_scale, end_inclusive, grad)
    return backward(settings, maps, boxes, grad, out or [None] * len(features))
