// The cumulative logit loss and its gradient. With z_k = threshold_k - latent,
//   log p_k = log sigmoid(z_k) + log sigmoid(-z_{k-1}) + log(1 - exp(-width_k)).
// Nothing cancels. The last term is the same for all rows, so the driver adds it from class mass.
#pragma once

#include "strip.h"

namespace popm {
namespace {

// A strip's rows of shares, read a class at a time.
class Shares {
  public:
    POPM_INLINE Shares(const Targets& targets, const Strip& strip)
        : first_(targets.shares + strip.first * targets.row_step),
          row_step_(targets.row_step),
          col_step_(targets.col_step),
          count_(strip.count) {}

    // Spare rows repeat the last.
    POPM_OUT_OF_LINE void read(Index c, Line& out) const {
        const Index step = row_step_, count = count_;
        const double* from = first_ + c * col_step_;
        Index i = 0;
        for (; i + kLanes <= count; i += kLanes, from += kLanes * step) {
            store(out + i,
                  step == 1 ? load(from) : gather([=](Index j) { return from[j * step]; }));
        }
        if (i == count) return;
        store(out + i, gather([=](Index j) { return from[least(j, count - i - 1) * step]; }));
    }

    // Where to ask for as much of the next strip as class c is of this one.
    const double* ahead(Index c) const {
        return first_ + count_ * row_step_ + c * (row_step_ == 1 ? col_step_ : count_);
    }

  private:
    const double* first_;
    const Index row_step_, col_step_, count_;
};

// At one threshold: sigmoid(z), and the s for which log(1 + exp(-|z|)) = 2 atanh(s).
struct Sigmoids {
    // Below this size of z, the product of four vectors' denominators cannot overflow.
    static constexpr double kModerate = 85.0;
    alignas(64) Line below, argument;

    // From exp(-z) = factor * rising. Four vectors share a division (Montgomery's trick).
    POPM_INLINE void from_odds(double factor, const Line& rising, Index count) {
        for (Index i = 0; i < count; i += 4 * kLanes) {
            Vec small[4], a[4], b[4], x[4];
            POPM_UNROLL
            for (Index v = 0; v < 4; ++v) {
                const Vec odds = factor * load(rising + i + v * kLanes);
                small[v] = smaller(splat(1.0), odds);
                a[v] = 1.0 + odds, b[v] = 2.0 * a[v] - small[v], x[v] = a[v] * b[v];
            }
            const Vec pairs[] = {x[0] * x[1], x[2] * x[3]}, all = 1.0 / (pairs[0] * pairs[1]);
            POPM_UNROLL
            for (Index v = 0; v < 4; ++v) {
                const Vec inverse = x[v ^ 1] * (all * pairs[1 - v / 2]);
                store(below + i + v * kLanes, b[v] * inverse);
                store(argument + i + v * kLanes, small[v] * a[v] * inverse);
            }
        }
    }

    // For any z. sigmoid(-z) goes to `above`.
    POPM_OUT_OF_LINE void from_cuts(double edge, const Line& latent, Index count, Line& above) {
        for (Index i = 0; i < count; i += kLanes) {
            const Vec z = edge - load(latent + i), e = exp_one(-absolute(z));
            const Sigmoid at(z, e);
            store(below + i, at.below);
            store(above + i, at.above);
            store(argument + i, e / (2.0 + e));
        }
    }
};

// Changes a line in place, four vectors at a time, so that their chains of products overlap.
template <class Change>
POPM_INLINE void by_fours(Line& line, Index count, Change change) {
    for (Index i = 0; i < count; i += 4 * kLanes) {
        Vec x[4];
        POPM_UNROLL
        for (Index v = 0; v < 4; ++v) x[v] = load(line + i + v * kLanes);
        change(x);
        POPM_UNROLL
        for (Index v = 0; v < 4; ++v) store(line + i + v * kLanes, x[v]);
    }
}

// For |s| <= 1/3, to 2e-15.
POPM_INLINE void twice_atanh(Vec (&s)[4]) {
    constexpr double kFit[] = {0.18758019601047687, 0.11744977819559474, 0.1557070720148144,
                               0.18169333991893807, 0.22222709754719172, 0.2857141793475505,
                               0.4000000011581452,  0.6666666666618257,  2.000000000000003};
    Vec sum[4] = {splat(kFit[0]), splat(kFit[0]), splat(kFit[0]), splat(kFit[0])};
    POPM_UNROLL
    for (int n = 1; n < 9; ++n) {
        POPM_UNROLL
        for (int v = 0; v < 4; ++v) sum[v] = sum[v] * (s[v] * s[v]) + kFit[n];
    }
    POPM_UNROLL
    for (int v = 0; v < 4; ++v) s[v] *= sum[v];
}

// One exp a row serves every threshold, unless a product could overflow.
Vec logit_of_shares(const Loss& loss, const LossBlock& block, const LossSums& sums, Index at) {
    const Strip strip(loss.targets, block, at);
    const Shares shares(loss.targets, strip);
    const Edges edges = loss.edges;
    const Index padded = strip.padded;
    const Vec zero = splat(0.0);
    alignas(64) Line rising, share, sum, low, d_latent;
    Sigmoids sigmoids;
    Vec logs = zero, linear = zero, farthest = zero, lowest = zero, mass = zero;
    shares.read(0, sum);
    for (Index i = 0; i < padded; i += kLanes) {
        const Vec g = load(strip.latent + i), given = load(sum + i);
        farthest = larger(absolute(g), farthest);
        lowest = smaller(lowest, given);
        mass += given * load(strip.weight + i);
        store(rising + i, g * kLog2E);
        store(low + i, given * load(strip.weight + i));
        store(d_latent + i, zero);
        prefetch<true>(shares.ahead(0), 8 * i);
    }
    for (Index i = padded; i % (4 * kLanes); i += kLanes)
        store(rising + i, zero), store(sigmoids.argument + i, zero);
    add_to(sums.per_class, mass);
    farthest += fmax(-edges.edges[1], edges.edges[edges.classes - 1]);
    const bool moderate = !any(farthest > Sigmoids::kModerate);
    if (moderate) by_fours(rising, padded, [](Vec(&x)[4]) POPM_INLINED { exp2_all<true>(x); });
    for (Index k = 1; k < edges.classes; ++k) {
        const double edge = edges.edges[k], factor = edges.exp_neg_edges[k];
        const double* shares_ahead = shares.ahead(k);
        const double* ahead = k == 1 ? block.latent + at + kStrip : strip.d_latent;
        moderate ? sigmoids.from_odds(factor, rising, padded)
                 : sigmoids.from_cuts(edge, strip.latent, padded, rising);
        by_fours(sigmoids.argument, padded, [](Vec(&s)[4]) POPM_INLINED { twice_atanh(s); });
        shares.read(k, share);
        Vec d_edge = mass = zero;
        for (Index i = 0; i < padded; i += kLanes) {
            const Vec given = load(share + i), high = given * load(strip.weight + i);
            const Vec under = load(low + i), z = edge - load(strip.latent + i);
            const Vec below = load(sigmoids.below + i);
            const Vec slope = moderate ? (high - under * (factor * load(rising + i))) * below
                                       : high * below - under * load(rising + i);
            logs += (under + high) * load(sigmoids.argument + i);
            linear += z * (z < 0.0 ? zero - under : high);
            d_edge += slope;
            mass += high;
            lowest = smaller(lowest, given);
            add_to(sum + i, given);
            store(d_latent + i, load(d_latent + i) - slope);
            store(low + i, high);
            prefetch<true>(shares_ahead, 8 * i);
            prefetch<true>(ahead, 8 * i);
        }
        add_to(sums.d_edges + k * kMaxLanes, d_edge);
        add_to(sums.per_class + k * kMaxLanes, mass);
    }
    Vec misfit = -lowest;
    for (Index i = 0; i < padded; i += kLanes) {
        misfit += larger(zero, absolute(load(sum + i) - 1.0) - 1e-13);
        store_some(strip.d_latent + i, load(d_latent + i), least(kLanes, strip.count - i));
    }
    add_to(sums.misfit, misfit);
    return logs + linear;
}

// A label touches two thresholds only, so the cost does not grow with the classes.
Vec logit_of_labels(const Loss& loss, const LossBlock& block, const LossSums& sums, Index at) {
    const Strip strip(loss.targets, block, at);
    const Labels labels(loss.targets, strip);
    alignas(64) Line lower, upper, odds;
    labels.find_cuts(loss.edges.edges, lower, upper);
    const Vec zero = splat(0.0), one = splat(1.0);
    Vec value = zero;
    for (Index i = 0; i < strip.padded; i += kLanes) {
        const Vec a = load(lower + i), b = load(upper + i), weight = load(strip.weight + i);
        Vec e[2] = {-absolute(a), -absolute(b)};
        exp_all(e);
        const Vec both = e[0] + e[1] + e[0] * e[1], inverse = weight / (1.0 + both);
        store(odds + i, both);
        // The cuts make way for the derivatives by them.
        store(lower + i, (a < 0.0 ? e[0] : one) * (1.0 + e[1]) * inverse);
        store(upper + i, (b < 0.0 ? one : e[1]) * (1.0 + e[0]) * -inverse);
        value += weight * (larger(zero, a) + larger(zero, -b));  // in this order, NaN comes through
    }
    for (Index i = 0; i < strip.count; ++i) strip.d_latent[i] = -(lower[i] + upper[i]);
    labels.add_up({lower, upper, strip.weight},
                  {sums.d_edges, sums.d_edges + kMaxLanes, sums.per_class});
    return value + (loss.targets.weights ? weighted_logs(odds, strip.weight, strip.padded)
                                         : plain_logs(odds, strip.weight, strip.padded));
}

}  // namespace
}  // namespace popm
