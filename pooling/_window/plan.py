"""Plans: all that a window call needs beyond its data, checked once and cached."""

from functools import lru_cache
from math import prod
from typing import Any, Literal

import numpy as np

from pooling import _kernels
from pooling._core.arrays import FLOAT32, FLOAT64, INT64, Array, DType, Form, Shape, element_type, float_type
from pooling._core.layout import Layout, memory_order, parse_layout
from pooling._window.geometry import Axis, Windows, drops_axes, pads_by_number, resolve
from pooling._window.reduction import RESCALED, SELECTING, Reduction, lane_type, result_type

CACHED_PLANS = 512
LARGEST_STOCHASTIC_WINDOW = 2**20
MOST_DIVIDED_FIRST = 2**18  # gradients; their copy counts as scratch
MOST_FLOAT32_TERMS = 169  # A float32 sum of this many terms of one sign is within 1e-5.
BITS = np.dtype(np.uint16)
_UNIT = Axis(1, 1, 1)
_RULES = {"lp": "sum", "weighted": "moments", "stochastic": "sample"}


class Frame:
    """Windows on an array, seen as the kernels see it: (outer, D, H, W, inner) in memory order."""

    def __init__(self, windows: Windows, layout: Layout, shape: Shape, order: tuple[int, ...] | None) -> None:
        spatial = layout.spatial
        axes, pooled_shape = resolve(windows, shape, spatial)
        self.layout, self.shape, self.order, self.given_axes = layout, shape, order, tuple(axes)
        self.pooled_shape, self.pooled_order = pooled_shape, order
        first = spatial.start
        if order:
            first = min(map(order.index, spatial))
            axes = [axes[axis - spatial.start] for axis in order if axis in spatial]
            shape = tuple([shape[axis] for axis in order])
        self.outer, self.inner = prod(shape[:first]), prod(shape[first + len(axes) :])
        self.cells = prod(shape[first : first + len(axes)])
        self.axes = _simplified(axes, self.cells)
        if drops_axes(windows):
            self.pooled_shape = pooled_shape[: spatial.start] + pooled_shape[spatial.stop :]
            if order:
                kept = [axis for axis in order if axis not in spatial]
                self.pooled_order = tuple(sorted(kept).index(axis) for axis in kept)

    def cells_form(self, dtype: DType) -> Form:
        """Return the form of an array like the input."""
        return Form(self.shape, dtype, self.order)

    def pooled_form(self, dtype: DType) -> Form:
        """Return the form of an array like the result."""
        return Form(self.pooled_shape, dtype, self.pooled_order)

    def fill_empty_windows(self, result: Array, value: Any) -> None:
        """Give a value to the windows that lie wholly in the padding."""
        for number, axis in zip(self.layout.spatial, self.given_axes, strict=True):
            if axis.before or axis.overhang or axis.after:
                result[(slice(None),) * number + (axis.empty_windows(),)] = value

    def engine(self, lane: str, source: DType, target: DType, *options: Any, **named: Any) -> Any:
        """Return the compiled schedule, or None if there is nothing to compute."""
        if not self.outer * self.inner:
            return None
        return _kernels.load("window", lane).Engine(
            self.outer, self.axes, self.inner, source, target, *options, **named
        )


def _simplified(axes: list[Axis], cells: int) -> list[Axis]:
    """Return three axes for the same windows; one window over everything is a single long axis."""
    whole = True
    for number, axis in enumerate(axes):
        if axis.windows > 1:
            whole = False
        elif axis.kernel:
            whole = whole and axis.kernel == axis.length and axis.dilation == 1 and axis.before == 0
            # A lone window has no stride, and backward is quickest where windows do not overlap.
            axes[number] = Axis(axis.length, 1, axis.kernel, axis.extent, *axis[4:])
    if whole:
        return [_UNIT, _UNIT, Axis(cells, 1, cells, cells)]
    return [_UNIT] * (3 - len(axes)) + axes


def _most_holders(axes: list[Axis]) -> int:
    """Bound the windows that hold one cell."""
    return prod(
        min(axis.windows, axis.kernel, -(-axis.extent // axis.stride))
        if axis.kernel
        else min(axis.windows, axis.windows // axis.length + 2)
        for axis in axes
    )


def _takes_long(engine: Any, results: int) -> bool:
    """Tell whether a call is so slow that Ctrl-C must stop it, and its results so few that a copy costs nothing."""
    return engine is not None and engine.work > max(1e8, 32 * results)


def window_cells(axes: list[Axis]) -> int:
    """Bound the cells of the data in one window."""
    cells = 1
    for length, windows, kernel, *_ in axes:
        cells *= min(kernel or length // windows + 2, length)
    return cells


def _largest_position(axes: list[Axis]) -> int:
    """Bound the flat positions, padding included, that kernels count in their lane type."""
    position = 0
    for axis in axes:
        position = position * axis.length + axis.length + axis.before + axis.after + axis.stride - 2
    if position >= 2**53:
        raise ValueError("with its padding, a plane exceeds the 2**53 cells that indices can count; use less padding")
    return position


def _needs_float64(reduction: Reduction, axes: list[Axis], cells: int) -> bool:
    if reduction.care == RESCALED:
        return True
    if reduction.name in SELECTING:
        long_draw = reduction.name == "stochastic" and cells > 2**10
        return (reduction.locates and _largest_position(axes) >= 2**24) or long_draw
    # Tall overlapping windows add their rows one by one, and a root magnifies an error by 1 / p.
    depth, height, _ = axes
    in_a_row = min(depth.kernel, depth.length) * (depth.windows > 1) + min(height.kernel, height.length) * (
        height.windows > 1
    )
    return (
        in_a_row > 128 and (depth.kernel > depth.stride or height.kernel > height.stride)
    ) or not 0.25 <= reduction.p < 2**12


def _shared_divisor(reduction: Reduction, axes: list[Axis], counts_padding: bool) -> int:
    """Return the divisor if it is plain that every window has the same one, or else 0."""
    if reduction.divisor or not reduction.averages:
        return reduction.divisor or 1
    for axis in axes:
        padding = axis.before + axis.after if counts_padding else 0
        if (axis.before and not counts_padding) or (
            axis.windows - 1
        ) * axis.stride + axis.extent > axis.length + padding:
            return 0
    return prod([axis.kernel for axis in axes])


def _counts_padding(reduction: Reduction, windows: Windows) -> bool:
    return pads_by_number(windows) if reduction.count_include_pad is None else reduction.count_include_pad


def _draw_strides(layout: Layout, shape: Shape, order: tuple[int, ...] | None) -> tuple[int, int] | None:
    """Return the steps of outer and inner in a numbering of planes that has the channel last, if it has such steps."""
    axes = [axis for axis in order or range(len(shape)) if shape[axis] > 1 or axis in layout.spatial]
    first = min(map(axes.index, layout.spatial))
    outer, inner = axes[:first], axes[first + len(layout.spatial) :]
    numbered = sorted(outer + inner, key=lambda axis: (axis == layout.channel, axis))
    if numbered == outer + inner:
        return prod([shape[axis] for axis in inner]), 1
    return (1, prod([shape[axis] for axis in outer])) if numbered == inner + outer else None


class ForwardPlan:
    """How to pool arrays of one shape, memory order and type."""

    __slots__ = ("engine", "frame", "indices", "lane", "may_fail", "source", "target")

    def __init__(
        self,
        reduction: Reduction,
        windows: Windows,
        frame: Frame,
        dtype: DType,
        masked: bool,
        fills: bool = False,
        has_empty: bool = False,
    ) -> None:
        name, source = reduction.name, element_type("x", dtype)
        target = result_type(reduction, source)
        self.frame, self.source, self.target = frame, frame.cells_form(source), frame.pooled_form(target)
        self.indices = self.target.with_type(INT64) if reduction.locates else None
        cells, counts_padding, draw_strides = window_cells(frame.axes), _counts_padding(reduction, windows), (0, 0)
        if name == "stochastic":
            if cells > LARGEST_STOCHASTIC_WINDOW:
                raise ValueError(f"kernel_size gives windows of {cells} cells; stochastic_pool takes at most 2**20")
            reduction = reduction._replace(locates=True)
            draw_strides = _draw_strides(frame.layout, frame.shape, frame.order) or (frame.inner, 1)
        divisor = _shared_divisor(reduction, frame.axes, counts_padding) if source.kind in "bu" and not masked else 0
        self.lane = lane_type(
            reduction, source, target, cells, _needs_float64(reduction, frame.axes, cells), divisor, masked
        )
        if masked and has_empty and name == "sum" and not reduction.averages and target.kind in "iu":
            self.lane = "int64"  # No narrower lane holds every value that `empty` may have.
        wide_mean = self.lane == "int64" and reduction.averages
        self.engine = frame.engine(
            self.lane,
            source,
            target,
            _RULES.get(name) or ("arg" + name if reduction.locates else name),
            name if name in ("lp", "weighted") else "wide_mean" if wide_mean else "plain",
            False,
            masked,
            not reduction.locates and (fills or (masked and reduction.averages)),
            reduction.averages,
            counts_padding,
            reduction.divisor,
            reduction.p,
            draw_strides,
            reduction.care,
        )
        self.may_fail = name in ("weighted", "stochastic") or _takes_long(self.engine, self.target.size)


@lru_cache(maxsize=CACHED_PLANS)
def forward_plan(
    reduction: Reduction,
    windows: Windows,
    layout: str | None,
    shape: Shape,
    strides: Shape,
    dtype: DType,
    masked: bool,
    fills: bool,
    has_empty: bool,
) -> ForwardPlan:
    """Return the plan of a forward call."""
    roles, draws = parse_layout(layout, shape), reduction.name == "stochastic"
    order = memory_order(shape, strides, dtype.itemsize, roles.spatial, reduction.locates or draws)
    if draws and not _draw_strides(roles, shape, order):
        order = None
    return ForwardPlan(reduction, windows, Frame(windows, roles, shape, order), dtype, masked, fills, has_empty)


def _overlaps(axis: Axis) -> bool:
    return axis.windows > 1 and (axis.extent > axis.stride or not axis.kernel)


class BackwardPlan:
    """How to carry gradients of one type back to arrays of one shape and memory order.

    `forward` is the forward pass that has to be run again first, if any. Where no cell gets two gradients,
    `mover` carries half floats as their bits, after `divider` has divided those of an average.
    """

    __slots__ = (
        "divider",
        "engine",
        "forward",
        "frame",
        "gradient",
        "indices",
        "may_fail",
        "mover",
        "redoes_tiles",
        "target",
        "totals",
        "x",
    )

    def __init__(
        self,
        reduction: Reduction,
        windows: Windows,
        frame: Frame,
        x_type: DType | None,
        gradient_type: DType,
        masked: bool,
    ) -> None:
        source = element_type("grad", gradient_type)
        target = float_type(source)
        self.frame, self.gradient, self.target = frame, frame.pooled_form(source), frame.cells_form(target)
        self.x = frame.cells_form(element_type("x", x_type)) if x_type is not None else None
        self.indices, self.totals = self.gradient.with_type(INT64), False
        self.forward: ForwardPlan | None = None
        lane = "float64" if target == FLOAT64 else "float32"
        self.mover = self.divider = None
        if source == target and source.itemsize == 2 and not (self.x or masked or any(map(_overlaps, frame.axes))):
            self._plan_moves(reduction, _counts_padding(reduction, windows))
        if reduction.name in SELECTING:
            self.engine: Any = None
            lane = "float64" if _most_holders(frame.axes) > MOST_FLOAT32_TERMS else lane
            if x_type is not None:
                self.forward = ForwardPlan(reduction._replace(locates=True), windows, frame, x_type, masked)
            if self.forward is None or self.forward.lane != lane:
                self.engine = frame.engine(lane, source, target, "sum")
            self.may_fail = _takes_long(self.forward and self.forward.engine, self.target.size)
            return
        if _needs_float64(reduction, frame.axes, 0) or (self.x and float_type(self.x.dtype) == FLOAT64):
            lane = "float64"
        self.totals = reduction.name == "weighted" or (masked and reduction.averages and not reduction.divisor)
        if self.totals or reduction.name == "lp":
            again = reduction._replace(dtype=FLOAT64 if lane == "float64" else FLOAT32)
            self.forward = ForwardPlan(again, windows, frame, target if x_type is None else x_type, masked)
        self.engine = frame.engine(
            lane,
            source,
            target,
            "sum",
            "plain" if reduction.name == "sum" else reduction.name,
            backward=True,
            masked=masked,
            averages=reduction.averages,
            counts_padding=_counts_padding(reduction, windows),
            divisor=reduction.divisor,
            p=reduction.p,
            care=reduction.care,
        )
        self.may_fail = reduction.name == "weighted" or _takes_long(self.engine, self.target.size)
        # The forward results are kept whole only where they are few.
        self.redoes_tiles = self.gradient.size > 2**14 and self.engine.can_redo_forward

    def _plan_moves(self, reduction: Reduction, counts_padding: bool) -> None:
        half, size = self.gradient.dtype, self.gradient.size
        divisor = _shared_divisor(reduction, self.frame.axes, counts_padding)
        if divisor > 1 and 0 < size <= MOST_DIVIDED_FIRST:
            self.divider = _kernels.load("window", "float32").Engine(
                1, [_UNIT] * 3, size, half, half, "sum", divisor=divisor
            )
        if divisor == 1 or self.divider:
            self.mover = self.frame.engine("uint16", BITS, BITS, "sum", backward=reduction.name == "sum")


@lru_cache(maxsize=CACHED_PLANS)
def backward_plan(
    reduction: Reduction,
    windows: Windows,
    layout: str | None,
    shape: Shape,
    model_shape: Shape | Literal[False],
    model_strides: Shape,
    model_type: DType,
    reads_x: bool,
    gradient_type: DType,
    masked: bool,
) -> BackwardPlan:
    """Return the plan of a backward call, in the memory order of a model: x, or `grad` if its shape is given."""
    roles, model = parse_layout(layout, shape), shape if model_shape is False else model_shape
    order = None
    if len(model) == len(shape):
        order = memory_order(model, model_strides, model_type.itemsize, roles.spatial, reduction.name in SELECTING)
    frame = Frame(windows, roles, shape, order)
    return BackwardPlan(reduction, windows, frame, model_type if reads_x else None, gradient_type, masked)
