#include "binning.h"

#include <algorithm>

#include "random.h"

namespace popm::trees {
namespace {

// Edges come from a sample: 40 values a bin, or on a long table one row in 32.
constexpr Index kLeastSample = 10'000, kRowsForOne = 32;

double value_at(const Matrix& X, Index row, Index column) {
    const Index at = row * X.row_step + column * X.col_step;
    return X.single ? static_cast<const float*>(X.data)[at]
                    : static_cast<const double*>(X.data)[at];
}

// The midpoint, unless that rounds to `high`, which must lie above the edge.
double edge_between(double low, double high) {
    const double middle = low / 2 + high / 2;
    return low <= middle && middle < high ? middle : low;
}

// A value that would fill a bin gets its own, and the other rows share the bins that are left.
void cut_sorted(const double* sorted, Index count, std::vector<double>& edges) {
    const auto end_of_ties = [&](Index at) {
        const double value = sorted[at];
        while (at < count && sorted[at] == value) ++at;
        return at;
    };
    const Index full = count / (kMostEdges + 1) + 1;
    Index distinct = 0, common = 0, other_rows = 0;
    for (Index at = 0, end; at < count; at = end, ++distinct) {
        end = end_of_ties(at);
        if (end - at > full) {
            ++common;
        } else {
            other_rows += end - at;
        }
    }
    Index held = 0;
    for (Index at = 0, end = end_of_ties(0); end < count;) {
        const Index next = end_of_ties(end), spare = kMostEdges - static_cast<Index>(edges.size());
        if (spare == 0) break;
        const bool is_common = end - at > full;
        common -= is_common;
        held += is_common ? 0 : end - at;
        const bool is_filled = held * (spare + 1 - common) >= other_rows;
        if (--distinct <= spare || is_common || is_filled ||
            (next - end > full && spare > common)) {
            edges.push_back(edge_between(sorted[at], sorted[end]));
            other_rows -= held;
            held = 0;
        }
        at = end, end = next;
    }
}

// A binary search without branches, a step at a time for all rows. `bins` start at 0.
void search(const Binning& binning, Index feature, const double* values, Index count, Byte* bins) {
    const double* edges = binning.edges + binning.starts[feature];
    for (Index span = binning.count(feature) + 1; span > 1; span -= span / 2) {
        const Index half = span / 2;
        for (Index i = 0; i < count; ++i) {
            bins[i] = Byte(bins[i] + (edges[bins[i] + half - 1] < values[i]) * half);
        }
    }
}

}  // namespace

std::vector<std::vector<double>> find_edges(const Team& team, const Matrix& X) {
    const Index count = std::min(X.rows, std::max(kLeastSample, X.rows / kRowsForOne));
    std::vector<std::vector<double>> edges(X.cols);
    for (auto& column : edges) column.reserve(kMostEdges);
    const Job job{X.cols, 50.0 * double(count) * double(X.cols), count};
    run_tasks(team, job, [&](Index column, double* sample) {
        Random random(0);
        for (Index i = 0; i < count; ++i) {  // one from each stretch of the rows
            const Index first = i * X.rows / count, end = (i + 1) * X.rows / count;
            sample[i] = value_at(X, first + random.below(end - first), column);
        }
        std::sort(sample, sample + count);
        cut_sorted(sample, count, edges[column]);
    });
    return edges;
}

void bin_block(const Matrix& X, const Binning& binning, Index block, Byte* out) {
    const Index first = block * kBlock, count = std::min(kBlock, X.rows - first);
    std::fill_n(out, binning.features * kBlock, Byte{0});
    double values[kBlock];
    for (Index f = 0; f < X.cols; ++f) {
        for (Index i = 0; i < count; ++i) values[i] = value_at(X, first + i, f);
        search(binning, f, values, count, out + f * kBlock);
    }
    for (Index sum = 0; sum < binning.sums; ++sum) {
        std::fill_n(values, count, 0.0);
        for (Index f = 0; f < X.cols; ++f) {
            const float* terms = binning.terms + (binning.starts[f] + f) * binning.sums + sum;
            for (Index i = 0; i < count; ++i)
                values[i] += terms[out[f * kBlock + i] * binning.sums];
        }
        search(binning, X.cols + sum, values, count, out + (X.cols + sum) * kBlock);
    }
}

void bin_rows(const Team& team, const Matrix& X, const Binning& binning, Byte* out) {
    run_tasks(team, {blocks_for(X.rows), 10.0 * double(X.rows * X.cols)},
              [&](Index block, double*) {
                  bin_block(X, binning, block, out + block * binning.features * kBlock);
              });
}

}  // namespace popm::trees
