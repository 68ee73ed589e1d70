/* Vector primitives on GCC/Clang vector extensions. Every loop over data lives in Cython.
 *
 * The build defines LANE (the C type that kernels compute in), LANE_BITS and LANE_IS_FLOAT.
 * Intrinsics appear only where the compilers' own lowering was measurably worse.
 */
#ifndef POOLING_VECTOR_H
#define POOLING_VECTOR_H

#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* GCC's immintrin.h takes longer to read than most of our files take to compile, so only its needed parts are read. */
#if defined(__AVX2__) && defined(__clang__)
#include <immintrin.h>
#elif defined(__AVX2__)
#define _IMMINTRIN_H_INCLUDED
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#ifdef __AVX512F__
#include <avx512fintrin.h>
#include <avx512dqintrin.h>
#endif
#endif

#if defined(__AVX512F__)
#define AVX512 /* built for float32 lanes alone */
#define VECTOR_BYTES 64
#define X86(name) _mm512_##name
#elif defined(__AVX2__)
#define AVX2
#define VECTOR_BYTES 32
#define X86(name) _mm256_##name
typedef __m256i X86Bits;
#elif defined(__SSE2__)
#include <emmintrin.h>
#define VECTOR_BYTES 16
#define X86(name) _mm_##name
typedef __m128i X86Bits;
#else
#define VECTOR_BYTES 16
#ifdef __aarch64__
#include <arm_neon.h>
#define NEON
#endif
#endif

#define PRIMITIVE static inline __attribute__((always_inline))
#define PASTE_(a, b, c) a##b##c
#define PASTE(a, b, c) PASTE_(a, b, c)
#define LANES (VECTOR_BYTES * 8 / LANE_BITS)
#define VECTOR_OF(type) type __attribute__((vector_size(LANES * sizeof(type))))
#define CONVERT __builtin_convertvector
#define IS_FLOAT32 (LANE_IS_FLOAT && LANE_BITS == 32)
#define IS_FLOAT64 (LANE_IS_FLOAT && LANE_BITS == 64)

typedef LANE lane_t;
typedef PASTE(int, LANE_BITS, _t) bits_t;
typedef VECTOR_OF(lane_t) Vec;
typedef VECTOR_OF(bits_t) Bits;
typedef VECTOR_OF(float) Floats;
typedef VECTOR_OF(int32_t) Ints;
typedef VECTOR_OF(uint32_t) Words;
typedef VECTOR_OF(uint16_t) Shorts;

#if LANE_IS_FLOAT
#define HIGHEST ((lane_t)INFINITY)
#define LOWEST (-HIGHEST)
#elif LANE_BITS == 64
#define HIGHEST INT64_MAX
#define LOWEST INT64_MIN
#else
#define HIGHEST ((lane_t)-1)
#define LOWEST 0
#endif
#if LANE_BITS == 32
#define X86_FLOAT(name) X86(name##_ps)
#else
#define X86_FLOAT(name) X86(name##_pd)
#endif
#define NEON_FLOAT(name) PASTE(name, q_f, LANE_BITS)
#define NEON_UNSIGNED(name) PASTE(name, q_u, LANE_BITS)
#define MANTISSA_BITS (!LANE_IS_FLOAT ? 0 : LANE_BITS == 32 ? 23 : 52)
#define EXPONENT_BIAS (!LANE_IS_FLOAT ? 0 : LANE_BITS == 32 ? 127 : 1023)

/* EACH_LANE(f) is f(0), f(1), ..., the constant index list of a shuffle. */
#define EACH2(f, i) f(i), f(i + 1)
#define EACH4(f, i) EACH2(f, i), EACH2(f, i + 2)
#define EACH8(f, i) EACH4(f, i), EACH4(f, i + 4)
#define EACH16(f, i) EACH8(f, i), EACH8(f, i + 8)
#if LANES == 2
#define EACH_LANE(f) EACH2(f, 0)
#elif LANES == 4
#define EACH_LANE(f) EACH4(f, 0)
#elif LANES == 8
#define EACH_LANE(f) EACH8(f, 0)
#elif LANES == 16
#define EACH_LANE(f) EACH16(f, 0)
#else
#define EACH_LANE(f) EACH16(f, 0), EACH16(f, 16)
#endif

/* Memory. No access needs alignment. With memcpy, GCC would pass many vectors through the stack. */
#define UNALIGNED(type) struct __attribute__((packed, may_alias)) { type value; }
#define READ(type, p) (((const UNALIGNED(type) *)(p))->value)
#define WRITE(p, v) (((UNALIGNED(__typeof__(v)) *)(p))->value = (v))
PRIMITIVE Vec load(const void *p) { return READ(Vec, p); }
PRIMITIVE Bits load_bits(const void *p) { return READ(Bits, p); }
PRIMITIVE void store(void *p, Vec v) { WRITE(p, v); }
/* GCC would load a vector again for each use, which costs dearly where it crosses a cache line. */
#ifdef X86
PRIMITIVE Vec load_once(const void *p) { Vec v = load(p); __asm__("" : "+v"(v)); return v; }
#else
#define load_once load
#endif
#define prefetch(p) __builtin_prefetch(p)
/* GCC would keep a pointer for each tap, and move all of them on for each row, which short rows cannot afford. */
PRIMITIVE void *opaque(const void *p) { __asm__("" : "+r"(p)); return (void *)p; }

/* The first n < LANES lanes. The masked stores of AVX2 are slow on AMD, so there it goes in pieces. */
#ifdef AVX512
PRIMITIVE void store_first(void *p, Vec v, size_t n) { X86_FLOAT(mask_storeu)(p, (1u << n) - 1, v); }
#else
PRIMITIVE void store_first(void *p, Vec v, size_t n) {
    typedef uint64_t Quads __attribute__((vector_size(VECTOR_BYTES)));
    char *to = (char *)p;
    size_t bytes = n * sizeof(lane_t);
    if (n == 1) { WRITE(p, v[0]); return; }
    uint64_t low = ((Quads)v)[0], high = ((Quads)v)[1];
#if VECTOR_BYTES == 32
    if (bytes & 16) { WRITE(to, low); WRITE(to + 8, high); low = ((Quads)v)[2]; high = ((Quads)v)[3]; to += 16; }
#endif
    if (bytes & 8) { WRITE(to, low); low = high; to += 8; }
    if (bytes & 4) { WRITE(to, (uint32_t)low); low >>= 32; to += 4; }
    if (bytes & 2) { WRITE(to, (uint16_t)low); low >>= 16; to += 2; }
    if (bytes & 1) *to = (char)low;
}
#endif

/* Lanes. */
#define SAME(i) x
#define NUMBER(i) (i)
PRIMITIVE Vec splat(lane_t x) { return (Vec){EACH_LANE(SAME)}; }
PRIMITIVE Bits splat_bits(bits_t x) { return (Bits){EACH_LANE(SAME)}; }
PRIMITIVE Bits lane_numbers(void) { return (Bits){EACH_LANE(NUMBER)}; }
PRIMITIVE Vec lane_ramp(void) { return (Vec){EACH_LANE(NUMBER)}; }
PRIMITIVE lane_t first_lane(Vec v) { return v[0]; }
PRIMITIVE Bits as_bits(Vec v) { return (Bits)v; }
PRIMITIVE Vec from_bits(Bits b) { return (Vec)b; }
PRIMITIVE Bits same_bits(Bits a, Bits b) { return (Bits)(a == b); }
PRIMITIVE Bits less_bits(Bits a, Bits b) { return (Bits)(a < b); }
#define BLEND(mask, a, b) (((mask) & (a)) | (~(mask) & (b)))

/* Flags hold a truth value for each lane. */
#ifdef AVX512
typedef __mmask16 Flags;
#define COMPARE(a, b, test) _mm512_cmp_ps_mask(a, b, test)
PRIMITIVE Flags every_lane(int truth) { return (Flags)-truth; }
PRIMITIVE Flags less(Vec a, Vec b) { return COMPARE(a, b, _CMP_LT_OQ); }
PRIMITIVE Flags at_most(Vec a, Vec b) { return COMPARE(a, b, _CMP_LE_OQ); }
PRIMITIVE Flags equal(Vec a, Vec b) { return COMPARE(a, b, _CMP_EQ_OQ); }
PRIMITIVE Flags unequal(Vec a, Vec b) { return COMPARE(a, b, _CMP_NEQ_UQ); }
PRIMITIVE Flags either_nan(Vec a, Vec b) { return COMPARE(a, b, _CMP_UNORD_Q); }
PRIMITIVE int any_lane(Flags flags) { return flags != 0; }
PRIMITIVE int count_lanes(Flags flags) { return __builtin_popcount(flags); }
PRIMITIVE Vec choose(Flags flags, Vec a, Vec b) { return X86_FLOAT(mask_mov)(b, flags, a); }
PRIMITIVE Vec zero_unless(Flags flags, Vec v) { return X86_FLOAT(maskz_mov)(flags, v); }
PRIMITIVE Vec nan_where(Flags flags, Vec v) { return choose(flags, (Vec)splat_bits(-1), v); }
/* Worded so that the choice becomes the write mask of the instruction that makes v. */
PRIMITIVE Vec nan_if_either(Vec a, Vec b, Vec v) { return choose(COMPARE(a, b, _CMP_ORD_Q), v, (Vec)splat_bits(-1)); }
#else
typedef Bits Flags;
PRIMITIVE Flags every_lane(int truth) { return splat_bits(-truth); }
PRIMITIVE Flags less(Vec a, Vec b) { return (Flags)(a < b); }
PRIMITIVE Flags at_most(Vec a, Vec b) { return (Flags)(a <= b); }
PRIMITIVE Flags equal(Vec a, Vec b) { return (Flags)(a == b); }
PRIMITIVE Flags unequal(Vec a, Vec b) { return (Flags)(a != b); }
#if defined(AVX2) && LANE_IS_FLOAT
PRIMITIVE Flags either_nan(Vec a, Vec b) { return (Flags)X86_FLOAT(cmp)(a, b, _CMP_UNORD_Q); }
#elif defined(X86) && LANE_IS_FLOAT
PRIMITIVE Flags either_nan(Vec a, Vec b) { return (Flags)X86_FLOAT(cmpunord)(a, b); }
#else
PRIMITIVE Flags either_nan(Vec a, Vec b) { return unequal(a, a) | unequal(b, b); }
#endif
#ifdef X86
PRIMITIVE int any_lane(Flags flags) { return X86(movemask_epi8)((X86Bits)flags) != 0; }
PRIMITIVE int count_lanes(Flags flags) { return __builtin_popcount(X86(movemask_epi8)((X86Bits)flags)) / sizeof(lane_t); }
#elif defined(NEON)
PRIMITIVE int any_lane(Flags flags) { return vmaxvq_u32((uint32x4_t)flags) != 0; }
PRIMITIVE int count_lanes(Flags flags) { return -vaddvq_s8((int8x16_t)flags) / sizeof(lane_t); }
#else
PRIMITIVE int any_lane(Flags flags) { return READ(unsigned __int128, &flags) != 0; }
PRIMITIVE int count_lanes(Flags flags) {
    return (__builtin_popcountll(READ(uint64_t, &flags)) + __builtin_popcountll(READ(uint64_t, (char *)&flags + 8))) / LANE_BITS;
}
#endif
#ifdef AVX2
PRIMITIVE Vec choose(Flags flags, Vec a, Vec b) {
    if (LANE_BITS < 32) return (Vec)_mm256_blendv_epi8((__m256i)b, (__m256i)a, (__m256i)flags);
    /* For the intrinsic, GCC often compares the flags with zero first. */
    __asm__("vblendvps %3, %2, %1, %0" : "=x"(b) : "x"(b), "xm"(a), "x"(flags));
    return b;
}
#elif defined(NEON)
PRIMITIVE Vec choose(Flags flags, Vec a, Vec b) { return (Vec)vbslq_u8((uint8x16_t)flags, (uint8x16_t)a, (uint8x16_t)b); }
#else
PRIMITIVE Vec choose(Flags flags, Vec a, Vec b) { return (Vec)BLEND(flags, (Bits)a, (Bits)b); }
#endif
PRIMITIVE Vec zero_unless(Flags flags, Vec v) { return (Vec)((Bits)v & flags); }
PRIMITIVE Vec nan_where(Flags flags, Vec v) { return (Vec)((Bits)v | flags); }
PRIMITIVE Vec nan_if_either(Vec a, Vec b, Vec v) { return nan_where(either_nan(a, b), v); }
#endif

/* larger and smaller give b on a tie and when either is NaN. */
#if defined(X86) && LANE_IS_FLOAT
PRIMITIVE Vec larger(Vec a, Vec b) { return X86_FLOAT(max)(a, b); }
PRIMITIVE Vec smaller(Vec a, Vec b) { return X86_FLOAT(min)(a, b); }
PRIMITIVE Vec square_root(Vec a) { return X86_FLOAT(sqrt)(a); }
#else
#if defined(X86) && (LANE_BITS == 8 || (LANE_BITS <= 32 && defined(AVX2)))
#define X86_UNSIGNED(name, a, b) (Vec)PASTE(X86(name), _epu, LANE_BITS)((X86Bits)a, (X86Bits)b)
PRIMITIVE Vec larger(Vec a, Vec b) { return X86_UNSIGNED(max, a, b); }
PRIMITIVE Vec smaller(Vec a, Vec b) { return X86_UNSIGNED(min, a, b); }
#elif defined(NEON) && LANE_BITS <= 32 && !LANE_IS_FLOAT
PRIMITIVE Vec larger(Vec a, Vec b) { return NEON_UNSIGNED(vmax)(a, b); }
PRIMITIVE Vec smaller(Vec a, Vec b) { return NEON_UNSIGNED(vmin)(a, b); }
#else
PRIMITIVE Vec larger(Vec a, Vec b) { return choose(less(b, a), a, b); }
PRIMITIVE Vec smaller(Vec a, Vec b) { return choose(less(a, b), a, b); }
#endif
#if defined(NEON) && LANE_IS_FLOAT
PRIMITIVE Vec square_root(Vec a) { return NEON_FLOAT(vsqrt)(a); }
#else
#define ROOT(i) (lane_t)sqrt(a[i])
PRIMITIVE Vec square_root(Vec a) { return (Vec){EACH_LANE(ROOT)}; }
#endif
#endif

/* These may lose a NaN in `later`, unless KEEPS_NANS says that the processor's own instruction does not. */
#if defined(NEON) && LANE_IS_FLOAT
#define KEEPS_NANS 1
PRIMITIVE Vec running_max(Vec earlier, Vec later) { return NEON_FLOAT(vmax)(earlier, later); }
PRIMITIVE Vec running_min(Vec earlier, Vec later) { return NEON_FLOAT(vmin)(earlier, later); }
#else
#define KEEPS_NANS 0
PRIMITIVE Vec running_max(Vec earlier, Vec later) { return larger(later, earlier); }
PRIMITIVE Vec running_min(Vec earlier, Vec later) { return smaller(later, earlier); }
#endif

/* The upper half of the products of 16-bit lanes. */
#if defined(X86) && LANE_BITS == 16
PRIMITIVE Vec multiply_high(Vec a, Vec b) { return (Vec)X86(mulhi_epu16)((X86Bits)a, (X86Bits)b); }
#elif defined(NEON) && LANE_BITS == 16
PRIMITIVE Vec multiply_high(Vec a, Vec b) {
    return vuzp2q_u16((uint16x8_t)vmull_u16(vget_low_u16(a), vget_low_u16(b)), (uint16x8_t)vmull_high_u16(a, b));
}
#else
PRIMITIVE Vec multiply_high(Vec a, Vec b) { return CONVERT(CONVERT(a, Words) * CONVERT(b, Words) >> 16, Vec); }
#endif

#if defined(__FMA__) && LANE_IS_FLOAT
PRIMITIVE Vec multiply_add(Vec a, Vec b, Vec c) { return X86_FLOAT(fmadd)(a, b, c); }
#elif defined(NEON) && LANE_IS_FLOAT
PRIMITIVE Vec multiply_add(Vec a, Vec b, Vec c) { return NEON_FLOAT(vfma)(c, a, b); }
#else
PRIMITIVE Vec multiply_add(Vec a, Vec b, Vec c) { return a * b + c; }
#endif

/* Shuffles. Those of two vectors are cheap within a block of lanes: all of them, but half with AVX2.
 * So evens and odds stay inside their blocks, and in_order, its own inverse, then sorts the quarters. */
#define BLOCK_LANES (VECTOR_BYTES == 32 ? LANES / 2 : LANES)
#define FROM_SECOND(i) ((i) % BLOCK_LANES >= BLOCK_LANES / 2)
#define EVEN_AT(i) (FROM_SECOND(i) * LANES + (i) / BLOCK_LANES * BLOCK_LANES + (i) % (BLOCK_LANES / 2) * 2)
#define ODD_AT(i) (EVEN_AT(i) + 1)
#define EVEN_THEN_ODD_AT(i) (EVEN_AT(i) + FROM_SECOND(i))
PRIMITIVE Vec evens(Vec a, Vec b) { return __builtin_shufflevector(a, b, EACH_LANE(EVEN_AT)); }
PRIMITIVE Vec odds(Vec a, Vec b) { return __builtin_shufflevector(a, b, EACH_LANE(ODD_AT)); }
PRIMITIVE Vec evens_then_odds(Vec a, Vec b) { return __builtin_shufflevector(a, b, EACH_LANE(EVEN_THEN_ODD_AT)); }
#ifdef AVX2
PRIMITIVE Vec in_order(Vec v) { return (Vec)_mm256_permute4x64_pd((__m256d)v, 0xD8); }
#else
PRIMITIVE Vec in_order(Vec v) { return v; }
#endif

/* Moves the lanes of a result of evens or odds up by one, in their true order, and puts x first. */
#define UNSORTED(i) (VECTOR_BYTES == 32 && (i) >= LANES / 4 && (i) < 3 * LANES / 4 ? (i) ^ (3 * LANES / 4) : (i))
#define PREVIOUS_AT(i) ((i) ? UNSORTED(UNSORTED(i) - 1) : 0)
#define FIRST_REPLACED_AT(i) ((i) ? (i) : LANES)
#define SHIFTED_AT(i) ((i) + LANES - 1)
PRIMITIVE Vec shift_in(lane_t x, Vec v) {
    if (BLOCK_LANES == LANES) return __builtin_shufflevector(splat(x), v, EACH_LANE(SHIFTED_AT));
    Vec moved = __builtin_shufflevector(v, v, EACH_LANE(PREVIOUS_AT));
    return __builtin_shufflevector(moved, splat(x), EACH_LANE(FIRST_REPLACED_AT));
}

#ifdef __clang__
#define PICKED(i) v[order[i] & (LANES - 1)]
PRIMITIVE Vec permute(Vec v, Bits order) { return (Vec){EACH_LANE(PICKED)}; }
#else
PRIMITIVE Vec permute(Vec v, Bits order) { return __builtin_shuffle(v, order); }
#endif

/* A constant permutation, in which the lanes just before the first and after the last are zero. */
#ifdef __clang__
PRIMITIVE Vec shifted(Vec v, Bits order) { return (Vec)((Bits)permute(v, order) & (order >= 0) & (order < LANES)); }
#else
PRIMITIVE Vec shifted(Vec v, Bits order) { return __builtin_shuffle(v, splat(0), order & (2 * LANES - 1)); }
#endif

/* A permutation from a table of order_of(lane), where -1 stands for a lane of `others`. */
#define PERMUTES_CHEAPLY (VECTOR_BYTES >= 32 && LANE_BITS >= 32)
#define IN_TWO_WORDS(lane) ((lane) * (bits_t)0x200000002 + (bits_t)0x100000000)
#define order_of(lane) (VECTOR_BYTES == 32 && LANE_BITS == 64 ? IN_TWO_WORDS(lane) : (lane))
#ifdef AVX512
PRIMITIVE Vec permute_or(Vec v, Bits order, Vec others) { return _mm512_permutex2var_ps(v, (__m512i)order, others); }
#elif defined(AVX2)
PRIMITIVE Vec permute_or(Vec v, Bits order, Vec others) {
    return choose(order, others, (Vec)_mm256_permutevar8x32_ps((__m256)v, (__m256i)order));
}
#else
PRIMITIVE Vec permute_or(Vec v, Bits order, Vec others) { return choose(order < 0, others, permute(v, order)); }
#endif

/* A permutation prepared once for many vectors. Lanes that are not kept become zero. */
typedef struct { Bits first; Flags second; } Picks;
#ifdef AVX512
PRIMITIVE Picks prepare_picks(Bits order, Bits kept) { return (Picks){order, _mm512_movepi32_mask((__m512i)kept)}; }
PRIMITIVE Vec pick(Vec v, Picks picks) { return _mm512_maskz_permutexvar_ps(picks.second, (__m512i)picks.first, v); }
#elif defined(AVX2) && LANE_BITS < 32
PRIMITIVE Picks prepare_picks(Bits order, Bits kept) {
    Bits bytes = LANE_BITS == 8 ? order : order * (bits_t)0x0202 + (bits_t)0x0100;
    Bits own_half = (order >= BLOCK_LANES) == (lane_numbers() >= BLOCK_LANES);
    return (Picks){bytes | ~(kept & own_half), bytes | ~(kept & ~own_half)};
}
PRIMITIVE Vec pick(Vec v, Picks picks) {
    return (Vec)(_mm256_shuffle_epi8((__m256i)v, (__m256i)picks.first)
                 | _mm256_shuffle_epi8(_mm256_permute4x64_epi64((__m256i)v, 0x4E), (__m256i)picks.second));
}
#elif defined(AVX2)
PRIMITIVE Picks prepare_picks(Bits order, Bits kept) { return (Picks){order_of(order), kept}; }
PRIMITIVE Vec pick(Vec v, Picks picks) {
    return (Vec)((Bits)_mm256_permutevar8x32_ps((__m256)v, (__m256i)picks.first) & picks.second);
}
#else
PRIMITIVE Picks prepare_picks(Bits order, Bits kept) { return (Picks){order, kept}; }
PRIMITIVE Vec pick(Vec v, Picks picks) { return (Vec)((Bits)permute(v, picks.first) & picks.second); }
#endif

/* Zips within blocks, and a vector made of two halves: the steps of a transpose. */
#define ZIP_LOW_AT(i) ((i) % 2 * LANES + (i) / BLOCK_LANES * BLOCK_LANES + (i) % BLOCK_LANES / 2)
#define ZIP_HIGH_AT(i) (ZIP_LOW_AT(i) + BLOCK_LANES / 2)
#define LOW_HALVES_AT(i) ((i) < LANES / 2 ? (i) : (i) + LANES / 2)
#define HIGH_HALVES_AT(i) (LOW_HALVES_AT(i) + LANES / 2)
PRIMITIVE Vec zip_low(Vec a, Vec b) { return __builtin_shufflevector(a, b, EACH_LANE(ZIP_LOW_AT)); }
PRIMITIVE Vec zip_high(Vec a, Vec b) { return __builtin_shufflevector(a, b, EACH_LANE(ZIP_HIGH_AT)); }
PRIMITIVE Vec low_halves(Vec a, Vec b) { return __builtin_shufflevector(a, b, EACH_LANE(LOW_HALVES_AT)); }
PRIMITIVE Vec high_halves(Vec a, Vec b) { return __builtin_shufflevector(a, b, EACH_LANE(HIGH_HALVES_AT)); }

/* Widening loads: LANES narrow elements become one vector. */
#ifdef AVX512
PRIMITIVE Ints ints_from_uint8(const void *p) { return (Ints)_mm512_cvtepu8_epi32(_mm_loadu_si128(p)); }
PRIMITIVE Ints ints_from_uint16(const void *p) { return (Ints)_mm512_cvtepu16_epi32(_mm256_loadu_si256(p)); }
PRIMITIVE Ints ints_from_int16(const void *p) { return (Ints)_mm512_cvtepi16_epi32(_mm256_loadu_si256(p)); }
PRIMITIVE Shorts low_shorts(Words w) { return (Shorts)_mm512_cvtepi32_epi16((__m512i)w); }
#elif defined(AVX2) && LANES == 8
PRIMITIVE Ints ints_from_uint8(const void *p) { return (Ints)_mm256_cvtepu8_epi32(_mm_loadl_epi64(p)); }
PRIMITIVE Ints ints_from_uint16(const void *p) { return (Ints)_mm256_cvtepu16_epi32(_mm_loadu_si128(p)); }
PRIMITIVE Ints ints_from_int16(const void *p) { return (Ints)_mm256_cvtepi16_epi32(_mm_loadu_si128(p)); }
PRIMITIVE Shorts low_shorts(Words w) {
    return (Shorts)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)w), _mm256_extracti128_si256((__m256i)w, 1));
}
#else
#if defined(X86) && IS_FLOAT32
#define ZERO _mm_setzero_si128()
PRIMITIVE Ints ints_from_uint8(const void *p) {
    return (Ints)_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi32_si128(READ(int, p)), ZERO), ZERO);
}
PRIMITIVE Ints ints_from_uint16(const void *p) { return (Ints)_mm_unpacklo_epi16(_mm_loadl_epi64(p), ZERO); }
#elif defined(NEON) && IS_FLOAT32
PRIMITIVE Ints ints_from_uint8(const void *p) {
    return (Ints)vmovl_u16(vget_low_u16(vmovl_u8((uint8x8_t)vdup_n_u32(READ(uint32_t, p)))));
}
PRIMITIVE Ints ints_from_uint16(const void *p) { return (Ints)vmovl_u16(READ(uint16x4_t, p)); }
#else
PRIMITIVE Ints ints_from_uint8(const void *p) { return CONVERT(CONVERT(READ(VECTOR_OF(uint8_t), p), Shorts), Ints); }
PRIMITIVE Ints ints_from_uint16(const void *p) { return CONVERT(READ(Shorts, p), Ints); }
#endif
PRIMITIVE Ints ints_from_int16(const void *p) { return (Ints)((Words)ints_from_uint16(p) << 16) >> 16; }
PRIMITIVE Shorts low_shorts(Words w) { return CONVERT(w, Shorts); }
#endif

#if defined(AVX2) && LANE_BITS == 16
PRIMITIVE Vec load_uint8(const void *p) { return (Vec)_mm256_cvtepu8_epi16(_mm_loadu_si128(p)); }
#elif defined(X86) && LANE_BITS == 16
PRIMITIVE Vec load_uint8(const void *p) { return (Vec)_mm_unpacklo_epi8(_mm_loadl_epi64(p), _mm_setzero_si128()); }
#elif defined(NEON) && LANE_BITS == 16
PRIMITIVE Vec load_uint8(const void *p) { return vmovl_u8(vld1_u8(p)); }
#else
PRIMITIVE Vec load_uint8(const void *p) { return CONVERT(ints_from_uint8(p), Vec); }
#endif
#if LANE_BITS == 8
PRIMITIVE Flags nonzero_bytes(const void *p) { return unequal(load(p), splat(0)); }
#elif defined(AVX2) && LANE_BITS == 64
PRIMITIVE Flags nonzero_bytes(const void *p) { return (Bits)_mm256_cvtepu8_epi64(_mm_cvtsi32_si128(READ(int, p))) > 0; }
#elif LANE_BITS == 32 && !defined(AVX512)
PRIMITIVE Flags nonzero_bytes(const void *p) { return ints_from_uint8(p) > 0; }
#else
PRIMITIVE Flags nonzero_bytes(const void *p) { return unequal(load_uint8(p), splat(0)); }
#endif
PRIMITIVE Vec load_uint16(const void *p) { return CONVERT(ints_from_uint16(p), Vec); }
PRIMITIVE Vec load_int16(const void *p) { return CONVERT(ints_from_int16(p), Vec); }

/* Narrowing stores of VECTOR_BYTES bytes from as many lanes as that takes. They round to even and saturate. */
#if defined(AVX2) && IS_FLOAT32
#define PACKS_BYTES 1
#define PACKS_SHORTS 1
#define WHOLE(i, most) _mm256_cvtps_epi32(smaller(load(row + (i) * LANES), splat(most)))
PRIMITIVE void pack_bytes(void *p, const lane_t *row) {
    __m256i low = _mm256_packs_epi32(WHOLE(0, 255), WHOLE(1, 255)), high = _mm256_packs_epi32(WHOLE(2, 255), WHOLE(3, 255));
    WRITE(p, _mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
}
PRIMITIVE void pack_shorts(void *p, const lane_t *row) {
    store(p, in_order((Vec)_mm256_packus_epi32(WHOLE(0, 65535), WHOLE(1, 65535))));
}
#elif defined(NEON) && IS_FLOAT32
#define PACKS_BYTES 1
#define PACKS_SHORTS 1
#define WHOLE(i) vqmovn_high_u32(vqmovn_u32(vcvtnq_u32_f32(load(row + (i)))), vcvtnq_u32_f32(load(row + (i) + LANES)))
PRIMITIVE void pack_bytes(void *p, const lane_t *row) { WRITE(p, vqmovn_high_u16(vqmovn_u16(WHOLE(0)), WHOLE(8))); }
PRIMITIVE void pack_shorts(void *p, const lane_t *row) { WRITE(p, WHOLE(0)); }
#else
#define PACKS_SHORTS 0
#define pack_shorts(p, row)
#if defined(X86) && LANE_BITS == 16
#define PACKS_BYTES 1
#define WHOLE(i) (X86Bits)smaller(load(row + (i) * LANES), splat(255))
PRIMITIVE void pack_bytes(void *p, const lane_t *row) { store(p, in_order((Vec)X86(packus_epi16)(WHOLE(0), WHOLE(1)))); }
#else
#define PACKS_BYTES 0
#define pack_bytes(p, row)
#endif
#endif

/* Half types, rounding to nearest with ties to even. */
PRIMITIVE Vec load_bfloat16(const void *p) { return CONVERT((Floats)((Words)ints_from_uint16(p) << 16), Vec); }
PRIMITIVE void store_bfloat16(void *p, Vec v) {
    Floats f = CONVERT(v, Floats);
    Words w = (Words)f;
    WRITE(p, low_shorts(((w + 0x7FFF + (w >> 16 & 1)) | (Words)(f != f)) >> 16));
}

#if defined(__F16C__) && IS_FLOAT32
typedef long long Halves __attribute__((vector_size(VECTOR_BYTES / 2)));
PRIMITIVE Vec load_float16(const void *p) { return X86(cvtph_ps)(READ(Halves, p)); }
PRIMITIVE void store_float16(void *p, Vec v) { WRITE(p, X86(cvtps_ph)(v, _MM_FROUND_TO_NEAREST_INT)); }
#elif defined(NEON) && IS_FLOAT32
PRIMITIVE Vec load_float16(const void *p) { return vcvt_f32_f16(READ(float16x4_t, p)); }
PRIMITIVE void store_float16(void *p, Vec v) { WRITE(p, vcvt_f16_f32(v)); }
#else
/* Subnormal halves go through an addition, so that no subnormal float is ever an operand. */
PRIMITIVE Vec load_float16(const void *p) {
    Ints h = ints_from_uint16(p), size = h & 0x7FFF;
    Ints normal = ((size << 13) + (112 << 23)) | ((size > 0x7BFF) & 0x7F800000);
    Ints tiny = (Ints)((Floats)(size | 0x3F000000) - 0.5f);
    return CONVERT((Floats)((Words)BLEND(size < 0x400, tiny, normal) | (Words)(h ^ size) << 16), Vec);
}
PRIMITIVE void store_float16(void *p, Vec v) {
    Words w = (Words)CONVERT(v, Floats), size = w & 0x7FFFFFFF;
    Words normal = (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
    Words tiny = (Words)((Floats)size + 0.5f) - 0x3F000000;
    Words huge = 0x7C00 | ((Words)((Ints)size > 0x7F800000) & 0x200);
    Words h = BLEND((Words)((Ints)size < 113 << 23), tiny, BLEND((Words)((Ints)size < 143 << 23), normal, huge));
    WRITE(p, low_shorts(h | (w ^ size) >> 16));
}
#endif

#endif
