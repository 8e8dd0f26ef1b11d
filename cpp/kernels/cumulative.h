// The cumulative loss and its gradient: the fast cases of log_mass.h that a fit runs.
#pragma once

#include "logit.h"

namespace popm {
namespace {

// Cuts, and the four rows that `tails` makes of them.
struct Side {
    alignas(64) Line cut, at[4];

    void find(Link link, Index count) {
        if (count > 0) tails(link, cut, count, at[0], kStrip);
    }
    void place_at_end(double end, Index count) {
        for (Index i = 0; i < count; ++i) {
            cut[i] = end, at[0][i] = end > 0, at[1][i] = end < 0, at[2][i] = 0.0;
        }
    }
};

// One class of each row: the odds against it, and its weighted loss's derivatives by a shift of
// both cuts and by its width.
struct ClassLoss {
    alignas(64) Line odds, d_shift, d_width;

    // From the difference of the tails, or by log_mass where that has lost its digits. Those rows
    // get odds of 0, and their loss is returned. `width` of a row is called only for them.
    template <class Width>
    POPM_INLINE Vec find(Link link, const Side& lower, const Side& upper, const Line& weights,
                         Index count, Width width) {
        constexpr double kCancelled = 0x1p-10;  // up to 10 bits may go: errors stay below 1e-12
        constexpr double kTiny = 1e-80;         // far above the cauchit's tail beyond kFarthest
        const Vec zero = splat(0.0);
        Vec value = zero;
        for (Index i = 0; i < count; i += kLanes) {
            const Vec under = load(lower.at[0] + i), from_lower = load(lower.at[1] + i);
            const Vec to_upper = load(upper.at[0] + i), over = load(upper.at[1] + i);
            const Vec whole = smaller(to_upper, from_lower), weight = load(weights + i);
            const Vec share = whole - (to_upper < from_lower ? under : over);
            const Mask hard = share < whole * kCancelled + kTiny;
            const Vec inverse = hard ? zero : 1.0 / share, density = load(upper.at[2] + i);
            store(odds + i, (under + over) * inverse);
            store(d_shift + i, (load(lower.at[2] + i) - density) * inverse * weight);
            store(d_width + i, -density * inverse * weight);
            if (const Mask needed = hard & (weight != 0.0); any(needed)) {
                double widths[kLanes], terms[kTerms[1]][kLanes];
                for (Index j = 0; j < kLanes; ++j) widths[j] = width(i + j);
                log_mass(link, {lower.cut + i, upper.cut + i, widths, kLanes}, 1, terms[0], kLanes);
                value -= needed ? weight * load(terms[kLog]) : zero;
                add_to(d_shift + i, needed ? -weight * load(terms[kS]) : zero);
                add_to(d_width + i, needed ? -weight * load(terms[kU]) : zero);
            }
        }
        return value;
    }
};

Vec link_of_shares(const Loss& loss, const LossBlock& block, const LossSums& sums, Index at) {
    const Strip strip(loss.targets, block, at);
    const Edges& edges = loss.edges;
    alignas(64) Line mass, d_latent = {};
    Side sides[2];
    ClassLoss own;
    Vec value = splat(0.0);
    sides[0].place_at_end(edges.edges[0], strip.padded);
    for (Index c = 0; c < edges.classes; ++c) {
        Side &lower = sides[c % 2], &upper = sides[1 - c % 2];
        if (c + 1 < edges.classes) {
            const double edge = edges.edges[c + 1];
            for (Index i = 0; i < strip.padded; ++i) upper.cut[i] = edge - strip.latent[i];
            upper.find(loss.link, strip.padded);
        } else {
            upper.place_at_end(edges.edges[c + 1], strip.padded);
        }
        each_group(loss.targets, block, at, at + strip.count, [&](const Group& group) POPM_INLINED {
            store(mass + group.at - at, group.given_share(loss.targets, c) * group.weight);
        });
        value += own.find(loss.link, lower, upper, mass, strip.padded,
                          [&](Index) { return edges.widths[c]; });
        value += weighted_logs(own.odds, mass, strip.padded);
        for (Index i = 0; i < strip.padded; ++i) d_latent[i] -= own.d_shift[i];
        Vec d_shift = splat(0.0), d_width = d_shift;
        for (Index i = 0; i < strip.padded; i += kLanes) {
            d_shift += load(own.d_shift + i);
            d_width += load(own.d_width + i);
        }
        add_to(sums.d_edges + c * kMaxLanes, d_shift);
        add_to(sums.per_class + c * kMaxLanes, d_width);
    }
    for (Index i = 0; i < strip.count; ++i) strip.d_latent[i] = d_latent[i];
    return value;
}

Vec link_of_labels(const Loss& loss, const LossBlock& block, const LossSums& sums, Index at) {
    const Strip strip(loss.targets, block, at);
    const Labels labels(loss.targets, strip);
    Side lower, upper;
    labels.find_cuts(loss.edges.edges, lower.cut, upper.cut);
    lower.find(loss.link, strip.padded);
    upper.find(loss.link, strip.padded);
    ClassLoss own;
    const Vec value = own.find(loss.link, lower, upper, strip.weight, strip.padded,
                               [&](Index i) { return loss.edges.widths[labels.of(i)]; });
    for (Index i = 0; i < strip.count; ++i) strip.d_latent[i] = -own.d_shift[i];
    labels.add_up({own.d_shift, own.d_width}, {sums.d_edges, sums.per_class});
    return value + (loss.targets.weights ? weighted_logs(own.odds, strip.weight, strip.padded)
                                         : plain_logs(own.odds, strip.weight, strip.padded));
}

void cumulative(const Loss& loss, const LossBlock& block, const LossSums& sums) {
    const auto of_strip = loss.link == Link::logit
                              ? (loss.targets.labels ? logit_of_labels : logit_of_shares)
                              : (loss.targets.labels ? link_of_labels : link_of_shares);
    for (Index at = 0; at < block.count; at += kStrip) {
        add_to(sums.value, of_strip(loss, block, sums, at));
    }
}

}  // namespace
}  // namespace popm
