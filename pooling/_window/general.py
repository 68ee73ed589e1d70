"""Calls that are more than a real array and its windows, taken apart into calls that are just that.

`pool` and `spread` are the plain forward and backward call of pooling._windows.
"""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import numpy as np

from pooling._core.arrays import (
    FLOAT64,
    Array,
    Form,
    Shape,
    array_or_shape,
    as_array,
    deliver,
    element_type,
    float_type,
    split_masked,
)
from pooling._core.validity import Given, Validity, complex_holes, validity_of
from pooling._window.geometry import Windows, arrange, part_of_borders
from pooling._window.plan import forward_plan
from pooling._window.reduction import ENOUGH, RESCALED, Reduction, empty_integer_mean

type Call = Callable[..., Any]


def _enough(pool: Call, x: Array, windows: Windows, layout: Any, validity: Validity) -> Array:
    """Tell for each window whether it has at least `min_count` valid cells."""
    return pool(ENOUGH, x, windows, layout, validity._replace(hides_values=validity.nodata is None))


def _scales(reduction: Reduction) -> bool:
    """Tell whether only the ratios of weights matter."""
    return reduction.kind.derives_first or (reduction.averages and not reduction.divisor)


def _counts_cells(reduction: Reduction, validity: Validity) -> bool:
    """Tell whether the kernels themselves can apply `min_count`."""
    has_counts = validity.given & Given.MASKED or reduction.kind.derives_first or reduction.kind.planner
    return bool(reduction.kind.counts_valid and has_counts and validity.weights is None and not reduction.areas)


def _pool_real(
    pool: Call, reduction: Reduction, x: Array, windows: Windows, layout: Any, validity: Validity | None, out: Any
) -> Any:
    if validity is None or validity.min_count == 1 or _counts_cells(reduction, validity):
        return pool(reduction, x, windows, layout, validity, out)
    plan = forward_plan(reduction, windows, layout, x.shape, x.strides, x.dtype, validity.given)
    holes, kernels = plan.holes(validity), [axis.kernel * (not axis.wanted) for axis in plan.frame.given_axes]
    assert holes is not None
    parts: list[tuple[Any, Array]]
    if validity.given & Given.MASKED or prod(kernels) < validity.min_count:
        parts = [(..., ~_enough(pool, x, windows, layout, validity))]
    else:
        parts = list(plan.frame.find_small_windows(validity.min_count))  # Only the padding can leave too few cells.
    if holes.refuses and not plan.frame.is_empty and any(too_few.any() for _, too_few in parts):
        raise empty_integer_mean()
    results = pool(reduction, x, windows, layout, validity.at_least(1), out)
    for where, too_few in parts:
        if not holes.refuses:
            np.copyto((results[0] if reduction.locates else results)[where], holes.values[0], where=too_few)
        if reduction.locates:
            np.copyto(results[1][where], np.array(-1).astype(results[1].dtype), where=too_few)
    return results


def _by_parts(run: Callable[[Callable[[Any], Any], Any], Array], out: Any) -> Array:
    """Do a linear call for the real and the imaginary part. `run(part, out)` gets ``np.real`` or ``np.imag``."""
    real = run(np.real, None)
    dtype = np.result_type(real.dtype, np.complex64)
    result = np.empty_like(real, dtype)
    if out is not None:
        Form(result.shape, dtype).accepts(out)
    result.real = real
    del real
    run(np.imag, result.imag)
    return deliver(result, out)


def _real_reduction(reduction: Reduction, name: str, dtype: np.dtype[Any]) -> Reduction:
    if not reduction.kind.linear or dtype.itemsize > 16:
        raise TypeError(
            f"{name} has dtype {dtype}, but only sums and averages take complex64 and complex128; "
            f"convert it, as with np.abs({name}) or {name}.real"
        )
    if reduction.dtype is None:
        return reduction
    if reduction.dtype not in (np.complex64, np.complex128):
        raise TypeError(f"dtype={reduction.dtype} is not offered for complex x; use complex64 or complex128")
    return reduction._replace(dtype=np.finfo(reduction.dtype).dtype)


def forward(
    pool: Call,
    reduction: Reduction,
    x: Any,
    windows: Windows,
    layout: Any,
    out: Any,
    mask: Any,
    nodata: Any,
    min_count: Any,
    empty: Any,
    weights: Any,
) -> Any:
    """Pool anything that is an array, with any gaps."""
    x, hidden = (as_array("x", x), None) if reduction.kind.positive else split_masked("x", x)
    roles = arrange(windows, layout, x.shape)[1]
    keeps_type = reduction.dtype == x.dtype if reduction.averages else reduction.method and x.dtype.kind in "biu"
    if hidden is not None and empty is None and nodata is None and keeps_type:
        empty = 0  # The mask of the result says which windows are empty, so an integer type needs no NaN.
    if x.dtype.kind != "c":
        validity = validity_of(
            x.shape, x.dtype, roles, mask, nodata, min_count, empty, weights, hidden, _scales(reduction)
        )
        counted = hidden is not None and _enough(pool, x, windows, layout, validity or Validity())
        results = _pool_real(pool, reduction, x, windows, layout, validity, out)
    else:
        real = _real_reduction(reduction, "x", x.dtype)
        is_hidden, fill = complex_holes(x, hidden, nodata, empty)
        validity = (
            validity_of(x.shape, x.dtype, roles, mask, None, min_count, None, weights, is_hidden, _scales(real))
            or Validity()
        )
        counted = hidden is not None and _enough(pool, x.real, part_of_borders(windows, np.real), layout, validity)

        def run(part: Callable[[Any], Any], into: Any) -> Array:
            gaps = validity if fill is None else validity.filled_with(float(part(fill)))
            return _pool_real(pool, real, part(x), part_of_borders(windows, part), layout, gaps, into)

        results = _by_parts(run, out)
    if hidden is None:
        return results
    masked = np.ma.MaskedArray(results[0] if reduction.locates else results, np.logical_not(counted))
    return (masked, results[1]) if reduction.locates else masked


def backward(
    pool: Call,
    spread: Call,
    reduction: Reduction,
    grad: Any,
    x: Any,
    windows: Windows,
    layout: Any,
    out: Any,
    mask: Any,
    nodata: Any,
    min_count: Any,
    empty: Any,
    weights: Any,
    indices: Any,
) -> Array:
    """Return the gradient of anything that `forward` takes, or of a shape."""
    grad, unknown = split_masked("grad", grad)
    if unknown is not None and unknown.ndim:
        grad = np.where(unknown, grad.dtype.type(0), grad)
    x, hidden = (x, None) if type(x) is tuple or reduction.kind.positive else split_masked("x", x)
    cells, shape = array_or_shape("x", x)
    if cells is not None and cells.dtype.kind == "c":
        _real_reduction(reduction, "x", cells.dtype)
        hidden, nodata, cells = complex_holes(cells, hidden, nodata, None)[0], None, None
    if cells is None and nodata is not None and indices is None:
        raise TypeError(f"x is the shape {shape}, but this gradient depends on values; pass the array x")
    roles = arrange(windows, layout, shape)[1]
    dtype, nodata = (FLOAT64, None) if cells is None else (cells.dtype, nodata)
    validity = validity_of(shape, dtype, roles, mask, nodata, min_count, None, weights, hidden, _scales(reduction))
    if reduction.kind.linear and nodata is None:
        windows = part_of_borders(windows, lambda _: 0)
    if validity is not None and validity.min_count > 1 and indices is None:
        stand_in = np.broadcast_to(np.float32(0), shape) if cells is None else cells
        enough = _enough(pool, stand_in, windows, layout, validity)
        Form(enough.shape, enough.dtype).check("grad", grad, "the shape of the forward result")
        grad, validity = np.where(enough, grad, grad.dtype.type(0)), validity.at_least(1)
    source = shape if cells is None else cells
    run = partial(spread, x=source, windows=windows, layout=layout, validity=validity)
    if grad.dtype.kind == "c":
        real = _real_reduction(reduction, "grad", grad.dtype)
        return _by_parts(lambda part, into: run(real, part(grad), out=into), out)
    if reduction.kind.derives_first:
        return _spread_variance(pool, run, reduction, grad, source, windows, layout, validity, out)
    return run(reduction, grad, out=out, indices=indices)


@np.errstate(divide="ignore", invalid="ignore", over="ignore")
def _spread_variance(
    pool: Call,
    run: Call,
    reduction: Reduction,
    grad: Array,
    x: Array | Shape,
    windows: Windows,
    layout: Any,
    validity: Validity | None,
    out: Any,
) -> Array:
    """Each cell gets twice its deviation from a window's mean, times this share of that window's gradient."""
    if isinstance(x, tuple):
        raise TypeError(f"x is the shape {x}, but this gradient depends on values; pass the array x")
    wide = reduction._replace(dtype=FLOAT64)
    form = forward_plan(wide, windows, layout, x.shape, x.strides, x.dtype, validity.given if validity else 0).target
    form.check("grad", grad, "the shape of the forward result")
    share, means = form.empty(), form.empty()
    spreads = pool(wide, x, windows, layout, validity, totals=share, means=means)
    share -= reduction.ddof
    is_flat = share <= 0
    if reduction.takes_root:
        is_flat |= spreads == 0
        share *= spreads
        share *= 2
    else:
        # The terms of a flat window would cancel only to rounding. Around a tiny mean, 0 may be an underflow.
        is_flat |= (spreads == 0) & ((means > 1e-100) | (means < -1e-100))
    del spreads
    np.divide(grad, share, out=share, casting="unsafe")
    share[is_flat] = 0
    dtype = float_type(element_type("grad", grad.dtype))
    return run(reduction._replace(care=RESCALED, dtype=dtype), share, out=out, means=means)
