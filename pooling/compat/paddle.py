"""Paddle's ROI pooling."""

import numpy as np
from numpy.typing import ArrayLike

import pooling
from pooling._core.arrays import Array, as_array
from pooling._region.boxes import corners

__all__ = ["roi_pool"]


def roi_pool(
    input: ArrayLike,
    rois: ArrayLike,
    pooled_height: int = 1,
    pooled_width: int = 1,
    spatial_scale: float = 1.0,
    rois_num: ArrayLike | None = None,
) -> Array:
    """Pool as ``fluid.layers.roi_pool`` does. :func:`pooling.roi_pool_backward` gives the gradient.

    Parameters
    ----------
    input : array_like
        NCHW feature maps.
    rois : array_like
        ``(K, 4)`` boxes, grouped by image.
    pooled_height, pooled_width : int
    spatial_scale : float
    rois_num : array_like of int, optional
        The boxes of each image. It may be left out for a single image.

    Returns
    -------
    ndarray
        The output alone, without the argmax.

    Examples
    --------
    >>> from pooling.compat import paddle
    >>> paddle.roi_pool([[[[1.0, 2.0]]], [[[5.0, 4.0]]]], [[0, 0, 1, 0]], rois_num=[0, 1])
    array([[[[5.]]]])
    """
    x, boxes = as_array("input", input), corners("rois", rois)
    counts = np.array([len(boxes)]) if rois_num is None else as_array("rois_num", rois_num)
    if (
        counts.dtype.kind not in "iu"
        or counts.shape != x.shape[:1]
        or (counts < 0).any()
        or sum(counts.tolist()) != len(boxes)
    ):
        raise ValueError(
            f"rois_num is {rois_num!r}; give one count for each image of input, which has shape {x.shape}, "
            f"adding up to the {len(boxes)} boxes"
        )
    return pooling.roi_pool(
        x, np.split(boxes, counts.cumsum()[:-1]), (pooled_height, pooled_width), spatial_scale, layout="NCHW"
    )
