"""What the order statistics share: their description, and their backward pass."""

from typing import Any, Literal, get_args

import numpy as np

from pooling._core.arrays import FLOAT64, INT64, Array, deliver, element_type, float_type, split_masked
from pooling._core.checks import choice, real
from pooling._core.layout import axes_or_layout
from pooling._core.validity import validity_of
from pooling._window.geometry import Windows, arrange
from pooling._window.plan import forward_plan
from pooling._window.rank_plan import RankPlan
from pooling._window.reduction import MAX, Kind, Reduction, requested_type
from pooling._windows import backward

type Method = Literal["linear", "lower", "higher", "nearest", "midpoint"]

_RANK = Kind("rank", counts_valid=True, planner=RankPlan)
MODE = Reduction(_RANK, method="mode")


def quantile(q: Any, method: Any, dtype: Any = None) -> Reduction:
    """Describe a quantile."""
    method, place = choice("method", method, get_args(Method.__value__)), real("q", q)
    if not 0 <= place <= 1:
        raise ValueError(f"q must be from 0 to 1, got {q}; divide a percentile by 100")
    return Reduction(
        _RANK, averages=method in ("linear", "midpoint"), dtype=requested_type(dtype), method=method, q=place
    )


def rank_backward(
    reduction: Reduction,
    grad: Any,
    x: Any,
    windows: Windows,
    layout: Any,
    axes: Any,
    out: Any,
    mask: Any,
    nodata: Any,
    min_count: Any,
    empty: Any,
) -> Array:
    """Find the one or two cells that each result used, and send gradients there as a maximum does."""
    if isinstance(x, tuple) and all(isinstance(length, int) for length in x):
        raise TypeError(f"x is the shape {x}, but this gradient depends on values; pass the array x")
    (x, hidden), (grad, unknown) = split_masked("x", x), split_masked("grad", grad)
    layout = axes_or_layout(axes, layout)
    validity = validity_of(
        x.shape, x.dtype, arrange(windows, layout, x.shape)[1], mask, nodata, min_count, None, None, hidden
    )
    # Without interpolation the cells keep their type, so that 64-bit integers stay apart.
    picking = reduction._replace(locates=True, averages=False)
    plan = forward_plan(picking, windows, layout, x.shape, x.strides, x.dtype, validity.given if validity else 0)
    plan.target.check("grad", grad, "the shape of the forward result")
    lows, highs, fractions = (plan.target.with_type(dtype).empty() for dtype in (INT64, INT64, FLOAT64))
    if plan.engine is not None:
        plan.engine.find_cells(
            plan.source.lend(x), validity and validity.in_order(plan.source.order), lows, highs, fractions
        )
    if unknown is not None:
        lows, highs = np.where(unknown, -1, lows), np.where(unknown, -1, highs)

    def send(shares: Array, indices: Array, into: Any = None) -> Array:
        return backward(MAX, shares, x.shape, windows, layout, None, into, indices=indices)

    if not fractions.any():
        return send(grad, lows, out)
    dtype = float_type(element_type("grad", grad.dtype))
    with np.errstate(invalid="ignore", over="ignore"):
        total = send(grad * (1 - fractions), lows)
        total += send(grad * fractions, highs)
        result = total.astype(dtype, copy=False)
    if out is not None:
        plan.source.with_type(dtype).accepts(out)
    return deliver(result, out)
