"""Putting pooled values back where they came from."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pooling._core.arrays import (
    INT64,
    Array,
    ArrayOrShape,
    Shape,
    array_or_shape,
    as_array,
    bad_index,
    deliver,
    element_type,
    float_type,
    index_operand,
)
from pooling._core.checks import Sizes, frozen, integer, per_axis
from pooling._core.layout import Layout, axes_or_layout, gathered_order, memory_order, parse_layout
from pooling._window.frame import Frame
from pooling._window.geometry import adaptive
from pooling._window.plan import CACHED_PLANS

# Values are only moved, so any type of the right width can carry them.
_CARRIERS = {1: "uint8", 2: "uint16", 4: "float32", 8: "float64"}


@lru_cache(maxsize=CACHED_PLANS)
def _plan(
    shape: Shape, output_size: Any, layout: Layout, order: tuple[int, ...] | None, itemsize: int
) -> tuple[Frame, Any]:
    spatial = layout.spatial
    sizes = [integer("output_size", size, 1) for size in per_axis("output_size", output_size, len(spatial))]
    lengths = tuple([shape[axis] for axis in spatial])
    if 0 in lengths:
        raise ValueError(f"y has shape {shape}, with an empty spatial axis; only N and C may be empty")
    unpooled = tuple([sizes[spatial.index(axis)] if axis in spatial else size for axis, size in enumerate(shape)])
    frame = Frame(adaptive(lengths), layout, unpooled, order)
    carrier = np.dtype(_CARRIERS[itemsize])
    frame.cells_form(carrier)  # refuses an absurd size before a schedule is made for it
    return frame, frame.engine(carrier.name, carrier, carrier, "max")


def _find_plan(shape: Shape, output_size: Any, layout: Any, model: Array, itemsize: int) -> tuple[Frame, Any]:
    roles = parse_layout(layout, shape)
    order = gathered_order(len(shape), roles.spatial)
    if model.ndim == len(shape):
        lengths = tuple([model.shape[axis] if axis in roles.spatial else size for axis, size in enumerate(shape)])
        order = memory_order(lengths, model.strides, roles.spatial, True)
    return _plan(shape, frozen("output_size", output_size), roles, order, itemsize)


def max_unpool(
    y: ArrayLike,
    indices: ArrayLike,
    output_size: Sizes,
    *,
    layout: str | None = None,
    axes: Sizes | None = None,
    out: Array | None = None,
) -> Array:
    """Return zeros with each value of `y` placed at its index.

    Parameters
    ----------
    y : array_like
        The pooled values.
    indices : array_like of int
        Shaped like `y`, as :func:`max_pool` returns them. -1 is skipped; of equal indices the last wins.
    output_size : int or sequence of int
        The spatial shape of the array that was pooled.
    layout, out
        As in :func:`max_pool`.

    Returns
    -------
    ndarray
        Of the type and layout of `y`.

    Examples
    --------
    >>> pooling.max_unpool([10, 20], [1, 2], 4, layout="L")
    array([ 0, 10, 20,  0])
    """
    y = as_array("y", y)
    dtype = element_type("y", y.dtype)
    carrier = _CARRIERS[y.itemsize]
    frame, engine = _find_plan(y.shape, output_size, axes_or_layout(axes, layout), y, y.itemsize)
    y = frame.pooled_form(dtype).conform(y)
    indices = index_operand(indices, frame.pooled_form(INT64), "the shape of y")
    result = frame.cells_form(dtype).target(out, may_fail=True)
    if engine and engine.scatter(y.view(carrier), result.view(carrier), indices, overwrites=True):
        raise bad_index(indices, frame.cells)
    return deliver(result, out)


def max_unpool_backward(
    grad: ArrayLike,
    y: ArrayOrShape,
    indices: ArrayLike,
    output_size: Sizes,
    *,
    layout: str | None = None,
    axes: Sizes | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`max_unpool` with respect to `y`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    y : array_like or tuple of int
        The forward input, or its shape.
    indices, output_size, layout, out
        As in :func:`max_unpool`.

    Returns
    -------
    ndarray
        Shaped like `y`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.max_unpool_backward([1.0, 1.0, 1.0], (2,), [1, 1], 3, layout="L")
    array([0., 1.])
    """
    grad = as_array("grad", grad)
    dtype = float_type(element_type("grad", grad.dtype))
    carrier = _CARRIERS[dtype.itemsize]
    frame, engine = _find_plan(
        array_or_shape("y", y)[1], output_size, axes_or_layout(axes, layout), grad, dtype.itemsize
    )
    grad = frame.cells_form(dtype).operand("grad", grad, "the shape of the forward result")
    indices = index_operand(indices, frame.pooled_form(INT64), "the shape of y")
    result = frame.pooled_form(dtype).target(out, may_fail=True)
    if engine and engine.gather(grad.view(carrier), result.view(carrier), indices):
        raise bad_index(indices, frame.cells)
    return deliver(result, out)
