"""Precise ROI pooling (Jiang et al., 2018), which integrates where ROI align samples."""

import numpy as np
from numpy.typing import ArrayLike

from pooling._core.arrays import Array, as_array, float_type
from pooling._core.checks import Sizes
from pooling._region.boxes import Rois, like_rois
from pooling._region.calls import Maps, Scale, Settings, backward, bin_counts, forward, slopes


def precise_roi_pool(
    x: ArrayLike,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: Scale = 1.0,
    *,
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return the exact mean of the bilinear surface over each bin of each box.

    Cell ``i`` lies at coordinate ``i``, and the map is 0 outside. A box of no area gives 0.

    Parameters
    ----------
    x, rois, output_size, spatial_scale, layout, out
        As in :func:`roi_pool`.

    Returns
    -------
    ndarray
        In the layout of `x`, with the boxes in place of the images. Integers give floats.

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 1, 4, 4)
    >>> pooling.precise_roi_pool(x, [[0, 0, 2, 2]], 2)
    array([[[[2.5, 3.5],
             [6.5, 7.5]]]])
    """
    maps = Maps([x], layout, [spatial_scale])
    return forward(Settings("precise", bin_counts("output_size", output_size)), maps, maps.boxes(rois), out)


def precise_roi_pool_backward(
    grad: ArrayLike,
    x: ArrayLike,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: Scale = 1.0,
    *,
    layout: str | None = None,
    out: Array | None = None,
) -> tuple[Array, Array | list[Array]]:
    """Return the gradients of :func:`precise_roi_pool` with respect to `x` and `rois`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like
        The forward input.
    out : ndarray, optional
        Receives the gradient of `x`.

    Returns
    -------
    grad_x : ndarray
        Shaped like `x`, of `grad`'s float type.
    grad_rois : ndarray or list of ndarray
        In the form of `rois`. It is 0 for an image index, and for a box of no area.

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 1, 4, 4)
    >>> pooling.precise_roi_pool_backward([[[[1.0]]]], x, [[0, 0, 2, 2]], 1)[1]
    array([[0.5, 2. , 0.5, 2. ]])
    """
    maps, grad = Maps([x], layout, [spatial_scale]), as_array("grad", grad)
    settings, boxes = Settings("precise", bin_counts("output_size", output_size)), maps.boxes(rois)
    corners = [slopes(settings._replace(far_corner=far), maps, boxes, grad).sum((2, 3)) for far in (False, True)]
    grad_rois = like_rois(np.hstack(corners).astype(float_type(grad.dtype)), rois)
    return backward(settings, maps.shapes_only(), boxes, grad, [out])[0], grad_rois
