#include "offers.h"

#include <algorithm>
#include <cmath>

namespace popm::trees {
namespace {

// A merit is a running mean of a feature's gains in the trees that were offered it.
constexpr double kUntried = -1, kNewest = 0.2;
// Of the mean merit. It keeps trying features that have gained nothing so far.
constexpr double kLeastMerit = 0.05;

// Evenly spaced edges from a random start, or all of them if there are few.
void choose_cuts(Index edges, Random& random, Offer& offer) {
    const Index cuts = std::min(edges, kRanges - 1), start = random.below(edges);
    offer.ranges = cuts + 1;
    for (Index r = 0, bin = 0; r <= cuts; ++r) {
        offer.cuts[r] = Byte(r < cuts ? (r * edges + start) / cuts : edges);
        for (; bin <= offer.cuts[r]; ++bin) offer.range_of[bin] = Byte(r);
    }
}

}  // namespace

Offers::Offers(const Binning& binning, const std::int8_t* signs)
    : signs_(signs, signs + binning.features),
      edges_(binning.features),
      merits_(binning.features, kUntried) {
    for (Index f = 0; f < binning.features; ++f)
        edges_[f] = signs[f] == kUnused ? 0 : binning.count(f);
}

// Weighted sampling without replacement, by exponential keys (Efraimidis and Spirakis 2006).
std::vector<Offer> Offers::draw(Index most, Random& random) const {
    const Index features = merits_.size();
    double mean = 1e-300;
    for (const double merit : merits_) mean += std::max(merit, 0.0) / double(features);
    std::vector<double> keys(features, HUGE_VAL);
    Index usable = 0;
    for (Index f = 0; f < features; ++f) {
        if (edges_[f] == 0) continue;
        const double weight =
            merits_[f] < 0 ? 1e3 : std::pow(merits_[f] / mean + kLeastMerit, 0.75);
        keys[f] = -std::log(random.uniform()) / weight;
        ++usable;
    }
    std::vector<Offer> offers(std::min(most, usable));
    for (Offer& offer : offers) {
        offer.feature = std::min_element(keys.begin(), keys.end()) - keys.begin();
        offer.sign = signs_[offer.feature];
        keys[offer.feature] = HUGE_VAL;
        choose_cuts(edges_[offer.feature], random, offer);
    }
    return offers;
}

void Offers::credit(Index feature, double gain) {
    double& merit = merits_[feature];
    if (std::isfinite(gain)) merit = merit < 0 ? gain : merit + kNewest * (gain - merit);
}

// A contrast is a random walk, made orthogonal to the others by Gram-Schmidt.
std::vector<Quad> draw_directions(const std::vector<double>& hessians, Index contrasts,
                                  Random& random) {
    const Index count = hessians.size();
    std::vector<double> directions(3 * count);
    double* const level = directions.data();
    std::fill_n(level, count, 1.0);
    const auto product = [&](const double* a, const double* b) {
        double sum = 0;
        for (Index k = 0; k < count; ++k) sum += hessians[k] * a[k] * b[k];
        return sum;
    };
    const double length = product(level, level);
    for (double* own = level + count; own <= level + contrasts * count; own += count) {
        for (Index k = 1; k < count; ++k) own[k] = own[k - 1] + random.uniform() - 0.5;
        for (const double* other = level; other < own; other += count) {
            const double shared = product(own, other) / length;
            for (Index k = 0; k < count; ++k) own[k] -= shared * other[k];
        }
        const double scale = 1 / std::sqrt(product(own, own) / length + 1e-12);
        for (Index k = 0; k < count; ++k) own[k] *= scale;
    }
    std::vector<Quad> by_quad(3 * quads_for(count));
    for (Index d = 0; d < 3; ++d) {
        for (Index k = 0; k < count; ++k)
            by_quad[k / 4 * 3 + d][k % 4] = float(level[d * count + k]);
    }
    return by_quad;
}

}  // namespace popm::trees
