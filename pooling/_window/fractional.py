"""Fractional max pooling (Graham, 2014), whose windows lie an uneven number of cells apart."""

from functools import lru_cache
from math import prod
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from pooling._core.arrays import (
    FLOAT64,
    INT64,
    Array,
    ArrayOrShape,
    DType,
    Form,
    Shape,
    array_or_shape,
    as_array,
    deliver,
)
from pooling._core.checks import Sizes, frozen, integer, per_axis
from pooling._core.layout import Layout, axes_or_layout, memory_order, parse_layout
from pooling._core.random import Rng, generator
from pooling._window.frame import Frame
from pooling._window.geometry import adaptive, resolve, sliding
from pooling._window.plan import CACHED_PLANS, MOST_FLOAT32_TERMS, ForwardPlan
from pooling._window.reduction import MAX, Reduction, selection
from pooling._windows import backward

_LARGEST_SAMPLE = 1024  # Samples outside 0 to 1 place windows too, and PyTorch's own tests use some.


def _sizes(shape: Shape, layout: Layout, kernel_size: Any, output_size: Any) -> tuple[list[int], list[int]]:
    """Return the kernel and the number of windows along each spatial axis."""
    axes = resolve(sliding(kernel_size, 1, 0, 1, "valid"), shape, layout.spatial)[0]
    counts = [integer("output_size", size, 1) for size in per_axis("output_size", output_size, len(axes))]
    for axis, count in zip(axes, counts, strict=True):
        if count > axis.windows:
            raise ValueError(
                f"output_size={output_size} is too large for kernel_size={kernel_size}: an axis of {axis.length} "
                f"cells has room for {axis.windows} windows"
            )
    return [axis.kernel for axis in axes], counts


@lru_cache(maxsize=CACHED_PLANS)
def _plan(
    reduction: Reduction, kernel_size: Any, output_size: Any, layout: Layout, shape: Shape, strides: Shape, dtype: DType
) -> tuple[ForwardPlan, Form]:
    """Return the plan for all windows at stride 1, and the form of those that are kept."""
    counts = dict(zip(layout.spatial, _sizes(shape, layout, kernel_size, output_size)[1], strict=True))
    windows, order = sliding(kernel_size, 1, 0, 1, "valid"), memory_order(shape, strides, layout.spatial, True)
    plan = ForwardPlan(reduction, windows, Frame(windows, layout, shape, order), dtype, 0)
    return plan, Form(tuple([counts.get(axis, size) for axis, size in enumerate(shape)]), plan.target.dtype, order)


def _samples(frame: Frame, rng: Any, samples: Any, real: Any) -> Array:
    """Return a row of samples for each plane in memory order, with one for each spatial axis in the array's order."""
    layout, rank = frame.layout, len(frame.layout.spatial)
    others = [axis for axis in range(len(frame.shape)) if axis not in layout.spatial]
    others.sort(key=lambda axis: axis == layout.channel)
    shape = (*[frame.shape[axis] for axis in others], rank)
    if samples is None:
        given = generator(rng).random(shape, np.float32)
    elif rng is not None:
        raise ValueError("rng and samples both place the windows; leave out one of them")
    else:
        given = as_array("samples", samples)
        if given.shape != shape and given.shape != (rank,):
            raise ValueError(f"samples has shape {given.shape}, but must be {shape}, or ({rank},) for all planes alike")
        if given.dtype.kind in "cOSU" or not (np.abs(given.astype(FLOAT64)) <= _LARGEST_SAMPLE).all():
            raise ValueError(
                f"samples must hold numbers from 0 to 1, or at most {_LARGEST_SAMPLE} in size, got {given!r:.80}"
            )
    in_memory = [others.index(axis) for axis in frame.order or range(len(frame.shape)) if axis in others]
    rows = np.broadcast_to(given.astype(real), shape).transpose(*in_memory, -1).reshape(-1, rank)
    return rows[:, ::-1] if rank == 2 else rows


def _starts(samples: Array, last: int, count: int) -> Array:
    """Place windows as PyTorch does, in the samples' type, since a last bit can move one."""
    real = samples.dtype.type
    step = real(last) / real(max(count - 1, 1))
    starts = ((np.arange(count, dtype=real) + samples[:, None]) * step).astype(INT64, "C")
    starts -= starts[:, :1].copy()
    starts[:, -1] = last
    return np.minimum(starts, last, out=starts)


class _Options(TypedDict, total=False):
    rng: Rng
    samples: ArrayLike | None
    layout: str | None
    axes: Sizes | None
    out: Array | None


@overload
def fractional_max_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    output_size: Sizes,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[_Options],
) -> Array: ...
@overload
def fractional_max_pool(
    x: ArrayLike, kernel_size: Sizes, output_size: Sizes, *, return_indices: Literal[True], **options: Unpack[_Options]
) -> tuple[Array, Array]: ...
@overload
def fractional_max_pool(
    x: ArrayLike, kernel_size: Sizes, output_size: Sizes, *, return_indices: bool, **options: Unpack[_Options]
) -> Array | tuple[Array, Array]: ...
def fractional_max_pool(
    x: ArrayLike,
    kernel_size: Sizes,
    output_size: Sizes,
    *,
    rng: Rng = None,
    samples: ArrayLike | None = None,
    return_indices: bool = False,
    layout: str | None = None,
    axes: Sizes | None = None,
    out: Array | None = None,
) -> Array | tuple[Array, Array]:
    """Return the maximum of `output_size` windows whose steps are drawn for each plane, as in PyTorch.

    Along an axis of length ``L`` with sample ``u``, window ``i`` of ``n`` starts at ``int((i + u) * a) - int(u * a)``,
    where ``a = (L - kernel_size) / (n - 1)``. The last window ends on the last cell.

    Parameters
    ----------
    kernel_size : int or sequence of int
        The cells in a window: one number, or one for each spatial axis.
    output_size : int or sequence of int
        The windows along each spatial axis, at most ``L - kernel_size + 1``.
    rng : int or np.random.Generator, optional
        The source of the samples. By default they are fresh.
    samples : array_like, optional
        PyTorch's ``_random_samples``, in place of `rng`: numbers from 0 to 1 of shape ``(N, C, spatial axes)`` in every
        layout, or one row for all planes. As there, a row is (W, H) for two axes, but (D, H, W) for three.

    Returns
    -------
    y : ndarray
        Of the type and layout of `x`.
    indices : ndarray of int64
        Only with `return_indices`.

    Examples
    --------
    >>> pooling.fractional_max_pool([1, 2, 3, 4, 5, 6, 7], 2, 4, samples=[0.5])
    array([2, 4, 6, 7])
    """
    x = as_array("x", x)
    roles, sizes = parse_layout(axes_or_layout(axes, layout), x.shape), frozen("output_size", output_size)
    reduction, kernel = selection(MAX, return_indices), frozen("kernel_size", kernel_size)
    plan, form = _plan(reduction, kernel, sizes, roles, x.shape, x.strides, x.dtype)
    result = form.target(out, x, may_fail=plan.may_fail)
    indices = form.with_type(INT64).empty() if reduction.locates else None
    rows = _samples(plan.frame, rng, samples, np.float64 if form.dtype == FLOAT64 else np.float32)
    if plan.engine:
        starts = [np.zeros((len(rows), 1), INT64)] * (3 - len(roles.spatial))
        for column, axis in enumerate(sorted(roles.spatial)):
            starts.append(_starts(rows[:, column], plan.target.shape[axis] - 1, form.shape[axis]))
        plan.engine.sieve(plan.source.lend(x), result, indices, tuple(starts), result is not out)
    result = deliver(result, out)
    return result if indices is None else (result, indices)


def fractional_max_pool_backward(
    grad: ArrayLike,
    x: ArrayOrShape,
    kernel_size: Sizes,
    output_size: Sizes,
    *,
    indices: ArrayLike,
    samples: ArrayLike | None = None,
    layout: str | None = None,
    axes: Sizes | None = None,
    out: Array | None = None,
) -> Array:
    """Return the gradient of :func:`fractional_max_pool` with respect to `x`.

    Parameters
    ----------
    grad : array_like
        The gradient of the forward result.
    x : array_like or tuple of int
        The forward input, or its shape.
    indices : array_like of int
        The indices that the forward call returned.
    samples : array_like, optional
        Not needed, since the indices say all.

    Returns
    -------
    ndarray
        Shaped like `x`, of `grad`'s float type.

    Examples
    --------
    >>> pooling.fractional_max_pool_backward([1.0, 2.0], (4,), 2, 2, indices=[1, 2])
    array([0., 1., 2., 0.])
    """
    if indices is None:
        raise TypeError("indices is None; pass those that fractional_max_pool(..., return_indices=True) returned")
    (cells, shape), layout_or_axes = array_or_shape("x", x), axes_or_layout(axes, layout)
    kernel, counts = _sizes(shape, parse_layout(layout_or_axes, shape), kernel_size, frozen("output_size", output_size))
    # The plan counts the bins that hold a cell, but these windows overlap more than bins do.
    reduction = MAX._replace(is_crowded=prod(kernel) > MOST_FLOAT32_TERMS)
    x = shape if cells is None else cells
    return backward(reduction, grad, x, adaptive(tuple(counts)), layout_or_axes, None, out, indices=indices)
