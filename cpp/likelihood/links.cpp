#include "links.h"

#include <algorithm>
#include <cmath>

namespace popm {
namespace {

constexpr double kPi = 3.141592653589793;
constexpr double kLogRootTwoPi = 0.9189385332046728;

Tail logistic(double z) {
    const double e = std::exp(-std::abs(z));
    return {std::min(z, 0.0) - std::log1p(e), (z < 0 ? 1.0 : e) / (1.0 + e)};
}

Tail normal(double z) {
    const double log_density = -0.5 * z * z - kLogRootTwoPi;
    if (z < -20.0) {  // Laplace's continued fraction; erfc underflows near -38
        double hazard = -z;
        for (int k = 12; k > 0; --k) hazard = -z + k / hazard;
        return {log_density - std::log(hazard), hazard};
    }
    const double small = 0.5 * std::erfc(std::abs(z) * 0.7071067811865476);
    if (z < 0) return {std::log(small), std::exp(log_density) / small};
    return {std::log1p(-small), std::exp(log_density) / (1.0 - small)};
}

Tail cauchy(double z) {
    const double small = std::atan2(1.0, std::abs(z)) / kPi, density = 1.0 / (kPi * (1.0 + z * z));
    if (z < 0) return {std::log(small), density / small};
    return {std::log1p(-small), density / (1.0 - small)};
}

// 1 - exp(-exp(z))
Tail gumbel_slow(double z) {
    if (z < -40.0) return {z, 1.0};
    if (z > 7.0) return {0.0, 0.0};
    const double e = std::exp(z), rest = std::exp(-e), p = -std::expm1(-e);
    return {z < 0 ? std::log(p) : std::log1p(-rest), e * rest / p};
}

// exp(-exp(-z)). Far out its log follows a tangent, which keeps the loss finite.
Tail gumbel_fast(double z) {
    constexpr double kBend = -200.0;
    const double e = std::exp(-std::max(z, kBend));
    return {-e * (1.0 + std::max(0.0, kBend - z)), e};
}

Link mirrored(Link link) {
    return link == Link::cloglog ? Link::loglog : link == Link::loglog ? Link::cloglog : link;
}

// The mass between `upper - width` and `upper`, both measured from the lower tail.
struct Between {
    double log, at_lower, at_upper;  // log mass; density over mass at each end
};

Between between(Link link, double lower, double upper, double width) {
    const Tail a = lower_tail(link, lower), b = lower_tail(link, upper);
    double drop = b.log - a.log;
    if (!(drop > 1e-2)) {  // the difference has cancelled: integrate the hazard by Gauss's rule
        const double middle = upper - width / 2, side = 0.3872983346207417 * width;
        drop = width / 18 *
               (8 * lower_tail(link, middle).hazard + 5 * lower_tail(link, middle - side).hazard +
                5 * lower_tail(link, middle + side).hazard);
    }
    const double kept = -std::expm1(-drop);
    return {b.log + std::log(kept), a.hazard * std::exp(-drop) / kept, b.hazard / kept};
}

}  // namespace

Tail lower_tail(Link link, double z) {
    z = std::clamp(z, -1e100, 1e100);  // squares stay finite
    switch (link) {
        case Link::probit: return normal(z);
        case Link::cloglog: return gumbel_slow(z);
        case Link::loglog: return gumbel_fast(z);
        case Link::cauchit: return cauchy(z);
        case Link::logit: break;
    }
    return logistic(z);
}

Tail upper_tail(Link link, double z) { return lower_tail(mirrored(link), -z); }

Cell cell(Link link, const Edges& edges, Index c, double latent) {
    const double lower = edges.edges[c] - latent, upper = edges.edges[c + 1] - latent;
    if (c == 0) {
        const Tail tail = lower_tail(link, upper);
        return {tail.log, tail.hazard, tail.hazard};
    }
    if (c == edges.classes - 1) {
        const Tail tail = upper_tail(link, lower);
        return {tail.log, -tail.hazard, 0.0};
    }
    if (lower + upper < 0) {
        const Between mass = between(link, lower, upper, edges.widths[c]);
        return {mass.log, mass.at_upper - mass.at_lower, mass.at_upper};
    }
    const Between mass = between(mirrored(link), -upper, -lower, edges.widths[c]);
    return {mass.log, mass.at_lower - mass.at_upper, mass.at_lower};
}

void link_loss(const Loss& loss, const LossBlock& block, const LossSums& sums) {
    const Targets& targets = loss.targets;
    double value = 0.0;
    for (Index i = 0; i < block.count; ++i) {
        const Index row = block.first + i;
        const double weight = targets.weights ? targets.weights[row] : 1.0;
        const Index begin = targets.labels ? targets.labels[row] : 0;
        const Index end = targets.labels ? begin + 1 : targets.classes;
        double d_latent = 0.0;
        for (Index c = begin; c < end; ++c) {
            const double mass =
                targets.labels
                    ? weight
                    : weight * targets.shares[row * targets.row_step + c * targets.col_step];
            if (mass == 0.0) continue;
            const Cell one = cell(loss.link, loss.edges, c, block.latent[i]);
            value -= mass * one.log;
            d_latent += mass * one.d_shift;
            sums.d_edges[std::max<Index>(c, 1) * kMaxLanes] -= mass * one.d_shift;
            sums.per_class[c * kMaxLanes] -= mass * one.d_upper;
        }
        block.d_latent[i] = d_latent;
    }
    *sums.value += value;
}

}  // namespace popm
