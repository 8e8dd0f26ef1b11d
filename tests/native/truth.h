// What the checks of likelihoods share: the links, and central differences, in long double.
#pragma once

#include "check.h"

namespace check {

inline std::vector<Link> all_links() {
    std::vector<Link> links;
    for (const std::string& name : link_names()) links.push_back(link_named(name));
    return links;
}

inline Real cdf(Link link, Real z) {
    static const auto names = link_names();
    const std::string& name = names[int(link)];
    if (name == "probit") return std::erfc(-z / std::sqrt(2.0L)) / 2;
    if (name == "cloglog") return -std::expm1(-std::exp(z));
    if (name == "loglog") return std::exp(-std::exp(-z));
    if (name == "cauchit") return 0.5L + std::atan(z) / std::acos(-1.0L);
    return 1 / (1 + std::exp(-z));
}

// The share of class c among rising cuts.
inline Real share(Link link, const Truth& cuts, Index c) {
    const Real below = c < Index(cuts.size()) ? cdf(link, cuts[c]) : 1;
    return below - (c > 0 ? cdf(link, cuts[c - 1]) : 0);
}

using Function = std::function<Real(const Truth&)>;

// The derivative by each of some coordinates in turn. Higher orders need longer steps.
inline Real derivative(const Function& function, Truth point, std::vector<Index> along, Real step) {
    if (along.empty()) return function(point);
    const Index last = along.back();
    along.pop_back();
    point[last] += step;
    const Real above = derivative(function, point, along, step);
    point[last] -= 2 * step;
    return (above - derivative(function, point, along, step)) / (2 * step);
}

inline Real slope(const Function& function, const Truth& point, Index along) {
    return derivative(function, point, {along}, 0x1p-20L);
}

inline Real bend(const Function& function, const Truth& point, Index first, Index second) {
    return derivative(function, point, {first, second}, 0x1p-15L);
}

// Rows repeat with this period, which keeps the truth cheap for long inputs.
constexpr Index kPeriod = 29;

inline Values periodic(const Values& pattern, Index count) {
    Values out(count);
    for (Index i = 0; i < count; ++i) out[i] = pattern[i % pattern.size()];
    return out;
}

}  // namespace check
