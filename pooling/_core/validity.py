"""The arguments that say which cells count, ``mask``, ``nodata`` and ``weights``, and what too few of them give."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pooling._core.arrays import Array, DType, Shape, as_array, as_masked, element_type
from pooling._core.checks import integer, real
from pooling._core.layout import Layout
from pooling._core.reorder import in_c_order

_LEAST_ORDINARY_WEIGHT = 2.0**-40  # Products of other weights could leave the range of float32.


class Given:
    """Bits for the arguments that a call has. A plan depends on these, and not on their values."""

    MASK, NODATA, WEIGHTS, EXTREME_WEIGHTS, EMPTY, MIN_COUNT = 1, 2, 4, 8, 16, 32
    MASKED = MASK | NODATA | WEIGHTS


class Validity(NamedTuple):
    """Those arguments, checked. Arrays are broadcast to the shape of x. Engines read the first five fields."""

    mask: Array | None = None
    bits: int = 0  # These make an element of the mask nonzero.
    nodata: Array | None = None
    weights: Array | None = None
    weight_scale: float = 1.0
    hole: int | float | None = None  # This is `nodata` as it was given.
    empty: int | float | None = None
    min_count: int = 1
    given: int = 0
    hides_values: bool = False  # The kernels need not read x.
    edges: Array | None = None  # These say which cells count for each of some uneven bins.

    def _mapped(self, change: Callable[[Array], Array]) -> Validity:
        mask, weights = (None if each is None else change(each) for each in (self.mask, self.weights))
        return self._replace(mask=mask, weights=weights)

    def in_order(self, order: tuple[int, ...] | None) -> Validity:
        """Return the same with the axes of its arrays in memory order."""
        ordered = self._mapped(lambda array: array.transpose(order)) if order else self
        mask = None if ordered.mask is None else in_c_order(ordered.mask)
        return ordered if mask is ordered.mask else ordered._replace(mask=mask)

    def cropped(self, crop: tuple[slice, ...]) -> Validity:
        """Return the same for part of x."""
        return self._mapped(lambda array: array[crop])

    def at_least(self, min_count: int) -> Validity:
        """Return the same with another `min_count`."""
        return self._replace(
            min_count=min_count, given=self.given & ~Given.MIN_COUNT | Given.MIN_COUNT * (min_count > 1)
        )

    def filled_with(self, empty: float) -> Validity:
        """Return the same with another `empty`."""
        return self._replace(empty=empty, given=self.given | Given.EMPTY)


def mask_shape(given: Shape, shape: Shape, layout: Layout, name: str = "mask") -> Shape:
    """Return the shape of a mask or of weights with the rank of x, after checking that it broadcasts."""
    full = given
    if len(given) == len(shape) - 1 and layout.channel is not None:
        full = (*given[: layout.channel], 1, *given[layout.channel :])
    elif len(given) == len(layout.spatial):
        lengths = dict(zip(sorted(layout.spatial), given, strict=True))
        full = tuple([lengths.get(axis, 1) for axis in range(len(shape))])
    if len(full) != len(shape) or any(size not in (1, length) for size, length in zip(full, shape, strict=True)):
        raise ValueError(
            f"{name} has shape {given}, which does not fit x of shape {shape}; give it x's axes, all but the channel "
            "axis, or just the spatial axes, each of x's length or of length 1"
        )
    return full


def _in_parts(array: Array) -> Any:
    """Iterate over the distinct elements of an array in parts, so that temporaries stay small."""
    if 0 in array.strides:
        array = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    return np.nditer(array, ["external_loop", "buffered", "zerosize_ok"], buffersize=2**16)


def check_mask(mask: Array) -> None:
    """Refuse masks that mean something other than "nonzero is valid": additive ones, and weights."""
    if element_type("mask", mask.dtype).kind in "bu" or not mask.size:
        return
    if mask.dtype.kind == "i":
        odd = [least for part in _in_parts(mask) if (least := part.min()) < 0]
    else:
        odd = [part[wrong][0] for part in _in_parts(mask) if (wrong := (part != 0) & (part != 1)).any()]
    if odd:
        raise ValueError(
            f"mask holds {odd[0]}, but must be 1 or True where a cell is valid and 0 elsewhere; "
            "pass mask == 0 for an additive attention mask, mask > 0 for labels, and weights as weights="
        )


def weigh_range(weights: Array) -> tuple[float, float]:
    """Refuse weights that are negative or not finite, and return the least positive one and the largest."""
    least, most = np.inf, 0.0
    for part in _in_parts(weights):
        low, high = float(part.min()), float(part.max())
        if not 0 <= low <= high < np.inf:
            raise ValueError(
                f"weights holds {high if low >= 0 else low}, but each must be finite and not negative; "
                "give a cell that should not count the weight 0"
            )
        if low == 0 < high and part.dtype.kind == "f" and part.itemsize > 2:
            low = float(part[part > 0].min())
        least, most = min(least, low or 1), max(most, high)
    return least, most


def _broadcast(name: str, array: Array, shape: Shape, layout: Layout) -> Array:
    if array.shape == shape:
        return array
    return np.broadcast_to(array.reshape(mask_shape(array.shape, shape, layout, name)), shape)


def _filled(name: str, value: Any) -> Array:
    """Return an array in which the cells that a masked array hides are 0."""
    masked = as_masked(name, value)
    return as_array(name, value if masked is None else masked.filled(0))


def validity_of(
    shape: Shape,
    dtype: DType,
    layout: Layout,
    mask: Any,
    nodata: Any,
    min_count: Any,
    empty: Any,
    weights: Any,
    hidden: Array | None = None,
    scales_weights: bool = False,
) -> Validity | None:
    """Check the arguments for an x of some shape and type, of which the `hidden` cells are invalid too.

    Where only their ratios matter, weights that are all huge or all tiny may be scaled.
    """
    bits, scale, element, is_extreme = 0, 1.0, None, False
    if mask is not None:
        mask = _filled("mask", mask)
        check_mask(mask)
        mask = _broadcast("mask", mask, shape, layout)
    if hidden is not None and hidden.ndim:
        mask = ~hidden if mask is None else np.logical_and(~hidden, mask)
    if mask is not None:
        bits = 256**mask.itemsize - 1
        if mask.dtype.kind not in "biu":
            bits ^= int(np.array(-0.0, mask.dtype).view(f"u{mask.itemsize}"))
    if weights is not None:
        weights = _filled("weights", weights)
        weights = np.require(weights, element_type("weights", weights.dtype), "A")
        least, most = weigh_range(weights)
        is_extreme = not (least > _LEAST_ORDINARY_WEIGHT and most < 1 / _LEAST_ORDINARY_WEIGHT)
        if is_extreme and scales_weights:
            scale = 2.0 ** -min(max(math.frexp(most)[1], -1000), 1000)
        weights = _broadcast("weights", weights, shape, layout)
    if nodata is not None:
        nodata = as_number("nodata", nodata)
        element = element_of("nodata", nodata, element_type("x", dtype), "x")
    empty, min_count = None if empty is None else as_number("empty", empty), integer("min_count", min_count, 1, 2**48)
    facts = (mask is not None, nodata is not None, weights is not None, is_extreme, empty is not None, min_count > 1)
    given = sum([fact << bit for bit, fact in enumerate(facts)])
    return Validity(mask, bits, element, weights, scale, nodata, empty, min_count, given) if given else None


def complex_holes(x: Array, hidden: Array | None, nodata: Any, empty: Any) -> tuple[Array | None, complex | None]:
    """Return the cells of a complex array that are hidden or `nodata`, and what an empty window gives, if said."""
    for name, value in (("nodata", nodata), ("empty", empty)):
        if value is not None and not isinstance(value, int | float | complex | np.number):
            raise TypeError(f"{name} must be a number, got {value!r}")
    if nodata is not None:
        missing = np.isnan(x) if nodata != nodata else x == nodata
        hidden = missing if hidden is None else missing | hidden
    fill = nodata if empty is None else empty
    return hidden, None if fill is None else complex(fill)


def as_number(name: str, value: Any) -> int | float:
    """Return a real number as an int or a float. NaN is always the same object, so that it can be a cache key."""
    number = int(value) if isinstance(value, int | np.integer | np.bool_) else real(name, value, finite=False)
    return number if number == number else math.nan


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
        fits = bool(np.isinf(_rounded(name, number, dtype))) == (abs(number) == np.inf)
    if not fits:
        raise ValueError(f"{name}={number!r} is not a value of {owner}'s dtype, {dtype}; pass one that it can hold")
    return _rounded(name, number, dtype)


def _cached[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Cache a function of numbers by their spelling too, since 0 == -0.0."""
    cached = lru_cache(maxsize=64)(lambda _spelling, *arguments: function(*arguments))
    return lambda dtype, *numbers: cached(repr(numbers) if 0 in numbers else "", dtype, *numbers)


_cached_element = _cached(lambda dtype, name, owner, number: _element(name, number, dtype, owner))


def element_of(name: str, number: Any, dtype: DType, owner: str) -> Array:
    """Return a number as an element of the type of some array, which must be able to hold it."""
    return _cached_element(dtype, name, owner, as_number(name, number))


class Holes(NamedTuple):
    """How a result shows windows without a valid cell.

    `values` has the result's type. It is empty if such a window is an error; else it starts with what that window
    gives. If three more follow, they are `nodata` between its neighbours, to which averages from `low` to `high` move.
    """

    values: Array
    low: float = 0.0
    high: float = 0.0
    min_count: int = 1

    @property
    def refuses(self) -> bool:
        """Whether such a window is an error."""
        return not self.values.size

    def mend(self, result: Array, is_empty: Array, exact: Array) -> Array:
        """Do to results that were computed elsewhere, and rounded from `exact`, what the kernels do to theirs."""
        if len(self.values) > 1:
            below, nodata, above = self.values[1:]
            result = np.where(result == nodata, np.where(exact < nodata, below, above), result)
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
def holes_of(
    dtype: DType, has_nan: bool, averages: bool, nodata: float | None, empty: float | None, min_count: int
) -> Holes | None:
    """Return the holes of a result, or None if they keep the reduction's neutral value."""
    hole = None if nodata is None else _rounded("nodata", nodata, dtype)
    fill = hole if empty is None else _element("empty", empty, dtype, "the result")
    if fill is None:
        return Holes(np.array([] if dtype.kind in "biu" else [np.nan], dtype), 0, 0, min_count) if has_nan else None
    if hole is None or not averages or hole != hole:
        return Holes(fill.reshape(1), 0, 0, min_count)
    around, low, high = _around(hole)
    return Holes(np.array([fill, *around], dtype), low, high, min_count)
