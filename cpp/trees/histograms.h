// The rows and features that one tree sees, and sums of their gradients by bin.
#pragma once

#include "binning.h"
#include "quad.h"

namespace popm::trees {

// A tree tries only so many ranges of a feature's bins, drawn anew for each tree.
constexpr Index kRanges = 32;
// How a leaf's rows are shared among threads.
constexpr Index kRowsInTask = 16384, kMostTasks = 32;

// A feature as one tree sees it. Range r ends with bin cuts[r].
struct Offer {
    Index feature, ranges;
    int sign;  // of its monotonic constraint
    Byte cuts[kRanges], range_of[kMostEdges + 1];
};

// A quad holds the gradients of the level and of two contrasts over the thresholds, and a Hessian.
constexpr Index kHessian = 3;

using Row = std::uint32_t;

struct Sample {
    std::vector<Offer> offers;
    Index rows = 0, width = 0;  // `width` is the number of offers, rounded up to fours
    std::vector<Quad> gradients;
    std::vector<Byte> ranges;  // row by row
};

// Sums the gradients of `rows` into out[offer * kRanges + range].
void fill_histogram(const Team&, const Sample&, const Row* rows, Index count, Quad* out);

}  // namespace popm::trees
