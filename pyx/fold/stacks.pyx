# Tall windows at a stride of 1, a stack of them at a time, with the prefixes and suffixes of scans.pyx in registers.

from fold.rules cimport MAX, MIN, Max, Min, Plain, RuleId, Sum, combine
from fold.sources cimport LOADS_BFLOAT16, LOADS_FLOAT16, LOADS_INT16, LOADS_UINT16, LOADS_UINT8, SUMS
from plan.schedule cimport STRIP, TALLEST_STACK
from runtime.arrays cimport BFLOAT16, FLOAT16, INT16, UINT16, UINT8, Type, intp
from simd.convert cimport is_lane_type, lane_type
from simd.vector cimport (
    LANES, Vec, lane_t, load_bfloat16, load_float16, load_int16, load_once, load_uint16, load_uint8, opaque, prefetch,
    store,
)

cdef enum:
    AHEAD_BYTES = 256


cdef inline intp size_of(Type type) noexcept nogil:
    return sizeof(lane_t) if is_lane_type(type) else 1 if type == UINT8 else 2


cdef inline Vec load_as(Type type, const char* row, intp at) noexcept nogil:
    row += at * size_of(type)
    return (
        load_once(row) if is_lane_type(type) else load_uint8(row) if type == UINT8
        else load_uint16(row) if type == UINT16 else load_int16(row) if type == INT16
        else load_float16(row) if type == FLOAT16 else load_bfloat16(row)
    )


cdef inline void take_row(Plain* rule, Type type, Vec* total, const char* row, intp at, int vectors) noexcept nogil:
    cdef int i
    for i in range(vectors):
        total[i] = combine(rule, total[i], load_as(type, row, at + i * LANES))


cdef inline void fold_vectors(
    Plain* rule, Type type, const Stack* stack, intp at, int height, int vectors, bint keeps_totals
) noexcept nogil:
    """Walk up the first window, keeping its last suffixes, and then down the rows below it."""
    cdef Vec[TALLEST_STACK * STRIP] suffixes
    cdef Vec[STRIP] total
    cdef intp number, shared = stack.kernel - stack.count * height
    cdef const char** below = stack.rows + stack.kernel
    cdef lane_t* target = stack.target + at
    cdef int i, row
    for i in range(vectors):
        total[i] = load_as(type, stack.rows[height - 1], at + i * LANES)
    for number in range(height, shared):
        take_row(rule, type, total, stack.rows[number], at, vectors)
    for number in range(stack.count * keeps_totals):
        take_row(rule, lane_type(), total, <const char*>stack.totals[number], at, vectors)
    for row in range(height - 1, 0, -1):
        for i in range(vectors):
            suffixes[row * STRIP + i] = total[i]
        take_row(rule, type, total, stack.rows[row - 1], at, vectors)
    for i in range(vectors):
        store(target + i * LANES, total[i])
        total[i] = load_as(type, below[0], at + i * LANES)
    for row in range(1, height):
        prefetch(below[row - 1] + at * size_of(type) + AHEAD_BYTES)
        target = <lane_t*>opaque(target + stack.pitch)
        for i in range(vectors):
            store(target + i * LANES, combine(rule, suffixes[row * STRIP + i], total[i]))
        if row < height - 1 or keeps_totals:
            take_row(rule, type, total, below[row], at, vectors)
    for i in range(vectors * keeps_totals):
        store(stack.total + at + i * LANES, total[i])


cdef inline void sweep(
    Plain* rule, Type type, const Stack* given, int height, int vectors, bint keeps_totals
) noexcept nogil:
    cdef Stack stack = given[0]
    cdef intp at
    for at from 0 <= at < stack.length by vectors * LANES:
        fold_vectors(rule, type, &stack, min(at, stack.length - vectors * LANES), height, vectors, keeps_totals)


cdef inline void sweep_by_height(Plain* rule, Type type, const Stack* stack) noexcept nogil:
    if stack.height == 2:
        sweep(rule, type, stack, 2, STRIP, False)
    elif stack.height == 4:
        sweep(rule, type, stack, 4, 2, False)
    else:
        sweep(rule, type, stack, TALLEST_STACK, 2, stack.count > 0)


cdef void fold_stack(RuleId rule, Type type, const Stack* stack) noexcept nogil:
    """Fold a stack. Only sums convert as they load."""
    if rule == MAX:
        sweep_by_height(<Max*>NULL, lane_type(), stack)
    elif rule == MIN:
        sweep_by_height(<Min*>NULL, lane_type(), stack)
    elif SUMS:
        if LOADS_UINT8 and type == UINT8:
            sweep_by_height(<Sum*>NULL, UINT8, stack)
        elif LOADS_UINT16 and type == UINT16:
            sweep_by_height(<Sum*>NULL, UINT16, stack)
        elif LOADS_INT16 and type == INT16:
            sweep_by_height(<Sum*>NULL, INT16, stack)
        elif LOADS_FLOAT16 and type == FLOAT16:
            sweep_by_height(<Sum*>NULL, FLOAT16, stack)
        elif LOADS_BFLOAT16 and type == BFLOAT16:
            sweep_by_height(<Sum*>NULL, BFLOAT16, stack)
        else:
            sweep_by_height(<Sum*>NULL, lane_type(), stack)
