#include "splits.h"

namespace popm::trees {
namespace {

// Twice the fall in the loss from a Newton step under the ridges.
inline float worth(float level, float first, float second, float hessian, const Penalties& p) {
    return level * level / (hessian + p.level) +
           (first * first + second * second) / (hessian + p.contrast);
}

}  // namespace

Cut best_cut(const Sample& sample, const Quad* histogram, const Penalties& penalties) {
    Cut best;
    vectorised([&] {
        const Penalties p = penalties;
        Quad all{};
        for (Index r = 0; r < sample.offers[0].ranges; ++r) all += histogram[r];
        if (all[kHessian] < 2 * p.least_hessian) return;
        const float before = worth(all[0], all[1], all[2], all[3], p);
        float most = before;
        float below[4 * kRanges] = {}, worths[kRanges];
        for (Index at = 0; at < static_cast<Index>(sample.offers.size()); ++at) {
            const Offer& offer = sample.offers[at];
            const Index cuts = offer.ranges - 1;
            Quad sum{};
            for (Index r = 0; r < cuts; ++r) {
                sum += histogram[at * kRanges + r];
                std::memcpy(below + 4 * r, &sum, sizeof sum);
            }
            const float sign = float(offer.sign);
            int improves = 0;
            for (Index r = 0; r < round_up(cuts, 8); ++r) {
                const float g = below[4 * r], a = below[4 * r + 1], b = below[4 * r + 2];
                const float h = below[4 * r + 3], other_g = all[0] - g, other_h = all[3] - h;
                // A step is -g / h, so this has the sign of the rise from the lower side.
                const float rise = g * (other_h + p.level) - other_g * (h + p.level);
                const int allowed =
                    (h >= p.least_hessian) & (other_h >= p.least_hessian) & (sign * rise >= 0);
                const float both =
                    worth(g, a, b, h, p) + worth(other_g, all[1] - a, all[2] - b, other_h, p);
                worths[r] = both * float(allowed);
                improves |= worths[r] > most;
            }
            for (Index r = 0; improves && r < cuts; ++r) {
                if (worths[r] > most) {
                    most = worths[r];
                    best = {most - before, at, r};
                }
            }
        }
    });
    return best;
}

}  // namespace popm::trees
