"""The arguments that mark cells as invalid: ``mask`` and ``nodata``."""

from typing import Any

import numpy as np

from pooling._core.arrays import Array, DType, Shape, as_array, element_type
from pooling._core.checks import real
from pooling._core.layout import Layout


def mask_shape(given: Shape, shape: Shape, layout: Layout) -> Shape:
    """Return a mask's shape with the rank of x, after checking that it broadcasts."""
    full = given
    if len(given) == len(shape) - 1 and layout.channel is not None:
        full = (*given[: layout.channel], 1, *given[layout.channel :])
    if len(full) != len(shape) or any(size not in (1, length) for size, length in zip(full, shape, strict=True)):
        raise ValueError(
            f"mask has shape {given}, which does not fit x of shape {shape}; give it x's axes, "
            "or all but the channel axis, each of x's length or of length 1"
        )
    return full


def mask_operand(mask: Any, shape: Shape, layout: Layout, order: tuple[int, ...] | None) -> tuple[Array, int]:
    """Return the mask as a view like x in memory order, and the bits that make an element nonzero."""
    array = as_array("mask", mask)
    bits = 256**array.itemsize - 1
    if element_type("mask", array.dtype).kind not in "biu":
        bits ^= int(np.array(-0.0, array.dtype).view(f"u{array.itemsize}"))
    array = np.broadcast_to(array.reshape(mask_shape(array.shape, shape, layout)), shape)
    return array.transpose(order) if order else array, bits


def nodata_operand(nodata: Any, dtype: DType) -> Array:
    """Return `nodata` as an element of x's type."""
    number = int(nodata) if isinstance(nodata, int | np.integer | np.bool_) else real("nodata", nodata, finite=False)
    if dtype.kind in "biu":
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        if least <= number <= most and number == int(number):
            return np.array(int(number), dtype)
    else:
        with np.errstate(over="ignore"):
            element = np.array(real("nodata", number, finite=False), dtype)
        if np.isinf(element) == (abs(number) == np.inf):
            return element
    raise ValueError(f"nodata={nodata!r} is not a value of x's dtype, {dtype}; pass one that x can hold")
