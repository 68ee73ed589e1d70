"""ROI align of rotated boxes, as in aerial and text detectors."""

from typing import Any

from numpy.typing import ArrayLike

from pooling._core.arrays import Array, ArrayOrShape
from pooling._core.checks import Sizes, flag
from pooling._region.align import align_settings
from pooling._region.boxes import Rois, box_rows
from pooling._region.calls import Boxes, Maps, Settings, backward, forward, scale

_COLUMNS = ("centre x", "centre y", "width", "height", "angle")


def _settings(output_size: Any, sampling_ratio: Any, aligned: Any, clockwise: Any) -> Settings:
    upright = align_settings(output_size, sampling_ratio, aligned)
    return upright._replace(kind="rotated", clockwise=flag("clockwise", clockwise))


def roi_align_rotated(
    x: ArrayLike,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    *,
    aligned: bool = True,
    clockwise: bool = False,
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return :func:`roi_align` of boxes that are turned about their centres.

    The sample at (u, v) from the centre of the upright box is read at
    ``(cx + u cos a + v sin a, cy - u sin a + v cos a)``. With ``aligned=True`` this is OpenVINO's ROIAlignRotated.

    Parameters
    ----------
    rois : array_like or list of array_like
        ``(K, 6)`` rows of (image, centre x, centre y, width, height, angle in radians); or one ``(k, 5)`` array for
        each image; or ``(K, 5)`` for a single image. Image -1 marks a padding row, which gives zeros.
    spatial_scale : float
        Cells of the map for each unit of the boxes, such as 1 / 16.
    aligned : bool
        Shift boxes by half a cell, so that cell ``i`` covers ``[i, i + 1)``. With False, a box is at least one cell
        wide and high.
    clockwise : bool
        A positive angle turns a box clockwise on a picture whose first row is at the top, not anticlockwise.
    x, output_size, layout, out
        As in :func:`roi_pool`.
    sampling_ratio
        As in :func:`roi_align`.

    Returns
    -------
    ndarray
        In the layout of `x`, with the boxes in place of the images. Integers give floats.

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 1, 4, 4)
    >>> pooling.roi_align_rotated(x, [[2, 2, 2, 2, np.pi / 2]], 2).round()
    array([[[[ 9.,  5.],
             [10.,  6.]]]])
    """
    maps = Maps([x], layout, [scale("spatial_scale", spatial_scale)])
    settings = _settings(output_size, sampling_ratio, aligned, clockwise)
    return forward(settings, maps, Boxes(box_rows(rois, maps.images, _COLUMNS)), out)


def roi_align_rotated_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    rois: Rois,
    output_size: Sizes,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    *,
    aligned: bool = True,
    clockwise: bool = False,
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`roi_align_rotated` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input, or its shape.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.roi_align_rotated_backward([[[[4.0]]]], (1, 1, 2, 2), [[1, 1, 2, 2, 0]], 1)
    array([[[[1., 1.],
             [1., 1.]]]])
    """
    maps = Maps([x], layout, [scale("spatial_scale", spatial_scale)], False)
    settings = _settings(output_size, sampling_ratio, aligned, clockwise)
    return backward(settings, maps, Boxes(box_rows(rois, maps.images, _COLUMNS)), grad, [out])[0]
