"""Boxes as callers hold them, checked and brought to one form: float64 rows of an image and its coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pooling._core.arrays import Array, as_array, element_type

type Rois = ArrayLike | Sequence[ArrayLike]
#: The coordinates of a box on a map of each rank.
CORNERS = {1: ("x1", "x2"), 2: ("x1", "y1", "x2", "y2"), 3: ("x1", "y1", "z1", "x2", "y2", "z2")}


def real_array(name: str, value: Any) -> Array:
    """Return real numbers as a dense float64 array."""
    array = as_array(name, value)
    element_type(name, array.dtype)
    array = np.asarray(array, np.float64, order="C")
    return array if array.flags.aligned else array.copy()


def require_finite(name: str, array: Array) -> None:
    """Refuse NaN and infinity, naming the first row that holds one."""
    finite = np.isfinite(array)
    if not finite.all():
        where = np.unravel_index(finite.argmin(), array.shape)
        raise ValueError(f"row {where[0]} of {name} holds {array[where]}; every value must be finite, so drop that box")


def require_numbers(name: str, meaning: str, numbers: Array, least: int, count: int) -> None:
    """Refuse anything but whole numbers from `least` to `count` - 1, naming the first wrong row."""
    valid = np.minimum(np.maximum(np.floor(numbers), least), count - 1) == numbers
    if not valid.all():
        row = valid.argmin()
        raise ValueError(
            f"row {row} of {name} has {meaning} {numbers[row]:g}; use a whole number from 0 to {count - 1}"
            + ", or -1 for a padding row" * (least < 0)
        )


def corners(name: str, value: Any, size: int = 4) -> Array:
    """Return a (K, size) array."""
    array = real_array(name, value)
    if array.shape == (0,):
        return array.reshape(0, size)
    if array.ndim != 2 or array.shape[1] != size:
        raise ValueError(f"{name} has shape {array.shape}, but must be (K, {size}), one row for each box")
    return array


def with_images(images: Any, boxes: Array) -> Array:
    """Put the image indices in front of boxes."""
    rows = np.empty((len(boxes), 1 + boxes.shape[1]))
    rows[:, 0], rows[:, 1:] = images, boxes
    return rows


def _is_per_image(rois: Any) -> bool:
    if not isinstance(rois, list | tuple) or not rois:
        return False
    first = as_array("rois[0]", rois[0])
    return first.ndim == 2 or not first.size


def box_rows(rois: Any, images: int, columns: tuple[str, ...] = CORNERS[2]) -> Array:
    """Return checked rows for any accepted form of `rois`."""
    size = len(columns)
    if _is_per_image(rois):
        if len(rois) != images:
            raise ValueError(
                f"rois lists boxes for {len(rois)} images, but the batch has {images}; give one array for each"
            )
        boxes = [corners(f"rois[{image}]", each, size) for image, each in enumerate(rois)]
        for image, each in enumerate(boxes):
            require_finite(f"rois[{image}]", each)
        return with_images(np.repeat(np.arange(images), [len(each) for each in boxes]), np.concatenate(boxes))
    rows = real_array("rois", rois)
    if rows.shape in ((0,), (0, size)):
        return rows.reshape(0, 1 + size)
    if rows.ndim == 2 and rows.shape[1] == size and images == 1:
        rows = with_images(0, rows)
    elif rows.ndim != 2 or rows.shape[1] != 1 + size:
        raise ValueError(
            f"rois has shape {rows.shape} for a batch of {images}; give (K, {1 + size}) rows of "
            f"(image, {', '.join(columns)}), a list with one (k, {size}) array for each image, or (K, {size}) if "
            "there is a single image" + "; an image without a batch axis needs x[None]" * (columns is CORNERS[1])
        )
    require_numbers("rois", "image index", rows[:, 0], -1, images)
    require_finite("rois", rows)
    return rows


def like_rois(gradient: Array, rois: Any) -> Any:
    """Return the gradient of the boxes' coordinates in the form of `rois`. That of an image index is 0."""
    if _is_per_image(rois):
        return np.split(gradient, np.cumsum([len(each) for each in rois])[:-1])
    shape = as_array("rois", rois).shape
    return np.pad(gradient, ((0, 0), (1, 0))) if shape[1:] > gradient.shape[1:] else gradient.reshape(shape)
