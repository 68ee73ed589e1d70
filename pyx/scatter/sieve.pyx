# Windows that each plane places for itself, as in fractional pooling.
#
# The lanes of a vector would all read other cells. So each tile is pooled at stride 1, where they read side by side,
# and the wanted results are picked out of it while it is in the cache.

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t

from fold.job cimport Job, Worker
from fold.reducer cimport start_worker
from plan.axis cimport CHANNEL, DEPTH, DIMS, HEIGHT, OUTER, WIDTH
from plan.boxes cimport Box, tile_at
from runtime.arrays cimport Array, intp
from runtime.sizes cimport round_up
from runtime.tasks cimport interrupted
from simd.convert cimport Word
from tile.results cimport hold_only
from tile.walk cimport walk_tiles


cdef inline intp first_from(const int64_t* starts, intp count, intp window, intp windows) noexcept nogil:
    """Count the starts before a window. They are spread almost evenly, so the search begins close by."""
    cdef intp at = min(<intp>(<double>window * count / windows), count)
    while at > 0 and starts[at - 1] >= window:
        at -= 1
    while at < count and starts[at] < window:
        at += 1
    return at


cdef void pick(const Sieve* sieve, const Box* box, const Word* tile, Word* results) noexcept nogil:
    """Copy the kept windows of a box. `tile` is addressed as if it held all windows."""
    cdef const Job* job = sieve.job
    cdef const intp* stride = &job.target.stride[0]
    cdef const int64_t* starts[CHANNEL]
    cdef intp[CHANNEL] first
    cdef intp[CHANNEL] end
    cdef intp outer, channel, d, h, w, windows, channels = job.windows[CHANNEL].targets, step = stride[WIDTH]
    cdef const Word* source
    cdef Word* target
    cdef int dim
    for outer in range(box.start[OUTER], box.start[OUTER] + box.size[OUTER]):
        for channel in range(box.start[CHANNEL], box.start[CHANNEL] + box.size[CHANNEL]):
            for dim in range(DEPTH, CHANNEL):
                starts[dim] = sieve.starts[dim] + (outer * channels + channel) * sieve.kept[dim]
                first[dim], end[dim], windows = 0, sieve.kept[dim], job.windows[dim].targets
                if box.size[dim] < windows:
                    first[dim] = first_from(starts[dim], sieve.kept[dim], box.start[dim], windows)
                    end[dim] = first_from(starts[dim], sieve.kept[dim], box.start[dim] + box.size[dim], windows)
            for d in range(first[DEPTH], end[DEPTH]):
                for h in range(first[HEIGHT], end[HEIGHT]):
                    source = tile + outer * stride[OUTER] + starts[DEPTH][d] * stride[DEPTH] + channel
                    source += starts[HEIGHT][h] * stride[HEIGHT]
                    target = results + channel
                    target += ((outer * sieve.kept[DEPTH] + d) * sieve.kept[HEIGHT] + h) * sieve.kept[WIDTH] * channels
                    for w in range(first[WIDTH], end[WIDTH]):
                        target[w * channels] = source[starts[WIDTH][w] * step]


cdef void pick_from(const Sieve* sieve, const Box* box, const Array* tile, char* results) noexcept nogil:
    if tile.itemsize == 1:
        pick[uint8_t](sieve, box, <uint8_t*>tile.data, <uint8_t*>results)
    elif tile.itemsize == 2:
        pick[uint16_t](sieve, box, <uint16_t*>tile.data, <uint16_t*>results)
    elif tile.itemsize == 4:
        pick[uint32_t](sieve, box, <uint32_t*>tile.data, <uint32_t*>results)
    elif tile.itemsize == 8:
        pick[uint64_t](sieve, box, <uint64_t*>tile.data, <uint64_t*>results)


cdef inline intp tile_bytes(const Job* job, const Array* array) noexcept nogil:
    cdef intp size = array.itemsize
    cdef int dim
    for dim in range(DIMS):
        size *= job.plan.tiling.tile[dim]
    return round_up(size, 64)


cdef intp sieve_scratch(Job* job) noexcept nogil:
    cdef Worker measured
    cdef intp tiles = tile_bytes(job, &job.target.values) + tile_bytes(job, &job.target.indices)
    return start_worker(&measured, job, NULL) + tiles


cdef void sieve_tiles(void* given, intp first, intp last, char* scratch) noexcept nogil:
    cdef Sieve sieve = (<Sieve*>given)[0]
    cdef Job job = sieve.job[0]
    cdef Array values = job.target.values, indices = job.target.indices
    cdef Worker worker
    cdef intp number
    cdef Box box
    scratch += start_worker(&worker, &job, scratch)
    sieve.job, job.target.values.size, job.target.indices.size = &job, 0, 0
    for number in range(first, last):
        if interrupted():
            return
        box = tile_at(&job.region, job.plan.tiling.tile, number)
        job.target.values.data = scratch
        job.target.indices.data = scratch + tile_bytes(&job, &values) if indices.data != NULL else NULL
        hold_only(&job.target, &box)
        walk_tiles(&worker.walk, &box, 0, 1)
        pick_from(&sieve, &box, &job.target.values, values.data)
        pick_from(&sieve, &box, &job.target.indices, indices.data)
