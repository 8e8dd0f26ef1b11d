// exp and log on vectors. The polynomials are Chebyshev fits; tests hold the bounds.
#pragma once

#include "vector.h"

namespace popm {
namespace {

constexpr double kLog2E = 1.4426950408889634;
constexpr double kLn2High = 0x1.62e42fee00000p-1;  // ends in zeros, so multiples are exact
constexpr double kLn2Low = 0x1.a39ef35793c76p-33;

// 2^x on [-1/2, 1/2].
constexpr double kBinary[] = {4.4549605981865186e-10, 7.072585949269223e-09, 1.0178062445845774e-07,
                              1.321544258792169e-06,  1.525273382983612e-05, 0.0001540353044173605,
                              0.0013333558146416936,  0.009618129107606888,  0.0555041086648216,
                              0.24022650695910097,    0.6931471805599453,    1.0};

// Coefficients from the highest power down. Odd and even powers run as two chains.
template <int N>
POPM_INLINE Vec polynomial(const double (&coefficients)[N], Vec x) {
    static_assert(N % 2 == 0);
    const Vec square = x * x;
    Vec odd = splat(coefficients[0]), even = splat(coefficients[1]);
    POPM_UNROLL
    for (int t = 2; t < N; t += 2) {
        odd = odd * square + coefficients[t];
        even = even * square + coefficients[t + 1];
    }
    return odd * x + even;
}

enum class Base { e, two };

// Splits exp(x) or exp2(x) into power * (1 + x * sum), with a power of 2 and a reduced x.
template <Base base, int N>
POPM_INLINE void split_exp(Vec (&x)[N], Vec (&power)[N], Vec (&sum)[N]) {
    constexpr double kNatural[] = {2.510038549551032e-08,
                                   2.7620088445409746e-07,
                                   2.7557268459997064e-06,
                                   2.4801521295954376e-05,
                                   0.00019841269863053618,
                                   0.0013888888917213717,
                                   0.008333333333330062,
                                   0.04166666666662413,
                                   0.16666666666666669,
                                   0.5000000000000001,
                                   1.0};
    constexpr bool natural = base == Base::e;
    // Adding this rounds to an integer and leaves its biased exponent in the low bits.
    constexpr double kRound = 0x1.8p52 + 1023;
    POPM_UNROLL
    for (int i = 0; i < N; ++i) {
        const Vec lowest = splat(natural ? -709.0 : -1023.0);  // there, power is 0
        const Vec within = larger(lowest, x[i]);
        const Vec rounded = natural ? within * kLog2E + kRound : within + kRound;
        const Vec n = rounded - kRound;
        x[i] = natural ? (within - n * kLn2High) - n * kLn2Low : within - n;
        power[i] = from_bits(to_bits(rounded) << 52);
        sum[i] = splat(natural ? kNatural[0] : kBinary[0]);
    }
    POPM_UNROLL
    for (int t = 1; t < 11; ++t) {
        POPM_UNROLL
        for (int i = 0; i < N; ++i) sum[i] = sum[i] * x[i] + (natural ? kNatural[t] : kBinary[t]);
    }
}

// exp or exp2 of N vectors at once, so that their dependency chains overlap.
// Within 2 ULP for results from 1e-307 to 1e307; 0 below that range; not for those above it.
template <Base base = Base::e, int N>
POPM_INLINE void exp_all(Vec (&x)[N]) {
    Vec power[N], sum[N];
    split_exp<base>(x, power, sum);
    POPM_UNROLL
    for (int i = 0; i < N; ++i) x[i] = (sum[i] * x[i] + 1.0) * power[i];
}

// exp2, by the quickest way. `moderate` promises that no result underflows.
template <bool moderate = false, int N>
POPM_INLINE void exp2_all(Vec (&x)[N]) {
#if POPM_LANES == 8 && defined(__AVX512F__)
    // One instruction picks from 16 values, which pays for half of the polynomial.
    constexpr Vec kLow = {1.0,
                          1.0442737824274138,
                          1.0905077326652577,
                          1.1387886347566916,
                          1.189207115002721,
                          1.241857812073484,
                          1.2968395546510096,
                          1.3542555469368927};
    constexpr Vec kHigh = {1.4142135623730951, 1.4768261459394993, 1.5422108254079407,
                           1.6104903319492543, 1.681792830507429,  1.7562521603732995,
                           1.8340080864093424, 1.9152065613971474};
    constexpr double kSeries[] = {0.00015403723980749256, 0.0013333781576784268,
                                  0.009618129106919537,   0.0555041086566393,
                                  0.24022650695910075,    0.6931471805599457};
    constexpr double kRound = 0x1.8p48 + 1023;  // to sixteenths, which land in the lowest 4 bits
    POPM_UNROLL
    for (int i = 0; i < N; ++i) {
        const Vec within = moderate ? x[i] : larger(splat(-1023.0), x[i]);
        const Vec rounded = within + kRound, sixteenths = rounded - kRound, r = within - sixteenths;
        const Vec part = _mm512_permutex2var_pd(kLow, _mm512_castpd_si512(rounded), kHigh);
        Vec sum = splat(kSeries[0]);
        POPM_UNROLL
        for (int t = 1; t < 6; ++t) sum = sum * r + kSeries[t];
        const Vec mantissa = part + part * r * sum;
        x[i] = moderate ? Vec(_mm512_maskz_scalef_pd(0xFF, mantissa, sixteenths))
                        : mantissa * from_bits(to_bits(rounded) >> 4 << 52);
    }
#else
    if constexpr (!moderate) return exp_all<Base::two>(x);  // Matern's root needs the divider
    // 2^r = (even + odd) / (even - odd) takes half the multiplications of a polynomial.
    constexpr double kRound = 0x1.8p52;
    Vec rounded[N], square[N], odd[N], even[N];
    POPM_UNROLL
    for (int i = 0; i < N; ++i) rounded[i] = x[i] + kRound;
    POPM_UNROLL
    for (int i = 0; i < N; ++i) x[i] -= rounded[i] - kRound, square[i] = x[i] * x[i];
    POPM_UNROLL
    for (int i = 0; i < N; ++i) {
        odd[i] = (square[i] + 874.8001404202922) * square[i] + 65555.96262442159;
        even[i] =
            (43.30251068623498 * square[i] + 10097.461425708074) * square[i] + 189154.52435791053;
    }
    POPM_UNROLL
    for (int i = 0; i < N; ++i) {
        const Vec mantissa = (even[i] + x[i] * odd[i]) / (even[i] - x[i] * odd[i]);
        x[i] = from_bits(to_bits(mantissa) + (to_bits(rounded[i]) << 52));
    }
#endif
}

// Each way for half of the values, so that the tests hold both to their bound.
POPM_INLINE Vec exp2_one(Vec x) {
    Vec any_size[1] = {x}, moderate[1] = {x};
    exp2_all(any_size), exp2_all<true>(moderate);
    return (to_bits(x) & 1) == 0 ? any_size[0] : moderate[0];
}

POPM_INLINE Vec exp_one(Vec x) {
    Vec all[1] = {x};
    exp_all(all);
    return all[0];
}

struct Decay {
    Vec left, gone;  // exp(-x) and 1 - exp(-x)
};

// For x >= 0. Within 4 ULP.
POPM_INLINE Decay decay(Vec x) {
    Vec reduced[1] = {-x}, power[1], sum[1];
    split_exp<Base::e>(reduced, power, sum);
    const Vec small = sum[0] * reduced[0];
    return {(small + 1.0) * power[0], (1.0 - power[0]) - small * power[0]};
}

// (2 atanh(s) - 2s) / s^3 for |s| <= 1/3, given t = s^2.
POPM_INLINE Vec atanh_rest(Vec t) {
    constexpr double kFit[] = {0.1616404561194353,  0.08800738486144674, 0.12001072809590713,
                               0.13314144209654935, 0.15385570064958623, 0.18181789436132859,
                               0.22222222717427864, 0.2857142856710876,  0.40000000000014585,
                               0.6666666666666666};
    return polynomial(kFit, t);
}

struct OnePlus {
    Vec log;      // log(1 + e)
    Vec inverse;  // 1 / (1 + e)
};

// For e in [-1/2, 1], from one division. Within 4 ULP.
POPM_INLINE OnePlus one_plus(Vec e) {
    const Vec one = e + 1.0, two = e + 2.0;
    const Vec shared = 1.0 / (one * two);
    const Vec s = e * one * shared;  // log(1 + e) = 2 atanh(s)
    // 2s = e - e s, which keeps the rounding of s out of the leading term.
    return {e - s * (e - s * s * atanh_rest(s * s)), two * shared};
}

// log(x) for normal x > 0, given x - 1 too, which has more digits near 1. Within 4 ULP.
POPM_INLINE Vec log_of(Vec x, Vec less_one) {
    // The mantissa lies on the same side of 1 as x, so that the two terms never cancel.
    const Bits bits = to_bits(x), leading = to_bits(x < 1.0 ? splat(0.5) : splat(1.0));
    const Vec exponent = from_bits((bits >> 52) | to_bits(splat(0x1p52))) -
                         from_bits((leading >> 52) | to_bits(splat(0x1p52)));
    const Vec rest =
        ((x < 0.5) | (x >= 2.0)) ? from_bits(((bits << 12) >> 12) | leading) - 1.0 : less_one;
    return exponent * kLn2High + (one_plus(rest).log + exponent * kLn2Low);
}

POPM_INLINE Vec log_of(Vec x) { return log_of(x, x - 1.0); }

void elementary(Elementary function, const double* in, double* out, Index count) {
    for (Index i = 0; i < count; i += kLanes) {
        const Index some = least(kLanes, count - i);
        const Vec x = load_some(in + i, some);
        const Vec y = function == Elementary::exp     ? exp_one(x)
                      : function == Elementary::exp2  ? exp2_one(x)
                      : function == Elementary::expm1 ? -decay(-x).gone
                      : function == Elementary::log1p ? one_plus(x).log
                                                      : log_of(x);
        store_some(out + i, y, some);
    }
}

}  // namespace
}  // namespace popm
