// The gamma functions of the Dirichlet likelihoods, on vectors or on plain doubles.
//
// With a = s p under kShift, Gamma(a) = Gamma(a + kShift) / (a (a + 1) ... (a + kShift - 1)), so
// that Stirling's series holds. Its leading terms are joined by hand, since they would cancel.
#pragma once

#include "../simd/math.h"

namespace popm {
namespace {

// What is smaller is raised to this. Each term is then short by the logarithm of the ratio.
constexpr double kLeastShare = 1e-100, kLogLeastShare = -230.25850929940458;
constexpr int kShift = 8;  // from here six terms of the series leave an error of 1e-14

// A function and its first two derivatives.
struct Taylor {
    Vec value, first, second;
};

// log Gamma(x) - (x - 1/2) log x + x - log(2 pi) / 2, from 1 / x. The derivatives are those of
// log Gamma(x) - x log x + x.
POPM_INLINE Taylor stirling(Vec inverse) {
    constexpr double kValue[] = {-691.0 / 360360, 1.0 / 1188, -1.0 / 1680,
                                 1.0 / 1260,      -1.0 / 360, 1.0 / 12};
    constexpr double kFirst[] = {691.0 / 32760, -1.0 / 132, 1.0 / 240,
                                 -1.0 / 252,    1.0 / 120,  -1.0 / 12};
    constexpr double kSecond[] = {-691.0 / 2730, 5.0 / 66, -1.0 / 30, 1.0 / 42, -1.0 / 30, 1.0 / 6};
    const Vec square = inverse * inverse;
    return {inverse * polynomial(kValue, square),
            square * polynomial(kFirst, square) - 0.5 * inverse,
            square * (inverse * polynomial(kSecond, square) + 0.5)};
}

// (x + 1) ... (x + kShift - 1), and the derivatives of its logarithm.
POPM_INLINE Taylor rising(Vec x) {
    Vec value = x + 1.0, first = splat(1.0), half_second = splat(0.0);
    POPM_UNROLL
    for (int j = 2; j < kShift; ++j) {
        const Vec factor = x + static_cast<double>(j);
        half_second = half_second * factor + first;
        first = first * factor + value;
        value *= factor;
    }
    const Vec inverse = 1.0 / value, slope = first * inverse;
    return {value, slope, 2.0 * half_second * inverse - slope * slope};
}

// Each of these gives its term of likelihood/gamma.h, a times its derivative by a, and a^2 times
// the second.

POPM_INLINE Taylor count_taylor(Vec a, double y) {
    const Mask small = a < static_cast<double>(kShift);
    const Vec low = small ? a + static_cast<double>(kShift) : a, high = low + y;
    const Vec both = 1.0 / (low * high), inverse = high * both, beyond = low * both;
    const Vec ratio = y * inverse, back = low * (1 / y);
    const Vec over_low = log_of(1.0 + ratio, ratio), over_y = log_of(1.0 + back, back);
    const Taylor bottom = stirling(inverse), top = stirling(beyond);
    Taylor term{(low - 0.5) * over_low + y * over_y + top.value - bottom.value,
                a * (over_low + top.first - bottom.first),
                a * a * (top.second - bottom.second - ratio * beyond)};
    if (any(small)) {
        const Vec b = a + y, part = a / b, zero = splat(0.0);
        const Taylor own = rising(a), with = rising(b);
        term.value += small ? log_of(part * own.value / with.value) : zero;
        term.first += small ? 1.0 - part + a * (own.first - with.first) : zero;
        term.second += small ? part * part - 1.0 + a * a * (own.second - with.second) : zero;
    }
    return term;
}

// For t = s y. It leaves out -log y - log(2 pi) / 2. `excess` is a - t, rounded as the term is.
POPM_INLINE Taylor share_taylor(Vec a, double t, double log_t, Vec& excess) {
    const Mask small = a < static_cast<double>(kShift);
    const Vec low = small ? a + static_cast<double>(kShift) : a, inverse = 1.0 / low;
    // Near 1, the ratio and its logarithm must share their rounding.
    const Vec ratio = t * inverse, log = log_of(small ? low : larger(splat(1e-300), ratio));
    const Vec log_low = small ? log : log_t - log, miss = small ? log_t - log : log;
    const Taylor rest = stirling(inverse);
    excess = small ? a - t : a * (1.0 - ratio);
    Taylor term{low * (miss - (ratio - 1.0)) + 0.5 * log_low - rest.value, a * (miss - rest.first),
                -a * a * (inverse + rest.second)};
    if (any(small)) {
        const Vec zero = splat(0.0);
        const Taylor own = rising(a);
        term.value += small ? log_of(a * own.value) - kShift * log_t : zero;
        term.first += small ? 1.0 + a * own.first : zero;
        term.second += small ? a * a * own.second - 1.0 : zero;
    }
    return term;
}

}  // namespace
}  // namespace popm
