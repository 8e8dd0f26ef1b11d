// Learned links: for each threshold, a cubic spline from the latent score to the logit of the
// cumulative share. One row to a lane.
#pragma once

#include "losses.h"

namespace popm {
namespace {

// Where some scores lie among the knots. A spline is written as its interval's first coefficient
// plus three differences of coefficients, so falling coefficients never give a rising slope.
struct Places {
    Index interval[kLanes];
    Vec rise[3], rate[3];  // what multiplies each difference, in the value and in the slope

    POPM_INLINE Places(const Curves& curves, Vec latent) {
        const Vec place = (latent - curves.origin) * curves.inverse_step;
        const Vec inside = smaller(larger(place, splat(0.0)), splat(curves.intervals));
        POPM_UNROLL
        for (Index i = 0; i < kLanes; ++i) {
            interval[i] = least(static_cast<Index>(lane(inside, i)), curves.intervals - 1);
        }
        const Vec t = inside - gather([&](Index i) { return static_cast<double>(interval[i]); });
        const Vec left = 1.0 - t, beyond = place - inside;  // beyond the knots, go straight on
        rate[0] = 0.5 * left * left;
        rate[1] = 0.5 + t * left;
        rate[2] = 0.5 * t * t;
        rise[0] = 1.0 - rate[0] * left * (1.0 / 3) + beyond * rate[0];
        rise[1] = 1.0 / 6 + t * (0.5 + t * (0.5 - t * (1.0 / 3))) + beyond * rate[1];
        rise[2] = rate[2] * t * (1.0 / 3) + beyond * rate[2];
    }
};

struct Cut {
    Vec value, slope;

    POPM_INLINE Cut(const Curves& curves, const Places& at, Index curve) {
        const double* own = curves.coefficients + curve * (curves.intervals + kSplineSpan - 1);
        Vec last = gather([&](Index i) { return own[at.interval[i]]; });
        value = last;
        slope = splat(0.0);
        POPM_UNROLL
        for (Index m = 0; m < 3; ++m) {
            const Vec next = gather([&](Index i) { return own[at.interval[i] + m + 1]; });
            value += (next - last) * at.rise[m];
            slope += (next - last) * at.rate[m];
            last = next;
        }
        slope *= curves.inverse_step;
    }
};

void curve_cuts(const Curves& curves, const double* latent, Index count, Index step, double* values,
                double* slopes) {
    for (Index first = 0; first < count; first += kLanes) {
        const Index some = least(kLanes, count - first);
        const Places at(curves, load_some(latent + first, some));
        for (Index k = 0; k < curves.count; ++k) {
            const Cut cut(curves, at, k);
            store_some(values + k * step + first, cut.value, some);
            store_some(slopes + k * step + first, cut.slope, some);
        }
    }
}

POPM_INLINE Vec curves_of_group(const Curves& curves, const Targets& targets,
                                const LossBlock& block, const Group& group, double* d_pieces) {
    const Places at(curves, group.latent(block, 0));
    const Vec basis[] = {1.0 - at.rise[0], at.rise[0] - at.rise[1], at.rise[1] - at.rise[2],
                         at.rise[2]};
    double by_row[kLanes][kSplineSpan];
    POPM_UNROLL
    for (Index i = 0; i < kLanes; ++i) {
        POPM_UNROLL
        for (Index m = 0; m < kSplineSpan; ++m) by_row[i][m] = lane(basis[m], i);
    }
    Vec low = splat(0.0), value = splat(0.0), d_latent = splat(0.0);
    for (Index k = 0; k < curves.count; ++k, d_pieces += curves.intervals * kSplineSpan) {
        const Cut cut(curves, at, k);
        low += group.share(targets, k);
        const Vec high = larger(splat(0.0), 1.0 - low);
        const Sigmoid sigmoid(cut.value, exp_one(-absolute(cut.value)));
        const Vec d_cut = sigmoid.slope(low, high) * group.weight;
        value += sigmoid.loss(cut.value, low, high);
        d_latent += d_cut * cut.slope;
        POPM_UNROLL
        for (Index i = 0; i < kLanes; ++i) {
            double* piece = d_pieces + at.interval[i] * kSplineSpan;
            POPM_UNROLL
            for (Index m = 0; m < kSplineSpan; ++m) piece[m] += lane(d_cut, i) * by_row[i][m];
        }
    }
    group.set_gradient(block, 0, d_latent);
    return value * group.weight;
}

void curve_loss(const Curves& given, const Targets& given_targets, const LossBlock& given_block,
                double* value, double* d_pieces) {
    // Copies, so that stores to the sums cannot alias them.
    const Curves curves = given;
    const Targets targets = given_targets;
    const LossBlock block = given_block;
    Vec sum = splat(0.0);
    Index at = 0;
    for (; at + kLanes <= block.count; at += kLanes) {
        sum += curves_of_group(curves, targets, block, {targets, block, at, kLanes}, d_pieces);
    }
    if (at < block.count) {
        const Group rest(targets, block, at, block.count - at);
        sum += curves_of_group(curves, targets, block, rest, d_pieces);
    }
    *value += total(sum);
}

}  // namespace
}  // namespace popm
