# What other files use of walk.pyx.

from plan.axis cimport Axis
from plan.boxes cimport Box
from plan.schedule cimport Tiling
from runtime.arrays cimport intp
from simd.vector cimport lane_t
from tile.results cimport Results
from tile.views cimport View

cdef struct Reducer:
    void* state
    # Reduces the part of each target's window that lies in the source box.
    void (*reduce)(void* state, const Box* source, const Box* target, View* result) noexcept nogil
    # Adds the partial results of a later piece to those of an earlier one.
    void (*merge)(void* state, lane_t* result, const lane_t* later, intp count) noexcept nogil
    # Turns the partial results of whole windows into results, and writes them.
    void (*finish)(void* state, const Box* target, lane_t* result) noexcept nogil

cdef struct Walk:
    const Axis* axes
    const Tiling* tiling
    Reducer reducer
    const Results* direct   # If this is given, tiles are reduced straight into it and need no finish.
    lane_t* result          # This scratch holds a level of partial results for each halving.
    int planes
    intp plane_size, level_size

cdef extern void reduce_pieces(const Walk* walk, const Box* source, const Box* target, lane_t* result) noexcept nogil
cdef extern void walk_tiles(const Walk* walk, const Box* region, intp first, intp last) noexcept nogil
cdef extern void walk_slices(
    const Walk* walk, const Box* region, intp first, intp last, lane_t* partials
) noexcept nogil
cdef extern void merge_slices(
    const Walk* walk, const Box* region, intp first, intp last, lane_t* partials
) noexcept nogil
