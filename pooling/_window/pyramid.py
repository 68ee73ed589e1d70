"""Pyramids of arrays in memory."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from pooling._core.arrays import Array, split_masked
from pooling._core.checks import Sizes
from pooling._core.config import get_num_threads
from pooling._core.validity import validity_of
from pooling._window import extrema, modes, quantiles, sums
from pooling._window.borders import Cut
from pooling._window.chained import can_chain, climb
from pooling._window.levels import Levels, Reduction, coarse_levels, describe, fine_level, first_carry

_SLAB_BYTES = 2**21  # So much of x, for each thread, stays in the cache from one level to the next.
_FUNCTIONS = vars(extrema) | vars(modes) | vars(quantiles) | vars(sums)


def _pool(name: str, *arguments: Any, **options: Any) -> Any:
    return _FUNCTIONS[name](*arguments, **options)


def _blockwise(function: Callable[[Array, Array], Array], dtype: np.dtype[Any], values: Array, counts: Array) -> Array:
    """Return a function of each cell, in the memory order of `values`."""
    result = np.empty_like(values, dtype)
    result[...] = function(values, counts)
    return result


def _empty_levels(levels: Levels, x: Array, dtype: np.dtype[Any], count: int) -> list[Array]:
    windows = [dict(zip(levels.layout.spatial, each, strict=True)) for each in levels.windows[:count]]
    shapes = [[-(-size // window.get(axis, 1)) for axis, size in enumerate(x.shape)] for window in windows]
    return [np.empty_like(x, dtype, shape=shape) for shape in shapes]


def _slabs(levels: Levels, x: Array, count: int, slab_bytes: int) -> tuple[int, list[list[Cut]]]:
    """Return the axis along which to cut x, and for each slab its part of x and of the first `count` levels."""
    axis = max(range(x.ndim), key=lambda each: abs(x.strides[each]) * (x.shape[each] > 1))
    sizes = [dict(zip(levels.layout.spatial, each, strict=True)).get(axis, 1) for each in levels.windows[:count]]
    thickness = max(slab_bytes * x.shape[axis] // x.nbytes // sizes[-1], 1) * sizes[-1]
    return axis, [
        [_along(axis, start // size, -(-(start + thickness) // size)) for size in (1, *sizes)]
        for start in range(0, x.shape[axis], thickness)
    ]


def _along(axis: int, start: int, stop: int | None = None) -> Cut:
    return *[slice(None)] * axis, slice(start, stop)


def _in_slabs(levels: Levels, x: Array, mask: Array | None, dtype: np.dtype[Any]) -> tuple[list[Array], list[Any]]:
    """Make the fine levels and what the coarse ones need, from one slab of x after another."""
    fine, carries = _empty_levels(levels, x, dtype, levels.carried), []
    axis, slabs = _slabs(levels, x, levels.carried + 1, _SLAB_BYTES * get_num_threads())
    for cut, *cuts in slabs:
        slab = x[cut], None if mask is None else mask[cut]
        for number, level in enumerate(fine):
            fine_level(_pool, levels, number, *slab, out=level[cuts[number]])
        if len(fine) < len(levels.windows):
            carries.append(first_carry(_pool, levels, *slab))
    return fine, [None if parts[0] is None else np.concatenate(parts, axis) for parts in zip(*carries, strict=True)]


def _chained(levels: Levels, x: Array) -> list[Array]:
    """Make all levels from sums, the fine ones slab by slab. The short windows at the far ends then pool x itself."""
    results, count = _empty_levels(levels, x, levels.source, len(levels.windows)), levels.carried + 1
    axis, slabs = _slabs(levels, x, count, 16 * _SLAB_BYTES)  # As x is read only once, slabs just keep the sums small.
    sums = [
        climb(levels, x[cut], 0, [results[number][part] for number, part in enumerate(cuts)]) for cut, *cuts in slabs
    ]
    if count < len(results):
        joined = np.concatenate(sums, axis, np.empty_like(results[count - 1], sums[0].dtype))
        climb(levels, joined, count, results[count:])
    for number, result in enumerate(results):
        for axis, size in zip(levels.layout.spatial, levels.windows[number], strict=True):
            if rest := x.shape[axis] % size:
                fine_level(_pool, levels, number, x[_along(axis, -rest)], None, out=result[_along(axis, -1)])
    return results


def pyramid(
    x: ArrayLike,
    levels: int | Sequence[Sizes],
    factor: Sizes = 2,
    *,
    reduction: Reduction = "avg",
    dtype: DTypeLike | None = None,
    layout: str | None = None,
    axes: Sizes | None = None,
    mask: ArrayLike | None = None,
    nodata: float | None = None,
    min_count: int = 1,
    empty: float | None = None,
) -> list[Array]:
    """Return ever coarser levels of an image or a volume, each of which equals pooling `x` itself.

    Level `i`, from 1, has windows of ``factor**i`` and ``convention="ceil"``. So integers are rounded once, edge cells
    and holes weigh what they should, and a mode is that of the full data.

    Parameters
    ----------
    x : array_like
        The full resolution. With neither `layout` nor `axes`, a 3-D array is a volume.
    levels : int or sequence
        How many levels to make, at most 64; or one factor for each level.
    factor : int or sequence of int
        How much each level shrinks the one before, along all spatial axes or along each.
    reduction : {"avg", "sum", "max", "min", "mode", "median"}
        What each window gives.
    dtype : dtype, optional
        float32 or float64. By default averages and medians keep the type of `x`, unless that is bool.

    Returns
    -------
    list of ndarray
        Finest first, without `x`.

    Examples
    --------
    >>> pooling.pyramid(np.uint8([10, 0, 40, 70]), 2, nodata=0)
    [array([10, 55], dtype=uint8), array([40], dtype=uint8)]
    """
    cells, hidden = split_masked("x", x)
    gaps = {"nodata": nodata, "min_count": min_count, "empty": empty}
    plan = describe(cells.shape, cells.dtype, levels, factor, reduction, layout, axes, dtype=dtype, **gaps)
    validity = validity_of(cells.shape, cells.dtype, plan.layout, mask, nodata, min_count, empty, None)
    valid = validity and validity.mask
    if hidden is not None or not plan.windows or not prod(cells.shape):
        return [fine_level(_pool, plan, number, x, valid) for number in range(len(plan.windows))]
    if validity is None and can_chain(plan):
        return _chained(plan, cells)
    result_type = plan.pool(
        _pool, reduction, np.zeros((1,) * cells.ndim, cells.dtype), 1, **plan.options | {"nodata": None, "min_count": 1}
    ).dtype
    fine, carries = _in_slabs(plan, cells, valid, result_type)
    if not carries:
        return fine
    return [*fine, *coarse_levels(_pool, _blockwise, plan, cells.shape, result_type, *carries)]
