// The one likelihood: L = log(F(upper) - F(lower)), and its derivatives to the third order.
//
// A class is mirrored, if need be, so that its middle lies below 0. There, with T = log F,
//   L = T(upper) + G(D),   D = T(upper) - T(lower),   G(D) = log(1 - exp(-D)),
// in which nothing underflows. The chain rule needs only q = G' = 1 / (exp(D) - 1), since
// G'' = -q (1 + q) and G''' = q (1 + q) (1 + 2q).
#pragma once

#include "links.h"

namespace popm {
namespace {

// T and its first four derivatives.
struct Series {
    Vec d[5];
};

template <class Link>
POPM_INLINE Series series(Vec z, Mask mirrored) {
    const LogTail t = Link::log_tail(clamped(z, -kFarthest, kFarthest), mirrored);
    const Vec second = t.hazard * t.slope, third = second * t.slope + t.hazard * t.bend;
    const Vec fourth = third * t.slope + 2.0 * second * t.bend + t.hazard * (t.twist - third);
    return {{t.log, t.hazard, second, third, fourth}};
}

// Where D or the width is below this, D has lost over four bits as a difference. It is then the
// integral of T' by Gauss's five-point rule, whose own error is below rounding that far.
constexpr double kNarrow = 1.0 / 16;

// D and its derivatives by a shift.
template <class Link>
POPM_OUT_OF_LINE void integrate(const Vec& upper, const Vec& width, const Mask& mirrored,
                                Vec (&drop)[4]) {
    constexpr double kNodes[] = {0.046910077030668, 0.23076534494715845, 0.5, 0.7692346550528415,
                                 0.953089922969332};
    constexpr double kWeights[] = {0.11846344252809454, 0.23931433524968324, 0.28444444444444444,
                                   0.23931433524968324, 0.11846344252809454};
    for (Vec& sum : drop) sum = splat(0.0);
    for (int node = 0; node < 5; ++node) {
        const Series at = series<Link>(upper - kNodes[node] * width, mirrored);
        POPM_UNROLL
        for (int k = 0; k < 4; ++k) drop[k] += kWeights[node] * width * at.d[k + 1];
    }
}

// A vector of classes on its way through log_mass_of.
struct Classes {
    Vec top, bottom, width;  // after mirroring
    Mask mirrored;
    Series high, low;
    Vec drop[4];
    Decay rest;  // exp(-D), and 1 less that
};

constexpr double kInfinite = 1e290;  // a cut beyond this is an end of the scale

template <class Link, int order>
POPM_INLINE void find_drop(Classes& at) {
    constexpr double kSmallest = 1e-307;  // a drop whose logarithm and inverse are in range
    Vec* drop = at.drop;
    POPM_UNROLL
    for (int k = 0; k <= order; ++k) drop[k] = at.high.d[k] - at.low.d[k];
    drop[0] = at.bottom < -kInfinite ? splat(HUGE_VAL) : drop[0];
    if (const Mask narrow = ((drop[0] < kNarrow) | (at.width < kNarrow)) & (at.width > 0.0);
        any(narrow)) {
        const Vec width = narrow ? clamped(at.width, 0.0, kFarthest) : splat(0.0);
        Vec integrals[4];
        integrate<Link>(at.top, width, at.mirrored, integrals);
        POPM_UNROLL
        for (int k = 0; k <= order; ++k) drop[k] = narrow ? integrals[k] : drop[k];
    }
    at.rest = decay(larger(splat(kSmallest), drop[0]));
}

// Fills out[Term], up to the order.
template <int order>
POPM_INLINE void find_terms(const Classes& at, Vec* out) {
    const auto& [top, bottom, width, mirrored, high, low, drop, rest] = at;
    const Mask shut = (width <= 0.0) | (top < -kInfinite);
    out[kLog] = shut ? splat(-HUGE_VAL) : high.d[0] + log_of(rest.gone, -rest.left);
    if constexpr (order >= 1) {
        // q is as large as the class is narrow, so each q meets a small factor before another q.
        const Vec p = 1.0 / rest.gone, q = rest.left * p, qs = q * drop[1], ps = p * drop[1];
        // The upper cut is the bottom one in the mirror image. D's derivatives by it are `own`.
        const Vec sign = mirrored ? splat(-1.0) : splat(1.0), outer = mirrored ? q : p;
        Vec own[4];
        POPM_UNROLL
        for (int k = 1; k <= order; ++k) own[k] = mirrored ? -low.d[k] : high.d[k];
        out[kS] = sign * (high.d[1] + qs);
        out[kU] = sign * outer * own[1];
        if constexpr (order >= 2) {
            const Vec qu = q * own[1], pu = p * own[1], qss = q * drop[2];
            out[kSS] = high.d[2] + qss - qs * ps;
            out[kSU] = outer * own[2] - qs * pu;
            out[kUU] = outer * own[2] - qu * pu;
            if constexpr (order >= 3) {
                const Vec both = outer * own[3], puu = p * own[2];
                out[kSSS] = sign * (high.d[3] + q * drop[3] + (qs * (ps + qs) - 3.0 * qss) * ps);
                out[kSSU] = sign * (both - 2.0 * qs * puu + (qs * (ps + qs) - qss) * pu);
                out[kSUU] = sign * (both - qs * puu + qu * (pu * (ps + qs) - 2.0 * puu));
                out[kUUU] = sign * (both + qu * (pu * (pu + qu) - 3.0 * puu));
            }
        }
        POPM_UNROLL
        for (Index term = 1; term < kTerms[order]; ++term)
            out[term] = shut ? splat(0.0) : out[term];
    }
}

// In several short loops: in one long one, each vector would wait on its own chain of exps and
// logs.
template <class Link, int order>
void log_mass_of(const Intervals in, double* out, Index step) {
    constexpr Index kVectors = 8;
    Classes all[kVectors];
    for (Index first = 0; first < in.count; first += kVectors * kLanes) {
        const auto each = [&](auto work) POPM_INLINED {
            const Index end = least(first + kVectors * kLanes, in.count);
            Classes* at = all;
            for (Index i = first; i < end; i += kLanes) work(*at++, i, least(kLanes, end - i));
        };
        each([&](Classes& at, Index i, Index some) POPM_INLINED {
            const Vec lower = load_some(in.lower + i, some), upper = load_some(in.upper + i, some);
            at.width = in.width ? load_some(in.width + i, some) : upper - lower;
            at.mirrored = lower + upper > 0.0;
            at.top = at.mirrored ? -lower : upper;
            at.bottom = at.mirrored ? -upper : lower;
            at.high = series<Link>(at.top, at.mirrored);
        });
        each([](Classes& at, Index, Index) POPM_INLINED {
            at.low = series<Link>(at.bottom < -kInfinite ? at.top : at.bottom, at.mirrored);
        });
        each([](Classes& at, Index, Index) POPM_INLINED { find_drop<Link, order>(at); });
        each([&](Classes& at, Index i, Index some) POPM_INLINED {
            Vec terms[kTerms[order]];
            find_terms<order>(at, terms);
            POPM_UNROLL
            for (Index term = 0; term < kTerms[order]; ++term) {
                store_some(out + term * step + i, terms[term], some);
            }
        });
    }
}

void log_mass(Link link, const Intervals& in, int order, double* out, Index step) {
    Links::with(link, [&](auto own) {
        using Own = decltype(own);
        if (order == 0) return log_mass_of<Own, 0>(in, out, step);
        if (order == 1) return log_mass_of<Own, 1>(in, out, step);
        if (order == 2) return log_mass_of<Own, 2>(in, out, step);
        log_mass_of<Own, 3>(in, out, step);
    });
}

}  // namespace
}  // namespace popm
