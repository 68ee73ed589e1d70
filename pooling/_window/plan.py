"""Plans: all that a window call needs beyond its data, checked once and cached."""

from functools import cached_property, lru_cache
from math import prod
from typing import Any

import numpy as np

import pooling._kernels as _kernels
from pooling._core.arrays import FLOAT32, FLOAT64, INT64, DType, Form, Shape, element_type, float_type
from pooling._core.layout import Layout, gathered_order, memory_order, span_of
from pooling._core.validity import Given, Holes, Validity, holes_of
from pooling._planner import count_cells, count_holders, divisor_of_all, rows_in_turn
from pooling._window.borders import split_off_borders
from pooling._window.frame import UNIT, Frame
from pooling._window.geometry import Axis, Windows, arrange, has_unequal_constants, pads_by_number
from pooling._window.reduction import (
    ENOUGH,
    RESCALED,
    Reduction,
    comparing_lane,
    extreme_value,
    integer_sum_lane,
    result_type,
)
from pooling._window.taps import tap_type

CACHED_PLANS = 512
LARGEST_STOCHASTIC_WINDOW = 2**20
MOST_DIVIDED_FIRST = 2**18  # The copy of so many gradients counts as scratch.
MOST_FLOAT32_TERMS = 169  # A float32 sum of this many terms of one sign is within 1e-5.
MOST_STAGINGS = 8  # Beyond this, channels go one by one, so that a tile has room for more of a plane.
MOST_ROWS_IN_TURN = 6400  # A scan adds this many rows as 100 blocks of 64.
BITS = np.dtype(np.uint16)


def _takes_long(engine: Any, results: int) -> bool:
    """Tell whether a call is so slow that Ctrl-C must stop it, and its results so few that a copy costs nothing."""
    return engine is not None and engine.work > max(1e8, 32 * results)


def _largest_position(axes: list[Axis]) -> int:
    """Bound the flat positions, padding included, that kernels count in their lane type."""
    position = 0
    for axis in axes:
        position = position * axis.length + axis.length + axis.before + axis.after + axis.stride - 2
    if position >= 2**53:
        raise ValueError("with its padding, a plane exceeds the 2**53 cells that indices can count; use less padding")
    return position


def _needs_float64(reduction: Reduction, axes: list[Axis], given: int) -> bool:
    if reduction.care == RESCALED or reduction.kind.derives_first or given & Given.EXTREME_WEIGHTS:
        return True
    if reduction.kind.selects:
        long_draw = reduction.kind.draws and count_cells(axes) > 2**10
        wide_taps = reduction.gives_taps and tap_type(axes).itemsize > 2
        return (reduction.locates and _largest_position(axes) >= 2**24) or long_draw or wide_taps
    if given & Given.MIN_COUNT and count_cells(axes) >= 2**24:
        return True
    # A root magnifies an error by 1 / p.
    return rows_in_turn(axes) > MOST_ROWS_IN_TURN or not 0.25 <= reduction.p < 2**12


def _counts_padding(reduction: Reduction, windows: Windows) -> bool:
    return pads_by_number(windows) if reduction.count_include_pad is None else reduction.count_include_pad


def _divisor(reduction: Reduction, axes: list[Axis], counts_padding: bool, masked: bool) -> int:
    """Return the divisor that all windows share, or 0 if they share none."""
    if reduction.divisor or not reduction.averages:
        return reduction.divisor or 1
    if masked:
        return 0
    # The overlaps of an area bin add up to the length of its axis.
    return (
        prod([axis.kernel or axis.length for axis in axes]) if reduction.areas else divisor_of_all(axes, counts_padding)
    )


def _draw_strides(layout: Layout, shape: Shape, order: tuple[int, ...] | None) -> tuple[int, int] | None:
    """Return the steps of outer and inner in a numbering of planes that has the channel last, if it has such steps."""
    outer, *_, inner = span_of(order or range(len(shape)), shape, layout.spatial)
    numbered = sorted(outer + inner, key=lambda axis: (axis == layout.channel, axis))
    if numbered == outer + inner:
        return prod([shape[axis] for axis in inner]), 1
    return (1, prod([shape[axis] for axis in outer])) if numbered == inner + outer else None


def _forward_lane(reduction: Reduction, frame: Frame, source: DType, target: DType, divisor: int, given: int) -> str:
    precise = _needs_float64(reduction, frame.axes, given)
    if reduction.kind.compares:
        return comparing_lane(reduction, source, precise, bool(given & Given.MASKED or frame.borders))
    if reduction.kind.linear and target.kind in "iu":
        if given & Given.WEIGHTS or reduction.areas:
            return "float64"
        if given & Given.MASKED and given & Given.EMPTY and not reduction.averages:
            return "int64"  # No narrower lane holds every value that `empty` may have.
        terms = max(count_cells(frame.axes), reduction.divisor)
        return integer_sum_lane(source, terms, 0 if given & Given.MASKED else divisor, reduction.cell_bits)
    return "float64" if precise or FLOAT64 in (float_type(source), target) else "float32"


def _rule(reduction: Reduction, axes: list[Axis]) -> str:
    rule = reduction.kind.rule
    if rule == "moments" and any(axis.kernel >= 4 + 3 * axis.stride for axis in axes):
        return "sum"  # Long windows that overlap gain more by sharing sums than they lose by staging squares.
    return "arg" + rule if reduction.locates and reduction.kind.compares else rule


class ForwardPlan:
    """How to pool arrays of one shape, memory order and type.

    If it has `parts`, each is a call of its own that fills some of the result.
    """

    def __init__(self, reduction: Reduction, windows: Windows, frame: Frame, dtype: DType, given: int) -> None:
        kind, source = reduction.kind, element_type("x", dtype)
        target = result_type(reduction, source, bool(given & Given.WEIGHTS))
        self.frame, self.source, self.target = frame, frame.cells_form(source), frame.pooled_form(target)
        index_type = tap_type(frame.axes) if reduction.gives_taps else INT64
        self.reduction, self.indices = reduction, self.target.with_type(index_type) if reduction.locates else None
        counts_padding, draw_strides = _counts_padding(reduction, windows), (0, 0)
        if kind.draws:
            if (cells := count_cells(frame.axes)) > LARGEST_STOCHASTIC_WINDOW:
                raise ValueError(f"kernel_size gives windows of {cells} cells; stochastic_pool takes at most 2**20")
            reduction = reduction._replace(locates=True)
            draw_strides = _draw_strides(frame.layout, frame.shape, frame.order) or (frame.inner, 1)
        masked = bool(given & Given.MASKED) or kind is ENOUGH.kind
        self.marks_holes = masked or kind.derives_first
        fills = masked and (reduction.averages or given & (Given.NODATA | Given.EMPTY | Given.MIN_COUNT))
        divisor = 1 if frame.is_empty else _divisor(reduction, frame.axes, counts_padding, masked)
        self.lane = "" if frame.is_empty else _forward_lane(reduction, frame, source, target, divisor, given)
        self.engine = frame.engine(
            self.lane,
            source,
            target,
            _rule(reduction, frame.axes),
            "wide_mean" if self.lane == "int64" and reduction.averages else kind.formula,
            False,
            masked,
            kind.derives_first or bool(fills and not reduction.locates and kind is not ENOUGH.kind),
            reduction.averages,
            counts_padding,
            divisor * reduction.averages,
            reduction.p,
            draw_strides,
            reduction.care,
            frame.engine_borders(source),
            reduction.areas,
            reduction.ddof,
            reduction.takes_root,
            reduction.gives_taps,
        )
        self.may_fail = kind.positive or _takes_long(self.engine, self.target.size)
        self.region, self.parts, stagings = None, None, self.engine.stagings if self.engine else 0
        if frame.borders and any(axis.wanted for axis in frame.axes):
            self.region = [axis.wanted or (0, axis.windows) for axis in frame.axes]
        elif frame.borders and not (reduction.locates or kind.derives_first) and stagings:
            self.parts = split_off_borders(frame, counts_padding)
        if stagings > MOST_STAGINGS and frame.inner > 1 and not (self.region or self.parts or reduction.locates):
            self.parts = [(windows, cut, cut) for cut in frame.channels()]

    def holes(self, validity: Validity) -> Holes | None:
        """Return what stands in the result for windows with too few valid cells, if the kernels do not know."""
        reduction, dtype = self.reduction, self.target.dtype
        if reduction.kind is ENOUGH.kind:
            return holes_of(dtype, False, False, None, 0, validity.min_count)
        if not self.marks_holes and validity.empty is None and validity.min_count == 1:
            return None
        has_nan = reduction.averages or reduction.kind.derives_first
        fallback = extreme_value(reduction, dtype) if validity.min_count > 1 and not has_nan else None
        empty = fallback if validity.empty is None and validity.hole is None else validity.empty
        return holes_of(dtype, has_nan, reduction.averages, validity.hole, empty, validity.min_count)


@lru_cache(maxsize=CACHED_PLANS)
def forward_plan(
    reduction: Reduction, windows: Windows, layout: Any, shape: Shape, strides: Shape, dtype: DType, given: int
) -> ForwardPlan:
    """Return the plan of a forward call."""
    windows, roles = arrange(windows, layout, shape)
    ordered = reduction.locates or reduction.kind.draws or has_unequal_constants(windows)
    order = memory_order(shape, strides, roles.spatial, ordered)
    if reduction.kind.draws and not _draw_strides(roles, shape, order):
        order = gathered_order(len(shape), roles.spatial)
    frame, kind = Frame(windows, roles, shape, order), reduction.kind
    # Indices would count the cells of a pixel too, and taller windows would need float64.
    if not (reduction.locates or kind.draws or kind.planner) and frame.axes[2].kernel <= MOST_ROWS_IN_TURN:
        frame.turn_upright()
    return (kind.planner or ForwardPlan)(reduction, windows, frame, dtype, given)


class BackwardPlan:
    """How to carry gradients of one type back to arrays of one shape and memory order.

    `forward` is the forward pass that has to be run again first, if any. Where no cell gets two gradients,
    `mover` carries half floats as their bits, after `divider` has divided those of an average.
    """

    def __init__(
        self, reduction: Reduction, windows: Windows, frame: Frame, x_type: DType | None, grad_type: DType, given: int
    ) -> None:
        source = element_type("grad", grad_type)
        target = reduction.dtype or float_type(source)
        self.frame, self.gradient, self.target = frame, frame.pooled_form(source), frame.cells_form(target)
        self.x = frame.cells_form(element_type("x", x_type)) if x_type is not None else None
        self.indices, self.totals, self.takes_views = self.gradient.with_type(INT64), False, False
        self.forward: ForwardPlan | None = None
        self.engine: Any = None
        self.mover = self.divider = None
        self.may_fail, self.redoes_tiles = False, False
        given &= Given.MASKED | Given.EXTREME_WEIGHTS
        if frame.is_empty:
            return
        if source == target and source.itemsize == 2 and not (self.x or given or frame.borders):
            self._plan_moves(reduction, _counts_padding(reduction, windows))
        if reduction.kind.selects:
            self._plan_scatter(reduction, windows, given)
        else:
            self._plan_sums(reduction, windows, given)

    @cached_property
    def taps(self) -> Form:
        """The form of the winners' taps."""
        return self.gradient.with_type(tap_type(self.frame.axes))

    def _plan_scatter(self, reduction: Reduction, windows: Windows, given: int) -> None:
        frame, source, target = self.frame, self.gradient.dtype, self.target.dtype
        # A border repeats a cell, so that the windows around each of its copies hold it too.
        copies = prod([1 - (axis.stored - axis.length) // axis.extent for axis in frame.borders or ()])
        is_crowded = reduction.is_crowded or count_holders(frame.axes) * copies > MOST_FLOAT32_TERMS
        lane = "float64" if target == FLOAT64 or is_crowded else "float32"
        if self.x:
            # A search needs to know which cells are invalid, but fills no holes.
            self.forward = ForwardPlan(reduction._replace(locates=True), windows, frame, self.x.dtype, given)
        if self.forward is None or self.forward.lane != lane or frame.borders:
            self.engine = frame.engine(lane, source, target, "sum", axes=[axis.padded() for axis in frame.axes])
        self.may_fail = _takes_long(self.forward and self.forward.engine, self.target.size)

    def _plan_sums(self, reduction: Reduction, windows: Windows, given: int) -> None:
        frame, kind, source, target = self.frame, reduction.kind, self.gradient.dtype, self.target.dtype
        x_type, masked = self.x.dtype if self.x else target, bool(given & Given.MASKED)
        is_wide = FLOAT64 in (target, float_type(x_type)) or _needs_float64(reduction, frame.axes, given)
        counts_padding = _counts_padding(reduction, windows)
        self.totals = kind.positive or (masked and reduction.averages and not reduction.divisor)
        if self.totals or not (kind.linear or kind.derives_first):
            again = reduction._replace(dtype=FLOAT64 if is_wide else FLOAT32)
            self.forward = ForwardPlan(again, windows, frame, x_type, given & ~Given.NODATA | Given.MASK * masked)
        self.engine = frame.engine(
            "float64" if is_wide else "float32",
            source,
            target,
            "sum",
            kind.formula,
            backward=True,
            masked=masked,
            averages=reduction.averages,
            counts_padding=counts_padding,
            divisor=_divisor(reduction, frame.axes, counts_padding, masked) * reduction.averages,
            p=reduction.p,
            care=reduction.care,
            # If no cell is read, neither is a constant.
            borders=frame.engine_borders(x_type if self.x else FLOAT64),
            areas=reduction.areas,
        )
        self.may_fail = kind.positive or _takes_long(self.engine, self.target.size)
        self.takes_views = not (self.mover or frame.borders)
        # The forward results are kept whole only where they are few.
        self.redoes_tiles = self.gradient.size > 2**14 and self.engine.can_redo_forward

    def _plan_moves(self, reduction: Reduction, counts_padding: bool) -> None:
        half, size = self.gradient.dtype, self.gradient.size
        if count_holders(self.frame.axes) > 1 or reduction.areas or self.frame.axes[2].longest:
            return
        divisor = _divisor(reduction, self.frame.axes, counts_padding, False)
        if divisor > 1 and size <= MOST_DIVIDED_FIRST:
            self.divider = _kernels.load("window", "float32").Engine(
                1, [UNIT] * 3, size, half, half, "sum", divisor=divisor
            )
        if divisor == 1 or self.divider:
            self.mover = self.frame.engine("uint16", BITS, BITS, "sum", backward=reduction.kind.linear)


@lru_cache(maxsize=CACHED_PLANS)
def backward_plan(
    reduction: Reduction,
    windows: Windows,
    layout: Any,
    shape: Shape,
    model_shape: Shape,
    model_strides: Shape,
    model_type: DType,
    reads_x: bool,
    grad_type: DType,
    given: int,
) -> BackwardPlan:
    """Return the plan of a backward call, in the memory order of a model: x, or `grad` if its shape is given."""
    windows, roles = arrange(windows, layout, shape)
    order = gathered_order(len(shape), roles.spatial)
    if len(model_shape) == len(shape):
        # The model's strides along spatial axes that it has pooled to one cell say nothing.
        lengths = tuple(
            [length if axis not in roles.spatial else model_shape[axis] for axis, length in enumerate(shape)]
        )
        ordered = reduction.kind.selects or has_unequal_constants(windows)
        order = memory_order(lengths, model_strides, roles.spatial, ordered)
    frame = Frame(windows, roles, shape, order)
    return BackwardPlan(reduction, windows, frame, model_type if reads_x else None, grad_type, given)
