"""Layout strings, and the order in which an array's axes lie in memory."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

_ALIASES = {"C01B": "CHWN", "BC01": "NCHW", "B01C": "NHWC"}
_LIKELY = {
    1: "'L'",
    2: "'HW' for an image, or 'CL' or 'LC' for a signal",
    3: "'CHW' or 'HWC' for an image, 'NCL' or 'NLC' for sequences, or 'DHW' for a volume",
    4: "'NCHW', 'NHWC' or 'c01b' for images, or 'CDHW' for a volume",
    5: "'NCDHW' or 'NDHWC'",
}


class Layout(NamedTuple):
    """The roles of an array's axes."""

    spatial: range
    batch: int | None
    channel: int | None
    name: str


def parse_layout(layout: Any, shape: Sequence[int]) -> Layout:
    """Return the roles that a layout string gives to the axes of an array."""
    if layout is None:
        if len(shape) == 4 and shape[3] in (3, 4) and shape[1] >= 32 and shape[2] >= 32:
            raise ValueError(
                f"an array of shape {tuple(shape)} looks like pictures with colours last, but no layout is given; "
                "pass layout='NHWC', or layout='NCHW' if its last two axes really are height and width"
            )
        layout = "NCHW"
    if not isinstance(layout, str):
        raise TypeError(f"layout must be a string such as 'NCHW', got {layout!r}")
    return _parse(str(layout), len(shape))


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
        raise ValueError(f"layout={layout!r} separates its spatial axes; transpose the array so that they are adjacent")
    leading = ndim - len(named)
    if leading < 0 or (leading and named == names):
        likely = _LIKELY.get(ndim, "'...HW' or '...DHW'" if ndim else "an array with at least one axis")
        raise ValueError(f"layout={layout!r} names {len(named)} axes, but the array has {ndim}; use layout={likely}")
    return Layout(
        range(leading + spatial[0], leading + spatial[-1] + 1),
        leading + named.index("N") if "N" in named else None,
        leading + named.index("C") if "C" in named else None,
        layout,
    )


def memory_order(
    shape: tuple[int, ...], strides: tuple[int, ...] | None, itemsize: int, spatial: range, ordered: bool
) -> tuple[int, ...] | None:
    """Return the axes from outermost to innermost, or None if C order is right or a copy is needed anyway.

    The kernels need the spatial axes adjacent, and, if `ordered`, in their own order.
    """
    if strides is None or strides == dense_strides(shape, itemsize, None):
        return None
    long = sorted((axis for axis, size in enumerate(shape) if size > 1), key=lambda axis: -strides[axis])
    step = itemsize
    for axis in reversed(long):
        if strides[axis] != step:
            return None
        step *= shape[axis]
    inside = [axis for axis in long if axis in spatial]
    if long == sorted(long) or not inside:
        return None
    first = long.index(inside[0])
    if long[first : first + len(inside)] != inside or (ordered and inside != sorted(inside)):
        return None
    block = list(spatial) if inside == sorted(inside) else [axis for axis in spatial if axis not in inside] + inside
    unit = [axis for axis, size in enumerate(shape) if size <= 1 and axis not in spatial]
    return (*unit, *long[:first], *block, *long[first + len(inside) :])


def dense_strides(shape: tuple[int, ...], itemsize: int, order: tuple[int, ...] | None) -> tuple[int, ...]:
    """Return the strides of a dense array whose axes lie in `order`."""
    strides = [0] * len(shape)
    for axis in reversed(order or range(len(shape))):
        strides[axis] = itemsize
        itemsize *= shape[axis] or 1
    return tuple(strides)
