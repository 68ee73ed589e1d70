"""Threads, scratch memory and interrupts: the only module that uses OpenMP, built for the baseline alone."""

cimport cython
cimport numpy as cnp
from cpython.contextvars cimport get_value_no_default
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cython.parallel cimport prange
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, clockid_t, timespec

from runtime.arrays cimport (
    BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64, Array, Strides,
    Type, intp,
)
from runtime.tasks cimport Tasks

from contextvars import ContextVar

cnp.import_array()

cdef extern from "Python.h":
    int PyErr_CheckSignals()

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define OPENMP_VERSION _OPENMP
    #else
    #define OPENMP_VERSION 0
    #define omp_get_max_threads() 1
    #define omp_get_num_procs() 1
    #define omp_get_thread_limit() 1
    #endif
    #ifdef __x86_64__
    #include <cpuid.h>
    #include <xmmintrin.h>
    static int has_avx2(void) {
        unsigned a, b, c = 0, d;
        __get_cpuid(1, &a, &b, &c, &d);
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && (c & bit_F16C);
    }
    /* Processors before VBMI2 lower their clock for 512-bit work, which would slow the caller's whole program. */
    #define has_avx512() (__builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512dq") \\
        && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"))
    /* The functions of fenv.h would also save the x87 unit, which outlasts a small call. */
    typedef unsigned FloatMode;
    #define enter_default_mode(saved) _mm_setcsr(_MM_MASK_MASK | ((*(saved) = _mm_getcsr()) & _MM_EXCEPT_INEXACT))
    #define restore_mode(saved) _mm_setcsr(*(saved) | _MM_EXCEPT_INEXACT)
    #define has_overflowed() ((_mm_getcsr() & _MM_EXCEPT_OVERFLOW) != 0)
    #else
    #include <fenv.h>
    #define has_avx2() 0
    #define has_avx512() 0
    typedef fenv_t FloatMode;
    #define enter_default_mode(saved) (fegetenv(saved), fesetenv(FE_DFL_ENV))
    #define restore_mode fesetenv
    #define has_overflowed() (fetestexcept(FE_OVERFLOW) != 0)
    #endif
    #ifdef __clang__
    #define COMPILER_NAME __VERSION__
    #else
    #define COMPILER_NAME "GCC " __VERSION__
    #endif
    #ifndef __linux__
    #define CLOCK_MONOTONIC_COARSE CLOCK_MONOTONIC
    #endif
    static _Thread_local void* current_share;
    """
    ctypedef struct FloatMode:
        pass
    void* current_share
    const int OPENMP_VERSION
    const char* COMPILER_NAME
    const clockid_t CLOCK_MONOTONIC_COARSE
    int omp_get_max_threads()
    int omp_get_num_procs()
    int omp_get_thread_limit()
    bint has_avx2()
    bint has_avx512()
    void enter_default_mode(FloatMode* saved)
    void restore_mode(FloatMode* saved)
    bint has_overflowed()

OPENMP = OPENMP_VERSION
COMPILER = COMPILER_NAME.decode()
INSTRUCTION_SETS = ("baseline", "avx2", "avx512")[:1 + has_avx2() + (has_avx2() and has_avx512())]
MOST_THREADS = 1024

cdef object limit = ContextVar("pooling_thread_limit", default=MOST_THREADS)
cdef object explanation = ContextVar("pooling_explanation")
# Where another library's threads run next, ours must not wait for more work by spinning.
cdef object dismisses = ContextVar("pooling_dismisses_threads")
LIMIT, JOURNAL, DISMISSES_THREADS = limit, explanation, dismisses

cdef enum:
    CACHE_LINE = 64
    # Work is counted in vector operations, each roughly a third of a nanosecond.
    WORK_PER_THREAD = 12000
    WORK_WORTH_WAKING = 400000
    MILDEST_PENALTY = 2
    HARSHEST_PENALTY = 64

cdef double SECONDS_BETWEEN_POLLS = 0.1

# What all threads of one call have in common.
cdef struct Call:
    Tasks tasks
    void* job
    intp count
    int threads
    char* scratch
    intp pitch
    bint interruptible, stopped
    bint nests      # Its threads are started for this call alone.

# One thread's part of a call. It lies in the cache line before that thread's scratch.
cdef struct Share:
    Call* call
    bint polls          # Only the calling thread can run Python's signal handlers.
    bint overflowed
    double next_poll
    double serial_seconds

# Each of these settings is one word, which a call reads once.
cdef int chosen_threads = 0
cdef int cpu_quota = 1 << 30
cdef bint follows_cores = True
cdef bint forked = False
cdef bint insists = False

# The lock guards the state of the back-off, since there may be no GIL.
cdef cython.pymutex lock
cdef int calls_in_flight = 0
cdef double last_call_end = 0
cdef double serial_until = 0
cdef double penalty = MILDEST_PENALTY
cdef long long threaded_calls = 0


def choose_threads(int count):
    """Use `count` threads from now on; 0 follows OpenMP and the cores again."""
    global chosen_threads
    chosen_threads = count


def set_default_caps(int quota, bint obeys_cores):
    """Cap the default thread count by a quota and by the cores that the process may use at the time of a call."""
    global cpu_quota, follows_cores
    cpu_quota, follows_cores = quota, obeys_cores


def hold_back_off(bint held):
    """Use threads however busy the cores seem, so that tests are sure to run them."""
    global insists
    insists = held


def count_threaded_calls():
    """Return how many calls have run on more than one thread."""
    return threaded_calls


def mark_forked():
    """Default to one thread, and forget the calls of the threads that the fork left behind."""
    global forked, chosen_threads, calls_in_flight
    forked, chosen_threads, calls_in_flight = True, 0, 0


cpdef int thread_count() except -1:
    """Return how many threads a large call in this context may use."""
    cdef int count = chosen_threads, most = min(<int>get_value_no_default(limit, MOST_THREADS), omp_get_thread_limit())
    if count:
        return min(count, most)
    count = 1 if forked else min(omp_get_max_threads(), cpu_quota, most)
    return min(count, omp_get_num_procs()) if count > 1 and follows_cores else count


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
        return Array(NULL, 0, 0, BOOL, NULL)
    cdef cnp.ndarray known = <cnp.ndarray>array
    cdef intp size = cnp.PyArray_SIZE(known)
    return Array(cnp.PyArray_BYTES(known), size, cnp.PyArray_ITEMSIZE(known), type_of(known.descr), NULL)


cdef Array view_strided(object array, Strides* strides) noexcept:
    """View an array whose elements are numbered in C order, whatever its strides."""
    cdef Array result = view(array)
    cdef intp size, step
    cdef int axis, last = 0
    if array is None:
        return result
    strides.size[0], strides.step[0] = 1, result.itemsize
    for axis in range((<cnp.ndarray>array).ndim - 1, -1, -1):
        size, step = (<cnp.ndarray>array).shape[axis], (<cnp.ndarray>array).strides[axis]
        if size == 1 or (strides.size[last] > 1 and step == strides.size[last] * strides.step[last]):
            strides.size[last] *= size
        else:
            last += strides.size[last] > 1
            strides.size[last], strides.step[last] = size, step
    strides.dims, result.strides = last + 1, strides
    return result


cdef object journal():
    """Return what `pooling.explain` is filling in, or None."""
    return get_value_no_default(explanation)


cdef double now(clockid_t clock=CLOCK_MONOTONIC) noexcept nogil:
    cdef timespec time
    clock_gettime(clock, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef int threads_for(double work) except -1:
    if work < 2 * WORK_PER_THREAD:
        return 1
    return <int>min(<double>thread_count(), work / WORK_PER_THREAD)


cdef bint cores_seem_free(double work, bint starts_threads) noexcept:
    cdef double time = now()
    # After a millisecond the workers may be asleep, and waking them outlasts a small call. So does starting them.
    cdef bint worth_waking = work >= WORK_WORTH_WAKING or (time - last_call_end < 1e-3 and not starts_threads)
    return insists or (calls_in_flight == 0 and time >= serial_until and worth_waking)


cpdef double back_off(double seconds_lost) noexcept:
    """Stay serial for a multiple of the time that threads just lost to a serial run, and return for how long.

    OpenMP's threads spin while they wait, so on shared cores a call can lose whole time slices.
    The multiple grows while losses repeat, and one hiccup on an idle machine costs little.
    """
    global penalty, serial_until
    cdef double seconds = min(penalty * seconds_lost, 2.0)
    if seconds_lost <= 0:
        penalty = max(<double>MILDEST_PENALTY, penalty * 0.99)
        return 0
    serial_until = now() + seconds
    if seconds_lost > 5e-4:
        penalty = min(<double>HARSHEST_PENALTY, penalty * 4)
    return seconds


cdef bint is_interrupted() noexcept nogil:
    """Tell a task whether to give up because a signal handler, such as that of Ctrl-C, has raised an exception."""
    cdef Share* share = <Share*>current_share
    cdef double time
    if share.polls and not share.call.stopped:
        time = now(CLOCK_MONOTONIC_COARSE)
        if share.next_poll == 0:
            share.next_poll = time + SECONDS_BETWEEN_POLLS
        elif time > share.next_poll:
            share.overflowed |= has_overflowed()  # A handler may clear the flag.
            with gil:
                share.call.stopped = PyErr_CheckSignals() < 0
            share.next_poll = 0
    return share.call.stopped


cdef inline Share* share_at(const Call* call, intp number) noexcept nogil:
    return <Share*>(call.scratch + number * call.pitch)


cdef void run_share(Call* call, intp number) noexcept nogil:
    """Do one contiguous share of the tasks, in IEEE arithmetic even if the program flushes denormals to zero."""
    global current_share
    cdef Share* share = share_at(call, number)
    cdef intp first = call.count * number // call.threads, last = call.count * (number + 1) // call.threads
    cdef double began = now() if call.threads > 1 else 0
    cdef void* outer_share = current_share  # A signal handler may pool too.
    cdef FloatMode mode
    share[0] = Share(call, call.interruptible and number == 0, False, 0, 0)
    current_share = share
    enter_default_mode(&mode)
    call.tasks(call.job, first, last, <char*>share + CACHE_LINE)
    share.overflowed |= has_overflowed()
    restore_mode(&mode)
    current_share = outer_share
    if call.threads > 1:
        share.serial_seconds = (now() - began) * call.count / (last - first)


cdef void run_team(Call* call, bint nests) noexcept nogil:
    """Run every share on a thread of its own.

    After a fork, GCC's OpenMP would wait for a pool of threads that no longer exist. A nested team never uses that
    pool, so there the team is started from inside a team of one. Its threads also end with the call.
    """
    cdef intp number, threads = 1 if nests else call.threads
    for number in prange(threads, num_threads=threads, schedule="static"):
        if nests:
            run_team(call, False)
        else:
            run_share(call, number)


cdef double run_shares(Call* call) noexcept nogil:
    """Do all tasks, and return the seconds that threads lost against a serial run."""
    if call.threads == 1:
        run_share(call, 0)
        return 0
    cdef double began = now(), serial_seconds = 1e30
    cdef intp number
    run_team(call, call.nests)
    for number in range(call.threads):
        serial_seconds = min(serial_seconds, share_at(call, number).serial_seconds)
    return now() - began - serial_seconds


cdef int run(
    Tasks tasks, void* job, intp count, double work, intp scratch_bytes, bint interruptible=True, ready=None
) except -1:
    """Do all tasks of a job without the GIL, each thread with its own aligned scratch; tell if a float overflowed.

    `ready()` is called once nothing but an interrupt can stop the job.
    """
    global calls_in_flight, last_call_end, threaded_calls
    cdef int number, wanted = <int>max(1, min(<intp>threads_for(work), count))
    cdef Call call = Call(tasks, job, count, 1, NULL, 0, interruptible, False, forked)
    cdef bint overflowed = False, is_large = work >= 2 * WORK_PER_THREAD
    cdef double seconds_lost = 0
    if is_large:
        call.nests |= <bint>get_value_no_default(dismisses, False)
        with lock:
            call.threads = wanted if wanted > 1 and cores_seem_free(work, call.nests) else 1
            calls_in_flight += 1
    call.pitch = (scratch_bytes + 2 * CACHE_LINE - 1) // CACHE_LINE * CACHE_LINE
    cdef char* memory = <char*>PyMem_RawMalloc(call.threads * call.pitch + CACHE_LINE)
    try:
        if memory == NULL:
            raise MemoryError(f"cannot allocate {call.threads * call.pitch} bytes of scratch memory")
        call.scratch = memory + -<size_t>memory % CACHE_LINE
        if ready is not None:
            ready()
        with nogil:
            seconds_lost = run_shares(&call)
        for number in range(call.threads):
            overflowed |= share_at(&call, number).overflowed
    finally:
        PyMem_RawFree(memory)
        if is_large:
            with lock:
                calls_in_flight -= 1
                if call.threads > 1:
                    threaded_calls += 1
                    back_off(seconds_lost)
                if wanted > 1:
                    last_call_end = now()
    if call.stopped:
        return -1
    if call.threads > 1 and journal() is not None:
        journal().note_threads(call.threads)
    return overflowed
