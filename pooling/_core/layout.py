"""The roles of an array's axes, and the order in which they lie in memory."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from pooling._core.checks import frozen

_ALIASES = {"C01B": "CHWN", "BC01": "NCHW", "B01C": "NHWC"}
_LIKELY = {
    1: "'L'",
    2: "'HW' for an image, or 'CL' or 'LC' for a signal",
    3: "'CHW' or 'HWC' for an image, 'NCL' or 'NLC' for sequences, or 'DHW' for a volume",
    4: "'NCHW', 'NHWC' or 'c01b' for images, or 'CDHW' for a volume",
    5: "'NCDHW' or 'NDHWC'",
}


class Axes(tuple[int, ...]):
    """The numbers that a caller gave as ``axes=``. They go wherever a layout string does."""

    __slots__ = ()


class Layout(NamedTuple):
    """The roles of an array's axes."""

    spatial: tuple[int, ...]  # Sizes are given in this order.
    batch: int | None
    channel: int | None
    name: str | Axes


_same_axes = lru_cache(maxsize=64)(Axes)  # Recent plans are found by the identity of their arguments.


def axes_or_layout(axes: Any, layout: Any) -> str | Axes | None:
    """Return whichever of the two arguments was given, in a form that can be a cache key."""
    if axes is None:
        if layout is None or isinstance(layout, Axes):
            return layout
        if isinstance(layout, str):
            return str(layout)
        raise TypeError(f"layout must be a string such as 'NCHW', got {layout!r}; numbers of axes go in axes=")
    if layout is not None:
        raise ValueError(f"layout={layout!r} and axes={axes!r} both name the axes to pool; leave out one of them")
    numbers = frozen("axes", axes, 1)
    if type(numbers) is tuple and tuple in map(type, numbers):
        raise TypeError(f"axes must be an integer or a flat sequence of integers, got {axes!r}")
    return _same_axes(numbers if type(numbers) is tuple else (numbers,))


def parse_layout(layout: Any, shape: Sequence[int]) -> Layout:
    """Return the roles that a layout string, `Axes` or None gives to the axes of an array."""
    layout = axes_or_layout(None, layout)
    if layout is None:
        if len(shape) == 4 and shape[3] in (3, 4) and shape[1] >= 32 and shape[2] >= 32:
            raise ValueError(
                f"an array of shape {tuple(shape)} looks like pictures with colours last, but no layout is given; "
                "pass layout='NHWC', or layout='NCHW' if its last two axes really are height and width"
            )
        layout = {1: "L", 2: "HW"}.get(len(shape), "NCHW")
    return _number(layout, len(shape)) if isinstance(layout, Axes) else _parse(layout, len(shape))


@lru_cache(maxsize=256)
def _number(axes: Axes, ndim: int) -> Layout:
    if not all(-ndim <= axis < ndim for axis in axes):
        raise ValueError(f"axes={tuple(axes)} does not fit an array of {ndim} axes; use {-ndim} to {ndim - 1}")
    spatial = tuple(axis % ndim for axis in axes)
    if not 1 <= len(spatial) == len(set(spatial)) <= 3:
        raise ValueError(f"axes={tuple(axes)} must name one to three different axes")
    return Layout(spatial, None, None, axes)


@lru_cache(maxsize=256)
def _parse(layout: str, ndim: int) -> Layout:
    names = _ALIASES.get(layout.upper(), layout.upper())
    named = names.removeprefix("...")
    spatial = [axis for axis, name in enumerate(named) if name in "DHWL"]
    if not set(named) <= set("NCDHWL") or len(set(named)) < len(named) or not 1 <= len(spatial) <= 3:
        raise ValueError(
            f"layout={layout!r} is not a layout; name each axis once, with N, C and one to three of D, H, W, L, "
            "as in 'NCHW', 'HWC', 'c01b' or '...HW'"
        )
    if "L" in named and len(spatial) > 1:
        raise ValueError(
            f"layout={layout!r} would pool {len(spatial)} axes, since D, H and W are spatial like L; "
            "name an embedding or feature axis C, as in 'NLC', and use D, H and W for images and volumes"
        )
    if spatial[-1] - spatial[0] >= len(spatial):
        raise ValueError(f"layout={layout!r} separates its spatial axes; give their numbers as axes= instead")
    leading = ndim - len(named)
    if leading < 0 or (leading and named == names):
        likely = _LIKELY.get(ndim, "'...HW' or '...DHW'" if ndim else "an array with at least one axis")
        raise ValueError(
            f"layout={layout!r} names {len(named)} axes, but the array has {ndim}; use layout={likely}"
            + ", or give the numbers of the axes to pool as axes=" * (ndim > 0)
        )
    return Layout(
        tuple(leading + axis for axis in spatial),
        leading + named.index("N") if "N" in named else None,
        leading + named.index("C") if "C" in named else None,
        layout,
    )


def span_of(order: Sequence[int], shape: Sequence[int], spatial: Sequence[int]) -> list[list[int]]:
    """Cut an order of axes into what lies before the spatial ones, each of them or what parts two, and the rest."""
    groups: list[list[int]] = [[]]
    for axis in order:
        if axis in spatial:
            groups += [[axis], []]
        elif shape[axis] != 1:
            groups[-1].append(axis)
    return [groups[0], *filter(None, groups[1:-1]), groups[-1]]


def gathered_order(ndim: int, spatial: Sequence[int]) -> tuple[int, ...] | None:
    """Return the order that differs least from C order and has the spatial axes side by side; None is C order."""
    last = max(spatial)
    if last - min(spatial) < len(spatial):
        return None
    return (*[axis for axis in range(last) if axis not in spatial], *sorted(spatial), *range(last + 1, ndim))


def memory_order(
    shape: tuple[int, ...], strides: tuple[int, ...], spatial: Sequence[int], ordered: bool
) -> tuple[int, ...] | None:
    """Return the axes from outermost to innermost as the kernels should see them, or None for C order.

    That is the array's own order if it has at most three axes from the first spatial one to the last. If `ordered`,
    as indices need, those must be just the spatial axes, in the array's order.
    """
    if strides[-1] > 0 and max(spatial) - min(spatial) < len(spatial) and sorted(strides) == [*strides[::-1]]:
        return None  # Most arrays are in C order, and each new shape passes here.
    order = list(range(len(shape)))
    long = [axis for axis in order if shape[axis] > 1]
    if all(strides[axis] for axis in long):
        by_stride = sorted(long, key=lambda axis: -abs(strides[axis]))
        inside = [axis for axis in by_stride if axis in spatial]
        if by_stride != long and inside:
            # Axes of one cell may lie anywhere, so they go where they part nothing.
            short = [axis for axis in order if shape[axis] <= 1]
            order = [*[axis for axis in short if axis not in spatial], *by_stride]
            places = [place for place, axis in enumerate(order) if axis in spatial]
            if inside == sorted(inside) and places[-1] - places[0] < len(places):
                order[places[0] : places[-1] + 1] = sorted(spatial)
            else:
                order[places[0] : places[0]] = [axis for axis in short if axis in spatial]
    middle = span_of(order, shape, spatial)[1:-1]
    if len(middle) > 3 or (ordered and middle != [[axis] for axis in sorted(spatial)]):
        return gathered_order(len(shape), spatial)
    return None if order == sorted(order) else tuple(order)
