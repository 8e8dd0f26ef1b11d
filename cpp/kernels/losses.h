// Losses and their gradients, one row to a lane.
#pragma once

#include "cumulative.h"

namespace popm {
namespace {

// One latent score per threshold, each fitted to its own cumulative share.
template <bool absolute_error>
POPM_INLINE Vec by_threshold(const Loss& loss, const LossBlock& block, const Group& group,
                             const LossSums& sums) {
    Vec low = splat(0.0), value = splat(0.0);
    for (Index k = 0; k + 1 < loss.targets.classes; ++k) {
        low += group.share(loss.targets, k);
        const Vec z = loss.offsets[k] - group.latent(block, k);
        const Sigmoid sigmoid(z, exp_one(-absolute(z)));
        const Vec high = larger(splat(0.0), 1.0 - low);
        Vec slope = sigmoid.slope(low, high);  // predicted minus observed cumulative share
        if constexpr (absolute_error) {
            const Vec size = root(slope * slope + loss.smoothing * loss.smoothing);
            value += size;
            slope *= sigmoid.below * sigmoid.above / size;
        } else {
            value += sigmoid.loss(z, low, high);
        }
        slope *= group.weight;
        add_to(sums.d_edges + k * kMaxLanes, slope);
        group.set_gradient(block, k, -slope);
    }
    return value * group.weight;
}

POPM_INLINE Vec softmax(const Loss& loss, const LossBlock& block, const Group& group,
                        const LossSums& sums, double* scratch) {
    const Index classes = loss.targets.classes;
    Vec top = group.latent(block, 0) - loss.offsets[0];
    for (Index c = 1; c < classes; ++c) top = larger(top, group.latent(block, c) - loss.offsets[c]);
    Vec sum = splat(0.0);
    for (Index c = 0; c < classes; ++c) {
        const Vec odds = exp_one(group.latent(block, c) - loss.offsets[c] - top);
        store(scratch + c * kLanes, odds);
        sum += odds;
    }
    const Vec inverse = 1.0 / sum;
    Vec value = log_of(sum);
    for (Index c = 0; c < classes; ++c) {
        const Vec share = group.share(loss.targets, c);
        const Vec slope = group.weight * (load(scratch + c * kLanes) * inverse - share);
        value -= share * (group.latent(block, c) - loss.offsets[c] - top);
        add_to(sums.d_edges + c * kMaxLanes, -slope);
        group.set_gradient(block, c, slope);
    }
    return value * group.weight;
}

// Arguments are copies, so that stores to the sums cannot alias them.
template <LossKind kind>
void of_scores(const Loss loss, const LossBlock block, const LossSums sums, double* scratch) {
    Vec value = splat(0.0);
    each_group(loss.targets, block, 0, block.count, [&](const Group& group) POPM_INLINED {
        value += kind == LossKind::softmax
                     ? softmax(loss, block, group, sums, scratch)
                     : by_threshold<kind == LossKind::threshold_absolute>(loss, block, group, sums);
    });
    add_to(sums.value, value);
}

void any_loss(const Loss& loss, const LossBlock& block, const LossSums& sums, double* scratch) {
    const auto run = [&](auto of_kind) { of_kind(loss, block, sums, scratch); };
    switch (loss.kind) {
        case LossKind::cumulative: return cumulative(loss, block, sums);
        case LossKind::threshold_log: return run(of_scores<LossKind::threshold_log>);
        case LossKind::threshold_absolute: return run(of_scores<LossKind::threshold_absolute>);
        case LossKind::softmax: return run(of_scores<LossKind::softmax>);
    }
}

}  // namespace
}  // namespace popm
