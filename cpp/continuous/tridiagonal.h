// The information of the thresholds of labels, which is tridiagonal.
//
// It is a path's Laplacian plus a diagonal: `tie[k]` joins thresholds k and k + 1, and `mass[k]` is
// the sum of row k. A narrow class makes its tie 1e12 times the masses, so the diagonal itself
// would lose them. The factor is made without subtraction, as Grassmann, Taksar and Heyman make
// theirs.
#pragma once

#include "../types.h"

namespace popm {

// L D L', with `pivots` for D and minus `ratios` below L's diagonal. False unless it is positive.
inline bool factor_path(Index size, const double* tie, const double* mass, double* pivots,
                        double* ratios) {
    bool positive = true;
    double carried = 0.0;
    for (Index k = 0; k < size; ++k) {
        const double excess = mass[k] + carried, next = k + 1 < size ? tie[k] : 0.0;
        pivots[k] = excess + next;
        ratios[k] = next / pivots[k];
        carried = ratios[k] * excess;
        positive &= pivots[k] > 0;
    }
    return positive;
}

// Overwrites the `width` columns of `values`, stored by rows, with the matrix's inverse times them.
inline void solve_path(Index size, const double* pivots, const double* ratios, Index width,
                       double* values) {
    for (Index k = 1; k < size; ++k) {
        double* row = values + k * width;
        for (Index j = 0; j < width; ++j) row[j] += ratios[k - 1] * row[j - width];
    }
    for (Index k = size - 1; k >= 0; --k) {
        double* row = values + k * width;
        const double inverse = 1 / pivots[k];
        for (Index j = 0; j < width; ++j) row[j] *= inverse;
        for (Index j = 0; k + 1 < size && j < width; ++j) row[j] += ratios[k] * row[j + width];
    }
}

inline void inverse_diagonal(Index size, const double* pivots, const double* ratios, double* out) {
    for (Index k = size - 1; k >= 0; --k) {
        out[k] = 1 / pivots[k] + (k + 1 < size ? ratios[k] * ratios[k] * out[k + 1] : 0.0);
    }
}

}  // namespace popm
