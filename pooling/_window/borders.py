"""Borders, where Python's help makes them cheap: the kernels read them, but only by staging every cell."""

from collections.abc import Callable
from itertools import product
from math import prod
from typing import Any

import numpy as np

from pooling._core.arrays import Array
from pooling._window.frame import Frame
from pooling._window.geometry import Axis, Windows, fixed

# The edges get calls of their own if the array pays for that, its rows are long, and the edges read few of its cells.
_FEWEST_CELLS = 2**16
_SHORTEST_ROW = 192
_LARGEST_SHARE = 0.25

type Cut = tuple[slice, ...]


def split_off_borders(frame: Frame, counts_padding: bool) -> list[tuple[Windows, Cut, Cut]] | None:
    """Return the windows, the cells and the results of the inside and of each edge, or None if one call is quicker."""
    axes, spatial = list(frame.given_axes), frame.layout.spatial
    inner = [range(axis.windows) if axis.border is None else axis.padded().inner_windows for axis in axes]
    edges = [axis.windows - len(kept) for axis, kept in zip(axes, inner, strict=True)]
    share = sum(
        (count * axis.stride + 2 * axis.extent) / axis.length for axis, count in zip(axes, edges, strict=True) if count
    )
    is_part = any(axis.is_part for axis in axes)
    if (
        is_part
        or share > _LARGEST_SHARE
        or prod(frame.shape) < _FEWEST_CELLS
        or frame.axes[2].length * frame.inner < _SHORTEST_ROW
    ):
        return None
    parts, everything = [], (slice(None),) * len(frame.shape)
    where, crop = list(everything), list(everything)
    for number, (axis, kept) in sorted(
        enumerate(zip(frame.given_axes, inner, strict=True)), key=lambda each: spatial[each[0]]
    ):
        for edge in (range(kept.start), range(kept.stop, axis.windows)):
            if edge:
                axes[number], where[spatial[number]] = axis.part(edge), slice(edge.start, edge.stop)
                parts.append((fixed(axes, counts_padding), everything, tuple(where)))
        if axis.border is not None:
            axes[number], where[spatial[number]] = axis.part(kept), slice(kept.start, kept.stop)
    for number, axis in enumerate(axes):
        if axis.border is not None:
            crop[spatial[number]], axes[number] = slice(axis.origin, axis.origin + axis.length), Axis(*axis[:7])
    # The inside goes first, so that the edges find some of their cells in the cache.
    return [(fixed(axes, counts_padding), tuple(crop), tuple(where)), *parts]


@np.errstate(over="ignore", invalid="ignore")
def fold_borders(run: Callable[..., int], frame: Frame, result: Array) -> int:
    """Fill in a gradient, and add that of each cell of the border to the cell that it repeats. Return a status.

    `run(target, region=...)` gives the gradient of some positions of the bordered array.
    """
    ranges = []
    for axis in frame.axes:
        start, stop = -axis.origin, axis.stored - axis.origin
        repeats = isinstance(axis.border, str)
        ranges.append([range(start, stop), *filter(None, (range(start), range(stop, axis.length)) * repeats)])
    cells, status = frame.as_five_axes(result), 0
    for number, block in enumerate(product(*ranges)):
        part = np.empty((frame.outer, *map(len, block), frame.inner), result.dtype) if number else result
        status = run(part, region=[(each.start, len(each)) for each in block]) or status
        if number:
            _add_repeats(part, frame.axes, block, cells)
    return status


def _add_repeats(part: Array, axes: list[Axis], block: tuple[range, ...], cells: Array) -> None:
    where: list[Any] = [slice(None)] * 5
    for dim, (axis, positions) in enumerate(zip(axes, block, strict=True), 1):
        if positions.start + axis.origin:
            repeated = axis.repeated_cells(positions)
            order = np.argsort(repeated, kind="stable")
            unique, firsts = np.unique(repeated[order], return_index=True)
            if len(unique) < len(repeated):
                part = np.add.reduceat(part.take(order, dim), firsts, dim, np.float64)
            else:
                part = part.take(order, dim)
            # The cells that one side of a border repeats lie side by side.
            where[dim] = slice(unique[0], unique[-1] + 1)
    target = cells[tuple(where)]
    np.add(target, part, target, casting="unsafe")
