# The primitives of vector.h. Each kernel source is compiled once per lane type and instruction set.
#
# Cython is told that the vector types are scalars, so that + - * / and & | ^ ~ << >> pass through to C,
# where they act lane by lane. Never mix a vector with a literal: use splat or splat_bits.

cdef extern from "simd/vector.h" nogil:
    ctypedef double lane_t
    ctypedef double Vec
    ctypedef long long bits_t
    ctypedef long long Bits
    ctypedef long long Flags
    ctypedef struct Picks:
        pass

    enum:
        LANES
        LANE_BITS
        LANE_IS_FLOAT
        IS_FLOAT32
        IS_FLOAT64
        VECTOR_BYTES
        BLOCK_LANES
        MANTISSA_BITS
        EXPONENT_BIAS
        PERMUTES_CHEAPLY
        KEEPS_NANS
        PACKS_BYTES
        PACKS_SHORTS
    const char* VARIANT     # The name of the engine that is being compiled.
    const lane_t HIGHEST
    const lane_t LOWEST

    Vec load(const void* p)
    Vec load_once(const void* p)
    Bits load_bits(const void* p)
    void store(void* p, Vec v)
    void store_first(void* p, Vec v, size_t n)
    bint likely(bint condition)     # from Cython's own preamble
    bint unlikely(bint condition)
    void prefetch(const void* p)
    void* opaque(const void* p)

    Vec splat(lane_t x)
    Bits splat_bits(bits_t x)
    Bits lane_numbers()
    Vec lane_ramp()
    lane_t first_lane(Vec v)
    Bits as_bits(Vec v)
    Vec from_bits(Bits b)
    Bits same_bits(Bits a, Bits b)
    Bits less_bits(Bits a, Bits b)

    Flags every_lane(bint truth)
    Flags less(Vec a, Vec b)
    Flags at_most(Vec a, Vec b)
    Flags equal(Vec a, Vec b)
    Flags unequal(Vec a, Vec b)
    Flags either_nan(Vec a, Vec b)
    bint any_lane(Flags flags)
    int count_lanes(Flags flags)
    Vec choose(Flags flags, Vec a, Vec b)
    Vec zero_unless(Flags flags, Vec v)
    Vec nan_where(Flags flags, Vec v)
    Vec nan_if_either(Vec a, Vec b, Vec v)

    Vec larger(Vec a, Vec b)
    Vec smaller(Vec a, Vec b)
    Vec running_max(Vec earlier, Vec later)
    Vec running_min(Vec earlier, Vec later)
    Vec multiply_high(Vec a, Vec b)
    Vec square_root(Vec a)
    Vec multiply_add(Vec a, Vec b, Vec c)

    Vec evens(Vec a, Vec b)
    Vec odds(Vec a, Vec b)
    Vec evens_then_odds(Vec a, Vec b)
    Vec in_order(Vec v)
    Vec shift_in(lane_t x, Vec v)
    Vec permute(Vec v, Bits order)
    Vec shifted(Vec v, Bits order)
    bits_t order_of(bits_t lane)
    Vec permute_or(Vec v, Bits order, Vec others)
    Picks prepare_picks(Bits order, Bits kept)
    Vec pick(Vec v, Picks picks)
    Vec zip_low(Vec a, Vec b)
    Vec zip_high(Vec a, Vec b)
    Vec low_halves(Vec a, Vec b)
    Vec high_halves(Vec a, Vec b)

    Vec load_uint8(const void* p)
    Flags nonzero_bytes(const void* p)
    Vec load_uint16(const void* p)
    Vec load_int16(const void* p)
    Vec load_float16(const void* p)
    Vec load_bfloat16(const void* p)
    void pack_bytes(void* p, const lane_t* row)
    void pack_shorts(void* p, const lane_t* row)
    void store_float16(void* p, Vec v)
    void store_bfloat16(void* p, Vec v)
