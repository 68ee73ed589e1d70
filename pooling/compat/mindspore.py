"""MindSpore's region operators: configured first, then called."""

from typing import Any

from numpy.typing import ArrayLike

import pooling
from pooling._core.arrays import Array, as_array
from pooling._core.checks import Sizes, choice, integer
from pooling._region.align import align_settings
from pooling._region.calls import Maps, forward, scale

__all__ = ["CropAndResize", "ROIAlign"]


class ROIAlign:
    """``mindspore.ops.ROIAlign``. For ``sample_num > 0``, :func:`pooling.roi_align_backward` gives the gradient.

    Parameters
    ----------
    pooled_height, pooled_width : int
    spatial_scale : float
    sample_num : int
        With 0, the bin's size in cells rounded down, and at least 1.
    roi_end_mode : {0, 1}
        1 is ``end_inclusive=True``. Both use ``aligned=False``.

    Examples
    --------
    >>> from pooling.compat import mindspore
    >>> mindspore.ROIAlign(1, 1, 1.0)([[[[1.0, 2.0]]]], [[0, 0, 0, 0, 0]])
    array([[[[1.5]]]])
    """

    def __init__(
        self, pooled_height: int, pooled_width: int, spatial_scale: float, sample_num: int = 2, roi_end_mode: int = 1
    ) -> None:
        end_inclusive = integer("roi_end_mode", roi_end_mode, 0, 1)
        self._scale = scale("spatial_scale", spatial_scale)
        self._settings = align_settings((pooled_height, pooled_width), sample_num, False, end_inclusive)._replace(
            rounds_down=True
        )

    def __call__(self, features: ArrayLike, rois: ArrayLike) -> Array:
        """Pool NCHW `features` in ``(K, 5)`` `rois`."""
        maps = Maps([features], "NCHW", [self._scale])
        return forward(self._settings, maps, maps.boxes(rois), None)


class CropAndResize:
    """``mindspore.ops.CropAndResize``. :func:`pooling.crop_and_resize_backward` gives the gradients.

    Parameters
    ----------
    method : {"bilinear", "nearest", "bilinear_v2"}
    extrapolation_value : float

    Examples
    --------
    >>> from pooling.compat import mindspore
    >>> mindspore.CropAndResize()([[[[1.0], [2.0]]]], [[0, 0, 1, 1]], [0], (1, 3)).ravel()
    array([1. , 1.5, 2. ], dtype=float32)
    """

    def __init__(self, method: str = "bilinear", extrapolation_value: float = 0.0) -> None:
        self.method: Any = choice("method", method, ("bilinear", "nearest", "bilinear_v2"))
        self.extrapolation_value = extrapolation_value

    def __call__(self, x: ArrayLike, boxes: ArrayLike, box_index: ArrayLike, crop_size: Sizes) -> Array:
        """Crop NHWC `x`. As in MindSpore, the result is float32 for every input type."""
        image = as_array("x", x)
        if image.dtype.name in ("float16", "bfloat16"):
            image = image.astype("float32")  # a half result would be rounded before it is widened
        crops = pooling.crop_and_resize(
            image, boxes, box_index, crop_size, method=self.method, extrapolation_value=self.extrapolation_value
        )
        return crops.astype("float32", copy=False)
