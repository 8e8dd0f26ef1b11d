// One row's Dirichlet likelihood at many values of its latent noise.
#pragma once

#include "../likelihood/gamma.h"
#include "gamma.h"
#include "log_mass.h"

namespace popm {
namespace {

// A class's mean share, and the derivatives of its logarithm by the two cuts. A share under
// kLeastShare is raised to that, and `shortfall` is the logarithm of what is missing.
struct Share {
    Vec value, shortfall, lower, upper, lower_twice, upper_twice, both;
};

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
    Vec excess;
    const double log_t = row.log_precision + row.log_observed[c];
    const Taylor term = share_taylor(a, row.precision * y, log_t, excess);
    const Vec bend = term.first + term.second;
    return {term.value + share.shortfall,
            term.first,
            term.first + excess,
            bend,
            bend + a,
            bend + a + excess};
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
