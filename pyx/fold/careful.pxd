# What other files use of careful.pyx.

from libc.math cimport INFINITY

from fold.reduction cimport EVERY_WINDOW, RESCALED, Reduction, smallest_term
from plan.axis cimport DEPTH, HEIGHT, WIDTH, Axis, most_taps
from plan.boxes cimport Box
from runtime.arrays cimport Outcome, intp
from simd.power cimport two_to
from simd.vector cimport MANTISSA_BITS, lane_t
from tile.cells cimport Cells
from tile.results cimport Results

cdef struct Careful:
    const Axis* axes        # These are the forward axes, also in a backward pass.
    const Cells* cells
    double p
    double budget           # So many cells may still be visited; below 0, the tile is left unresolved.
    Outcome* outcome

# What the gradient of a cell depends on, besides the cells of its windows.
cdef struct Holders:
    const Axis* axes        # These are the transposed axes.
    const Reduction* reduction
    const Cells* gradients
    const Results* pooled

cdef extern double careful_lp(Careful* careful, const Box* box, intp lane, double share) noexcept nogil
cdef extern double careful_weighted(Careful* careful, const Box* box, intp lane) noexcept nogil
cdef extern double careful_gradient(
    Careful* careful, const Holders* of, const Box* box, intp lane, double x
) noexcept nogil


cdef inline Careful careful_for(
    const Reduction* reduction, const Axis* axes, const Cells* cells, intp results, intp tiles, Outcome* outcome
) noexcept nogil:
    """Allow a tile about its ordinary time again, and its share of what a second call would cost.

    A cell takes about as long as 100 ordinary `results`.
    """
    cdef double budget = INFINITY if reduction.care == EVERY_WINDOW else results // 64 + 256 // tiles
    return Careful(axes, cells, reduction.p, -1 if reduction.care == RESCALED else budget, outcome)


cdef inline lane_t least_safe_sum(const Axis* axes) noexcept nogil:
    """Return the sum of powers above which terms lost to underflow cannot matter."""
    cdef double cells = <double>most_taps(&axes[DEPTH]) * most_taps(&axes[HEIGHT]) * most_taps(&axes[WIDTH])
    return <lane_t>(smallest_term() * cells * two_to(MANTISSA_BITS))
