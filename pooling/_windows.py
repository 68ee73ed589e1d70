"""The forward and backward call that all window operators share: find the plan, prepare operands, run."""

from typing import Any

import numpy as np

from pooling._arrays import Array, array_or_shape, as_array, bad_index, deliver, index_operand
from pooling._geometry import Windows
from pooling._layout import parse_layout
from pooling._plan import BackwardPlan, backward_plan, forward_plan
from pooling._reduction import SELECTING, Reduction
from pooling._validity import mask_operand, nodata_operand

_POOLED_SHAPE = "the shape of the forward result"


def _negative_value(reduction: Reduction) -> ValueError:
    return ValueError(
        f"x has a negative value in a window, but {reduction.name}_pool weighs cells by their values; "
        "pass non-negative activations, such as np.maximum(x, 0)"
    )


def forward(
    reduction: Reduction,
    x: Any,
    windows: Windows,
    layout: Any,
    mask: Any = None,
    nodata: Any = None,
    out: Any = None,
    seed: int = 0,
    draws: Array | None = None,
) -> Any:
    """Pool x. `draws`, one per window, replace the random stream so that recorded results can be checked."""
    if type(x) is not np.ndarray:
        x = as_array("x", x)
    if type(layout) is not str:
        parse_layout(layout, x.ndim)
    has_nodata = nodata is not None
    plan = forward_plan(
        reduction, windows, layout, x.shape, x.strides, x.dtype, has_nodata or mask is not None, has_nodata
    )
    if mask is not None:
        mask = mask_operand(mask, x.shape, plan.frame.layout, plan.frame.order)
    if has_nodata:
        nodata = nodata_operand(nodata, plan.source.dtype)
    if plan.copies or not x.flags.aligned:
        x = plan.source.conform(x)
    result = (
        plan.target.empty() if out is None else plan.target.target(out, x, mask and mask[0], may_fail=plan.may_fail)
    )
    indices = plan.indices and plan.indices.empty()
    if plan.engine and plan.engine.pool(x, result, indices, mask, nodata, None, None, None, seed, draws):
        raise _negative_value(reduction)
    if out is not None:
        result = deliver(result, out)
    return result if indices is None else (result, indices)


def backward(
    reduction: Reduction,
    grad: Any,
    x: Any,
    windows: Windows,
    layout: Any,
    mask: Any = None,
    nodata: Any = None,
    out: Any = None,
    indices: Any = None,
) -> Array:
    """Return the gradient of x."""
    if type(grad) is not np.ndarray:
        grad = as_array("grad", grad)
    x, shape = (x, x.shape) if type(x) is np.ndarray else array_or_shape("x", x)
    if type(layout) is not str:
        parse_layout(layout, len(shape))
    reads_x = indices is None if reduction.name in SELECTING else reduction.name != "sum" or nodata is not None
    if reads_x and x is None:
        needed = "indices= or the array x" if reduction.name in SELECTING else "the array x"
        raise TypeError(f"x is the shape {shape}, but this gradient depends on values; pass {needed}")
    model, masked = grad if x is None else x, mask is not None or nodata is not None
    plan = backward_plan(
        reduction,
        windows,
        layout,
        shape,
        x is None and grad.shape,
        model.strides,
        model.dtype,
        reads_x,
        grad.dtype,
        masked,
    )
    grad = plan.gradient.operand("grad", grad, _POOLED_SHAPE)
    x = plan.x and plan.x.conform(x)
    if mask is not None:
        mask = mask_operand(mask, shape, plan.frame.layout, plan.frame.order)
    if nodata is not None:
        nodata = plan.x and nodata_operand(nodata, plan.x.dtype)
    if indices is not None:
        indices = index_operand(indices, plan.indices, _POOLED_SHAPE)
    if out is None:
        result = plan.target.empty()
    else:
        may_fail = indices is not None or reduction.name == "weighted"
        result = plan.target.target(out, grad, x, indices, mask and mask[0], may_fail=may_fail)
    if plan.target.size and reduction.name in SELECTING:
        _send_to_winners(plan, grad, x, mask, nodata, indices, result)
    elif plan.target.size:
        _spread(reduction, plan, grad, x, mask, nodata, result)
    return result if out is None else deliver(result, out)


def _send_to_winners(
    plan: BackwardPlan, grad: Array, x: Any, mask: Any, nodata: Any, indices: Any, result: Array
) -> None:
    if plan.forward and plan.engine is None:
        plan.forward.engine.scatter(grad, result, None, x, mask, nodata)
        return
    if plan.forward:
        # x and grad compute in different types, so no one kernel can both search and scatter.
        indices = plan.indices.empty()
        plan.forward.engine.pool(x, None, indices, mask, nodata)
    if plan.engine.scatter(grad, result, indices):
        raise bad_index(indices, plan.frame.cells)


def _spread(
    reduction: Reduction, plan: BackwardPlan, grad: Array, x: Any, mask: Any, nodata: Any, result: Array
) -> None:
    pooled = totals = None
    again: Any = plan.forward and plan.forward.engine
    if plan.forward and not plan.redoes_tiles:
        pooled = plan.forward.target.empty() if reduction.name != "sum" else None
        totals = plan.forward.target.empty() if plan.totals else None
        if again.pool(x, pooled, None, mask, nodata, totals):
            raise _negative_value(reduction)
        again = None
    if plan.engine.pool(grad, result, None, mask, nodata, totals, x, pooled, 0, None, again):
        raise _negative_value(reduction)
