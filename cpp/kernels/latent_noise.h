// One row's Dirichlet likelihood at many values of its latent noise: the terms of
// likelihood/gamma.h, on vectors.
//
// With a = s p under kShift, Gamma(a) = Gamma(a + kShift) / (a (a + 1) ... (a + kShift - 1)), so
// that Stirling's series holds. Its leading terms are joined by hand, since they would cancel.
#pragma once

#include "../likelihood/gamma.h"
#include "log_mass.h"

namespace popm {
namespace {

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

// Each of these gives its term, a times its derivative by a, and a^2 times the second.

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

// For t = s y. It leaves out -log y - log(2 pi) / 2.
POPM_INLINE Taylor share_taylor(Vec a, double t, double log_t) {
    const Mask small = a < static_cast<double>(kShift);
    const Vec low = small ? a + static_cast<double>(kShift) : a, inverse = 1.0 / low;
    // Near 1, the ratio and its logarithm must share their rounding.
    const Vec ratio = t * inverse, log = log_of(small ? low : larger(splat(1e-300), ratio));
    const Vec log_low = small ? log : log_t - log, miss = small ? log_t - log : log;
    const Taylor rest = stirling(inverse);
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

// A class's mean share, and the derivatives of its logarithm by the two cuts. A share under
// kLeastShare is raised to that, and `shortfall` is the logarithm of what is missing.
struct Share {
    Vec value, shortfall, lower, upper, lower_twice, upper_twice, both;
};

constexpr double kLeastShare = 1e-100, kLogLeastShare = -230.25850929940458;

// For a class that is too far out, or too narrow, to be a difference of tails.
POPM_OUT_OF_LINE void share_in_logs(const NoisyRow& row, Index c, const double* noise, Share& out) {
    const double bottom = c > 0 ? row.cuts[c - 1] : -HUGE_VAL;
    const double top = c + 1 < row.classes ? row.cuts[c] : HUGE_VAL;
    double lower[kLanes], upper[kLanes], width[kLanes], mass[kTerms[2] * kLanes];
    store(lower, bottom - row.sd * load(noise));
    store(upper, top - row.sd * load(noise));
    store(width, splat(top - bottom));
    log_mass(row.link, {lower, upper, width, kLanes}, 2, mass, kLanes);
    const auto term = [&](Term which) { return load(mass + which * kLanes); };
    const Vec log = larger(term(kLog), splat(kLogLeastShare));
    out = {exp_one(log),
           term(kLog) - log,
           term(kS) - term(kU),
           term(kU),
           term(kSS) - 2.0 * term(kSU) + term(kUU),
           term(kUU),
           term(kSU) - term(kUU)};
}

// A `Jet` on vectors.
struct Jets {
    Vec value, p, s, pp, ps, ss;
};

POPM_OUT_OF_LINE void censored(const NoisyRow& row, const Share& share, Jets& out) {
    const Vec a = row.precision * share.value, log_a = log_of(a);
    Jet each[kLanes];
    for (Index i = 0; i < kLanes; ++i) {
        each[i] = zero_term({lane(a, i), lane(log_a, i)}, {row.precision, row.log_precision},
                            row.zero_below);
    }
    const auto all = [&](double Jet::* part) {
        return gather([&](Index i) { return each[i].*part; });
    };
    out = {all(&Jet::value), all(&Jet::p),  all(&Jet::s),
           all(&Jet::pp),    all(&Jet::ps), all(&Jet::ss)};
}

POPM_INLINE Jets class_jets(const NoisyRow& row, Index c, const Share& share) {
    const double y = row.observed[c];
    const Vec a = row.precision * share.value, zero = splat(0.0);
    if (row.precision == HUGE_VAL) {
        return {y * (log_of(share.value) + share.shortfall), splat(y), zero, zero, zero, zero};
    }
    if (!row.log_observed) {
        const Taylor term = count_taylor(a, y);
        const Vec bend = term.first + term.second;
        return {term.value + share.shortfall, term.first, term.first, bend, bend, bend};
    }
    if (y == 0.0) {
        Jets jets;
        censored(row, Share(share), jets);
        return Jets(jets);
    }
    // A share's term also holds a log s - s y, which moves with s but not with p.
    const double t = row.precision * y;
    const Taylor term = share_taylor(a, t, row.log_precision + row.log_observed[c]);
    const Vec bend = term.first + term.second;
    return {term.value + share.shortfall,
            term.first,
            term.first + (a - t),
            bend,
            bend + a,
            bend + a + (a - t)};
}

template <int order>
void noisy_row_of(const NoisyRow& row, const double* noise, double* scratch, double* out) {
    // The edges are the cuts between two infinite ones.
    const Index cuts = row.classes - 1, step = (cuts + 2) * kMaxLanes;
    double* const edges = scratch + 4 * step;
    for (Index j = 0; j < kMaxLanes; j += kLanes) {
        store(edges + j, splat(-HUGE_VAL));
        store(edges + step - kMaxLanes + j, splat(HUGE_VAL));
        for (Index k = 0; k < cuts; ++k) {
            store(edges + (k + 1) * kMaxLanes + j, row.cuts[k] - row.sd * load(noise + j));
        }
    }
    tails(row.link, edges, step, scratch, step);
    memset(out, 0, sizeof(double) * kMaxLanes * (order ? 3 + (order < 2 ? 1 : 4) * cuts : 1));
    for (Index c = 0; c <= cuts; ++c) {
        const bool has_room = c == 0 || c == cuts || row.cuts[c - 1] < row.cuts[c];
        if (row.observed[c] == 0.0 && !(row.log_observed && has_room)) continue;
        for (Index j = 0; j < kMaxLanes; j += kLanes) {
            const auto at = [&](Index part, Index edge) POPM_INLINED {
                return load(scratch + part * step + (c + edge) * kMaxLanes + j);
            };
            const Vec tail = smaller(at(0, 1), at(1, 0));
            const Vec p = tail - smaller(at(0, 0), at(1, 1)), inverse = 1.0 / p;
            const Vec lower = -at(2, 0) * inverse, upper = at(2, 1) * inverse;
            Share share{p,
                        splat(0.0),
                        lower,
                        upper,
                        -at(3, 0) * inverse - lower * lower,
                        at(3, 1) * inverse - upper * upper,
                        -lower * upper};
            if (any((p < kLeastShare) | (p < 1e-5 * tail))) {
                Share exact;
                share_in_logs(row, c, noise + j, exact);
                share = exact;
            }
            const Jets jet = class_jets(row, c, share);
            const auto add = [&](Index line, Vec term)
                                 POPM_INLINED { add_to(out + line * kMaxLanes + j, term); };
            const auto add_cut = [&](Index k, Vec slope, Vec bend) POPM_INLINED {
                add(3 + k, jet.p * slope);
                if (order < 2) return;
                add(3 + cuts + k, jet.ps * slope);
                add(3 + 2 * cuts + k, jet.p * bend + jet.pp * slope * slope);
            };
            add(0, jet.value);
            if (order < 1) continue;
            add(1, jet.s);
            if (c > 0) add_cut(c - 1, share.lower, share.lower_twice);
            if (c < cuts) add_cut(c, share.upper, share.upper_twice);
            if (order < 2) continue;
            add(2, jet.ss);
            if (c == 0 || c == cuts) continue;
            add(3 + 3 * cuts + c - 1, jet.p * share.both + jet.pp * share.lower * share.upper);
        }
    }
}

void noisy_row(const NoisyRow& row, const double* noise, int order, double* scratch, double* out) {
    if (order == 0) return noisy_row_of<0>(row, noise, scratch, out);
    if (order == 1) return noisy_row_of<1>(row, noise, scratch, out);
    noisy_row_of<2>(row, noise, scratch, out);
}

}  // namespace
}  // namespace popm
