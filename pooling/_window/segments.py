"""Pooling between given offsets: packed sequences, the nodes of graphs, the months of a daily series."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pooling._core.arrays import (
    INT64,
    Array,
    ArrayOrShape,
    Form,
    Shape,
    array_or_shape,
    as_array,
    as_masked,
    deliver,
    element_type,
    float_type,
)
from pooling._core.checks import choice, integer
from pooling._core.layout import axes_or_layout
from pooling._core.validity import Validity
from pooling._window import general
from pooling._window.geometry import Axis, Windows, fixed
from pooling._window.reduction import AVG, MAX, MIN, SUM, Reduction, variance
from pooling._windows import pool, spread

type Name = Literal["avg", "sum", "max", "min", "var", "std"]
_REDUCTIONS = {"avg": AVG, "sum": SUM, "max": MAX, "min": MIN, "var": variance(0, False), "std": variance(0, True)}
_NO_GAPS = Validity()


def _reduction(name: Any, weights: Any) -> Reduction:
    reduction = _REDUCTIONS[choice("reduction", name, _REDUCTIONS)]
    if weights is not None and reduction.kind.selects:
        raise ValueError(f"reduction={name!r} takes no weights; pass mask=weights > 0 to leave cells out")
    return reduction


class _Segments:
    """Checked offsets along one axis of an array."""

    def __init__(self, offsets: Any, shape: Shape, axis: Any) -> None:
        if not shape:
            raise ValueError("x has no axis to cut into segments")
        self.axis = integer("axis", axis, -len(shape), len(shape) - 1) % len(shape)
        given, length = as_array("offsets", offsets), shape[self.axis]
        if given.ndim != 1 or not given.size:
            raise ValueError(
                f"offsets has shape {given.shape}; give the start of each segment, and the end of the last"
            )
        if given.dtype.kind not in "iu":
            raise TypeError(f"offsets has dtype {given.dtype}; convert it to integers")
        # This is a copy, since the kernels rely on what is checked here.
        self.edges = edges = given.astype(INT64)
        self.lengths = edges[1:] - edges[:-1]
        self.shortest = int(self.lengths.min(initial=1))
        most = int(self.lengths.max(initial=1))
        if self.shortest < 0 or most > max(length, 1) or not 0 <= edges[0] <= edges[-1] <= length:
            at = np.argmax((edges < 0) | (edges > length) | np.append(False, self.lengths < 0))
            raise ValueError(
                f"offsets[{at}] is {given[at]}; offsets must never decrease, and must lie from 0 to {length}"
            )
        self.shape = (*shape[: self.axis], len(self.lengths), *shape[self.axis + 1 :])
        # The bound is rounded up, so that batches of other offsets can use the same plan.
        longest = 1 << (most - 1).bit_length()
        self.windows: Windows = fixed([Axis(length or 1, len(self.lengths), 0, longest=longest)])
        self.layout = axes_or_layout(self.axis, None)

    def call(self, run: Callable[..., Any], reduction: Reduction, array: Array, *rest: Any, **options: Any) -> Any:
        """Make a plain forward or backward call, with the edges added to its `validity`."""
        if "validity" in options or len(rest) < 3:
            options["validity"] = (options.get("validity") or _NO_GAPS)._replace(edges=self.edges)
        else:
            rest = (*rest[:2], (rest[2] or _NO_GAPS)._replace(edges=self.edges), *rest[3:])
        return run(reduction, array, *rest, **options)


def segment_pool(
    x: ArrayLike,
    offsets: ArrayLike,
    reduction: Name = "avg",
    *,
    axis: int = 0,
    mask: ArrayLike | None = None,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    empty: complex | None = None,
    out: Array | None = None,
) -> Array:
    """Reduce each segment ``offsets[i]:offsets[i + 1]`` of one axis.

    An empty segment counts as fully masked: its mean and variance are NaN, its sum is 0, and its maximum -inf.

    Parameters
    ----------
    offsets : array_like of int
        The start of each segment, and then the end of the last. They never decrease. Cells before the first and after
        the last belong to no segment.
    reduction : {"avg", "sum", "max", "min", "var", "std"}
        What each segment gives. Variances divide by the number of cells.
    axis : int
        The axis that is cut into segments.

    Returns
    -------
    ndarray
        Like `x`, with the segments along `axis`, in the type that the sliding operator of that name gives.

    Examples
    --------
    >>> pooling.segment_pool([-4, -2, -9, 30], [0, 2, 2, 3])
    array([-3., nan, -9.])
    """
    cells = as_array("x", x) if (masked := as_masked("x", x)) is None else masked
    how, segments = _reduction(reduction, weights), _Segments(offsets, cells.shape, axis)
    if not cells.shape[segments.axis]:
        # The kernels need one cell, which no segment holds.
        shape = (*cells.shape[: segments.axis], 1, *cells.shape[segments.axis + 1 :])
        cells, mask, weights = np.zeros_like(cells, shape=shape), None, None if weights is None else np.ones(1)
    arguments = how, cells, segments.windows, segments.layout
    if masked is mask is nodata is weights is empty is None and cells.dtype.kind != "c":
        result = pool(*arguments, Validity(edges=segments.edges), out)
    else:
        result = general.forward(partial(segments.call, pool), *arguments, out, mask, nodata, 1, empty, weights)
    if segments.shortest == 0 and (empty is not None or (how.averages and nodata is None)):
        np.asarray(result)[(slice(None),) * segments.axis + (segments.lengths == 0,)] = (
            np.nan if empty is None else empty
        )
    return result


def segment_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    offsets: ArrayLike,
    reduction: Name = "avg",
    *,
    axis: int = 0,
    mask: ArrayLike | None = None,
    nodata: complex | None = None,
    weights: ArrayLike | None = None,
    empty: complex | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`segment_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input. For a sum or an average without `nodata`, its shape will do.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.segment_pool_backward([2.0, 5.0], (4,), [0, 2, 3])
    array([1., 1., 5., 0.])
    """
    shape = array_or_shape("x", x)[1] if (masked := as_masked("x", x)) is None else masked.shape
    how, segments = _reduction(reduction, weights), _Segments(offsets, shape, axis)
    if not (shape[segments.axis] and len(segments.lengths)):
        grad = as_array("grad", grad)
        Form(segments.shape, grad.dtype).check("grad", grad, "the shape of the forward result")
        form = Form(shape, float_type(element_type("grad", grad.dtype)))
        if out is not None:
            form.accepts(out)
        return deliver(form.zeros(), out)
    runs = partial(segments.call, pool), partial(segments.call, spread)
    return general.backward(
        *runs, how, grad, x, segments.windows, segments.layout, out, mask, nodata, 1, empty, weights, None
    )
