# From Python's objects to the structs of tile/, for every engine that walks tiles.
#
# An array that is not dense comes as a tuple that holds it, with its axes in the order in which cells are numbered.

from libc.stdint cimport uint64_t

from plan.axis cimport CHANNEL, DEPTH, Axis
from pooling._runtime cimport view, view_strided
from runtime.arrays cimport INT64, UINT64, Array, Strides
from simd.convert cimport read_one
from simd.vector cimport LANE_IS_FLOAT, lane_t
from tile.borders cimport CONSTANT, MIRROR, NEAREST, NO_BORDER, REFLECT, WRAP, Border
from tile.cells cimport Cells
from tile.results cimport Holes, Results
from tile.strided cimport find_rows

# What the structs of one call point to.
cdef struct Layouts:
    Strides source, target, x, mask, weights


cdef inline Array operand(array, Strides* strides) noexcept:
    return view_strided((<tuple>array)[0], strides) if type(array) is tuple else view(array)


cdef inline int read_borders(Border* borders, given, Axis* stored) except -1:
    """Read a (mode, length, origin, constant) for each of D, H and W, and shorten `stored` to match."""
    cdef Array constant
    cdef int dim
    for dim in range(DEPTH, CHANNEL):
        mode, borders[dim].length, borders[dim].origin, value = given[dim - DEPTH]
        borders[dim].mode = {
            None: NO_BORDER, "reflect": REFLECT, "mirror": MIRROR, "nearest": NEAREST, "wrap": WRAP,
            "constant": CONSTANT,
        }[mode]
        constant = view(value)
        borders[dim].constant = read_one(&constant, 0) if constant.size else <lane_t>0
        borders[dim].word = (<uint64_t*>constant.data)[0] if constant.itemsize == 8 else 0
        stored[dim].sources = borders[dim].length
    return 0


cdef inline int attach_cells(Cells* cells, Strides* strides, Layouts* layouts, array, validity) except -1:
    """Point `cells` at an array, and at a `pooling._core.validity.Validity` or None."""
    cells.array = operand(array, strides)
    if not find_rows(&cells.array, cells.stride, &cells.rows, cells.row_stride):
        cells.rows.data = NULL
    if validity is None:
        return 0
    mask, cells.mask.bits, nodata, weights, scale = (<tuple>validity)[:5]
    cells.mask.array = view_strided(mask, &layouts.mask)
    cells.weights, cells.weight_scale = view_strided(weights, &layouts.weights), <lane_t><double>scale
    cdef Array scalar = view(nodata)
    if nodata is not None and LANE_IS_FLOAT and (scalar.type == INT64 or scalar.type == UINT64):
        cells.exact_nodata = <const uint64_t*>scalar.data
    elif nodata is not None:
        cells.has_nodata, cells.nodata = True, read_one(&scalar, 0)
    return 0


cdef inline int attach_results(Results* results, Strides* strides, array, given) except -1:
    """Point `results` at an array, and at a `pooling._core.validity.Holes` or None."""
    cdef Holes* holes = &results.holes
    results.values = operand(array, strides)
    if not find_rows(&results.values, results.stride, &results.rows, results.row_stride):
        results.rows.data = NULL
    if given is None:
        return 0
    cdef Array values = view(given.values)
    holes.filled, holes.refused, holes.avoided = values.size > 0, values.size == 0, values.size > 1
    holes.min_count = given.min_count
    if holes.filled:
        holes.value = read_one(&values, 0)
    if holes.avoided:
        holes.below, holes.nodata, holes.above = read_one(&values, 1), read_one(&values, 2), read_one(&values, 3)
        if LANE_IS_FLOAT:
            holes.low, holes.high = <lane_t><double>given.low, <lane_t><double>given.high
    return 0
