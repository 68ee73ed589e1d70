"""The forward and backward call that all window operators share: find the plan, prepare operands, run."""

cimport numpy as cnp

from pooling._operands cimport Dense
from pooling._recent cimport Key, Recent, slot_for
from runtime.arrays cimport EMPTY_WINDOW, NEGATIVE_VALUE, UNRESOLVED

from functools import partial

from pooling._core.arrays import array_or_shape, as_array, bad_index, deliver, index_operand
from pooling._core.layout import parse_layout
from pooling._window.plan import BITS, backward_plan, forward_plan
from pooling._window.reduction import FIRST_PASS, SELECTING, empty_integer_mean, negative_value
from pooling._core.validity import holes_of, mask_operand, nodata_operand
from pooling._window.rescue import redo_backward, redo_forward

cnp.import_array()

cdef str POOLED_SHAPE = "the shape of the forward result"
cdef Recent recent = Recent()


def forget_recent_plans():
    recent.clear()


cdef bint is_unresolved(int status, reduction) except -1:
    """Raise the error that a status stands for, or tell whether some results still need a second look."""
    if status == NEGATIVE_VALUE:
        raise negative_value(reduction)
    if status == EMPTY_WINDOW:
        raise empty_integer_mean(reduction.dtype)
    return status == UNRESOLVED


def forward(
    reduction, x, windows, layout, mask=None, nodata=None, empty=None, out=None, seed=0, draws=None, unit=1.0
):
    """Pool x. `draws`, one per window, replace the random stream so that recorded results can be checked."""
    if type(x) is not cnp.ndarray:
        x = as_array("x", x)
    if type(layout) is not str and layout is not None:
        layout = parse_layout(layout, x.shape).name
    cdef bint masked = nodata is not None or mask is not None
    cdef bint fills = masked and (nodata is not None or empty is not None)
    cdef Key key
    cdef int slot = slot_for(&key, reduction, windows, layout, x, None, masked + fills + 4 * (empty is not None))
    plan = recent.recall(slot, &key)
    if plan is None:
        plan = forward_plan(reduction, windows, layout, x.shape, x.strides, x.dtype, masked, fills, empty is not None)
        recent.remember(slot, &key, (plan, reduction, windows, layout, x.dtype))
    cdef Dense source = plan.source, target = plan.target, located = plan.indices
    cdef bint may_fail = plan.may_fail
    valid = missing = holes = None
    if mask is not None:
        valid = mask_operand(mask, x.shape, plan.frame.layout, plan.frame.order)
    if nodata is not None:
        missing = nodata_operand(nodata, source.dtype)
    if masked or empty is not None:
        holes = holes_of(target.dtype, reduction.averages, nodata, empty)
        may_fail |= holes is not None and not holes.values.size
    x, engine = source.conform(x), plan.engine
    result = target.empty() if out is None else target.target(out, x, valid and valid[0], may_fail=may_fail)
    indices = None if located is None else located.empty()
    if engine is not None and is_unresolved(
        engine.pool(
            x, result, indices, valid, missing, None, None, None, seed, draws, None, holes if masked else None,
            result is not out, unit,
        ),
        reduction,
    ) and reduction.care == FIRST_PASS:
        pool = partial(forward, x=x, windows=windows, layout=layout, mask=mask, nodata=nodata, empty=empty)
        redo_forward(pool, reduction, plan.frame, source.dtype, result)
    if empty is not None and not masked:
        plan.frame.fill_empty_windows(result, holes.values[0])
    if out is not None:
        result = deliver(result, out)
    return result if indices is None else (result, indices)


def backward(reduction, grad, x, windows, layout, mask=None, nodata=None, out=None, indices=None, unit=1.0):
    """Return the gradient of x."""
    if type(grad) is not cnp.ndarray:
        grad = as_array("grad", grad)
    shape = None
    if type(x) is not cnp.ndarray:
        x, shape = array_or_shape("x", x)
    if type(layout) is not str and layout is not None:
        layout = parse_layout(layout, shape if x is None else x.shape).name
    cdef bint selects = reduction.name in SELECTING, masked = mask is not None or nodata is not None
    cdef bint reads_x = indices is None if selects else reduction.name != "sum" or nodata is not None
    if reads_x and x is None:
        needed = "indices= or the array x" if selects else "the array x"
        raise TypeError(f"x is the shape {shape}, but this gradient depends on values; pass {needed}")
    cdef Key key
    cdef int slot = slot_for(&key, reduction, windows, layout, x, (<cnp.ndarray>grad).descr, 2 * masked + reads_x)
    plan = recent.recall(slot, &key)
    if plan is None:
        model = grad if x is None else x
        plan = backward_plan(
            reduction, windows, layout, shape if x is None else x.shape, x is None and grad.shape, model.strides,
            model.dtype, reads_x, grad.dtype, masked,
        )
        recent.remember(slot, &key, (plan, reduction, windows, layout, model.dtype, grad.dtype))
    cdef Dense gradient = plan.gradient, target = plan.target
    grad = gradient.operand("grad", grad, POOLED_SHAPE)
    given, x = x if shape is None else shape, plan.x and plan.x.conform(x)
    valid = missing = None
    if mask is not None:
        valid = mask_operand(mask, target.shape, plan.frame.layout, plan.frame.order)
    if nodata is not None:
        missing = plan.x and nodata_operand(nodata, plan.x.dtype)
    if indices is not None:
        indices = index_operand(indices, plan.indices, POOLED_SHAPE)
    if out is None:
        result = target.empty()
    else:
        may_fail = indices is not None or plan.may_fail
        result = target.target(out, grad, x, indices, valid and valid[0], may_fail=may_fail)
    if target.size and selects:
        send_to_winners(plan, grad, x, valid, missing, indices, result, result is not out)
    elif target.size and spread(reduction, plan, grad, x, valid, missing, result, result is not out, unit):
        call = dict(x=given, windows=windows, layout=layout, mask=mask, nodata=nodata)
        source = gradient.dtype if x is None else x.dtype
        redo_backward(partial(forward, **call), partial(backward, **call), reduction, plan.frame, source, grad, result)
    return result if out is None else deliver(result, out)


cdef send_to_winners(plan, grad, x, mask, nodata, indices, result, interruptible):
    if plan.forward and plan.engine is None:
        plan.forward.engine.scatter(grad, result, None, x, mask, nodata, False, interruptible)
        return
    if plan.forward:
        # x and grad compute in different types, so no one kernel can both search and scatter.
        indices = plan.indices.empty()
        plan.forward.engine.pool(x, None, indices, mask, nodata)
    if plan.mover and not plan.mover.scatter(grad.view(BITS), result.view(BITS), indices):
        return
    if plan.engine.scatter(grad, result, indices, None, None, None, False, interruptible):
        raise bad_index(indices, plan.frame.cells)


cdef bint spread(reduction, plan, grad, x, mask, nodata, result, interruptible, unit) except -1:
    """Share out each gradient among its window's cells, and tell whether some results need a second look."""
    cdef bint unresolved = False
    if plan.divider:
        grad, undivided = plan.gradient.empty(), grad
        plan.divider.pool(undivided, grad)
    if plan.mover:
        plan.mover.pool(grad.view(BITS), result.view(BITS), interruptible=interruptible)
        return False
    pooled = totals = None
    again = plan.forward and plan.forward.engine
    if plan.forward and not plan.redoes_tiles:
        pooled = plan.forward.target.empty() if reduction.name != "sum" else None
        totals = plan.forward.target.empty() if plan.totals else None
        status = again.pool(x, pooled, None, mask, nodata, totals, unit=unit, restores_unit=False)
        unresolved, again = is_unresolved(status, reduction) and reduction.name != "sum", None
    status = plan.engine.pool(
        grad, result, None, mask, nodata, totals, x, pooled, 0, None, again, None, interruptible, unit
    )
    return (is_unresolved(status, reduction) or unresolved) and reduction.care == FIRST_PASS
