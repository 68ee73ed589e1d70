# What other files use of settle.pyx.

from libc.math cimport NAN, rint
from libc.stdint cimport uint64_t

from rank.job cimport RankJob, Ranker
from runtime.arrays cimport EMPTY_WINDOW, intp
from simd.vector cimport HIGHEST, LANE_BITS, LANE_IS_FLOAT, lane_t
from tile.results cimport Holes

cdef extern void blend_row(
    const RankJob* job, const lane_t* lows, const lane_t* highs, double fraction, intp count, lane_t* result
) noexcept nogil
cdef extern void locate(
    const Ranker* ranker, intp window, lane_t low, lane_t high, double fraction, bint is_empty, bint is_nan
) noexcept nogil


cdef inline double between(double low, double high, double fraction) noexcept nogil:
    # The difference may overflow, or be that of infinities.
    cdef double gap = high - low
    cdef bint is_finite = gap < <double>HIGHEST or not LANE_IS_FLOAT
    return low + gap * fraction if is_finite else low * (1 - fraction) + high * fraction


cdef inline lane_t blend(lane_t low, lane_t high, double fraction, bint rounds) noexcept nogil:
    """Interpolate. Integers are rounded to nearest even, and those of 64 bits keep all their digits."""
    cdef long double part
    cdef uint64_t whole
    if LANE_IS_FLOAT or LANE_BITS < 64:
        return <lane_t>(rint(between(low, high, fraction)) if rounds else between(low, high, fraction))
    part = <long double>(<uint64_t>high - <uint64_t>low) * fraction
    whole = <uint64_t>low + <uint64_t>part
    part -= <uint64_t>part
    return <lane_t>(whole + (part > 0.5 or (part == 0.5 and whole % 2 == 1)))


cdef inline void settle(
    const Ranker* ranker, intp window, lane_t low, lane_t high, double fraction, intp count, bint is_nan
) noexcept nogil:
    """Give its result to a tile's window of `count` valid cells."""
    cdef RankJob* job = ranker.job
    cdef const Holes* holes = &job.results.holes
    cdef lane_t value = low
    if job.fractions.data != NULL:
        locate(ranker, window, low, high, fraction, count < holes.min_count, is_nan)
        return
    if count < holes.min_count:
        value = holes.value
        if holes.refused:
            job.outcome.status = EMPTY_WINDOW
    elif LANE_IS_FLOAT and is_nan:
        value = <lane_t>NAN
    else:
        if fraction != 0 and low != high:
            value = blend(low, high, fraction, job.rounds)
        if holes.avoided and (holes.low <= value <= holes.high if LANE_IS_FLOAT else value == holes.nodata):
            value = holes.below if between(low, high, fraction) < holes.nodata else holes.above
    ranker.result[window] = value
