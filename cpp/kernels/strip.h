// What the cumulative losses share. They take rows a strip at a time, in several short loops.
// In one long loop each vector would wait on its own chain of exp, division and log, which is twice
// as slow.
#pragma once

#include "groups.h"
#include "log_mass.h"

namespace popm {
namespace {

// A dozen lines of this many rows take a third of the nearest cache.
constexpr Index kStrip = 128;
using Line = double[kStrip];

// Some rows of a block, filled up to whole vectors with rows of weight 0.
struct Strip {
    Index first, count, padded;  // `first` counts from the data's first row
    double* d_latent;
    alignas(64) Line latent, weight;

    POPM_INLINE Strip(const Targets& targets, const LossBlock& block, Index at)
        : first(block.first + at),
          count(least(kStrip, block.count - at)),
          padded((count + kLanes - 1) / kLanes * kLanes),
          d_latent(block.d_latent + at) {
        each_group(targets, block, at, at + count, [&](const Group& group) POPM_INLINED {
            store(latent + group.at - at, group.latent(block, 0));
            store(weight + group.at - at, group.weight);
        });
    }
};

// A strip's labels. Where classes are few, comparing a whole vector with each of them is quicker
// than looking up each row's own.
class Labels {
  public:
    POPM_INLINE Labels(const Targets& targets, const Strip& strip)
        : given_(targets.labels + strip.first), strip_(strip), classes_(targets.classes) {
        for (Index i = 0; i < strip.count; ++i) ranks_[i] = given_[i];
        for (Index i = strip.count; i < strip.padded; ++i) ranks_[i] = 0.0;
        for (Index at = 0; at < 4 * kStrip; at += 64) prefetch<true>(given_ + strip.count, at);
    }

    POPM_INLINE void find_cuts(const double* edges, Line& lower, Line& upper) const {
        for (Index i = 0; i < strip_.padded; i += kLanes) {
            const Vec rank = load(ranks_ + i), g = load(strip_.latent + i);
            Vec a = splat(edges[0]), b = splat(edges[1]);
            if (classes_ <= kFew) {
                for (Index c = 1; c < classes_; ++c) {
                    const Mask own = rank == static_cast<double>(c);
                    a = own ? splat(edges[c]) : a;
                    b = own ? splat(edges[c + 1]) : b;
                }
            } else {
                a = gather([&](Index j) { return edges[of(i + j)]; });
                b = gather([&](Index j) { return edges[of(i + j) + 1]; });
            }
            store(lower + i, a - g);
            store(upper + i, b - g);
        }
    }

    // Adds each line of values to its sums, which have kMaxLanes for each class.
    template <int N>
    POPM_INLINE void add_up(const double* const (&values)[N], double* const (&sums)[N]) const {
        for (Index c = 0; classes_ <= kFew && c < classes_; ++c) {
            Vec parts[N] = {};
            for (Index i = 0; i < strip_.padded; i += kLanes) {
                const Mask own = load(ranks_ + i) == static_cast<double>(c);
                POPM_UNROLL
                for (int n = 0; n < N; ++n) parts[n] += own ? load(values[n] + i) : splat(0.0);
            }
            POPM_UNROLL
            for (int n = 0; n < N; ++n) add_to(sums[n] + c * kMaxLanes, parts[n]);
        }
        for (Index i = 0; classes_ > kFew && i < strip_.count; ++i) {
            const Index slot = given_[i] * kMaxLanes + i % kMaxLanes;
            POPM_UNROLL
            for (int n = 0; n < N; ++n) sums[n][slot] += values[n][i];
        }
    }

    Index of(Index i) const { return given_[least(i, strip_.count - 1)]; }

  private:
    static constexpr Index kFew = kLanes + kLanes / 2;
    const std::int32_t* given_;
    const Strip& strip_;
    const Index classes_;
    alignas(64) Line ranks_;
};

// The sum of weights * log(1 + odds), for odds up to 1e100.
POPM_INLINE Vec weighted_logs(const Line& odds, const Line& weights, Index count) {
    Vec sum = splat(0.0);
    for (Index i = 0; i < count; i += kLanes) {
        sum += load(weights + i) * log_of(1.0 + load(odds + i), load(odds + i));
    }
    return sum;
}

// The same for weights of 0 and 1, as one logarithm of a product, which is kept less 1.
POPM_INLINE Vec plain_logs(const Line& odds, const Line& weights, Index count) {
    Vec sum = splat(0.0), excess = sum;
    for (Index i = 0; i < count; i += kLanes) {
        excess += (1.0 + excess) * (load(odds + i) * load(weights + i));
        if (i + kLanes == count || any(excess > 1e200)) {
            sum += log_of(1.0 + excess, excess);
            excess = splat(0.0);
        }
    }
    return sum;
}

}  // namespace
}  // namespace popm
