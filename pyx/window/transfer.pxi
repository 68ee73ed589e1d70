# Boxes of arrays to and from dense tiles of scratch, and tiles made from geometry alone.

ctypedef void (*Transfer)(const void* operand, intp start, intp count, lane_t* row) noexcept nogil

ctypedef fused MaskElement:
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef void walk_from(
    Transfer transfer, const void* operand, intp origin, const intp* stride, const Box* box, lane_t* tile
) noexcept nogil:
    """Call `transfer` on each stretch of a box that is adjacent in its array."""
    cdef Loop[DIMS] loops
    cdef intp length, a, b, c, d, start
    if volume(box) == 0:
        return
    loops_over(box, stride, scratch_view(tile, box, 0, 1, 0).stride, loops, &length)
    for a in range(loops[3].count):
        for b in range(loops[2].count):
            for c in range(loops[1].count):
                start = origin + a * loops[3].source_step + b * loops[2].source_step + c * loops[1].source_step
                for d in range(loops[0].count):
                    transfer(operand, start + d * loops[0].source_step, length, tile)
                    tile += length


cdef inline void walk(
    Transfer transfer, const void* operand, const intp* stride, const Box* box, lane_t* tile
) noexcept nogil:
    walk_from(transfer, operand, offset_in(stride, box.start), stride, box, tile)


cdef void clear_stretch(const void* lanes, intp start, intp count, lane_t* _row) noexcept nogil:
    memset(<lane_t*>lanes + start, 0, count * sizeof(lane_t))


cdef void read_stretch(const void* array, intp start, intp count, lane_t* row) noexcept nogil:
    read_lanes(<const Array*>array, start, count, row)


cdef void write_stretch(const void* array, intp start, intp count, lane_t* row) noexcept nogil:
    write_lanes(<const Array*>array, start, count, row)


cdef inline void read_tile(const Array* array, const intp* stride, const Box* box, lane_t* tile) noexcept nogil:
    walk(read_stretch, array, stride, box, tile)


cdef inline void write_tile(const Array* array, const intp* stride, const Box* box, lane_t* tile) noexcept nogil:
    if array.data != NULL:
        walk(write_stretch, array, stride, box, tile)


cdef inline uint16_t nan_shift(const Job* job) noexcept nogil:
    cdef uint16_t nans_of_one_sign = 1023 if job.source.type == FLOAT16 else 127
    return nans_of_one_sign if job.rule == MIN else <uint16_t>-nans_of_one_sign


cdef void read_half_keys(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    """Map half floats to integers in the same order, rotated so that every NaN wins and infinity is neutral."""
    cdef const int16_t* source = <const int16_t*>(<const Job*>operand).source.data + start
    cdef uint16_t shift = nan_shift(<const Job*>operand)
    cdef intp i
    for i in range(count):
        row[i] = <lane_t><uint16_t>((source[i] ^ (source[i] >> 15 | 0x8000)) + shift)


cdef void write_half_keys(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    cdef int16_t* target = <int16_t*>(<const Job*>operand).target.data + start
    cdef uint16_t shift = nan_shift(<const Job*>operand)
    cdef int16_t key
    cdef intp i
    for i in range(count):
        key = <int16_t>(<uint16_t>row[i] - shift)
        target[i] = <int16_t>(key ^ (~key >> 15 | 0x8000))


cdef inline bint uses_half_keys(const Job* job) noexcept nogil:
    return LANE_BITS == 16 and job.source.type >= FLOAT16


cdef inline void flag_nonzero(MaskElement bits, const char* first, intp stride, intp count, lane_t* row) noexcept nogil:
    cdef MaskElement element = 0
    cdef intp i
    if stride == 0:
        memcpy(&element, first, sizeof(MaskElement))
        fill(row, count, <lane_t>((element & bits) != 0))
    elif stride == sizeof(MaskElement):
        for i in range(count):
            memcpy(&element, first + i * sizeof(MaskElement), sizeof(MaskElement))
            row[i] = <lane_t>((element & bits) != 0)
    else:
        for i in range(count):
            memcpy(&element, first + i * stride, sizeof(MaskElement))
            row[i] = <lane_t>((element & bits) != 0)


cdef void read_mask(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    """Write 1 for each valid cell of x[start:start + count], and 0 for the others."""
    cdef const Mask* mask = <const Mask*>operand
    cdef intp[MOST_MASK_DIMS] at
    cdef const char* element = mask.data
    cdef intp length
    cdef int dim
    for dim in range(mask.dims):
        at[dim] = start % mask.size[dim]
        start //= mask.size[dim]
        element += at[dim] * mask.stride[dim]
    while True:
        length = min(count, mask.size[0] - at[0])
        if mask.itemsize == 1:
            flag_nonzero(<uint8_t>mask.bits, element, mask.stride[0], length, row)
        elif mask.itemsize == 2:
            flag_nonzero(<uint16_t>mask.bits, element, mask.stride[0], length, row)
        elif mask.itemsize == 4:
            flag_nonzero(<uint32_t>mask.bits, element, mask.stride[0], length, row)
        else:
            flag_nonzero(mask.bits, element, mask.stride[0], length, row)
        row += length
        count -= length
        if count == 0:
            return
        element -= at[0] * mask.stride[0]
        at[0], dim = 0, 1
        while at[dim] == mask.size[dim] - 1:
            element -= at[dim] * mask.stride[dim]
            at[dim], dim = 0, dim + 1
        at[dim] += 1
        element += mask.stride[dim]


cdef void read_validity(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    """Write 0 for each cell that the mask or a 64-bit `nodata` hides, and 1 for the others."""
    cdef const Job* job = <const Job*>operand
    cdef const uint64_t* cells = <const uint64_t*>(job.x.data if job.backward else job.source.data)
    cdef intp i
    if job.mask != NULL:
        read_mask(job.mask, start, count, row)
    else:
        fill(row, count, 1)
    for i in range(count if job.exact_nodata != NULL else 0):
        row[i] = <lane_t>0 if cells[start + i] == job.exact_nodata[0] else row[i]


cdef inline uint32_t scramble(uint32_t x) noexcept nogil:
    # The multipliers are those of Chris Wellons's "lowbias32" hash.
    x = (x ^ x >> 16) * <uint32_t>0x7FEB352DU
    x = (x ^ x >> 15) * <uint32_t>0x846CA68BU
    return x ^ x >> 16


cdef void draw_stretch(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    """Write uniform draws that depend on the seed and on the window alone, not on layout or threads."""
    cdef const Job* job = <const Job*>operand
    cdef intp channels = job.axes[CHANNEL].targets, cells = job.target_stride[OUTER] // channels
    cdef intp outer = start // job.target_stride[OUTER], cell = start // channels % cells, channel = start % channels
    cdef uint32_t counter, step = <uint32_t>(job.draw_strides[1] * cells if channels > 1 else 1)
    cdef uint32_t first_key = <uint32_t>job.seed, second_key = <uint32_t>(job.seed >> 32)
    cdef intp i, length
    while count:
        length = min(count, channels - channel) if channels > 1 else count
        counter = <uint32_t>((outer * job.draw_strides[0] + channel * job.draw_strides[1]) * cells + cell) + first_key
        for i in range(length):
            row[i] = <lane_t><int32_t>(scramble(scramble(counter) ^ second_key) >> 8) * <lane_t>(1.0 / (1 << 24))
            counter += step
        row, count, channel, cell = row + length, count - length, 0, cell + 1
        if cell == cells:
            outer, cell = outer + 1, 0


cdef void draw_tile(const Job* job, const Box* box, lane_t* tile) noexcept nogil:
    if job.draws.data != NULL:
        read_tile(&job.draws, job.target_stride, box, tile)
    else:
        walk(draw_stretch, job, job.target_stride, box, tile)


cdef inline lane_t window_term(const Job* job, int dim, intp window) noexcept nogil:
    if job.averages:
        return <lane_t>max(1, counted_cells(&job.windows[dim], window, job.counts_padding))
    return <lane_t>whole_span(&job.windows[dim], window).first


cdef void tabulate_row(const Job* job, const Box* box, lane_t* row) noexcept nogil:
    cdef Box cells = footprint(job.windows, box)
    cdef Run run = before_runs()
    cdef intp i, channels = box.size[CHANNEL]
    cdef lane_t term, step
    while next_run(&run, &job.windows[WIDTH], &cells, box, WIDTH):
        term, step = window_term(job, WIDTH, run.target), <lane_t>(0 if job.averages else run.source_step)
        if channels == 1:
            for i from 0 <= i < run.count by LANES:
                store(row + i, (lane_ramp() + splat(<lane_t>i)) * splat(step) + splat(term))
        else:
            for i in range(run.count):
                fill(row + i * channels, channels, term + <lane_t>i * step)
        row += run.count * channels


cdef inline intp corner_of(const Job* job, const Box* box) noexcept nogil:
    cdef intp corner = 0
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        corner *= job.windows[dim].sources
        corner += box.start[dim] * job.windows[dim].stride if job.windows[dim].kind == SLIDING else 0
    return corner


cdef lane_t* tabulate(Worker* worker, const Box* given) noexcept nogil:
    """Return, for each window of a box, its divisor if the job averages, or else the position of its corner.

    Sliding corners count from `corner_of` the box, so that one table serves all boxes of a size.
    """
    cdef const Job* job = worker.job
    cdef Box key = given[0]
    cdef const Box* box = &key
    cdef int dim
    for dim in range(DIMS):
        if is_unpooled(&job.windows[dim]) or (job.windows[dim].kind == SLIDING and not job.averages):
            key.start[dim] = 0
    if worker.tabulated.size[OUTER] and memcmp(&key, &worker.tabulated, sizeof(Box)) == 0:
        return worker.table
    worker.tabulated = key
    cdef intp d, h, i, length = box.size[WIDTH] * box.size[CHANNEL]
    cdef lane_t* row = worker.table + volume(box) + LANES
    cdef lane_t* target = worker.table
    cdef lane_t depth, height
    cdef Vec term
    tabulate_row(job, box, row)
    for _ in range(box.size[OUTER]):
        for d in range(box.start[DEPTH], box.start[DEPTH] + box.size[DEPTH]):
            depth = window_term(job, DEPTH, d)
            for h in range(box.start[HEIGHT], box.start[HEIGHT] + box.size[HEIGHT]):
                height = window_term(job, HEIGHT, h)
                if job.averages:
                    term = splat(depth * height)
                else:
                    term = splat(
                        (depth * <lane_t>job.windows[HEIGHT].sources + height) * <lane_t>job.windows[WIDTH].sources
                    )
                for i from 0 <= i < length by LANES:
                    store(target + i, load(row + i) * term if job.averages else load(row + i) + term)
                target += length
    return worker.table
