"""Plans for quantiles and modes: the lane type, the cheapest of four searches, and its tiles."""

from math import log2, prod
from typing import Any, NamedTuple

import numpy as np

import pooling._kernels as _kernels
from pooling._core.arrays import FLOAT32, FLOAT64, DType, element_type, float_type
from pooling._core.validity import Given, Holes, Validity, holes_of
from pooling._planner import count_cells
from pooling._window.frame import Frame
from pooling._window.geometry import Axis, Windows
from pooling._window.networks import Network, network
from pooling._window.reduction import Reduction, result_type

LARGEST_WINDOW = 2**28
LARGEST_NETWORK = 1100  # Networks for more cells take too long to build, and outgrow the cache.
LARGEST_HISTOGRAM = 2**24
TILE_BYTES, ROW_BYTES, STRIP_BYTES, PIXEL_BYTES = 2**16, 2**13, 2**11, 2**7
OUTER, DEPTH, HEIGHT, WIDTH, CHANNEL = range(5)


class Schedule(NamedTuple):
    """A search, with its cost for the whole call in cycles."""

    work: float
    search: str
    tile: tuple[int, ...]
    strip: int = 0
    whole: Network | None = None
    partial: Network | None = None


def _footprint(axes: list[Axis], tile: list[int]) -> int:
    return prod(
        [min((size - 1) * axis.stride + axis.extent, axis.length) for axis, size in zip(axes, tile, strict=True)]
    )


def _grown(axes: list[Axis], tile: list[int], limits: list[tuple[int, int]]) -> list[int]:
    """Double a tile along each of some axes in turn, while its footprint stays within that axis's limit."""
    tile = [min(size, axis.windows) for axis, size in zip(axes, tile, strict=True)]
    for dim, limit in limits:
        while tile[dim] < axes[dim].windows:
            larger = [*tile[:dim], min(2 * tile[dim], axes[dim].windows), *tile[dim + 1 :]]
            if _footprint(axes, larger) > limit:
                break
            tile = larger
    return tile


def _overlapping_tile(axes: list[Axis], size: int, pixels: int, channels: int) -> list[int]:
    """Return a tile that fits the cache, but reads at most about twice its own cells along each axis."""
    least = [-(-axis.extent // axis.stride) if axis.kernel > 1 else 1 for axis in axes]
    least[WIDTH], least[CHANNEL] = max(least[WIDTH], pixels), channels
    rows = _footprint(axes[:WIDTH], least[:WIDTH])
    cells = max(TILE_BYTES // size, _footprint(axes, least))
    return _grown(axes, least, [(WIDTH, rows * ROW_BYTES // size), *[(dim, cells) for dim in (2, 1, WIDTH, OUTER)]])


def _by_network(axes: list[Axis], size: int, lanes: int, is_mode: bool, masked: bool) -> Schedule | None:
    width, cells = axes[WIDTH], prod([axis.kernel for axis in axes])
    reach = prod([axis.extent for axis in axes[:WIDTH]]) * max(width.extent, width.stride)
    if cells > (255 if is_mode and size == 1 else LARGEST_NETWORK) or reach > 4 * LARGEST_NETWORK:
        return None
    # A large network has so many rows that each must be short.
    channels = min(axes[CHANNEL].length, PIXEL_BYTES // size if cells <= 64 else lanes)
    shares = width.stride == 1 < width.kernel
    strip = min(max(STRIP_BYTES // (size * channels), 2 * shares * width.extent), width.windows)
    steps = (
        cells * log2(cells + 1) * (1 if shares and cells > width.kernel else 0.4 * (log2(cells + 1) + 1) / (1 + shares))
    )
    vectors = 2 * -(-(strip + shares * width.extent // 2) * channels // (2 * lanes)) + 2
    # Windows that lack cells need all ranks, and those at the ends of rows fill few lanes.
    edges = min(6 * sum([(axis.before + axis.after) / axis.length for axis in axes]), 1)
    cycles = steps * vectors / (strip * channels) * (1 + max(masked, is_mode, edges)) * (1 + (cells > 200) / 2)
    return Schedule(
        cycles + 1 + cells * (width.stride > 2), "network", (*_overlapping_tile(axes, size, strip, channels),), strip
    )


def _by_histogram(axes: list[Axis], size: int, cells: int, is_mode: bool) -> Schedule | None:
    width, tile = axes[WIDTH], [max(-(-axis.extent // axis.stride), 8) if axis.kernel > 1 else 1 for axis in axes]
    tile[WIDTH] = max(4 * -(-width.extent // width.stride), 256)
    tile = _grown(axes, tile, [])
    if width.extent <= width.stride or _footprint(axes, tile) > LARGEST_HISTOGRAM:
        return None
    changes = 2 * cells * (min(width.stride / min(width.kernel, width.length), 1) + width.dilation / tile[WIDTH])
    ranking = (15 + 7 * size) * _footprint(axes, tile) / prod(tile)
    return Schedule(changes * 4 + ranking + (500 if is_mode else 120), "histogram", (*tile,))


def _by_tallies(axes: list[Axis], size: int) -> Schedule | None:
    height, width = axes[HEIGHT:CHANNEL]
    tile = [1, 1, *[-(-max(2 * axis.extent, 256) // axis.stride) for axis in (height, width)], 4]
    tile = _grown(axes, tile, [])
    if height.dilation > 1 or width.dilation > 1 or _footprint(axes, tile) > LARGEST_HISTOGRAM:
        return None
    # Each cell is tallied twice, and each column cleared once and added up for each row.
    cells = _footprint(axes[:CHANNEL], tile[:CHANNEL]) / prod(tile[:CHANNEL])
    columns = _footprint([width], [tile[WIDTH]]) / tile[WIDTH]
    cycles = 5 * cells + (4 + 10 / tile[HEIGHT]) * columns * max(size, 2) + 20
    return Schedule(cycles * (1 + (size > 2) / 2), "tallies", (*tile,))


def _one_by_one(axes: list[Axis], size: int, cells: int, is_mode: bool) -> Schedule:
    cycles = cells * (10 + 7 * size) + 300 * size if is_mode else 10 * cells + 200
    tile = _grown(axes, [1] * 5, [(dim, max(TILE_BYTES // size, 2 * cells)) for dim in (CHANNEL, WIDTH, 2, 1, OUTER)])
    return Schedule(cycles, "one by one", (*tile,))


def schedule(axes: list[Axis], reduction: Reduction, kernels: Any, size: int, masked: bool, of_bytes: bool) -> Schedule:
    """Choose the search for five axes, in lanes of `size` bytes."""
    cells, is_mode = count_cells(axes[DEPTH:CHANNEL]), reduction.method == "mode"
    searches = [
        _by_network(axes, size, kernels.VECTOR_LANES, is_mode, masked),
        _by_histogram(axes, size, cells, is_mode),
        _by_tallies(axes, size) if of_bytes and not is_mode else None,
        _one_by_one(axes, size, cells, is_mode),
    ]
    best = min(filter(None, searches), key=lambda each: each.work)
    best = best._replace(work=best.work * prod([axis.windows for axis in axes]))
    if best.search != "network":
        return best
    width, cells = axes[WIDTH], prod([axis.kernel for axis in axes])
    low, high = (0, cells - 1) if is_mode else kernels.ranks(reduction.method, reduction.q, cells)[:2]
    # Fewer cells never need a higher rank than this.
    highest = high if is_mode else kernels.ranks("higher", reduction.q, cells)[1]
    window = cells // width.kernel, width.kernel, width.dilation, width.stride > 1, width.stride == 1 < width.kernel
    return best._replace(whole=network(*window, range(low, high + 1)), partial=network(*window, range(highest + 1)))


def _lane(source: DType, target: DType, only_picks: bool) -> str:
    """Return the narrowest lane type that holds the cells, and the results unless those are all cells."""
    if source.kind in "bu" and source.itemsize <= 2 and (source == target or (only_picks and target == FLOAT32)):
        return f"uint{8 * source.itemsize}"
    if target.kind in "iu" and target.itemsize == 8:
        return "int64"
    return "float64" if FLOAT64 in (float_type(source), target) else "float32"


class RankPlan:
    """How to find an order statistic in arrays of one shape, memory order and type. It serves as a `ForwardPlan`."""

    indices = region = parts = None
    marks_holes = True

    def __init__(self, reduction: Reduction, _windows: Windows, frame: Frame, dtype: DType, given: int) -> None:
        source = element_type("x", dtype)
        target = result_type(reduction, source, False) if reduction.averages else source
        if reduction.dtype is not None and reduction.dtype != target:
            raise TypeError(f"method={reduction.method!r} picks a cell, so dtype must be that of x, {source}")
        self.frame, self.source, self.target = frame, frame.cells_form(source), frame.pooled_form(target)
        self.averages, self.engine, self.may_fail = reduction.averages, None, False
        if (span := prod([min(axis.extent, axis.length) for axis in frame.axes])) > LARGEST_WINDOW:
            raise ValueError(
                f"a window spans {span} cells of x, but a median, quantile or mode takes at most 2**28; "
                "use a smaller kernel_size or dilation, or pool fewer axes"
            )
        if frame.is_empty:
            return
        is_complete = not any(axis.before or axis.after or axis.overhang for axis in frame.axes)
        ranks = _kernels.load("rank", "uint8").ranks(reduction.method, reduction.q, count_cells(frame.axes))
        lane = _lane(source, target, is_complete and not given and not ranks[2])
        kernels, masked = _kernels.load("rank", lane), bool(given & Given.MASKED)
        axes = [Axis(frame.outer, frame.outer, 1), *frame.axes, Axis(frame.inner, frame.inner, 1)]
        plan = schedule(axes, reduction, kernels, np.dtype(lane).itemsize, masked, source.itemsize == 1)
        if plan.search == "tallies" and lane == "uint8":  # The lanes must also hold a window's number of cells.
            kernels = _kernels.load("rank", "uint16" if count_cells(frame.axes) < 2**16 else "float32")
        geometry, borders = (frame.outer, frame.axes, frame.inner), frame.engine_borders(source)
        self.engine = kernels.Engine(*geometry, source, target, reduction.method, reduction.q, masked, borders, plan)
        self.may_fail = (target.kind in "biu" and not is_complete) or plan.work > max(1e8, 32 * self.target.size)

    def holes(self, validity: Validity) -> Holes | None:
        """Return what stands in the result for windows with too few valid cells."""
        return holes_of(self.target.dtype, True, self.averages, validity.hole, validity.empty, validity.min_count)
