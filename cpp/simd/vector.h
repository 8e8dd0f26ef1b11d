// The vector type that kernels are written on: POPM_LANES doubles, or a plain double.
// Everything is in an unnamed namespace, so each instruction set keeps its own copy.
#pragma once

#include <math.h>
#include <string.h>

#include "../types.h"

#if POPM_LANES > 1 && defined(__SSE2__)
#include <immintrin.h>
#elif POPM_LANES > 1 && defined(__aarch64__)
#include <arm_neon.h>
#endif

#if defined(__GNUC__)
#define POPM_INLINE inline __attribute__((always_inline))
#define POPM_INLINED __attribute__((always_inline))  // after a lambda's parameters
#define POPM_OUT_OF_LINE __attribute__((noinline))
#define POPM_UNROLL _Pragma("GCC unroll 16")
#else
#define POPM_INLINE inline
#define POPM_INLINED
#define POPM_OUT_OF_LINE
#define POPM_UNROLL
#endif

namespace popm {
namespace {

constexpr Index kLanes = POPM_LANES;

#if POPM_LANES > 1
typedef double Vec __attribute__((vector_size(8 * POPM_LANES)));
typedef std::uint64_t Bits __attribute__((vector_size(8 * POPM_LANES)));
POPM_INLINE double lane(Vec v, Index i) { return v[i]; }
#else
typedef double Vec;
typedef std::uint64_t Bits;
POPM_INLINE double lane(Vec v, Index) { return v; }
#endif

// The result of a comparison. Combine with & and |, and choose with ?:.
typedef decltype(Vec{} < Vec{}) Mask;

POPM_INLINE bool any(Mask mask) {
#if POPM_LANES == 8 && defined(__AVX512F__)
    return _mm512_test_epi64_mask(__m512i(mask), __m512i(mask));
#elif POPM_LANES == 4 && defined(__AVX__)
    return _mm256_movemask_pd(__m256d(mask));
#elif POPM_LANES > 1
    auto some = mask[0];
    POPM_UNROLL
    for (Index i = 1; i < kLanes; ++i) some |= mask[i];
    return some;
#else
    return mask;
#endif
}

// The vector {f(0), f(1), ...}.
template <class F>
POPM_INLINE Vec gather(F f) {
#if POPM_LANES == 1
    return f(0);
#elif POPM_LANES == 2
    return Vec{f(0), f(1)};
#elif POPM_LANES == 4
    return Vec{f(0), f(1), f(2), f(3)};
#else
    return Vec{f(0), f(1), f(2), f(3), f(4), f(5), f(6), f(7)};
#endif
}

POPM_INLINE Vec splat(double x) {
    return gather([x](Index) { return x; });
}

POPM_INLINE Vec load(const double* p) {
    Vec v;
    memcpy(&v, p, sizeof v);
    return v;
}

POPM_INLINE Vec load(const float* p) {
#if POPM_LANES == 8 && defined(__AVX512F__)
    return _mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(p));
#elif POPM_LANES == 4 && defined(__AVX__)
    return _mm256_cvtps_pd(_mm_loadu_ps(p));
#else
    return gather([p](Index i) { return static_cast<double>(p[i]); });
#endif
}

POPM_INLINE void store(double* p, Vec v) { memcpy(p, &v, sizeof v); }
POPM_INLINE void add_to(double* p, Vec v) { store(p, load(p) + v); }

// Asks for the memory `bytes` past p, which need not exist, to come near or to level 2 only.
template <bool near_by>
POPM_INLINE void prefetch([[maybe_unused]] const void* p, [[maybe_unused]] Index bytes) {
#if defined(__GNUC__)
    const auto address = reinterpret_cast<std::uintptr_t>(p) + static_cast<std::uintptr_t>(bytes);
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, near_by ? 3 : 2);
#endif
}

// load_some gives the first `count` values, then zeros. With masks that costs no more than a load.
#if POPM_LANES == 8 && defined(__AVX512F__)
constexpr bool kHasMasks = true;
POPM_INLINE __mmask8 first_lanes(Index count) { return static_cast<__mmask8>((1 << count) - 1); }

POPM_INLINE Vec load_some(const double* p, Index count) {
    return count == kLanes ? load(p) : Vec(_mm512_maskz_loadu_pd(first_lanes(count), p));
}

POPM_INLINE void store_some(double* p, Vec v, Index count) {
    if (count == kLanes) return store(p, v);
    _mm512_mask_storeu_pd(p, first_lanes(count), v);
}
#else
constexpr bool kHasMasks = false;

POPM_INLINE Vec load_some(const double* p, Index count) {
    if (count == kLanes) return load(p);
    return gather([=](Index i) { return i < count ? p[i] : 0.0; });
}

POPM_INLINE void store_some(double* p, Vec v, Index count) {
    if (count == kLanes) return store(p, v);
    for (Index i = 0; i < count; ++i) p[i] = lane(v, i);
}
#endif

POPM_INLINE Bits to_bits(Vec v) {
    Bits b;
    memcpy(&b, &v, sizeof b);
    return b;
}

POPM_INLINE Vec from_bits(Bits b) {
    Vec v;
    memcpy(&v, &b, sizeof v);
    return v;
}

POPM_INLINE Index least(Index a, Index b) { return a < b ? a : b; }
POPM_INLINE Vec absolute(Vec v) { return from_bits(to_bits(v) & (~std::uint64_t{0} >> 1)); }

// Like the x86 instructions, both give b if either is NaN.
#if POPM_LANES == 8 && defined(__AVX512F__)
POPM_INLINE Vec smaller(Vec a, Vec b) { return _mm512_maskz_min_pd(0xFF, a, b); }
POPM_INLINE Vec larger(Vec a, Vec b) { return _mm512_maskz_max_pd(0xFF, a, b); }
#elif POPM_LANES == 4 && defined(__AVX__)
POPM_INLINE Vec smaller(Vec a, Vec b) { return _mm256_min_pd(a, b); }
POPM_INLINE Vec larger(Vec a, Vec b) { return _mm256_max_pd(a, b); }
#else
POPM_INLINE Vec smaller(Vec a, Vec b) { return a < b ? a : b; }
POPM_INLINE Vec larger(Vec a, Vec b) { return a > b ? a : b; }
#endif

// NaN comes through.
POPM_INLINE Vec clamped(Vec v, double low, double high) {
    return smaller(splat(high), larger(splat(low), v));
}

POPM_INLINE Vec root(Vec v) {
#if POPM_LANES == 8 && defined(__AVX512F__)
    return _mm512_maskz_sqrt_pd(0xFF, v);
#elif POPM_LANES == 4 && defined(__AVX__)
    return _mm256_sqrt_pd(v);
#elif POPM_LANES == 2 && defined(__SSE2__)
    return _mm_sqrt_pd(v);
#elif POPM_LANES == 2 && defined(__aarch64__)
    return vsqrtq_f64(v);
#else
    return gather([v](Index i) { return sqrt(lane(v, i)); });
#endif
}

POPM_INLINE double total(Vec v) {
    double even = lane(v, 0), odd = kLanes > 1 ? lane(v, 1) : 0.0;
    POPM_UNROLL
    for (Index i = 2; i < kLanes; i += 2) {
        even += lane(v, i);
        odd += lane(v, i + 1);
    }
    return even + odd;
}

// The sums of neighbouring lanes: a's, then b's.
POPM_INLINE Vec fold(Vec a, Vec b) {
#if POPM_LANES == 8 && defined(__AVX512F__)
    return _mm512_permutex2var_pd(a, _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14), b) +
           _mm512_permutex2var_pd(a, _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15), b);
#elif POPM_LANES == 4 && defined(__AVX2__)
    return _mm256_permute4x64_pd(_mm256_hadd_pd(a, b), 0xD8);
#else
    const auto at = [&](Index i) { return i < kLanes ? lane(a, i) : lane(b, i - kLanes); };
    return gather([&](Index i) { return at(2 * i) + at(2 * i + 1); });
#endif
}

// out[n] += total(v[n]), in far fewer steps. N is a power of 2, and v is overwritten.
template <int N>
POPM_INLINE void add_totals(Vec (&v)[N], double* out) {
    int left = N;
    POPM_UNROLL
    for (Index parts = kLanes; parts > 1; parts /= 2) {
        POPM_UNROLL
        for (int n = 0; 2 * n < left; ++n) v[n] = fold(v[2 * n], v[left > 1 ? 2 * n + 1 : 0]);
        left = (left + 1) / 2;
    }
    if constexpr (N >= kLanes) {
        POPM_UNROLL
        for (int n = 0; n < N / kLanes; ++n) add_to(out + n * kLanes, v[n]);
    } else {
        POPM_UNROLL
        for (int n = 0; n < N; ++n) out[n] += lane(v[0], n);
    }
}

}  // namespace
}  // namespace popm
