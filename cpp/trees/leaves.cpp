#include "leaves.h"

#include <algorithm>

namespace popm::trees {
namespace {

// In logits. Where a share is nearly 0 or 1 the loss is far from quadratic.
constexpr double kLongestStep = 4;
constexpr int kSweeps = 12;

struct Pair {
    Index low, high;
};

// The pairs of leaves that a row passes between as one constrained feature changes.
std::vector<Pair> ordered_pairs(const std::vector<Split>& splits, const std::int8_t* signs) {
    // A leaf holds the bins above `from` and up to `to`, of each feature that the tree uses.
    struct Span {
        int from = -1, to = kMostEdges;
    };
    std::vector<std::int32_t> features;
    for (const Split& split : splits) {
        if (!std::count(features.begin(), features.end(), split.feature)) {
            features.push_back(split.feature);
        }
    }
    const Index width = features.size(), leaves = splits.size() + 1;
    std::vector<Span> spans(leaves * width);
    for (Index s = 0; s + 1 < leaves; ++s) {
        const Index at =
            std::find(features.begin(), features.end(), splits[s].feature) - features.begin();
        Span *lower = &spans[splits[s].leaf * width], *upper = &spans[(s + 1) * width];
        std::copy_n(lower, width, upper);
        lower[at].to = std::min(lower[at].to, splits[s].cut);
        upper[at].from = std::max(upper[at].from, splits[s].cut);
    }
    std::vector<Pair> pairs;
    for (Index a = 0; a < leaves; ++a) {
        for (Index b = 0; b < a; ++b) {
            int apart = 0, order = 0;
            for (Index at = 0; at < width && apart < 2; ++at) {
                const Span one = spans[a * width + at], other = spans[b * width + at];
                if (one.to > other.from && other.to > one.from) continue;
                ++apart;
                order = one.to <= other.from ? signs[features[at]] : -signs[features[at]];
            }
            if (apart == 1 && order) pairs.push_back(order > 0 ? Pair{a, b} : Pair{b, a});
        }
    }
    return pairs;
}

}  // namespace

std::vector<float> leaf_values(const LeafSums& sums, const Ridges& ridges, double rate) {
    std::vector<float> values(sums.leaves * sums.thresholds);
    for (Index leaf = 0; leaf < sums.leaves; ++leaf) {
        const double *g = sums.gradients(leaf), *h = sums.hessians(leaf);
        // With the deviations eliminated, a threshold pulls on the shift with what they leave.
        const auto left = [&](Index k) { return 1 / (1 + h[k] * ridges.inverse_deviation); };
        double pull = 0, resistance = ridges.shift;
        for (Index k = 0; k < sums.thresholds; ++k) {
            pull -= g[k] * left(k);
            resistance += h[k] * left(k);
        }
        const double shift = pull / resistance;
        for (Index k = 0; k < sums.thresholds; ++k) {
            const double step = shift - (g[k] + h[k] * shift) * ridges.inverse_deviation * left(k);
            values[leaf * sums.thresholds + k] =
                float(rate * std::clamp(step, -kLongestStep, kLongestStep));
        }
    }
    return values;
}

void make_monotone(const std::vector<Split>& splits, const std::int8_t* signs, const LeafSums& sums,
                   const Ridges& ridges, std::vector<float>& values) {
    const auto is_constrained = [&](const Split& split) { return signs[split.feature] != 0; };
    if (std::none_of(splits.begin(), splits.end(), is_constrained)) return;
    const std::vector<Pair> pairs = ordered_pairs(splits, signs);
    const Index count = sums.thresholds;
    // One weight a leaf, so that equal values across the thresholds stay equal.
    std::vector<double> give(sums.leaves, ridges.shift), pushed(pairs.size() * count);
    for (Index leaf = 0; leaf < sums.leaves; ++leaf) {
        for (Index k = 0; k < count; ++k) give[leaf] += sums.hessians(leaf)[k];
        give[leaf] = 1 / give[leaf];
    }
    // Weighted isotonic regression, by Hildreth's (1957) cyclic projections.
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
        double* push = pushed.data();
        for (const auto [low, high] : pairs) {
            const double share = give[low] / (give[low] + give[high]);
            for (Index k = 0; k < count; ++k, ++push) {
                float &below = values[low * count + k], &above = values[high * count + k];
                const double more = std::max(double(below) - above, -*push);
                *push += more;
                below = float(below - share * more);
                above = float(above + (1 - share) * more);
            }
        }
    }
    // Those only converge. Raising what is still too low makes the order exact.
    for (bool raised = true; raised;) {
        raised = false;
        for (const auto [low, high] : pairs) {
            for (Index k = 0; k < count; ++k) {
                if (values[high * count + k] < values[low * count + k]) {
                    values[high * count + k] = values[low * count + k];
                    raised = true;
                }
            }
        }
    }
}

}  // namespace popm::trees
