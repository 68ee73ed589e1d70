"""The forward and backward call that all window operators share: find the plan, prepare operands, run.

`forward` and `backward` take the public arguments. A plain call goes straight on to `pool` or `spread`, and any other
first through pooling/_window/general.py, which takes it apart into plain ones.
"""

cimport numpy as cnp

from pooling._operands cimport Dense
from pooling._recent cimport Key, Recent, slot_for
from runtime.arrays cimport EMPTY_WINDOW, NEGATIVE_VALUE, UNRESOLVED

from functools import partial

from pooling._core.arrays import array_or_shape, bad_index, deliver, index_operand
from pooling._core.layout import axes_or_layout
from pooling._window import general
from pooling._window.borders import fold_borders
from pooling._window.plan import BITS, backward_plan, forward_plan
from pooling._window.reduction import FIRST_PASS, empty_integer_mean, negative_value
from pooling._window.rescue import redo_backward, redo_forward
from pooling._window.taps import Taps, tap_operand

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
        raise empty_integer_mean()
    return status == UNRESOLVED and reduction.care == FIRST_PASS


cdef inline bint is_plain(array) noexcept:
    return type(array) is cnp.ndarray and (<cnp.ndarray>array).descr.kind != b"c"


cdef inline bint has_no_gaps(mask, nodata, weights, min_count, empty) except -1:
    return mask is None and nodata is None and weights is None and empty is None and (
        type(min_count) is int and min_count == 1
    )


def forward(
    reduction, x, windows, layout, axes, out, mask=None, nodata=None, min_count=1, empty=None, weights=None, seed=0,
    draws=None,
):
    """Pool x. `draws`, one per window, replace the random stream so that recorded results can be checked."""
    if axes is not None or (type(layout) is not str and layout is not None):
        layout = axes_or_layout(axes, layout)
    if is_plain(x) and has_no_gaps(mask, nodata, weights, min_count, empty):
        return run_forward(reduction, x, windows, layout, None, out, 1.0, seed, draws, None, None)
    run = pool if seed == 0 and draws is None else partial(pool, seed=seed, draws=draws)
    return general.forward(run, reduction, x, windows, layout, out, mask, nodata, min_count, empty, weights)


def pool(reduction, x, windows, layout, validity=None, out=None, unit=1.0, seed=0, draws=None, totals=None, means=None):
    """Pool a real array. A variance may also fill dense float64 `totals` and `means`, in the result's memory order."""
    return run_forward(reduction, x, windows, layout, validity, out, unit, seed, draws, totals, means)


cdef run_forward(reduction, x, windows, layout, validity, out, unit, seed, draws, totals, means):
    cdef Key key
    cdef int given = 0 if validity is None else validity.given
    cdef int slot = slot_for(&key, reduction, windows, layout, x, None, given)
    plan = recent.recall(slot, &key)
    if plan is None:
        plan = forward_plan(reduction, windows, layout, x.shape, x.strides, x.dtype, given)
        recent.remember(slot, &key, (plan, reduction, windows, layout, x.dtype))
    cdef Dense source = plan.source, target = plan.target, located = plan.indices
    engine, holes, ordered = plan.engine, None, None
    if validity is not None:
        holes, ordered = plan.holes(validity), validity.in_order(source.order)
    if out is None:
        result = written = target.empty()
    else:
        may_fail = plan.may_fail or (holes is not None and holes.refuses)
        inputs = () if validity is None else (validity.mask, validity.weights)
        result = target.target(out, x, *inputs, may_fail=may_fail, strided=plan.region is None)
        written = target.lend(result)
    indices = None if located is None else located.empty()
    if plan.parts and totals is None:
        for part, crop, where in plan.parts:
            cropped = validity and validity.cropped(crop)
            pool(reduction, x[crop], part, plan.frame.layout.name, cropped, result[where], unit)
    elif engine is not None:
        cells = None if validity is not None and validity.hides_values else source.lend(x)
        if is_unresolved(
            engine.pool(
                cells, written, indices, ordered, holes if plan.marks_holes else None, result is not out, unit, seed,
                draws, totals, means, plan.region,
            ),
            reduction,
        ):
            redo_forward(partial(pool, x=x, windows=windows, layout=layout), reduction, plan, validity, result)
        if holes is not None and not plan.marks_holes:
            plan.frame.fill_empty_windows(result, holes.values[0])
    if out is not None:
        result = deliver(result, out)
    return result if indices is None else (result, indices)


def backward(
    reduction, grad, x, windows, layout, axes, out, mask=None, nodata=None, min_count=1, empty=None, weights=None,
    indices=None,
):
    """Return the gradient of x."""
    if axes is not None or (type(layout) is not str and layout is not None):
        layout = axes_or_layout(axes, layout)
    if is_plain(grad) and has_no_gaps(mask, nodata, weights, min_count, empty) and not reduction.kind.derives_first:
        if is_plain(x):
            return spread(reduction, grad, x, windows, layout, None, out, indices)
        if type(x) is tuple and (shape := array_or_shape("x", x))[0] is None:
            return spread(reduction, grad, shape[1], windows, layout, None, out, indices)
    return general.backward(
        pool, spread, reduction, grad, x, windows, layout, out, mask, nodata, min_count, empty, weights, indices
    )


cpdef spread(reduction, grad, x, windows, layout, validity=None, out=None, indices=None, unit=1.0, means=None):
    """Return the gradient of a real array, or of a shape. A variance needs the `means` of its windows."""
    shape = x if type(x) is tuple else None
    cdef int given = 0 if validity is None else validity.given
    cdef bint selects = reduction.kind.selects, reads_x = indices is None
    if not selects:
        reads_x = not reduction.kind.linear or (validity is not None and validity.nodata is not None)
    if reads_x and shape is not None:
        needed = "indices= or the array x" if selects else "the array x"
        raise TypeError(f"x is the shape {shape}, but this gradient depends on values; pass {needed}")
    cdef Key key
    cdef int slot = slot_for(
        &key, reduction, windows, layout, None if shape is not None else x, (<cnp.ndarray>grad).descr,
        2 * given + reads_x,
    )
    plan = recent.recall(slot, &key)
    if plan is None:
        model = x if shape is None else grad
        plan = backward_plan(
            reduction, windows, layout, x.shape if shape is None else shape, model.shape, model.strides, model.dtype,
            reads_x, grad.dtype, given,
        )
        recent.remember(slot, &key, (plan, reduction, windows, layout, model.dtype, grad.dtype))
    cdef Dense gradient = plan.gradient, target = plan.target
    gradient.check("grad", grad, POOLED_SHAPE)
    cells = plan.x and plan.x.lend(x)
    ordered = validity.in_order(target.order) if validity and indices is None else validity  # Indices need no mask.
    if type(indices) is Taps:
        indices = tap_operand(indices.array, plan.taps, plan.frame, POOLED_SHAPE)
    elif indices is not None:
        indices = index_operand(indices, plan.indices, POOLED_SHAPE)
    if out is None:
        result = target.empty()
    else:
        inputs = (grad, indices, x if reads_x else None, validity and validity.mask, validity and validity.weights)
        result = target.target(out, *inputs, may_fail=indices is not None or plan.may_fail, strided=plan.takes_views)
    if target.size and selects:
        send_to_winners(plan, gradient.conform(grad), cells, ordered, indices, result, result is not out)
    elif target.size and share_out(reduction, plan, grad, cells, ordered, means, result, result is not out, unit):
        call = dict(x=x, windows=windows, layout=layout)
        redo_backward(partial(pool, **call), partial(spread, **call), reduction, plan, validity, grad, result)
    return result if out is None else deliver(result, out)


cdef send_to_winners(plan, grad, x, validity, indices, result, interruptible):
    if plan.forward and plan.engine is None:
        plan.forward.engine.scatter(grad, result, None, x, validity, False, interruptible)
        return
    if plan.forward:
        # The search and the scatter differ in their lanes or their geometry, so no one kernel can do both.
        indices = plan.indices.empty()
        plan.forward.engine.pool(x, None, indices, validity)
    if plan.mover and not plan.mover.scatter(grad.view(BITS), result.view(BITS), indices):
        return
    if plan.engine.scatter(grad, result, indices, None, validity, False, interruptible):
        raise bad_index(indices, plan.frame.cells)


cdef bint share_out(reduction, plan, grad, x, validity, pooled, result, interruptible, unit) except -1:
    """Share out each gradient among its window's cells, and tell whether some results need a second look."""
    cdef Dense gradient = plan.gradient, target = plan.target
    cdef bint unresolved = False
    if plan.mover:
        grad = gradient.conform(grad)
        if plan.divider:
            grad, undivided = gradient.empty(), grad
            plan.divider.pool(undivided, grad)
        plan.mover.pool(grad.view(BITS), result.view(BITS), None, None, None, interruptible)
        return False
    totals, again, source = None, plan.forward and plan.forward.engine, gradient.lend(grad)
    if plan.forward and not plan.redoes_tiles:
        pooled = None if reduction.kind.linear else plan.forward.target.empty()
        totals = plan.forward.target.empty() if plan.totals else None
        status = again.pool(x, pooled, None, validity, unit=unit, totals=totals, restores_unit=False)
        unresolved, again = is_unresolved(status, reduction) and pooled is not None, None
    if plan.frame.borders is None:
        status = plan.engine.pool(
            source, target.lend(result), None, validity, None, interruptible, unit, 0, None, totals, None, None, x,
            pooled, again,
        )
    else:
        run = partial(
            plan.engine.pool, source, validity=validity, interruptible=interruptible, unit=unit, totals=totals, x=x,
            pooled=pooled, forward=again,
        )
        status = fold_borders(run, plan.frame, result)
    return is_unresolved(status, reduction) or unresolved
