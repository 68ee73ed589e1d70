# A call of the fold engine, and the part of it that one thread holds.
#
# Only the steps that tie the others together see these. Everything below them gets one of their parts.

from fold.draws cimport Draws
from fold.folder cimport Folder
from fold.reduction cimport PLAIN, Reduction
from fold.rules cimport Scaling
from fold.runs cimport Segments
from fold.terms cimport Terms
from plan.axis cimport DIMS, Axis
from plan.boxes cimport Box
from plan.schedule cimport Plan
from runtime.arrays cimport Outcome
from simd.vector cimport lane_t
from tile.cells cimport Cells
from tile.results cimport Results
from tile.walk cimport Walk

cdef struct Job:
    Axis[DIMS] windows      # This is the forward geometry. A backward pass has its transpose in the plan.
    Plan plan
    Segments segments
    Reduction reduction
    Cells source
    Results target
    Draws draws
    # A backward pass also has the forward input, and either its results or the job that makes them anew for each tile.
    Cells x
    Results pooled
    const Job* forward
    Box region              # These targets are wanted, which is all of them but for the border of a backward pass.
    lane_t* partials        # These are the results of slices.
    Outcome outcome

cdef struct Worker:
    Job* job
    Walk walk
    Folder folder
    Terms terms
    Scaling scaling
    lane_t* staged
    lane_t* retry           # A variance folds doubtful windows again into this.
    Results pooled          # These are the job's, or the part of them that is in scratch.
    Worker* forward


cdef inline bint scales_in_pass(const Job* job) noexcept nogil:
    """Tell whether the last pass itself divides by the shared divisor."""
    cdef const Reduction* reduction = &job.reduction
    return (
        reduction.formula == PLAIN and reduction.planes == 1 and job.plan.tiling.levels <= 1
        and not reduction.divides_first
    )
