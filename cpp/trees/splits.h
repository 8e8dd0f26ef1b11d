// The best split of one leaf, from its histogram.
#pragma once

#include "histograms.h"

namespace popm::trees {

// What holds a tree back, in the units of the Hessian.
struct Penalties {
    float level, contrast;  // ridges
    float least_hessian;
};

// Ranges up to `range` stay in the leaf. A gain of 0 means that no split is worth making.
struct Cut {
    float gain = 0;
    Index offer = 0, range = 0;
};

Cut best_cut(const Sample&, const Quad* histogram, const Penalties&);

}  // namespace popm::trees
