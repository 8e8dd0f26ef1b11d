// Features as bytes: each value becomes the number of its column's edges that lie below it.
#pragma once

#include <vector>

#include "../runtime/threads.h"

namespace popm::trees {

using Byte = std::uint8_t;

constexpr Index kMostEdges = 255;
// Rows are binned in blocks, feature by feature, so that a split tests many rows at once.
constexpr Index kBlock = 256;

inline Index blocks_for(Index rows) { return (rows + kBlock - 1) / kBlock; }

// The features are X's columns, and then some `sums` of a term for each column's bin.
// Feature f has the rising edges from starts[f] to starts[f + 1]. Column f's bins have the rows of
// `terms` from starts[f] + f on, each with a term for every sum.
struct Binning {
    const double* edges;
    const std::int64_t* starts;
    const float* terms;
    Index features, sums;
    Index count(Index feature) const { return starts[feature + 1] - starts[feature]; }
};

// For each column, edges between its values, which leave about as many rows in each bin.
std::vector<std::vector<double>> find_edges(const Team&, const Matrix& X);

// Bins one block of X's rows into out[feature * kBlock + row].
void bin_block(const Matrix& X, const Binning&, Index block, Byte* out);

// Bins every block, one after another.
void bin_rows(const Team&, const Matrix& X, const Binning&, Byte* out);

}  // namespace popm::trees
