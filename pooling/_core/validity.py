"""The arguments that mark cells as invalid: ``mask`` and ``nodata``; and ``empty``, for windows of only such cells."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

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


def check_mask(mask: Array) -> None:
    """Refuse masks that mean something other than "nonzero is valid": additive ones, and weights."""
    if element_type("mask", mask.dtype).kind in "bu" or not mask.size:
        return
    if 0 in mask.strides:
        mask = mask[tuple(slice(None) if stride else slice(1) for stride in mask.strides)]
    if mask.dtype.kind == "i":
        odd = [least] if (least := mask.min()) < 0 else []
    else:
        # Going through a buffer keeps the temporaries small.
        parts: Any = np.nditer(mask, ["external_loop", "buffered"], buffersize=2**16)
        odd = [part[wrong][0] for part in parts if (wrong := (part != 0) & (part != 1)).any()]
    if odd:
        raise ValueError(
            f"mask holds {odd[0]}, but must be 1 or True where a cell is valid and 0 elsewhere; "
            "pass mask == 0 for an additive attention mask, or mask > 0 for weights or labels"
        )


def mask_operand(mask: Any, shape: Shape, layout: Layout, order: tuple[int, ...] | None) -> tuple[Array, int]:
    """Return the mask as a view like x in memory order, and the bits that make an element nonzero."""
    array = as_array("mask", mask)
    check_mask(array)
    bits = 256**array.itemsize - 1
    if array.dtype.kind not in "biu":
        bits ^= int(np.array(-0.0, array.dtype).view(f"u{array.itemsize}"))
    array = np.broadcast_to(array.reshape(mask_shape(array.shape, shape, layout)), shape)
    return array.transpose(order) if order else array, bits


def _number(name: str, value: Any) -> int | float:
    return int(value) if isinstance(value, int | np.integer | np.bool_) else real(name, value, finite=False)


def _extremes(dtype: DType) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


@np.errstate(over="ignore")
def _rounded(name: str, number: int | float, dtype: DType) -> Array:
    return np.array(int(number) if dtype.kind in "biu" else real(name, number, finite=False), dtype)


def _element(name: str, number: int | float, dtype: DType, owner: str) -> Array:
    if dtype.kind in "biu":
        least, most = _extremes(dtype)
        fits = least <= number <= most and number == int(number)
    else:
        fits = np.isinf(_rounded(name, number, dtype)) == (abs(number) == np.inf)
    if not fits:
        raise ValueError(f"{name}={number!r} is not a value of {owner}'s dtype, {dtype}; pass one that it can hold")
    return _rounded(name, number, dtype)


def _cached[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Cache a function of numbers by their spelling too, since 0 == -0.0."""
    cached = lru_cache(maxsize=64)(lambda _spelling, *arguments: function(*arguments))
    return lambda dtype, *numbers: cached(repr(numbers) if 0 in numbers else "", dtype, *numbers)


_nodata = _cached(lambda dtype, number: _element("nodata", number, dtype, "x"))


def nodata_operand(nodata: Any, dtype: DType) -> Array:
    """Return `nodata` as an element of x's type."""
    return _nodata(dtype, _number("nodata", nodata))


class Holes(NamedTuple):
    """How a result shows windows without a valid cell.

    `values` has the result's type. It is empty if such a window is an error; else it starts with what that window
    gives. If three more follow, they are `nodata` between its neighbours, to which averages from `low` to `high` move.
    """

    values: Array
    low: float = 0.0
    high: float = 0.0

    def mend(self, result: Array, is_empty: Array) -> Array:
        """Do to results that were computed elsewhere what the kernels do to theirs."""
        if len(self.values) > 1:
            result = np.where(result == self.values[2], self.values[3], result)
        return np.where(is_empty, self.values[0], result)


@np.errstate(over="ignore", under="ignore")
def _around(hole: Array) -> tuple[list[Array], float, float]:
    """Return a value between those that stand in for it, and the range of numbers that would round to it."""
    dtype, middle = hole.dtype, float(hole)
    if dtype.kind in "iu":
        least, most = _extremes(dtype)
        number = int(hole)
        below, above = number - 1 if number > least else number + 1, number + 1 if number < most else number - 1
        low, high = middle - 0.5 if number > least else -np.inf, middle + 0.5 if number < most else np.inf
        return [np.array(below, dtype), hole, np.array(above, dtype)], low, high
    down, up = (np.nextafter(hole, np.array(end, dtype)) for end in (-np.inf, np.inf))
    low, high = (
        middle + (float(each) - middle) / 2 if np.isfinite([float(each), middle]).all() else middle
        for each in (down, up)
    )
    if middle == 0:
        # Programs that flush denormals to zero would take the next value for a hole.
        up = np.array(2.0**-126 if dtype.kind != "f" else np.finfo(dtype).smallest_normal, dtype)
        down = -up
    return [down if np.isfinite(down) else up, hole, up if np.isfinite(up) else down], low, high


@_cached
def _holes(dtype: DType, averages: bool, nodata: int | float | None, empty: int | float | None) -> Holes | None:
    hole = None if nodata is None else _rounded("nodata", nodata, dtype)
    fill = hole if empty is None else _element("empty", empty, dtype, "the result")
    if fill is None:
        return Holes(np.array([] if dtype.kind in "biu" else [np.nan], dtype)) if averages else None
    if hole is None or not averages or hole != hole:
        return Holes(fill.reshape(1))
    around, low, high = _around(hole)
    return Holes(np.array([fill, *around], dtype), low, high)


def holes_of(dtype: DType, averages: bool, nodata: Any, empty: Any) -> Holes | None:
    """Return the holes of a result under a mask or `nodata`, or None if they keep the reduction's neutral value."""
    return _holes(
        dtype,
        averages,
        None if nodata is None else _number("nodata", nodata),
        None if empty is None else _number("empty", empty),
    )
