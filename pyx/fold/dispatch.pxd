# The choice among the copies of kernels.pyx, hiding.pyx and scans.pyx that were compiled for each source type.

from fold.folder cimport Pass, Strip
from fold.hiding cimport hide_lanes
from fold.kernels cimport fold_lanes
from fold.rules cimport RuleId
from fold.runs cimport Fold, ValidRows
from fold.scans cimport scan_lanes
from fold.sources cimport LOADS_BFLOAT16, LOADS_FLOAT16, LOADS_INT16, LOADS_UINT16, LOADS_UINT8
from plan.axis cimport Axis
from runtime.arrays cimport BFLOAT16, FLOAT16, INT16, UINT16, UINT8, Type
from simd.convert cimport lane_type
from simd.vector cimport LANES

cdef extern from * nogil:
    """
    void fold_uint8(int, const void*), fold_uint16(int, const void*), fold_int16(int, const void*);
    void fold_float16(int, const void*), fold_bfloat16(int, const void*);
    void hide_uint8(int, const void*), hide_uint16(int, const void*), hide_int16(int, const void*);
    void hide_float16(int, const void*), hide_bfloat16(int, const void*);
    typedef void Scan(const void*, const void*, int, const void*);
    Scan scan_uint8, scan_uint16, scan_int16, scan_float16, scan_bfloat16;
    """
    void fold_uint8(RuleId rule, const Fold* fold)
    void fold_uint16(RuleId rule, const Fold* fold)
    void fold_int16(RuleId rule, const Fold* fold)
    void fold_float16(RuleId rule, const Fold* fold)
    void fold_bfloat16(RuleId rule, const Fold* fold)
    void hide_uint8(RuleId rule, const ValidRows* rows)
    void hide_uint16(RuleId rule, const ValidRows* rows)
    void hide_int16(RuleId rule, const ValidRows* rows)
    void hide_float16(RuleId rule, const ValidRows* rows)
    void hide_bfloat16(RuleId rule, const ValidRows* rows)
    void scan_uint8(const Pass* step, const Axis* axis, int dim, const Strip* strip)
    void scan_uint16(const Pass* step, const Axis* axis, int dim, const Strip* strip)
    void scan_int16(const Pass* step, const Axis* axis, int dim, const Strip* strip)
    void scan_float16(const Pass* step, const Axis* axis, int dim, const Strip* strip)
    void scan_bfloat16(const Pass* step, const Axis* axis, int dim, const Strip* strip)


cdef inline void run_fold(RuleId rule, Type type, const Fold* fold) noexcept nogil:
    if LOADS_UINT8 and type == UINT8:
        fold_uint8(rule, fold)
    elif LOADS_UINT16 and type == UINT16:
        fold_uint16(rule, fold)
    elif LOADS_INT16 and type == INT16:
        fold_int16(rule, fold)
    elif LOADS_FLOAT16 and type == FLOAT16:
        fold_float16(rule, fold)
    elif LOADS_BFLOAT16 and type == BFLOAT16:
        fold_bfloat16(rule, fold)
    else:
        fold_lanes(rule, fold)


cdef inline void run_scan(const Pass* step, const Axis* axis, int dim, const Strip* strip) noexcept nogil:
    """Scan a strip. Columns narrower than a vector are converted one at a time, whatever their type."""
    cdef Type type = step.source.type if strip.lanes == LANES else lane_type()
    if LOADS_UINT8 and type == UINT8:
        scan_uint8(step, axis, dim, strip)
    elif LOADS_UINT16 and type == UINT16:
        scan_uint16(step, axis, dim, strip)
    elif LOADS_INT16 and type == INT16:
        scan_int16(step, axis, dim, strip)
    elif LOADS_FLOAT16 and type == FLOAT16:
        scan_float16(step, axis, dim, strip)
    elif LOADS_BFLOAT16 and type == BFLOAT16:
        scan_bfloat16(step, axis, dim, strip)
    else:
        scan_lanes(step, axis, dim, strip)


cdef inline void run_hiding(RuleId rule, Type type, const ValidRows* rows) noexcept nogil:
    if LOADS_UINT8 and type == UINT8:
        hide_uint8(rule, rows)
    elif LOADS_UINT16 and type == UINT16:
        hide_uint16(rule, rows)
    elif LOADS_INT16 and type == INT16:
        hide_int16(rule, rows)
    elif LOADS_FLOAT16 and type == FLOAT16:
        hide_float16(rule, rows)
    elif LOADS_BFLOAT16 and type == BFLOAT16:
        hide_bfloat16(rule, rows)
    else:
        hide_lanes(rule, rows)
