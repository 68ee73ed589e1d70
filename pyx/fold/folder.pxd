# What the passes over one piece of a tile work with.

from fold.rules cimport RuleId, Scaling
from fold.runs cimport Segments
from plan.axis cimport CHANNEL, DEPTH, WIDTH, Axis
from plan.boxes cimport Box
from plan.schedule cimport STRIP, Buffers, Passes, Plan, needs_second_buffer
from runtime.arrays cimport intp
from runtime.sizes cimport carve
from simd.vector cimport VECTOR_BYTES, lane_t
from tile.borders cimport Border
from tile.cells cimport Cells
from tile.views cimport View

cdef struct Pass:
    RuleId rule
    Scaling scaling
    View source, target
    Box source_box, target_box
    bint sparse             # the target holds zeros, so the lanes between its pixels may be written as zero
    bint tabled             # whole rows are folded by the job's segments
    bint cleared            # the target holds zeros, so runs without taps are left out
    intp seeds              # if not 0, the taps: this many, at seed_offsets
    const intp* seed_offsets
    const lane_t* seed_codes
    intp code_step          # In a scan, each cell adds this much to a position.

# Columns that are scanned together along one axis.
cdef struct Strip:
    intp[STRIP] source
    intp[STRIP] target
    intp lanes

# One thread's means to fold: the parts of the plan that passes follow, and their scratch.
cdef struct Folder:
    const Axis* axes
    const Passes* passes
    const Buffers* buffers
    const Segments* segments
    const Cells* hidden     # If this is given, the first pass reads these cells and leaves out the invalid ones.
    const Border* borders   # If these are given, a filter reads the array itself, and repeats its cells.
    intp group
    int planes
    bint divides, counts_padding
    intp[CHANNEL] code_steps    # Each tap along an axis adds this much to a position.
    intp* offsets       # The taps of the current run lie this far from its first cell...
    lane_t* codes       # ... and add this much to a position.
    lane_t* work[2]     # The passes write into these in turns.
    lane_t* doubling
    lane_t* masks
    lane_t* filtering
    char* spare


cdef inline Folder make_folder(const Plan* plan, const Segments* segments, char* scratch, intp* used) noexcept nogil:
    """Take a folder's scratch. The list of taps comes first, so that a vector may be loaded before any buffer."""
    cdef const Buffers* buffers = &plan.buffers
    cdef intp lane = sizeof(lane_t), work = plan.needs.planes * buffers.work_size * lane
    cdef intp pitch = 1
    cdef Folder folder
    cdef int dim
    for dim in range(WIDTH, DEPTH - 1, -1):
        folder.code_steps[dim] = pitch * (1 if plan.needs.counts_taps else plan.axes[dim].dilation)
        pitch *= plan.axes[dim].kernel if plan.needs.counts_taps else plan.axes[dim].sources
    folder.axes = &plan.axes[0]
    folder.passes = &plan.passes
    folder.buffers, folder.segments, folder.hidden, folder.borders = buffers, segments, NULL, NULL
    folder.group, folder.planes, folder.divides = plan.tiling.group, plan.needs.planes, plan.needs.divides
    folder.offsets = <intp*>carve(scratch, used, buffers.most_taps * sizeof(intp))
    folder.codes = <lane_t*>carve(scratch, used, buffers.most_taps * lane)
    folder.work[0] = <lane_t*>carve(scratch, used, work)
    folder.work[1] = <lane_t*>carve(scratch, used, work * needs_second_buffer(&plan.passes))
    folder.doubling = <lane_t*>carve(scratch, used, 2 * (1 + plan.needs.locates) * buffers.doubling_size * lane)
    folder.masks = <lane_t*>carve(scratch, used, buffers.masks_size * lane)
    folder.filtering = <lane_t*>carve(scratch, used, buffers.filter_size * lane)
    folder.spare = carve(scratch, used, buffers.most_taps * (VECTOR_BYTES + sizeof(intp)))
    return folder
