"""Position-sensitive pooling (R-FCN), in which each group of bins reads channels of its own."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pooling._core.arrays import Array, ArrayOrShape, as_array, float_type
from pooling._core.checks import Sizes, choice, integer
from pooling._region.align import align_settings
from pooling._region.boxes import Rois, box_rows, real_array, require_finite
from pooling._region.calls import MOST_SAMPLES, Boxes, Maps, Settings, backward, bin_counts, forward, scale, slopes

type Convention = Literal["rfcn", "torchvision"]


def _pool_settings(output_size: Any, group_size: Any, convention: Any) -> Settings:
    bins = bin_counts("output_size", output_size)
    groups = bins if group_size is None else bin_counts("group_size", group_size)
    return Settings(choice("convention", convention, ("rfcn", "torchvision")), bins, groups=groups)


def ps_roi_pool(
    x: ArrayLike,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    *,
    group_size: Sizes | None = None,
    convention: Convention = "rfcn",
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return the mean of each bin of each box, from the channels of its own group.

    Output channel ``c`` of a bin in group ``(i, j)`` reads channel ``(c * groups_down + i) * groups_across + j``.

    Parameters
    ----------
    x, rois, output_size, spatial_scale, layout, out
        As in :func:`roi_pool`.
    group_size : int or (int, int), optional
        The groups down and across; by default one for each bin.
    convention : {"rfcn", "torchvision"}
        R-FCN, MXNet and Paddle round the corners before scaling and include the far one; torchvision rounds after.

    Returns
    -------
    ndarray
        In the layout of `x`, with the boxes in place of the images, and the channels divided by the groups.

    Examples
    --------
    >>> x = np.arange(4.0).reshape(1, 4, 1, 1) * np.ones((4, 4))
    >>> pooling.ps_roi_pool(x, [[0, 0, 3, 3]], 2)
    array([[[[0., 1.],
             [2., 3.]]]])
    """
    settings = _pool_settings(output_size, group_size, convention)
    maps = Maps([x], layout, [spatial_scale])
    return forward(settings, maps, maps.boxes(rois), out)


def ps_roi_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    *,
    group_size: Sizes | None = None,
    convention: Convention = "rfcn",
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`ps_roi_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input, or its shape.
    rois, output_size, spatial_scale, group_size, convention, layout, out
        As in :func:`ps_roi_pool`.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.ps_roi_pool_backward([[[[2.0]]]], (1, 1, 1, 2), [[0, 0, 1, 0]], 1)
    array([[[[1., 1.]]]])
    """
    settings = _pool_settings(output_size, group_size, convention)
    maps = Maps([x], layout, [spatial_scale], False)
    return backward(settings, maps, maps.boxes(rois), grad, [out])[0]


def ps_roi_align(
    x: ArrayLike,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    *,
    aligned: bool = True,
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return :func:`roi_align` with each bin reading channels of its own, as in :func:`ps_roi_pool`.

    Parameters
    ----------
    x, rois, output_size, spatial_scale, sampling_ratio, aligned, layout, out
        As in :func:`roi_align`.

    Returns
    -------
    ndarray
        In the layout of `x`, with the boxes in place of the images, and the channels divided by the groups.

    Examples
    --------
    >>> x = np.arange(4.0).reshape(1, 4, 1, 1) * np.ones((4, 4))
    >>> pooling.ps_roi_align(x, [[0, 0, 4, 4]], 2)
    array([[[[0., 1.],
             [2., 3.]]]])
    """
    settings = align_settings(output_size, sampling_ratio, aligned)
    settings = settings._replace(groups=settings.bins)
    maps = Maps([x], layout, [spatial_scale])
    return forward(settings, maps, maps.boxes(rois), out)


def ps_roi_align_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    *,
    aligned: bool = True,
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`ps_roi_align` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input, or its shape.
    rois, output_size, spatial_scale, sampling_ratio, aligned, layout, out
        As in :func:`roi_align`.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.ps_roi_align_backward([[[[2.0]]]], (1, 1, 1, 2), [[0, 0, 2, 1]], 1)
    array([[[[1., 1.]]]])
    """
    settings = align_settings(output_size, sampling_ratio, aligned)
    settings = settings._replace(groups=settings.bins)
    maps = Maps([x], layout, [spatial_scale], False)
    return backward(settings, maps, maps.boxes(rois), grad, [out])[0]


def _deformable_settings(output_size: Any, group_size: Any, samples: Any, offset_scale: Any) -> Settings:
    return Settings(
        "deformable",
        bin_counts("output_size", output_size),
        groups=bin_counts("group_size", group_size),
        samples=integer("samples", samples, 1, MOST_SAMPLES),
        offset_scale=scale("offset_scale", offset_scale, -1e9),
    )


def _deformed_boxes(rois: Any, offsets: Any, maps: Maps, settings: Settings) -> tuple[Boxes, tuple[Any, ...]]:
    """Return the boxes with one offset for each bin, and the index of each bin's part in `offsets`."""
    rows = box_rows(rois, maps.images)
    channels = maps.pooled_shape(settings, len(rows))[maps.axes[1]]
    if offsets is None:
        return Boxes(rows), ()
    given = real_array("offsets", offsets)
    if (
        given.ndim != 4
        or len(given) != len(rows)
        or 0 in given.shape[1:]
        or given.shape[1] % 2
        or channels % (given.shape[1] // 2)
    ):
        raise ValueError(
            f"offsets has shape {given.shape}, but must be ({len(rows)}, 2 * classes, parts, parts) in every layout, "
            f"with classes that divide the {channels} output channels"
        )
    require_finite("offsets", given)
    # MXNet finds the parts in float32, and exact arithmetic would sometimes choose the next one.
    down, across = (
        np.floor(np.arange(bins, dtype=np.float32) / np.float32(bins) * np.float32(parts)).astype(np.intp)
        for bins, parts in zip(settings.bins, given.shape[2:], strict=True)
    )
    part_of_bin = (..., down[:, None], across)
    return Boxes(rows, None, np.ascontiguousarray(given[part_of_bin])), part_of_bin


def deformable_ps_roi_pool(
    x: ArrayLike,
    rois: Rois,
    offsets: ArrayLike | None,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    *,
    group_size: Sizes = 1,
    samples: int = 4,
    offset_scale: float = 0.1,
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return the mean of bilinear samples in bins that learned offsets have moved (Dai et al., 2017).

    Samples more than half a cell outside the map are left out of the mean.

    Parameters
    ----------
    x, rois, output_size, spatial_scale, group_size, layout, out
        As in :func:`ps_roi_pool`.
    offsets : array_like or None
        ``(K, 2 * classes, parts, parts)`` in every layout: an x and a y shift for each class of output channels
        and each part of the box. ``None`` moves nothing, as MXNet's ``no_trans``.
    samples : int
        Samples for each bin and axis, at most 256.
    offset_scale : float
        An offset of 1 moves a bin by this share of the box's size.

    Returns
    -------
    ndarray
        In the layout of `x`, with the boxes in place of the images, and the channels divided by the groups.

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 1, 4, 4)
    >>> offsets = np.array([0.25, 0.0]).reshape(1, 2, 1, 1)
    >>> pooling.deformable_ps_roi_pool(x, [[1, 1, 2, 2]], offsets, 1, samples=1, offset_scale=1)
    array([[[[3.]]]])
    """
    settings = _deformable_settings(output_size, group_size, samples, offset_scale)
    maps = Maps([x], layout, [spatial_scale])
    return forward(settings, maps, _deformed_boxes(rois, offsets, maps, settings)[0], out)


def deformable_ps_roi_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    rois: Rois,
    offsets: ArrayLike | None,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    *,
    group_size: Sizes = 1,
    samples: int = 4,
    offset_scale: float = 0.1,
    layout: str | None = None,
    out: Array | None = None,
) -> tuple[Array, Array | None]:
    """Return the gradients of :func:`deformable_ps_roi_pool` with respect to `x` and `offsets`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. Without offsets, its shape will do.
    rois, offsets, output_size, spatial_scale, group_size, samples, offset_scale, layout
        As in :func:`deformable_ps_roi_pool`.
    out : ndarray, optional
        Receives the gradient of `x`.

    Returns
    -------
    grad_x : ndarray
        Shaped like `x`, of `grad`'s float type.
    grad_offsets : ndarray or None
        Shaped like `offsets`.

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 1, 4, 4)
    >>> offsets = np.zeros((1, 2, 1, 1))
    >>> pooling.deformable_ps_roi_pool_backward([[[[1.0]]]], x, [[1, 1, 2, 2]], offsets, 1, samples=1)[1].ravel()
    array([0.2, 0.8])
    """
    settings = _deformable_settings(output_size, group_size, samples, offset_scale)
    maps = Maps([x], layout, [spatial_scale], offsets is not None)
    boxes, part_of_bin = _deformed_boxes(rois, offsets, maps, settings)
    grad, grad_offsets = as_array("grad", grad), None
    if offsets is not None:
        total = np.zeros(as_array("offsets", offsets).shape)
        np.add.at(total, part_of_bin, slopes(settings, maps, boxes, grad))
        grad_offsets = total.astype(float_type(grad.dtype))
    return backward(settings, maps.shapes_only(), boxes, grad, [out])[0], grad_offsets
