// The best split of one leaf, from its histogram.
#pragma once

#include "histograms.h"
#include "random.h"

namespace popm::trees {

// What holds a tree back, in the units of the Hessian and of the gain.
struct Penalties {
    float level, contrast;  // ridges
    float least_hessian, least_gain;
    float tried;  // the chance that a leaf tries an offer
};

// Ranges up to `range` stay in the leaf. A gain of 0 means that no split is worth making.
struct Cut {
    float gain = 0;
    Index offer = 0, range = 0;
};

Cut best_cut(const Sample&, const Quad* histogram, const Penalties&, Random&);

}  // namespace popm::trees
