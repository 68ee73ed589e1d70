"""Threads and scratch memory: the only module that uses OpenMP, built for the baseline alone."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cython.parallel cimport prange
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cnp.import_array()

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define OPENMP_VERSION _OPENMP
    #else
    #define OPENMP_VERSION 0
    #define omp_get_max_threads() 1
    #endif
    #ifdef __x86_64__
    #include <cpuid.h>
    static int has_avx2(void) {
        unsigned a, b, c = 0, d;
        __get_cpuid(1, &a, &b, &c, &d);
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (c & bit_F16C);
    }
    /* Processors before VBMI2 lower their clock for 512-bit work, which would slow the caller's whole program. */
    #define has_avx512() (__builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512dq") \\
        && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    #else
    #define has_avx2() 0
    #define has_avx512() 0
    #endif
    #ifdef __clang__
    #define COMPILER_NAME __VERSION__
    #else
    #define COMPILER_NAME "GCC " __VERSION__
    #endif
    static _Thread_local int local_limit;
    """
    int local_limit
    const int OPENMP_VERSION
    const char* COMPILER_NAME
    int omp_get_max_threads()
    bint has_avx2()
    bint has_avx512()

OPENMP = OPENMP_VERSION
COMPILER = COMPILER_NAME.decode()
INSTRUCTION_SETS = ("baseline", "avx2", "avx512")[:1 + has_avx2() + (has_avx2() and has_avx512())]

cdef enum:
    CACHE_LINE = 64
    # Work is counted in vector operations, each roughly a third of a nanosecond.
    WORK_PER_THREAD = 12000
    WORK_WORTH_WAKING = 400000
    MILDEST_PENALTY = 2
    HARSHEST_PENALTY = 64

# The GIL guards all of this state.
cdef int chosen_threads = 0
cdef int cpu_quota = 1 << 30
cdef bint forked = False
cdef bint insists = False
cdef int calls_in_flight = 0
cdef double last_call_end = 0
cdef double serial_until = 0
cdef double penalty = MILDEST_PENALTY


def choose_threads(int count):
    """Use `count` threads from now on; 0 follows OpenMP and the quota again."""
    global chosen_threads
    chosen_threads = count


def set_cpu_quota(int count):
    """Cap the default thread count."""
    global cpu_quota
    cpu_quota = count


def hold_back_off(bint held):
    """Use threads however busy the cores seem, so that tests are sure to run them."""
    global insists
    insists = held


def mark_forked():
    """Stay serial for good: OpenMP would wait for threads that the fork left behind."""
    global forked
    forked = True


def swap_local_limit(int count):
    """Cap the threads of calls from this thread (0: no cap), and return the previous cap."""
    global local_limit
    previous, local_limit = local_limit, count
    return previous


cpdef int thread_count() noexcept:
    """Return how many threads a large call from this thread may use."""
    cdef int count = chosen_threads or min(omp_get_max_threads(), cpu_quota)
    if forked or not OPENMP_VERSION:
        return 1
    return min(count, local_limit) if local_limit else count


cdef Type type_of(object dtype) noexcept:
    cdef char kind = (<cnp.dtype>dtype).kind
    cdef intp size = (<cnp.dtype>dtype).itemsize
    if kind == b"b":
        return BOOL
    if kind == b"u":
        return UINT8 if size == 1 else UINT16 if size == 2 else UINT32 if size == 4 else UINT64
    if kind == b"i":
        return INT8 if size == 1 else INT16 if size == 2 else INT32 if size == 4 else INT64
    if (<cnp.dtype>dtype).type_num == cnp.NPY_FLOAT16:
        return FLOAT16
    return BFLOAT16 if size == 2 else FLOAT32 if size == 4 else FLOAT64


cdef Array view(object array) noexcept:
    if array is None:
        return Array(NULL, 0, 0, BOOL)
    cdef cnp.ndarray known = <cnp.ndarray>array
    return Array(cnp.PyArray_BYTES(known), cnp.PyArray_SIZE(known), cnp.PyArray_ITEMSIZE(known), type_of(known.descr))


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef int threads_for(double work) noexcept:
    if work < 2 * WORK_PER_THREAD:
        return 1
    return <int>min(<double>thread_count(), work / WORK_PER_THREAD)


cdef bint cores_seem_free(double work) noexcept:
    cdef double time = now()
    # After a millisecond the workers may be asleep, and waking them outlasts a small call.
    cdef bint worth_waking = work >= WORK_WORTH_WAKING or time - last_call_end < 1e-3
    return insists or (calls_in_flight == 0 and time >= serial_until and worth_waking)


cdef void back_off(double seconds_lost) noexcept:
    """Stay serial for a multiple of the time that threads just lost to a serial run.

    OpenMP's threads spin while they wait, so on shared cores a call can lose whole time slices.
    The multiple grows while losses repeat, and one hiccup on an idle machine costs little.
    """
    global penalty, serial_until
    if seconds_lost <= 0:
        penalty = max(<double>MILDEST_PENALTY, penalty * 0.99)
        return
    serial_until = now() + min(penalty * seconds_lost, 2.0)
    if seconds_lost > 5e-4:
        penalty = min(<double>HARSHEST_PENALTY, penalty * 4)


cdef double run_threaded(Tasks tasks, void* job, intp count, int threads, char* scratch, intp pitch) noexcept nogil:
    """Give each thread one contiguous share, and return the seconds lost against a serial run."""
    cdef double began = now(), share_began, serial_estimate = 1e30
    cdef intp share, first, last
    for share in prange(threads, num_threads=threads, schedule="static"):
        first = count * share // threads
        last = count * (share + 1) // threads
        share_began = now()
        tasks(job, first, last, scratch + share * pitch + CACHE_LINE)
        (<double*>(scratch + share * pitch))[0] = (now() - share_began) * count / (last - first)
    for share in range(threads):
        serial_estimate = min(serial_estimate, (<double*>(scratch + share * pitch))[0])
    return now() - began - serial_estimate


cdef int run(Tasks tasks, void* job, intp count, double work, intp scratch_bytes) except -1:
    """Do all tasks of a job without the GIL, each thread with its own aligned scratch."""
    global calls_in_flight, last_call_end
    if count <= 0:
        return 0
    cdef int wanted = <int>min(<intp>threads_for(work), count)
    cdef int threads = wanted if wanted > 1 and cores_seem_free(work) else 1
    # A thread's first cache line holds its timing.
    cdef intp pitch = (scratch_bytes + 2 * CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
    cdef char* memory = <char*>PyMem_RawMalloc(threads * pitch + CACHE_LINE)
    if memory == NULL:
        raise MemoryError(f"cannot allocate {threads * pitch} bytes of scratch memory")
    cdef char* scratch = memory + -<size_t>memory % CACHE_LINE
    cdef double seconds_lost = 0
    calls_in_flight += 1
    with nogil:
        if threads == 1:
            tasks(job, 0, count, scratch + CACHE_LINE)
        else:
            seconds_lost = run_threaded(tasks, job, count, threads, scratch, pitch)
    calls_in_flight -= 1
    PyMem_RawFree(memory)
    if threads > 1:
        back_off(seconds_lost)
    if wanted > 1:
        last_call_end = now()
    return 0
