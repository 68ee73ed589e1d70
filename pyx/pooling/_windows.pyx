"""The forward and backward call that all window operators share: find the plan, prepare operands, run."""

cimport numpy as cnp

from pooling._operands cimport Dense

from pooling._core.arrays import array_or_shape, as_array, bad_index, deliver, index_operand
from pooling._core.layout import parse_layout
from pooling._window.plan import BITS, backward_plan, forward_plan
from pooling._window.reduction import SELECTING
from pooling._core.validity import mask_operand, nodata_operand

include "recent.pxi"

cnp.import_array()

cdef str POOLED_SHAPE = "the shape of the forward result"


cdef negative_value(reduction):
    return ValueError(
        f"x has a negative value in a window, but {reduction.name}_pool weighs cells by their values; "
        "pass non-negative activations, such as np.maximum(x, 0)"
    )


def forward(reduction, x, windows, layout, mask=None, nodata=None, out=None, seed=0, draws=None):
    """Pool x. `draws`, one per window, replace the random stream so that recorded results can be checked."""
    if type(x) is not cnp.ndarray:
        x = as_array("x", x)
    if type(layout) is not str:
        parse_layout(layout, x.ndim)
    cdef bint has_nodata = nodata is not None, masked = has_nodata or mask is not None
    cdef Key key
    cdef int slot = slot_for(&key, reduction, windows, layout, x, None, masked + has_nodata)
    plan = recall(slot, &key)
    if plan is None:
        plan = forward_plan(reduction, windows, layout, x.shape, x.strides, x.dtype, masked, has_nodata)
        remember(slot, &key, (plan, reduction, windows, layout, x.dtype))
    if mask is not None:
        mask = mask_operand(mask, x.shape, plan.frame.layout, plan.frame.order)
    if has_nodata:
        nodata = nodata_operand(nodata, plan.source.dtype)
    cdef Dense source = plan.source, target = plan.target, located = plan.indices
    x, engine = source.conform(x), plan.engine
    result = target.empty() if out is None else target.target(out, x, mask and mask[0], may_fail=plan.may_fail)
    indices = None if located is None else located.empty()
    if engine is not None and engine.pool(x, result, indices, mask, nodata, None, None, None, seed, draws):
        raise negative_value(reduction)
    if out is not None:
        result = deliver(result, out)
    return result if indices is None else (result, indices)


def backward(reduction, grad, x, windows, layout, mask=None, nodata=None, out=None, indices=None):
    """Return the gradient of x."""
    if type(grad) is not cnp.ndarray:
        grad = as_array("grad", grad)
    shape = None
    if type(x) is not cnp.ndarray:
        x, shape = array_or_shape("x", x)
    if type(layout) is not str:
        parse_layout(layout, len(shape) if x is None else x.ndim)
    cdef bint selects = reduction.name in SELECTING, masked = mask is not None or nodata is not None
    cdef bint reads_x = indices is None if selects else reduction.name != "sum" or nodata is not None
    if reads_x and x is None:
        needed = "indices= or the array x" if selects else "the array x"
        raise TypeError(f"x is the shape {shape}, but this gradient depends on values; pass {needed}")
    cdef Key key
    cdef int slot = slot_for(&key, reduction, windows, layout, x, (<cnp.ndarray>grad).descr, 2 * masked + reads_x)
    plan = recall(slot, &key)
    if plan is None:
        model = grad if x is None else x
        plan = backward_plan(
            reduction, windows, layout, shape if x is None else x.shape, x is None and grad.shape, model.strides,
            model.dtype, reads_x, grad.dtype, masked,
        )
        remember(slot, &key, (plan, reduction, windows, layout, model.dtype, grad.dtype))
    cdef Dense gradient = plan.gradient, target = plan.target
    grad = gradient.operand("grad", grad, POOLED_SHAPE)
    x = plan.x and plan.x.conform(x)
    if mask is not None:
        mask = mask_operand(mask, target.shape, plan.frame.layout, plan.frame.order)
    if nodata is not None:
        nodata = plan.x and nodata_operand(nodata, plan.x.dtype)
    if indices is not None:
        indices = index_operand(indices, plan.indices, POOLED_SHAPE)
    if out is None:
        result = target.empty()
    else:
        may_fail = indices is not None or reduction.name == "weighted"
        result = target.target(out, grad, x, indices, mask and mask[0], may_fail=may_fail)
    if target.size and selects:
        send_to_winners(plan, grad, x, mask, nodata, indices, result)
    elif target.size:
        spread(reduction, plan, grad, x, mask, nodata, result)
    return result if out is None else deliver(result, out)


cdef send_to_winners(plan, grad, x, mask, nodata, indices, result):
    if plan.forward and plan.engine is None:
        plan.forward.engine.scatter(grad, result, None, x, mask, nodata)
        return
    if plan.forward:
        # x and grad compute in different types, so no one kernel can both search and scatter.
        indices = plan.indices.empty()
        plan.forward.engine.pool(x, None, indices, mask, nodata)
    if plan.mover and not plan.mover.scatter(grad.view(BITS), result.view(BITS), indices):
        return
    if plan.engine.scatter(grad, result, indices):
        raise bad_index(indices, plan.frame.cells)


cdef spread(reduction, plan, grad, x, mask, nodata, result):
    if plan.divider:
        grad, undivided = plan.gradient.empty(), grad
        plan.divider.pool(undivided, grad)
    if plan.mover:
        plan.mover.pool(grad.view(BITS), result.view(BITS))
        return
    pooled = totals = None
    again = plan.forward and plan.forward.engine
    if plan.forward and not plan.redoes_tiles:
        pooled = plan.forward.target.empty() if reduction.name != "sum" else None
        totals = plan.forward.target.empty() if plan.totals else None
        if again.pool(x, pooled, None, mask, nodata, totals):
            raise negative_value(reduction)
        again = None
    if plan.engine.pool(grad, result, None, mask, nodata, totals, x, pooled, 0, None, again):
        raise negative_value(reduction)
