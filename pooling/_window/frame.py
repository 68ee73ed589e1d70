"""Windows on an array, seen as the kernels see it: (outer, D, H, W, inner) in memory order."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any

import numpy as np

import pooling._kernels as _kernels
from pooling._core.arrays import Array, DType, Form, Shape
from pooling._core.layout import Layout, span_of
from pooling._core.validity import element_of
from pooling._window.geometry import Axis, Windows, drops_axes, resolve

UNIT = Axis(1, 1, 1)
_WIDE_PIXEL = 64


class Frame:
    """The five axes of a call.

    Other axes that lie between two spatial ones in memory become one of D, H and W, with windows of one cell.
    """

    def __init__(self, windows: Windows, layout: Layout, shape: Shape, order: tuple[int, ...] | None) -> None:
        spatial = layout.spatial
        self.layout, self.shape, self.order, self.pooled_order = layout, shape, order, order
        self.given_axes, self.pooled_shape = resolve(windows, shape, spatial)
        outer, *middle, inner = span_of(order or range(len(shape)), shape, spatial)
        self.outer, self.inner = prod([shape[axis] for axis in outer]), prod([shape[axis] for axis in inner])
        self.cells = prod([shape[axis] for axis in spatial])
        axes = [
            self.given_axes[spatial.index(group[0])]
            if group[0] in spatial
            else Axis(length := prod([shape[axis] for axis in group]), length, 1)
            for group in middle
        ]
        self.is_empty = 0 in shape or 0 in self.pooled_shape
        self.borders = [UNIT] * (3 - len(axes)) + axes if any(axis.border is not None for axis in axes) else None
        self.axes = self.borders or _simplified(axes)
        if drops_axes(windows):
            kept = [axis for axis in order or range(len(shape)) if axis not in spatial]
            self.pooled_shape = tuple([self.pooled_shape[axis] for axis in sorted(kept)])
            self.pooled_order = order and tuple(sorted(kept).index(axis) for axis in kept)

    def turn_upright(self) -> None:
        """Make a lone axis of long overlapping windows H, and its wide pixels rows, since only H and D have scans."""
        *others, axis = self.axes
        if (
            others == [UNIT, UNIT]
            and self.inner >= _WIDE_PIXEL
            and axis.dilation == 1
            and axis.stride < axis.kernel // 8
        ):
            self.axes, self.inner = [UNIT, axis, Axis(self.inner, self.inner, 1)], 1
            self.borders = self.borders and self.axes

    def channels(self) -> Iterator[tuple[slice, ...]]:
        """Yield a cut of the array for each place along the axes that lie within the spatial ones in memory."""
        inner = span_of(self.order or range(len(self.shape)), self.shape, self.layout.spatial)[-1]
        places = [
            [slice(at, at + 1) for at in range(length)] if axis in inner else [slice(None)]
            for axis, length in enumerate(self.shape)
        ]
        return product(*places)

    def cells_form(self, dtype: DType) -> Form:
        """Return the form of an array like the input."""
        return Form(self.shape, dtype, self.order)

    def pooled_form(self, dtype: DType) -> Form:
        """Return the form of an array like the result."""
        return Form(self.pooled_shape, dtype, self.pooled_order)

    def fill_empty_windows(self, result: Array, value: Any) -> None:
        """Give a value to the windows that lie wholly in the padding."""
        for number, axis in zip(self.layout.spatial, self.given_axes, strict=True):
            for edge in axis.edges:
                result[(slice(None),) * number + (edge.start + np.flatnonzero(axis.count_cells(edge) == 0),)] = value

    def find_small_windows(self, least: int) -> Iterator[tuple[tuple[slice, ...], Array]]:
        """Yield each padded edge of the result, and which of its sliding windows have fewer than `least` cells."""
        axes, ndim = dict(zip(self.layout.spatial, self.given_axes, strict=True)), len(self.shape)
        for number, axis in axes.items():
            for edge in axis.edges:
                counts = [
                    each.count_cells(edge if other == number else range(each.windows))
                    .astype(float)
                    .reshape(-1, *[1] * (ndim - 1 - other))
                    for other, each in axes.items()
                ]
                yield (*[slice(None)] * number, slice(edge.start, edge.stop)), np.asarray(prod(counts)) < least

    def engine_borders(self, dtype: DType) -> list[tuple[Any, ...]] | None:
        """Return the borders as an engine takes them, for cells of some type."""
        if self.borders is None:
            return None
        rows = []
        for axis in self.borders:
            is_named = axis.border is None or isinstance(axis.border, str)
            constant = None if is_named else element_of("border", axis.border, dtype, "x")
            rows.append((axis.border if is_named else "constant", axis.stored, axis.origin, constant))
        return rows

    def engine(self, lane: str, source: DType, target: DType, *options: Any, **named: Any) -> Any:
        """Return the compiled plan of the fold engine, or None if there is nothing to compute."""
        if self.is_empty:
            return None
        axes = named.pop("axes", self.axes)
        return _kernels.load("window", lane).Engine(self.outer, axes, self.inner, source, target, *options, **named)

    def as_five_axes(self, array: Array) -> Array:
        """View a dense array of `cells_form`."""
        ordered = array.transpose(self.order) if self.order else array
        return np.reshape(ordered, (self.outer, *[axis.stored for axis in self.axes], self.inner), copy=False)


def _simplified(axes: list[Axis]) -> list[Axis]:
    """Return three axes for the same windows; one window over everything is a single long axis."""
    whole = True
    for number, axis in enumerate(axes):
        if axis.windows != 1 or axis.longest:
            whole = False
        elif axis.kernel:
            whole = whole and axis.kernel == axis.length and axis.dilation == 1 and axis.before == 0
            # A lone window has no stride, and backward is quickest where windows do not overlap.
            axes[number] = Axis(axis.length, 1, axis.kernel, axis.extent, *axis[4:])
    if whole:
        cells = prod([axis.length for axis in axes])
        return [UNIT, UNIT, Axis(cells, 1, cells, cells)]
    return [UNIT] * (3 - len(axes)) + axes
