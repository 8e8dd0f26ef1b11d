// The values of a tree's leaves.
#pragma once

#include "prediction.h"

namespace popm::trees {

// Sums over each leaf's rows: gradients, then Hessians, `step` apart, for each threshold.
struct LeafSums {
    const double* sums;
    Index leaves, thresholds, step;
    const double* gradients(Index leaf) const { return sums + 2 * leaf * step; }
    const double* hessians(Index leaf) const { return gradients(leaf) + step; }
};

// The ridges on a leaf's common shift and, inverted, on each threshold's deviation from that.
struct Ridges {
    double shift, inverse_deviation;
};

// Each leaf's Newton step times `rate`, in values[leaf * thresholds + k].
std::vector<float> leaf_values(const LeafSums&, const Ridges&, double rate);

// Changes `values` little, so that at every threshold they rise with each feature whose sign is 1,
// and fall with each whose sign is -1.
void make_monotone(const std::vector<Split>&, const std::int8_t* signs, const LeafSums&,
                   const Ridges&, std::vector<float>& values);

}  // namespace popm::trees
