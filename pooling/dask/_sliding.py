"""Sliding windows and adaptive bins: each chunk pools those that start in it, after borrowing the cells they need."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from pooling._core.arrays import Array
from pooling._core.layout import Layout, axes_or_layout
from pooling._table import Operator
from pooling._window.geometry import Axis, Fixed, adaptive, arrange, fixed, pads_by_number, resolve, sliding
from pooling.dask._calls import Options, in_whole_plane, is_masked, serially, take_per_cell, try_on_nothing

_GEOMETRY = ("kernel_size", "stride", "padding", "dilation", "convention", "border")


class Piece(NamedTuple):
    """Some windows of one axis, and the positions that they read."""

    axis: Axis
    first: int
    windows: int
    start: int
    stop: int


def sliding_pieces(axis: Axis, chunks: tuple[int, ...]) -> list[Piece]:
    """Cut an axis's windows by the chunk in which they start; those past the data join the last piece."""
    firsts = {-(-(edge - axis.origin + axis.before) // axis.stride) for edge in accumulate(chunks[:-1])}
    firsts = {first for first in firsts if first < axis.windows and first * axis.stride - axis.before < axis.length}
    pieces = []
    for first, end in pairwise([0, *sorted(firsts), axis.windows]):
        low, high = first * axis.stride - axis.before, (end - 1) * axis.stride - axis.before + axis.extent
        pieces.append(Piece(axis, first, end - first, max(low, 0), min(max(high, 1), axis.length)))
    return pieces


def _sliding_block(own: list[Piece]) -> Options:
    """Return the geometry of a block. "full" lets the last window hang over, as it did in the whole array."""
    padding = []
    for axis, first, windows, start, stop in own:
        low = first * axis.stride - axis.before
        beyond = low + (windows - 1) * axis.stride + axis.extent - stop
        padding.append((start - low, min(max(beyond, 0), axis.after)))
    return {"padding": padding, "convention": "full", "border": None}


def _bin_pieces(axis: Axis, chunks: tuple[int, ...]) -> list[Piece]:
    length, bins = axis.length, axis.windows
    firsts = {-(-edge * bins // length) for edge in accumulate(chunks[:-1])} - {bins}
    return [
        Piece(axis, first, end - first, first * length // bins, -(-end * length // bins))
        for first, end in pairwise([0, *sorted(firsts), bins])
    ]


def _bin_block(own: list[Piece]) -> Options:
    """Return a block's bins as those of the whole array, of whose cells the block has just the ones that they read."""
    axes = [
        axis._replace(border="nearest", origin=-start, cells=stop - start, wanted=(first, windows))
        for axis, first, windows, start, stop in own
    ]
    return {"output_size": Fixed(fixed(axes))}


def _cells_of(piece: Piece) -> Array:
    return piece.axis.repeated_cells(range(piece.start, piece.stop))


def _cut(array: Any, number: int, piece: Piece, constant: Any) -> Any:
    """Return the cells of one piece along one axis, as one chunk."""
    axis, before = piece.axis, (slice(None),) * number
    low, high = (min(max(edge, piece.start), piece.stop) for edge in (-axis.origin, axis.stored - axis.origin))
    parts = [array[(*before, slice(low + axis.origin, high + axis.origin))]] if low < high else []
    for place, outside in ((0, range(piece.start, low)), (2, range(high, piece.stop))):
        if outside and isinstance(axis.border, str):
            parts.insert(place, da.take(array, axis.repeated_cells(outside), number))
        elif outside:
            chunks = (*array.chunks[:number], (len(outside),), *array.chunks[number + 1 :])
            parts.insert(place, da.full(tuple(map(sum, chunks)), constant, chunks=chunks, dtype=array.dtype))
    return da.concatenate(parts, number).rechunk({number: -1})


def _one_piece_per_chunk(array: Any, spatial: tuple[int, ...], pieces: list[list[Piece]], is_x: bool) -> Any:
    # Later axes come later, so that their constant fills the corners, as it does in memory.
    for number, parts in sorted(zip(spatial, pieces, strict=True)):
        axis, sizes = parts[0].axis, tuple(piece.stop - piece.start for piece in parts)
        is_cut = sizes == array.chunks[number] and [piece.stop for piece in parts] == list(accumulate(sizes))
        if axis.border is not None or not is_cut:
            array = da.concatenate([_cut(array, number, piece, axis.border if is_x else 1) for piece in parts], number)
    return array


class _Blocks(NamedTuple):
    """What every task knows."""

    operator: Operator
    options: Options
    spatial: tuple[int, ...]
    pieces: list[list[Piece]]
    geometry: Callable[[list[Piece]], Options]
    names: tuple[str, ...]
    masked: bool


def _pool_block(blocks: _Blocks, locates: bool, x: Array, *per_cell: Array, block_id: Any = None) -> Array:
    """Return a block's result, or its indices or taps."""
    own = [parts[block_id[axis]] for axis, parts in zip(blocks.spatial, blocks.pieces, strict=True)]
    options = blocks.options | blocks.geometry(own) | dict(zip(blocks.names, per_cell, strict=True))
    x = np.ma.asarray(x) if blocks.masked else x
    gives_taps = options.pop("return_taps", False)
    asked = {"return_taps" if gives_taps else "return_indices": True} if locates else {}
    result = serially(blocks.operator.function, x, **options | asked)
    by_axis = dict(sorted(zip(blocks.spatial, own, strict=True)))
    if locates and gives_taps:
        result = result[1]
    elif locates:
        pieces = by_axis.values()
        result = in_whole_plane(result[1], [*map(_cells_of, pieces)], [piece.axis.stored for piece in pieces])
    return result[tuple(slice(by_axis[axis].windows if axis in by_axis else None) for axis in range(x.ndim))]


def _map_pieces(blocks: _Blocks, x: Any, per_cell: dict[str, Any], examples: tuple[Array, ...]) -> Any:
    arrays = [_one_piece_per_chunk(each, blocks.spatial, blocks.pieces, each is x) for each in (x, *per_cell.values())]
    chunks = list(x.chunks)
    for axis, parts in zip(blocks.spatial, blocks.pieces, strict=True):
        chunks[axis] = tuple(piece.windows for piece in parts)
    results = [
        da.map_blocks(
            partial(_pool_block, blocks, bool(locates)),
            *arrays,
            chunks=tuple(chunks),
            meta=meta,
            token=blocks.operator.name,
        )
        for locates, meta in enumerate(examples)
    ]
    return tuple(results) if len(results) > 1 else results[0]


def _for_blocks(options: Options, layout: Layout) -> Options:
    return {name: value for name, value in options.items() if name != "return_indices"} | {
        "layout": None,
        "axes": layout.spatial,
    }


def build(operator: Operator, x: Any, options: Options) -> Any:
    """Return the lazy result of sliding windows, with its indices if they are asked for."""
    windows = sliding(*[options[key] for key in _GEOMETRY])
    windows, layout = arrange(windows, axes_or_layout(options["axes"], options["layout"]), x.shape)
    options |= zip(_GEOMETRY, windows[1:], strict=False)
    per_cell, axes = take_per_cell(options, x, layout), resolve(windows, x.shape, layout.spatial)[0]
    examples = try_on_nothing(operator, x, layout, options, per_cell)
    if options.get("count_include_pad", False) is None:
        options["count_include_pad"] = pads_by_number(windows)
    if options.get("mean") and not (per_cell or pads_by_number(windows) or is_masked(x)):
        # A block's padding is always in numbers, so only a mask can keep it out of the mean.
        per_cell["mask"] = da.ones(x.shape, chunks=x.chunks, dtype=bool)
        if options["nodata"] is options["empty"] is None and options["min_count"] == 1:
            options["empty"] = 0
    pieces = [sliding_pieces(axis, x.chunks[number]) for axis, number in zip(axes, layout.spatial, strict=True)]
    blocks = _Blocks(
        operator, _for_blocks(options, layout), layout.spatial, pieces, _sliding_block, (*per_cell,), is_masked(x)
    )
    return _map_pieces(blocks, x, per_cell, examples)


def build_bins(operator: Operator, x: Any, options: Options) -> Any:
    """Return the lazy result of adaptive bins, with its indices if they are asked for."""
    windows, layout = arrange(
        adaptive(options["output_size"]), axes_or_layout(options["axes"], options["layout"]), x.shape
    )
    per_cell, axes = take_per_cell(options, x, layout), resolve(windows, x.shape, layout.spatial)[0]
    examples = try_on_nothing(operator, x, layout, options, per_cell)
    pieces = [_bin_pieces(axis, x.chunks[number]) for axis, number in zip(axes, layout.spatial, strict=True)]
    blocks = _Blocks(
        operator, _for_blocks(options, layout), layout.spatial, pieces, _bin_block, (*per_cell,), is_masked(x)
    )
    return _map_pieces(blocks, x, per_cell, examples)
