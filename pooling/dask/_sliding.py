"""Sliding windows: each chunk pools the windows that start in it, after borrowing the cells they still need."""

from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from pooling._core.arrays import Array
from pooling._core.layout import parse_layout
from pooling._table import Operator
from pooling._window.geometry import Axis, pads_by_number, resolve, sliding
from pooling.dask._calls import (
    Options,
    in_whole_plane,
    lazy_mask,
    planes_layout,
    serially,
    without_planes,
)

_GEOMETRY = ("kernel_size", "stride", "padding", "dilation", "convention")


class Piece(NamedTuple):
    """Some windows of one axis, as a pooling problem of their own."""

    windows: int
    start: int
    stop: int
    padding: tuple[int, int]


def pieces_of(axis: Axis, chunks: tuple[int, ...]) -> list[Piece]:
    """Cut an axis's windows by the chunk in which they start; those past the data join the last piece."""
    firsts = {-(-(edge + axis.before) // axis.stride) for edge in accumulate(chunks[:-1])}
    firsts = {first for first in firsts if first < axis.windows and first * axis.stride - axis.before < axis.length}
    pieces = []
    for first, end in pairwise([0, *sorted(firsts), axis.windows]):
        low, high = first * axis.stride - axis.before, (end - 1) * axis.stride - axis.before + axis.extent
        start, stop = max(low, 0), min(max(high, 1), axis.length)
        pieces.append(Piece(end - first, start, stop, (start - low, min(max(high - stop, 0), axis.after))))
    return pieces


def _one_piece_per_chunk(array: Any, spatial: range, pieces: list[list[Piece]]) -> Any:
    for axis, parts in zip(spatial, pieces, strict=True):
        sizes = tuple(piece.stop - piece.start for piece in parts)
        if sizes != array.chunks[axis] or [piece.stop for piece in parts] != list(accumulate(sizes)):
            cuts = [array[(slice(None),) * axis + (slice(piece.start, piece.stop),)] for piece in parts]
            array = da.concatenate([cut.rechunk({axis: -1}) for cut in cuts], axis)
    return array


def _pool_block(
    operator: Operator,
    options: Options,
    spatial: range,
    pieces: list[list[Piece]],
    whole: tuple[int, ...] | None,
    x: Array,
    mask: Array | None = None,
    block_id: Any = None,
) -> Array:
    """Return a block's result, or its indices if the `whole` plane's shape is given."""
    own = [parts[block_id[axis]] for axis, parts in zip(spatial, pieces, strict=True)]
    # "full" lets the last window hang over, as it did in the whole array.
    local = options | {"padding": [piece.padding for piece in own], "convention": "full"}
    local |= ({} if mask is None else {"mask": mask}) | ({"return_indices": True} if whole else {})
    result = serially(operator.function, x, **local)
    if whole:
        result = in_whole_plane(result[1], x.shape[spatial.start : spatial.stop], [piece.start for piece in own], whole)
    return result[(slice(None),) * spatial.start + tuple(slice(piece.windows) for piece in own)]


def build(operator: Operator, x: Any, options: Options) -> Any:
    """Return the lazy result, with its indices if they are asked for."""
    layout, windows = parse_layout(options["layout"], x.shape), sliding(*[options[key] for key in _GEOMETRY])
    spatial, mask = layout.spatial, lazy_mask(options.pop("mask", None), x, layout)
    axes, _ = resolve(windows, x.shape, spatial)
    options["layout"] = layout.name
    example = operator.function(without_planes(x, layout), **options | {"layout": planes_layout(layout)})
    locates = isinstance(example, tuple)
    options.pop("return_indices", None)
    if options.get("count_include_pad", False) is None:
        options["count_include_pad"] = pads_by_number(windows)
    if options.get("mean") and mask is None and not pads_by_number(windows):
        # A block's padding is always in numbers, so only a mask can keep it out of the mean.
        mask = da.ones(x.shape, chunks=x.chunks, dtype=bool)
        if options["nodata"] is options["empty"] is None:
            options["empty"] = 0
    pieces = [pieces_of(axis, x.chunks[number]) for axis, number in zip(axes, spatial, strict=True)]
    arrays = [_one_piece_per_chunk(array, spatial, pieces) for array in (x, mask) if array is not None]
    chunks = list(x.chunks)
    chunks[spatial.start : spatial.stop] = [tuple(piece.windows for piece in parts) for parts in pieces]
    results = [
        da.map_blocks(
            partial(_pool_block, operator, options, spatial, pieces, whole),
            *arrays,
            chunks=tuple(chunks),
            meta=np.empty((0,) * x.ndim, each.dtype),
            token=operator.name,
        )
        for each, whole in zip(
            example if locates else [example], [None, x.shape[spatial.start : spatial.stop]], strict=False
        )
    ]
    return tuple(results) if locates else results[0]
