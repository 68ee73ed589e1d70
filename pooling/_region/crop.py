"""Crop and resize, as in TensorFlow and MindSpore."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pooling._core.arrays import Array, ArrayOrShape, as_array, float_type
from pooling._core.checks import Sizes, choice, real
from pooling._region.boxes import corners, real_array, require_finite, require_numbers, with_images
from pooling._region.calls import Boxes, Maps, Settings, backward, bin_counts, forward, slopes

type Method = Literal["bilinear", "nearest", "bilinear_v2"]


def _crop_settings(output_size: Any, method: Any, extrapolation_value: Any) -> Settings:
    return Settings(
        choice("method", method, ("bilinear", "nearest", "bilinear_v2")),
        bin_counts("output_size", output_size),
        samples=1,
        empty=real("extrapolation_value", extrapolation_value, finite=False),
    )


def _crop_boxes(boxes: Any, box_indices: Any, maps: Maps) -> Boxes:
    given, images = corners("boxes", boxes), real_array("box_indices", box_indices)
    if images.shape != (len(given),):
        raise ValueError(
            f"box_indices has shape {images.shape}; give one image index for each of the {len(given)} boxes"
        )
    require_numbers("box_indices", "image index", images, -1, maps.images)
    require_finite("boxes", given)
    return Boxes(with_images(images, given[:, [1, 0, 3, 2]]))


def _corner_shares(bins: int) -> Array:
    """Return how far each sample moves with the near and with the far corner."""
    far = np.linspace(0, 1, bins) if bins > 1 else np.array([0.5])
    return np.stack([1 - far, far], 1)


def crop_and_resize(
    x: ArrayLike,
    boxes: ArrayLike,
    box_indices: ArrayLike,
    output_size: Sizes,
    *,
    method: Method = "bilinear",
    extrapolation_value: float = 0.0,
    layout: str = "NHWC",
    out: Array | None = None,
) -> Array:
    """Resample each box to a fixed size.

    Parameters
    ----------
    x : array_like
        A batch of images, channels last by default.
    boxes : array_like
        ``(K, 4)`` rows of (y1, x1, y2, x2), where 0 and 1 are the first and last cell. An inverted box flips the crop.
    box_indices : array_like of int
        The image of each box. -1 marks a padding row, which gives zeros.
    method : {"bilinear", "nearest", "bilinear_v2"}
        The first two put their first and last sample on the box's edges. MindSpore's ``"bilinear_v2"`` cuts out
        whole cells and resizes them with half-pixel centres.
    extrapolation_value : float
        The value of samples outside the image.
    output_size, layout, out
        As in :func:`roi_pool`.

    Returns
    -------
    ndarray
        In the layout of `x`, with the boxes in place of the images. Integers give floats.

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 4, 4, 1)
    >>> pooling.crop_and_resize(x, [[0, 0, 1, 1]], [0], 2)[0, :, :, 0]
    array([[ 0.,  3.],
           [12., 15.]])
    """
    settings = _crop_settings(output_size, method, extrapolation_value)
    maps = Maps([x], layout, [1.0])
    return forward(settings, maps, _crop_boxes(boxes, box_indices, maps), out)


def crop_and_resize_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    boxes: ArrayLike,
    box_indices: ArrayLike,
    output_size: Sizes,
    *,
    method: Method = "bilinear",
    extrapolation_value: float = 0.0,
    layout: str = "NHWC",
    out: Array | None = None,
) -> tuple[Array, Array]:
    """Return the gradients of :func:`crop_and_resize` with respect to `x` and `boxes`.

    Only ``"bilinear"`` changes smoothly with the boxes; for the other methods their gradient is 0.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. Unless the method is ``"bilinear"``, its shape will do.
    boxes, box_indices, output_size, method, extrapolation_value, layout
        As in :func:`crop_and_resize`.
    out : ndarray, optional
        Receives the gradient of `x`.

    Returns
    -------
    grad_x, grad_boxes : ndarray
        Shaped like `x` and `boxes`, of `grad`'s float type.

    Examples
    --------
    >>> x = np.arange(16.0).reshape(1, 4, 4, 1)
    >>> pooling.crop_and_resize_backward([[[[1.0]]]], x, [[0, 0, 1, 1]], [0], 1)[1]
    array([[6. , 1.5, 6. , 1.5]])
    """
    settings = _crop_settings(output_size, method, extrapolation_value)
    maps = Maps([x], layout, [1.0], method == "bilinear")
    rows, grad = _crop_boxes(boxes, box_indices, maps), as_array("grad", grad)
    grad_boxes = np.zeros((len(rows.rows), 4))
    if method == "bilinear":
        across, down = slopes(settings, maps, rows, grad).transpose(1, 0, 2, 3)
        grad_boxes[:, 0::2] = down.sum(2) @ _corner_shares(settings.bins[0])
        grad_boxes[:, 1::2] = across.sum(1) @ _corner_shares(settings.bins[1])
    return backward(settings, maps.shapes_only(), rows, grad, [out])[0], grad_boxes.astype(float_type(grad.dtype))
