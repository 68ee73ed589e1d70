# Bins that weigh each cell by how much of it they cover.
#
# On an axis of S sources and T targets, lengths count in units that make both S * T long. Every overlap is then a
# whole number, and the same whichever of the two is called the cell, so a backward pass is this one again.

from fold.folder cimport Pass
from fold.rules cimport Scaling, scaled
from plan.axis cimport DIMS, Axis, Span, clipped, whole_span
from plan.boxes cimport Box
from runtime.arrays cimport intp
from simd.vector cimport LANES, Vec, first_lane, lane_t, load, multiply_add, splat, store
from tile.views cimport Loop, loops_over


cdef inline lane_t overlap_of(const Axis* axis, intp source, intp target) noexcept nogil:
    return <lane_t>(
        min((source + 1) * axis.targets, (target + 1) * axis.sources)
        - max(source * axis.targets, target * axis.sources)
    )


cdef inline void weigh_row(
    const lane_t* source, intp step, intp taps, const lane_t* weights, lane_t* target, intp length, Scaling scaling
) noexcept nogil:
    """Add up taps, of which the first, those in the middle and the last each have one of three weights."""
    cdef intp at, lane, tap, last = taps - 1
    cdef Vec total
    cdef double single
    for at from 0 <= at < length * (length >= LANES) by LANES:
        lane, total = min(at, length - LANES), splat(0)
        for tap in range(taps):
            total = multiply_add(load(source + tap * step + lane), splat(weights[(tap > 0) + (tap == last > 0)]), total)
        store(target + lane, scaled(total, scaling))
    for lane in range(length * (length < LANES)):
        single = 0
        for tap in range(taps):
            single += <double>source[tap * step + lane] * weights[(tap > 0) + (tap == last > 0)]
        target[lane] = first_lane(scaled(splat(<lane_t>single), scaling))


cdef void fold_areas(const Pass* step, const Axis* axis, int dim) noexcept nogil:
    cdef Loop[DIMS] loops
    cdef lane_t[3] weights
    cdef Box across = step.target_box
    cdef intp length, number, plane, a, b, c, low = step.source_box.start[dim], apart = step.source.stride[dim]
    cdef const lane_t* source
    cdef lane_t* target
    cdef Span span
    across.size[dim] = 1
    loops_over(&across, step.source.stride, step.target.stride, loops, &length)
    for number in range(step.target_box.size[dim]):
        a = step.target_box.start[dim] + number
        span = clipped(whole_span(axis, a), low, low + step.source_box.size[dim])
        weights[0], weights[1] = overlap_of(axis, span.first, a), <lane_t>axis.targets
        weights[2] = overlap_of(axis, span.first + span.count - 1, a)
        for plane in range(step.source.planes):
            for a in range(loops[2].count):
                for b in range(loops[1].count):
                    source = <lane_t*>step.source.data + plane * step.source.plane + (span.first - low) * apart
                    source += a * loops[2].source_step + b * loops[1].source_step
                    target = <lane_t*>step.target.data + plane * step.target.plane + number * step.target.stride[dim]
                    target += a * loops[2].target_step + b * loops[1].target_step
                    for c in range(loops[0].count):
                        weigh_row(
                            source + c * loops[0].source_step, apart, span.count, weights,
                            target + c * loops[0].target_step, length, step.scaling,
                        )
