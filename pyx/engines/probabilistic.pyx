"""Probabilistic max pooling: a softmax over each pool's cells and an "off" state, its samples and its gradient.

Unlike a reduction it has a result for every cell, so it gathers each tap of a chunk of pools into a row of its own,
works along those rows, and puts them back.
"""

from pooling._runtime cimport is_interrupted, journal, run, view
from runtime.arrays cimport Array, intp
from runtime.sizes cimport ceil_div, round_up
from runtime.tasks cimport connect_interrupts, interrupted
from simd.convert cimport fill, is_lane_type, read_lanes, work_lanes, write_lanes
from simd.power cimport exp_of_nonpositive
from simd.vector cimport (
    HIGHEST, LANES, VARIANT, Flags, Vec, as_bits, either_nan, evens, every_lane, from_bits, in_order, lane_t, larger,
    less, load, load_once, nan_where, odds, prefetch, smaller, splat, splat_bits, store, zero_unless, zip_high, zip_low,
)

connect_interrupts(is_interrupted)

cdef enum:
    CHUNK_BYTES = 8192      # of one array's cells at a time

cdef struct Job:
    intp[3] pools           # along D, H and W
    intp[3] kernel
    intp channels, taps, chunk
    Array z, top_down, draws, grad_p, grad_h
    Array per_pool, per_cell    # p and h, or in backward the gradients of top_down and z
    Array p_sample, h_sample


cdef inline void regroup(
    lane_t* row, lane_t* taps, intp pitch, intp pools, intp kernel, intp channels, bint writes
) noexcept nogil:
    """Move between a row of (pool, tap, channel) and rows of (pool, channel), one per tap and `pitch` apart."""
    cdef intp pool, tap, i, at
    cdef lane_t* cell
    cdef lane_t* lane
    if channels < LANES:
        for tap in range(kernel):
            for i in range(channels):
                cell, lane = row + tap * channels + i, taps + tap * pitch + i
                for pool in range(pools):
                    if writes:
                        cell[pool * kernel * channels] = lane[pool * channels]
                    else:
                        lane[pool * channels] = cell[pool * kernel * channels]
        return
    for pool in range(pools):
        for tap in range(kernel):
            cell, lane = row + (pool * kernel + tap) * channels, taps + tap * pitch + pool * channels
            for i from 0 <= i < channels by 2 * LANES:
                prefetch(<char*>(cell + i) + CHUNK_BYTES)
            if writes:
                cell, lane = lane, cell
            for i from 0 <= i < channels by LANES:
                at = min(i, channels - LANES)
                store(lane + at, load(cell + at))


cdef inline void regroup_pairs(lane_t* row, lane_t* taps, intp pitch, intp pools, bint writes) noexcept nogil:
    cdef Vec a, b
    cdef intp i, at
    for i from 0 <= i < pools by LANES:
        at = min(i, pools - LANES)
        prefetch(<char*>(row + 2 * at) + CHUNK_BYTES)
        if writes:
            a, b = in_order(load(taps + at)), in_order(load(taps + pitch + at))
            store(row + 2 * at, zip_low(a, b))
            store(row + 2 * at + LANES, zip_high(a, b))
        else:
            a, b = load_once(row + 2 * at), load_once(row + 2 * at + LANES)
            store(taps + at, in_order(evens(a, b)))
            store(taps + pitch + at, in_order(odds(a, b)))


cdef inline void move_stretch(
    const Job* job, const Array* array, intp start, intp count, lane_t* taps, lane_t* spare, bint writes
) noexcept nogil:
    """Move the taps along the width for `count` results: whole pools of one row, or some channels of one pool."""
    cdef intp tap, kernel = job.kernel[2], pools = count // job.channels
    cdef bint native = is_lane_type(array.type)
    cdef lane_t* row = <lane_t*>array.data + start if native else spare
    if pools == 0:
        for tap in range(kernel):
            if writes:
                write_lanes(array, start + tap * job.channels, count, taps + tap * job.chunk)
            else:
                read_lanes(array, start + tap * job.channels, count, taps + tap * job.chunk)
        return
    if not (native or writes):
        read_lanes(array, start, count * kernel, row)
    if job.channels == 1 and kernel == 2 and pools >= LANES:
        regroup_pairs(row, taps, job.chunk, pools, writes)
    else:
        regroup(row, taps, job.chunk, pools, kernel, job.channels, writes)
    if writes and not native:
        write_lanes(array, start, count * kernel, row)


cdef void move_cells(
    const Job* job, const Array* array, intp first, intp count, lane_t* taps, lane_t* spare, bint writes
) noexcept nogil:
    """Move the cells of results [first, first + count) to or from one row for each tap."""
    cdef intp length = job.pools[2] * job.channels, row = first // length, at = first % length
    cdef intp d, h, size, start, channel, source_row
    cdef lane_t* rows
    while count:
        channel, size = at % job.channels, min(count, length - at)
        size = min(size, job.channels - channel) if channel or size < job.channels else size - size % job.channels
        for d in range(job.kernel[0]):
            source_row = ((row // job.pools[1] * job.kernel[0] + d) * job.pools[1] + row % job.pools[1]) * job.kernel[1]
            for h in range(job.kernel[1]):
                start = ((source_row + h) * length + at - channel) * job.kernel[2] + channel
                rows = taps + (d * job.kernel[1] + h) * job.kernel[2] * job.chunk
                if writes:
                    move_stretch(job, array, start, size, rows, spare, True)
                else:
                    move_stretch(job, array, start, size, rows, spare, False)
        taps, count, at = taps + size, count - size, at + size
        if at == length:
            row, at = row + 1, 0


cdef inline Vec sum_of_rows(const lane_t* rows, intp count, intp pitch) noexcept nogil:
    """Add up one vector of each row, in blocks, so that the rounding error stays small in huge pools."""
    cdef Vec part, total = splat(0)
    cdef intp first, row
    for first from 0 <= first < count by 128:
        part = splat(0)
        for row in range(first, min(first + 128, count)):
            part = part + load(rows + row * pitch)
        total = total + part
    return total


cdef inline Vec below_infinity(Vec largest) noexcept nogil:
    """Keep the largest logit finite, so that an infinite one is certain and not NaN."""
    return smaller(largest, from_bits(as_bits(splat(HIGHEST)) - splat_bits(1)))


cdef inline Vec weight_of(Vec logit, Vec largest) noexcept nogil:
    return exp_of_nonpositive(smaller(splat(0), logit - largest))


cdef void softmax(lane_t* rows, intp taps, intp pitch, intp count, lane_t* on) noexcept nogil:
    """Turn taps + 1 rows of logits, the last for "off", into probabilities; `on` gets the sum of the others."""
    cdef Vec largest, total, share
    cdef intp i, tap
    for i from 0 <= i < count by LANES:
        largest = load(rows + taps * pitch + i)
        for tap in range(taps):
            largest = larger(load(rows + tap * pitch + i), largest)
        store(on + i, below_infinity(largest))
    for tap in range(taps + 1):
        for i from 0 <= i < count by LANES:
            store(
                rows + tap * pitch + i, weight_of(load(rows + tap * pitch + i), load(on + i))
            )
    for i from 0 <= i < count by LANES:
        total = sum_of_rows(rows + i, taps, pitch)
        share = splat(1) / (total + load(rows + taps * pitch + i))
        store(on + i, smaller(splat(1), total * share))
        for tap in range(taps + 1):
            store(rows + tap * pitch + i, load(rows + tap * pitch + i) * share)


cdef void draw(lane_t* rows, intp taps, intp pitch, intp count, lane_t* draws) noexcept nogil:
    """Replace probabilities by the one-hot outcome, and each draw by whether its pool is on."""
    cdef Vec running, one = splat(1)
    cdef Flags reached, earlier
    cdef intp i, tap
    for i from 0 <= i < count by LANES:
        running, earlier = splat(0), every_lane(False)
        for tap in range(taps):
            running = running + load(rows + tap * pitch + i)
            reached = less(load(draws + i), running)
            store(rows + tap * pitch + i, nan_where(either_nan(running, running), zero_unless(reached & ~earlier, one)))
            earlier = reached
        store(draws + i, nan_where(either_nan(running, running), zero_unless(earlier, one)))


cdef void differentiate(lane_t* rows, lane_t* slopes, intp taps, intp pitch, intp count, lane_t* grad_p) noexcept nogil:
    """Replace h by the gradient of z, and grad_p by that of top_down; `slopes` starts as grad_h."""
    cdef Vec mean
    cdef intp i, tap, at
    for i from 0 <= i < count by LANES:
        for tap in range(taps):
            at = tap * pitch + i
            store(slopes + at, load(rows + at) * (load(slopes + at) + load(grad_p + i)))
        mean = sum_of_rows(slopes + i, taps, pitch)
        for tap in range(taps):
            at = tap * pitch + i
            store(rows + at, load(slopes + at) - load(rows + at) * mean)
        store(grad_p + i, load(rows + taps * pitch + i) * mean)


cdef void pool_chunks(void* given, intp first_chunk, intp last_chunk, char* scratch) noexcept nogil:
    cdef const Job* job = <const Job*>given
    cdef lane_t* rows = <lane_t*>scratch
    cdef lane_t* off = rows + job.taps * job.chunk
    cdef lane_t* per_pool = off + job.chunk
    cdef lane_t* slopes = per_pool + job.chunk
    cdef lane_t* spare = slopes + job.taps * job.chunk
    cdef intp chunk, first, count, i
    for chunk in range(first_chunk, last_chunk):
        if interrupted():
            return
        first = chunk * job.chunk
        count = min(job.chunk, job.per_pool.size - first)
        move_cells(job, &job.z, first, count, rows, spare, False)
        if job.top_down.data == NULL:
            fill(off, count, 0)
        else:
            read_lanes(&job.top_down, first, count, off)
            for i from 0 <= i < count by LANES:
                store(off + i, -load(off + i))
        softmax(rows, job.taps, job.chunk, count, per_pool)
        if job.grad_p.data != NULL:
            read_lanes(&job.grad_p, first, count, per_pool)
            move_cells(job, &job.grad_h, first, count, slopes, spare, False)
            differentiate(rows, slopes, job.taps, job.chunk, count, per_pool)
        write_lanes(&job.per_pool, first, count, per_pool)
        move_cells(job, &job.per_cell, first, count, rows, spare, True)
        if job.draws.data != NULL:
            read_lanes(&job.draws, first, count, per_pool)
            draw(rows, job.taps, job.chunk, count, per_pool)
            write_lanes(&job.p_sample, first, count, per_pool)
            move_cells(job, &job.h_sample, first, count, rows, spare, True)


cdef inline void fetch_square_row(const lane_t* first, intp channels) noexcept nogil:
    prefetch(<char*>first + CHUNK_BYTES)
    prefetch(<char*>(first + (LANES if channels == 1 else channels)) + CHUNK_BYTES)


cdef inline void load_square(const Array* array, intp cell, intp row, intp channels, Vec* taps) noexcept nogil:
    cdef const lane_t* first = <const lane_t*>array.data + cell
    cdef Vec a, b
    cdef int h
    for h in range(2):
        fetch_square_row(first + h * row, channels)
        a, b = load_once(first + h * row), load_once(first + h * row + (LANES if channels == 1 else channels))
        taps[2 * h] = in_order(evens(a, b)) if channels == 1 else a
        taps[2 * h + 1] = in_order(odds(a, b)) if channels == 1 else b


cdef inline void store_square(const Array* array, intp cell, intp row, intp channels, const Vec* taps) noexcept nogil:
    cdef lane_t* first = <lane_t*>array.data + cell
    cdef Vec a, b
    cdef int h
    for h in range(2):
        fetch_square_row(first + h * row, channels)
        a, b = taps[2 * h], taps[2 * h + 1]
        store(first + h * row, zip_low(in_order(a), in_order(b)) if channels == 1 else a)
        store(
            first + h * row + (LANES if channels == 1 else channels),
            zip_high(in_order(a), in_order(b)) if channels == 1 else b
        )


cdef inline void pool_square(
    const Job* job, intp pool, intp cell, intp row, intp channels, bint backward
) noexcept nogil:
    cdef Vec[4] h
    cdef Vec[4] slopes
    cdef Vec off = splat(0) if job.top_down.data == NULL else -load(<const lane_t*>job.top_down.data + pool)
    cdef Vec largest, on, share, mean
    cdef int tap
    load_square(&job.z, cell, row, channels, h)
    largest = below_infinity(larger(larger(larger(h[0], h[1]), larger(h[2], h[3])), off))
    for tap in range(4):
        h[tap] = weight_of(h[tap], largest)
    on, off = (h[0] + h[1]) + (h[2] + h[3]), weight_of(off, largest)
    share = splat(1) / (on + off)
    for tap in range(4):
        h[tap] = h[tap] * share
    if backward:
        load_square(&job.grad_h, cell, row, channels, slopes)
        for tap in range(4):
            slopes[tap] = h[tap] * (slopes[tap] + load(<const lane_t*>job.grad_p.data + pool))
        mean = (slopes[0] + slopes[1]) + (slopes[2] + slopes[3])
        for tap in range(4):
            h[tap] = slopes[tap] - h[tap] * mean
    store(<lane_t*>job.per_pool.data + pool, off * share * mean if backward else smaller(splat(1), on * share))
    store_square(&job.per_cell, cell, row, channels, h)


cdef inline void pool_square_rows(const Job* given, intp first, intp last, bint planar, bint backward) noexcept nogil:
    cdef Job job = given[0]
    cdef intp row, pixel, i, at, channels = 1 if planar else max(job.channels, 2), length = job.pools[2] * channels
    cdef intp lanes = length if planar else channels
    for row in range(first, last):
        for pixel from 0 <= pixel < length by lanes:
            for i from 0 <= i < lanes by LANES:
                at = min(i, lanes - LANES)
                pool_square(
                    &job, row * length + pixel + at, 4 * row * length + 2 * pixel + (2 * at if planar else at),
                    2 * length, channels, backward
                )


cdef void pool_squares(void* given, intp first, intp last, char* _scratch) noexcept nogil:
    """Do rows of 2x2 pools, the usual kind, in registers: twice as fast as by way of scratch."""
    cdef const Job* job = <const Job*>given
    if job.channels == 1:
        pool_square_rows(job, first, last, True, job.grad_p.data != NULL)
    else:
        pool_square_rows(job, first, last, False, job.grad_p.data != NULL)


cdef bint has_squares(const Job* job) noexcept nogil:
    cdef const Array* operands[5]
    cdef int i
    operands[:] = [&job.z, &job.per_cell, &job.top_down, &job.grad_p, &job.grad_h]
    for i in range(5):
        if operands[i].data != NULL and not is_lane_type(operands[i].type):
            return False
    return (
        job.kernel[1] == 2 == job.kernel[2] and job.taps == 4 and job.draws.data == NULL
        and (job.pools[2] if job.channels == 1 else job.channels) >= LANES
    )


def pool(
    axes, intp channels, z, top_down, per_pool, per_cell, draws=None, p_sample=None, h_sample=None, grad_p=None,
    grad_h=None, bint interruptible=True
):
    """Fill the results; with `grad_p` and `grad_h`, the gradients. It trusts its caller, as the window engine does."""
    cdef Job job
    cdef int dim
    job.channels, job.taps = channels, 1
    for dim in range(3):
        job.pools[dim], job.kernel[dim] = axes[dim].windows, axes[dim].kernel
        job.taps *= job.kernel[dim]
    job.chunk = round_up(max(1, CHUNK_BYTES // <intp>sizeof(lane_t) // job.taps), LANES)
    job.z, job.top_down, job.draws, job.grad_p, job.grad_h = (
        view(z), view(top_down), view(draws), view(grad_p), view(grad_h)
    )
    job.per_pool, job.per_cell, job.p_sample, job.h_sample = (
        view(per_pool), view(per_cell), view(p_sample), view(h_sample)
    )
    cdef double work = 12.0 * job.z.size / work_lanes()
    log = journal()
    if log is not None and has_squares(&job):
        log.note(VARIANT.decode(), "squares", "2x2 pools of one type fit in registers")
    elif log is not None:
        log.note(VARIANT.decode(), "chunks", "the taps of other pools are first gathered into rows")
    if has_squares(&job):
        run(pool_squares, &job, job.per_pool.size // (job.pools[2] * channels), work, 0, False)
    else:
        scratch_rows = 2 * job.taps + 3 + job.kernel[2]
        scratch = scratch_rows * job.chunk * sizeof(lane_t)
        run(pool_chunks, &job, ceil_div(job.per_pool.size, job.chunk), work, scratch, interruptible)
