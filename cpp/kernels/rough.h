// A matrix product in float32, for preconditioners. OpenBLAS's runs at half this speed on AVX-512
// processors that it does not know.
#pragma once

#include "../simd/vector.h"

namespace popm {
namespace {

#if POPM_LANES > 1
typedef float Floats __attribute__((vector_size(8 * POPM_LANES)));
#else
typedef float Floats;
#endif

constexpr Index kFloats = sizeof(Floats) / sizeof(float);
// A tile of sums fills three quarters of the registers, which are 32 at eight lanes, else 16.
constexpr int kTileRows = kLanes == 8 ? 8 : 4, kTileVectors = 3;
static_assert(kRoughRows % kTileRows == 0 && kRoughColumns % (kTileVectors * kFloats) == 0);

POPM_INLINE Floats load_floats(const float* p) {
    Floats v;
    memcpy(&v, p, sizeof v);
    return v;
}

POPM_INLINE void rough_tile(const RoughProduct& P, Index row, Index column) {
    Floats sums[kTileRows][kTileVectors] = {};
    const float *a = P.A + row * P.a_row, *b = P.B + column;
    float* c = P.C + row * P.c_step + column;
    for (int r = 0; r < kTileRows; ++r) {
        for (int v = 0; v < kTileVectors; ++v) prefetch<false>(c + r * P.c_step + v * kFloats, 0);
    }
    for (Index k = 0; k < P.inner; ++k, a += P.a_inner, b += P.b_step) {
        POPM_UNROLL
        for (int r = 0; r < kTileRows; ++r) {
            POPM_UNROLL
            for (int v = 0; v < kTileVectors; ++v) {
                sums[r][v] += a[r * P.a_row] * load_floats(b + v * kFloats);
            }
        }
    }
    POPM_UNROLL
    for (int r = 0; r < kTileRows; ++r, c += P.c_step) {
        POPM_UNROLL
        for (int v = 0; v < kTileVectors; ++v) {
            const Floats sum = load_floats(c + v * kFloats) + sums[r][v];
            memcpy(c + v * kFloats, &sum, sizeof sum);
        }
    }
}

void rough_product(const RoughProduct& given) {
    const RoughProduct P = given;  // a copy cannot alias the output
    for (Index column = 0; column < P.columns; column += kTileVectors * kFloats) {
        const Index first = P.lower ? column / kTileRows * kTileRows : 0;
        for (Index row = first; row < P.rows; row += kTileRows) rough_tile(P, row, column);
    }
}

}  // namespace
}  // namespace popm
