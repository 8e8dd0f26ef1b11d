// Trees as flat arrays, and their predictions.
#pragma once

#include "binning.h"

namespace popm::trees {

// A tree is a list of splits, and starts with every row in leaf 0. Split s moves those rows of
// `leaf` whose bin of `feature` is above `cut` to the new leaf s + 1. There are no links to follow.
struct Split {
    std::int32_t leaf, feature, cut;
};

constexpr Index kMostLeaves = 256;

// Tree t has sizes[t] of the splits, and one more than that of the rows of `values`.
struct Forest {
    Binning binning;
    const std::int32_t* sizes;
    const Split* splits;
    const float* values;
    Index trees, leaves, scores;
};

// The leaf of each of a block's first `rows` rows. `leaves` has room for a whole block.
void find_leaves(const Byte* block, Index rows, const Split*, Index splits, Byte* leaves);

// The sums of the trees' values go to out[score * X.rows + row].
void predict(const Team&, const Forest&, const Matrix& X, double* out);

}  // namespace popm::trees
