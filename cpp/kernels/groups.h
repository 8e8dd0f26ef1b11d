// What the kernels of losses share: a vector of rows, and the logistic function.
#pragma once

#include "../simd/math.h"

namespace popm {
namespace {

// Up to kLanes rows. Spare lanes repeat the last row, with weight 0.
struct Group {
    Index at, count;  // within the block
    Vec weight;
    Index rows[kLanes];

    POPM_INLINE Group(const Targets& targets, const LossBlock& block, Index start, Index some)
        : at(start), count(some) {
        const Index first = block.first + start;
        weight = targets.weights ? load_some(targets.weights + first, some)
                                 : gather([=](Index i) { return i < some ? 1.0 : 0.0; });
        POPM_UNROLL
        for (Index i = 0; i < kLanes; ++i) rows[i] = first + least(i, some - 1);
    }
    POPM_INLINE Vec given_share(const Targets& targets, Index c) const {
        const double* column = targets.shares + c * targets.col_step;
        return gather([&](Index i) { return column[rows[i] * targets.row_step]; });
    }
    POPM_INLINE Vec share(const Targets& targets, Index c) const {
        if (!targets.labels) return given_share(targets, c);
        return gather([&](Index i) { return targets.labels[rows[i]] == c ? 1.0 : 0.0; });
    }
    POPM_INLINE Vec latent(const LossBlock& block, Index score) const {
        return load_some(block.latent + score * block.step + at, count);
    }
    POPM_INLINE void set_gradient(const LossBlock& block, Index score, Vec value) const {
        store_some(block.d_latent + score * block.step + at, value, count);
    }
};

// Calls work(group) on the block's rows from `at` to `end`. Whole groups get code of their own.
template <class Work>
POPM_INLINE void each_group(const Targets& targets, const LossBlock& block, Index at, Index end,
                            Work work) {
    for (; at + kLanes <= end; at += kLanes) work(Group(targets, block, at, kLanes));
    if (at < end) work(Group(targets, block, at, end - at));
}

struct Sigmoid {
    Vec below, above;  // sigmoid(z) and sigmoid(-z), each to full relative accuracy
    Vec log1p;         // log(1 + exp(-|z|))

    POPM_INLINE Sigmoid(Vec z, Vec exp_neg_abs) {
        const OnePlus parts = one_plus(exp_neg_abs);
        const Vec small = exp_neg_abs * parts.inverse;
        below = z < 0.0 ? small : parts.inverse;
        above = z < 0.0 ? parts.inverse : small;
        log1p = parts.log;
    }
    // -low log sigmoid(z) - high log sigmoid(-z), and its derivative by z.
    POPM_INLINE Vec loss(Vec z, Vec low, Vec high) const {
        return (low + high) * log1p + larger(-z * low, z * high);
    }
    POPM_INLINE Vec slope(Vec low, Vec high) const { return high * below - low * above; }
};

}  // namespace
}  // namespace popm
