// Losses and their gradients, one row to a lane: the fast cases that a fit runs.
//
// For the cumulative logit, with z_k = threshold_k - latent,
//   log p_k = log sigmoid(z_k) + log sigmoid(-z_{k-1}) + log(1 - exp(-width_k)).
// Nothing cancels. The last term is the same for all rows, so the driver adds it from class mass.
#pragma once

#include "log_mass.h"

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
    POPM_INLINE Vec share(const Targets& targets, Index c) const {
        if (targets.labels) {
            return gather([&](Index i) { return targets.labels[rows[i]] == c ? 1.0 : 0.0; });
        }
        const double* column = targets.shares + c * targets.col_step;
        return gather([&](Index i) { return column[rows[i] * targets.row_step]; });
    }
    POPM_INLINE Vec latent(const LossBlock& block, Index score) const {
        return load_some(block.latent + score * block.step + at, count);
    }
    POPM_INLINE void set_gradient(const LossBlock& block, Index score, Vec value) const {
        store_some(block.d_latent + score * block.step + at, value, count);
    }
};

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

POPM_INLINE Vec logit_of_shares(const Loss& loss, const LossBlock& block, const Group& group,
                                const LossSums& sums) {
    const Edges& edges = loss.edges;
    const Vec g = group.latent(block, 0);
    // One exp a row serves every threshold, unless a product could overflow.
    const bool shared = edges.exp_edges && !any(absolute(g) >= kLargestExponent);
    const Vec up = exp_one(shared ? g : splat(0.0)), down = 1.0 / up;
    Vec sum = group.share(loss.targets, 0), lowest = sum, low = sum * group.weight;
    Vec value = splat(0.0), d_latent = splat(0.0);
    add_to(sums.per_class, low);
    for (Index k = 1; k < edges.classes; ++k) {
        const Vec share = group.share(loss.targets, k), high = share * group.weight;
        const Vec z = edges.edges[k] - g;
        const Sigmoid sigmoid(
            z, shared ? smaller(edges.exp_edges[k] * down, edges.exp_neg_edges[k] * up)
                      : exp_one(-absolute(z)));
        const Vec slope = sigmoid.slope(low, high);
        value += sigmoid.loss(z, low, high);
        d_latent -= slope;
        add_to(sums.d_edges + k * kMaxLanes, slope);
        add_to(sums.per_class + k * kMaxLanes, high);
        sum += share;
        lowest = smaller(lowest, share);
        low = high;
    }
    const Vec off = larger(splat(0.0), absolute(sum - 1.0) - 1e-13);
    add_to(sums.misfit, off + larger(splat(0.0), -lowest));
    group.set_gradient(block, 0, d_latent);
    return value;
}

// A label touches two thresholds only, so the cost does not grow with the classes.
// Without weights, the logarithms are left out, and `excess` gathers their arguments' product
// less 1, for the caller to take one logarithm of.
template <bool weighted>
POPM_INLINE Vec logit_of_labels(const Loss& loss, const LossBlock& block, const Group& group,
                                const LossSums& sums, Vec& excess) {
    Index labels[kLanes];
    POPM_UNROLL
    for (Index i = 0; i < kLanes; ++i) labels[i] = loss.targets.labels[group.rows[i]];
    const double* edges = loss.edges.edges;
    const Vec g = group.latent(block, 0), zero = splat(0.0), one = splat(1.0);
    const Vec a = gather([&](Index i) { return edges[labels[i]]; }) - g;
    const Vec b = gather([&](Index i) { return edges[labels[i] + 1]; }) - g;
    Vec e[2] = {-absolute(a), -absolute(b)};
    exp_all(e);
    const Vec both = e[0] + e[1] + e[0] * e[1], inverse = group.weight / (1.0 + both);
    const Vec d_lower = (a < 0.0 ? e[0] : one) * (1.0 + e[1]) * inverse;
    const Vec d_upper = (b < 0.0 ? one : e[1]) * (1.0 + e[0]) * -inverse;
    group.set_gradient(block, 0, -(d_lower + d_upper));
    POPM_UNROLL
    for (Index i = 0; i < kLanes; ++i) {
        const Index slot = labels[i] * kMaxLanes + i;
        sums.d_edges[slot] += lane(d_lower, i);
        sums.d_edges[slot + kMaxLanes] += lane(d_upper, i);
        sums.per_class[slot] += lane(group.weight, i);
    }
    Vec value = larger(zero, a) + larger(zero, -b);  // in this order, NaN comes through
    if constexpr (weighted) {
        value += one_plus(e[0]).log + one_plus(e[1]).log;
    } else {
        excess += (1.0 + excess) * (both * group.weight);
    }
    return group.weight * value;
}

// One class's loss, and its derivatives by a shift of both cuts and by the class's width.
struct ClassLoss {
    Vec value, d_shift, d_width;
};

// Out of line, so that the rare case costs the usual one no registers.
template <class Link>
POPM_OUT_OF_LINE void carefully(const Vec (&cuts)[3], Vec (&terms)[3]) {
    log_mass_terms<Link, 1>(cuts[0], cuts[1], cuts[2], terms);
}

// From the difference of the tails at the cuts a and b, or by log_mass_terms where that has lost
// its digits. `width` is called only then.
template <class Link, class Width>
POPM_INLINE ClassLoss class_loss(Vec a, Vec b, const Tails& lower, const Tails& upper, Vec weight,
                                 Width width) {
    constexpr double kCancelled = 0x1p-10;  // up to 10 bits may go: errors stay below 1e-12
    constexpr double kTiny = 1e-80;         // far above the cauchit's tail beyond kFarthest
    const Mask low = upper.below < lower.above;
    const Vec whole = low ? upper.below : lower.above;
    const Vec share = whole - (low ? lower.below : upper.above);
    const Mask hard = share < whole * kCancelled + kTiny;
    const Vec safe = hard ? splat(1.0) : share, scale = -weight / safe;
    ClassLoss loss{-weight * log_of(safe, hard ? splat(0.0) : -(lower.below + upper.above)),
                   (upper.density - lower.density) * scale, upper.density * scale};
    if (const Mask needed = hard & (weight != 0.0); any(needed)) {
        Vec terms[3];
        carefully<Link>({a, b, width()}, terms);
        loss = {needed ? -weight * terms[kLog] : loss.value,
                needed ? -weight * terms[kS] : loss.d_shift,
                needed ? -weight * terms[kU] : loss.d_width};
    }
    return loss;
}

template <class Link>
POPM_INLINE Vec link_of_shares(const Loss& loss, const LossBlock& block, const Group& group,
                               const LossSums& sums) {
    const Edges& edges = loss.edges;
    const Vec g = group.latent(block, 0), zero = splat(0.0), one = splat(1.0);
    Vec value = zero, d_latent = zero;
    Tails lower{zero, one, zero, zero};
    for (Index c = 0; c < edges.classes; ++c) {
        const Vec a = edges.edges[c] - g, b = edges.edges[c + 1] - g;
        const Tails upper = c + 1 < edges.classes ? Link::tails(b) : Tails{one, zero, zero, zero};
        const ClassLoss part =
            class_loss<Link>(a, b, lower, upper, group.share(loss.targets, c) * group.weight,
                             [&] { return splat(edges.widths[c]); });
        value += part.value;
        d_latent -= part.d_shift;
        add_to(sums.d_edges + (c ? c : 1) * kMaxLanes, part.d_shift);
        add_to(sums.per_class + c * kMaxLanes, part.d_width);
        lower = upper;
    }
    group.set_gradient(block, 0, d_latent);
    return value;
}

template <class Link>
POPM_INLINE Vec link_of_labels(const Loss& loss, const LossBlock& block, const Group& group,
                               const LossSums& sums) {
    Index labels[kLanes];
    POPM_UNROLL
    for (Index i = 0; i < kLanes; ++i) labels[i] = loss.targets.labels[group.rows[i]];
    const Edges& edges = loss.edges;
    const Vec g = group.latent(block, 0);
    const Vec a = gather([&](Index i) { return edges.edges[labels[i]]; }) - g;
    const Vec b = gather([&](Index i) { return edges.edges[labels[i] + 1]; }) - g;
    const ClassLoss own = class_loss<Link>(a, b, Link::tails(a), Link::tails(b), group.weight, [&] {
        return gather([&](Index i) { return edges.widths[labels[i]]; });
    });
    group.set_gradient(block, 0, -own.d_shift);
    POPM_UNROLL
    for (Index i = 0; i < kLanes; ++i) {
        sums.d_edges[(labels[i] ? labels[i] : 1) * kMaxLanes + i] += lane(own.d_shift, i);
        sums.per_class[labels[i] * kMaxLanes + i] += lane(own.d_width, i);
    }
    return own.value;
}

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

enum class Variant {
    shares,
    labels,
    weighted_labels,
    link_shares,
    link_labels,
    log,
    absolute,
    softmax
};

template <Variant variant, class Link>
POPM_INLINE Vec of_group(const Loss& loss, const LossBlock& block, const Group& group,
                         const LossSums& sums, double* scratch, Vec& excess) {
    if (variant == Variant::shares) return logit_of_shares(loss, block, group, sums);
    if (variant == Variant::labels || variant == Variant::weighted_labels) {
        return logit_of_labels<variant != Variant::labels>(loss, block, group, sums, excess);
    }
    if (variant == Variant::link_shares) return link_of_shares<Link>(loss, block, group, sums);
    if (variant == Variant::link_labels) return link_of_labels<Link>(loss, block, group, sums);
    if (variant == Variant::softmax) return softmax(loss, block, group, sums, scratch);
    return by_threshold<variant == Variant::absolute>(loss, block, group, sums);
}

// Arguments are copies, so that stores to the sums cannot alias them.
template <Variant variant, class Link = Logit>
void of_block(const Loss loss, const LossBlock block, const LossSums sums, double* scratch) {
    constexpr Index kStretch = 256 * kLanes;  // each factor of `excess` is at most 4: no overflow
    for (Index at = 0; at < block.count;) {
        Vec value = splat(0.0), excess = splat(0.0);
        const Index end = least(at + kStretch, block.count);
        for (; at + kLanes <= end; at += kLanes) {
            const Group whole(loss.targets, block, at, kLanes);
            value += of_group<variant, Link>(loss, block, whole, sums, scratch, excess);
        }
        if (at < end) {
            const Group rest(loss.targets, block, at, end - at);
            value += of_group<variant, Link>(loss, block, rest, sums, scratch, excess);
            at = end;
        }
        if (variant == Variant::labels) {
            value += log_of(1.0 + excess, excess);
        }
        add_to(sums.value, value);
    }
}

void any_loss(const Loss& loss, const LossBlock& block, const LossSums& sums, double* scratch) {
    if (loss.link != Link::logit) {
        return Links::with(loss.link, [&](auto link) {
            using Own = decltype(link);
            (loss.targets.labels ? of_block<Variant::link_labels, Own>
                                 : of_block<Variant::link_shares, Own>)(loss, block, sums, scratch);
        });
    }
    switch (loss.kind) {
        case LossKind::cumulative:
            if (!loss.targets.labels) return of_block<Variant::shares>(loss, block, sums, scratch);
            if (!loss.targets.weights) return of_block<Variant::labels>(loss, block, sums, scratch);
            return of_block<Variant::weighted_labels>(loss, block, sums, scratch);
        case LossKind::threshold_log: return of_block<Variant::log>(loss, block, sums, scratch);
        case LossKind::threshold_absolute:
            return of_block<Variant::absolute>(loss, block, sums, scratch);
        case LossKind::softmax: return of_block<Variant::softmax>(loss, block, sums, scratch);
    }
}

}  // namespace
}  // namespace popm
