"""The memory floor: read the inputs once and write the outputs once, with vectors, doing nothing else."""

cimport numpy as cnp
from cython.parallel cimport prange


from simd.vector cimport VECTOR_BYTES, Bits, any_lane, from_bits, load_bits, splat, splat_bits, store, unequal

cnp.import_array()

cdef enum:
    MOST_STREAMS = 16
    STEP = 4 * VECTOR_BYTES
    STEPS_PER_CHUNK = 16

cdef struct Stream:
    char* data
    Py_ssize_t steps
    bint writes


cdef void touch_share(const Stream* streams, int count, Py_ssize_t chunks, int share, int shares) noexcept nogil:
    # The streams advance together, as they do in a kernel, so that reads and writes overlap.
    cdef Py_ssize_t[MOST_STREAMS] done
    cdef double[MOST_STREAMS] pace
    cdef Bits a = splat_bits(0), b = a
    cdef Py_ssize_t chunk, step, end, first = chunks * share // shares
    cdef char* at
    cdef int i
    for i in range(count):
        pace[i] = <double>streams[i].steps / chunks
        done[i] = <Py_ssize_t>(pace[i] * first)
    for chunk in range(first, chunks * (share + 1) // shares):
        for i in range(count):
            end = min(<Py_ssize_t>(pace[i] * (chunk + 1)), streams[i].steps)
            at = streams[i].data + done[i] * STEP
            if streams[i].writes:
                for step in range(4 * (end - done[i])):
                    store(at + step * VECTOR_BYTES, from_bits(a | b))
            else:
                for _ in range(end - done[i]):
                    a = a | (load_bits(at) | load_bits(at + VECTOR_BYTES))
                    b = b | (load_bits(at + 2 * VECTOR_BYTES) | load_bits(at + 3 * VECTOR_BYTES))
                    at += STEP
            done[i] = end
    if any_lane(unequal(from_bits(a | b), splat(0))) and streams[count - 1].steps:
        store(streams[count - 1].data, from_bits(a | b))


def touch(list inputs, list output_bytes, int threads):
    """Allocate outputs of the given sizes, and stream through them and through the dense `inputs`."""
    cdef Stream[MOST_STREAMS] streams
    cdef cnp.ndarray array
    cdef cnp.npy_intp size
    cdef Py_ssize_t most = 0
    cdef int share, count = 0
    outputs = []
    for size in output_bytes:
        outputs.append(cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0))
    for array in inputs + outputs:
        size = cnp.PyArray_NBYTES(array) - (-<size_t>cnp.PyArray_BYTES(array) % VECTOR_BYTES)
        streams[count].data = cnp.PyArray_BYTES(array) + -<size_t>cnp.PyArray_BYTES(array) % VECTOR_BYTES
        streams[count].steps, streams[count].writes = max(size, 0) // STEP, count >= len(inputs)
        most = max(most, streams[count].steps)
        count += 1
    if threads == 1 or most < 2000:
        touch_share(streams, count, most // STEPS_PER_CHUNK + 1, 0, 1)
    else:
        for share in prange(threads, nogil=True, num_threads=threads):
            touch_share(streams, count, most // STEPS_PER_CHUNK + 1, share, threads)
    return outputs
