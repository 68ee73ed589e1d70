"""The levels of a pyramid, for arrays in memory and lazy ones alike.

Each level equals pooling x itself. Fine levels do just that. Coarse ones come from the level before wherever that
is exact: from its sums and counts for a sum or an average, and from its extremes and counts for an extreme.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import accumulate
from math import prod
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from pooling._core.arrays import FLOAT32, FLOAT64, Array, DType, Shape, element_type, float_type
from pooling._core.checks import LARGEST_SIZE, choice, frozen, integer, per_axis
from pooling._core.layout import Layout, axes_or_layout, parse_layout
from pooling._core.validity import as_number, element_of, holes_of
from pooling._window.reduction import MAX, MIN, SUM, empty_integer_mean, extreme_value, requested_type

type Reduction = Literal["avg", "sum", "max", "min", "mode", "median"]
type Pool = Callable[..., Any]

MOST_LEVELS = 64
_CARRIED_FROM = 64  # What is carried from windows of so many cells is small beside x.


class Levels(NamedTuple):
    """The checked arguments of a pyramid, but for its arrays."""

    layout: Layout
    windows: list[Shape]
    reduction: str
    source: DType
    options: dict[str, Any]

    @property
    def carried(self) -> int:
        """The first level from which the later ones are made, or the number of levels if there is none."""
        cells = [prod(window) for window in self.windows]
        first = next((number for number, count in enumerate(cells[:-1]) if count >= _CARRIED_FROM), len(cells))
        # The quotient of an integer sum is rounded rightly only while float64 holds that sum.
        is_exact = (
            self.reduction != "avg" or self.source.kind not in "iu" or cells[-1] << 8 * self.source.itemsize <= 2**52
        )
        return first if is_exact and self.reduction not in ("mode", "median") else len(cells)

    def pool(self, pool: Pool, name: str, x: Any, window: Shape | int, **options: Any) -> Any:
        """Pool blocks, of which the last may be short."""
        return pool(f"{name}_pool", x, window, convention="ceil", axes=self.layout.spatial, **options)


def describe(
    shape: Shape, source: DType, levels: Any, factor: Any, reduction: Any, layout: Any, axes: Any, **options: Any
) -> Levels:
    """Check the arguments of a pyramid."""
    reduction, source = choice("reduction", reduction, get_args(Reduction.__value__)), element_type("x", source)
    given, levels = axes_or_layout(axes, layout), frozen("levels", levels)
    factors = (
        levels if isinstance(levels, tuple) else [frozen("factor", factor)] * integer("levels", levels, 0, MOST_LEVELS)
    )
    if given is None and len(shape) > 3 and all(type(each) is tuple and len(each) == len(shape) for each in factors):
        # As with a kernel size, a factor for every axis says by itself which ones are pooled.
        shrunk = [axis for axis in range(len(shape)) if any(each[axis] != 1 for each in factors)] or [0]
        given, factors = axes_or_layout(shrunk, None), [tuple([each[axis] for axis in shrunk]) for each in factors]
    roles = parse_layout("DHW" if given is None and len(shape) == 3 else given, shape)
    factors = [
        [integer("factor", size, 1) for size in per_axis("factor", each, len(roles.spatial))] for each in factors
    ]
    totals = accumulate(factors, lambda sizes, more: [a * b for a, b in zip(sizes, more, strict=True)])
    # A window that is longer than its axis holds no more cells.
    lengths = [min(max(shape[axis], 1), LARGEST_SIZE) for axis in roles.spatial]
    windows = [tuple(map(min, sizes, lengths, strict=True)) for sizes in totals]
    dtype = requested_type(options.pop("dtype"))
    if reduction in ("avg", "median"):
        options["dtype"] = source if dtype is None and source.kind != "b" else dtype
    elif reduction == "sum":
        options["dtype"] = dtype
    elif dtype is not None and dtype != source:
        raise TypeError(f"reduction={reduction!r} keeps the type of x, {source}; leave out dtype")
    return Levels(roles, windows, reduction, source, options)


def fine_level(pool: Pool, levels: Levels, number: int, x: Any, mask: Any, **out: Any) -> Any:
    """Pool x itself."""
    return levels.pool(pool, levels.reduction, x, levels.windows[number], mask=mask, **levels.options, **out)


def _carry(pool: Pool, levels: Levels, x: Any, window: Shape, valid: Any, weights: Any = None) -> Any:
    if levels.reduction in ("max", "min"):
        return levels.pool(pool, levels.reduction, x, window, mask=valid)
    dtype = levels.options["dtype"]
    # Integer sums wrap, which a sum that is asked for in floats must not.
    if levels.source.kind in "biu" and (levels.reduction == "avg" or dtype is None or dtype.kind in "iu"):
        return levels.pool(pool, "sum", x, window, mask=valid)
    if levels.reduction == "sum":
        return levels.pool(pool, "sum", x, window, mask=valid, dtype=FLOAT64)
    # Floats are carried as means, which cannot overflow.
    is_wide = float_type(x.dtype) == FLOAT64 or (dtype is not None and dtype == FLOAT64)
    return levels.pool(pool, "avg", x, window, mask=valid, weights=weights, dtype=FLOAT64 if is_wide else FLOAT32)


def first_carry(pool: Pool, levels: Levels, x: Any, mask: Any) -> tuple[Any, Any]:
    """Return what the coarse levels are made from, and the valid cells behind each value unless all are valid."""
    window, nodata = levels.windows[levels.carried], levels.options["nodata"]
    valid = None if mask is None else mask != 0
    if nodata is not None:
        hole = element_of("nodata", nodata, levels.source, "x")
        present = x == x if hole != hole else x != hole
        valid = present if valid is None else present & valid
    counts = None if valid is None else levels.pool(pool, "sum", valid, window)
    return _carry(pool, levels, x, window, valid), counts


def _cells(levels: Levels, shape: Shape, window: Shape) -> Array:
    """Count the cells in each window, along only those axes where the last window is short."""
    counts = np.ones((1,) * len(shape), np.uint64)
    for axis, size in zip(levels.layout.spatial, window, strict=True):
        along = np.minimum(shape[axis] - np.arange(0, shape[axis] if shape[axis] % size else 1, size), size)
        counts = counts * along.astype(np.uint64).reshape([-1 if each == axis else 1 for each in range(len(shape))])
    return counts


@np.errstate(invalid="ignore", over="ignore", divide="ignore")
def _finish(levels: Levels, dtype: DType, values: Array, counts: Array) -> Array:
    averages, options = levels.reduction == "avg", levels.options
    exact = values / counts if averages and levels.source.kind in "biu" else values
    result = (np.rint(exact) if averages and dtype.kind in "iu" else exact).astype(dtype)
    nodata, empty = (None if options[name] is None else as_number(name, options[name]) for name in ("nodata", "empty"))
    holes, is_empty = holes_of(dtype, averages, averages, nodata, empty, 1), counts < options["min_count"]
    if holes is None or holes.refuses:
        if holes and is_empty.any():
            raise empty_integer_mean()
        nothing = extreme_value({"max": MAX, "min": MIN}.get(levels.reduction, SUM), dtype)
        return np.where(is_empty, dtype.type(nothing), result) if is_empty.any() else result
    return holes.mend(result, is_empty, exact)


def coarse_levels(
    pool: Pool, blockwise: Pool, levels: Levels, shape: Shape, dtype: DType, values: Any, counts: Any
) -> Iterator[Any]:
    """Yield the levels from `levels.carried` on. ``blockwise(function, dtype, *arrays)`` maps over cells."""
    is_masked, windows = counts is not None, levels.windows[levels.carried :]
    finish = partial(_finish, levels, dtype)
    counts = counts if is_masked else _cells(levels, shape, windows[0])
    for window, before in zip(windows, [None, *windows], strict=False):
        if before is not None:
            factor = tuple([-(-size // last) for size, last in zip(window, before, strict=True)])
            wide = values.astype(FLOAT64) if levels.reduction == "avg" and values.dtype.kind == "f" else values
            values = _carry(pool, levels, wide, factor, counts != 0 if is_masked else None, counts)
            counts = levels.pool(pool, "sum", counts, factor) if is_masked else _cells(levels, shape, window)
        yield blockwise(finish, dtype, values, counts)
