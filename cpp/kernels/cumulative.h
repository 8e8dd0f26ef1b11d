// The cumulative loss and its gradient: the fast cases of log_mass.h that a fit runs.
//
// Rows are taken a strip at a time, in several short loops. In one long loop each vector would wait
// on its own chain of exp, division and log, which is twice as slow.
//
// For the logit, with z_k = threshold_k - latent,
//   log p_k = log sigmoid(z_k) + log sigmoid(-z_{k-1}) + log(1 - exp(-width_k)).
// Nothing cancels. The last term is the same for all rows, so the driver adds it from class mass.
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
