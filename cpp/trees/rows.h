// The loops over a block's rows: from odds to gradients, and from a tree back to odds.
#pragma once

#include "histograms.h"

namespace popm::trees {

// Odds stay between this and its inverse, so that no product of shares is a slow subnormal.
constexpr float kLeastOdds = 1e-12f;

// Some rows of one block. Each has `quads` of the odds of the share above each threshold, and as
// many of that share as observed. A step multiplies odds, so no row needs an exponential.
struct BlockRows {
    const Quad *odds, *above;
    const float* weights;
    Index quads;
    const Byte* chosen;
    Index count;
};

// Each row's quad for the histograms, from three `directions` for each of its own quads.
// Adds the squares of the level's gradients to sums[0], and the Hessians to sums[1].
void project(const BlockRows&, const Quad* directions, Quad* out, double* sums);

// Each row's range of each of the sample's offers, from the block's `bins`.
void copy_ranges(const BlockRows&, const Byte* bins, const Sample&, Byte* out);

// Adds each row's gradients, and then its Hessians, to those of its leaf.
void add_to_leaves(const BlockRows&, const Byte* leaves, Quad* sums);

// The weighted sum of the rows' ranked probability scores.
double squared_error(const BlockRows&);

// Multiplies the odds of `count` successive rows by their leaves' factors.
void multiply_odds(const Quad* factors, Index quads, const Byte* leaves, Index count, Quad* odds);

}  // namespace popm::trees
