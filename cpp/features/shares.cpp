#include "shares.h"

#include <algorithm>
#include <cmath>

#include "feature_blocks.h"

namespace popm {
namespace {

constexpr ShareSummary kNoRows{true, true, false, false, INFINITY, 0.0};

double as_share(double value) { return value > 10.0 ? value / 100 : value; }

// Shares times their totals are counts, but for the last few bits.
bool is_whole(double value) {
    if (!(std::abs(value) < 0x1p52)) return true;
    return std::abs(value - static_cast<double>(static_cast<Index>(value + 0.5))) <= 1e-14 * value;
}

// Returns the total.
double add_row(ShareSummary& summary, double* row, Index count) {
    double total = 0.0, least = 0.0;
    for (Index c = 0; c < count; ++c) {
        total += row[c];
        least = std::min(least, row[c]);
    }
    summary.valid &= least >= 0 && total > 0 && total < INFINITY;
    if (summary.all_rise_to_one) {
        const auto falls = [](double before, double after) { return after < before - 1e-9; };
        summary.all_rise_to_one = std::abs(as_share(row[count - 1]) - 1) <= 0.01 &&
                                  std::adjacent_find(row, row + count, falls) == row + count;
        summary.any_sum_to_more |= total > 1.03 * row[count - 1];
    }
    const bool whole = std::all_of(row, row + count, is_whole);
    summary.fractional |= !whole;
    summary.least_total = std::min(summary.least_total, total);
    summary.most_total = std::max(summary.most_total, total);
    for (Index c = 0; c < count; ++c) row[c] /= total;
    return whole ? std::round(total) : total;
}

}  // namespace

ShareSummary normalise_shares(const Team& team, const Matrix& Y, double* out, double* totals) {
    const Runs runs(Y.rows, 1024, std::max<Index>(Y.rows * Y.cols >> 18, 16));
    std::vector<ShareSummary> parts(runs.count);
    run_tasks(team, {runs.count, 3.0 * Y.rows * Y.cols}, [&](Index run, double*) {
        ShareSummary part = kNoRows;
        for (Index i = runs.begin(run); i < runs.end(run); ++i) {
            for (Index c = 0; c < Y.cols; ++c) out[i * Y.cols + c] = element(Y, i, c);
            totals[i] = add_row(part, out + i * Y.cols, Y.cols);
        }
        parts[run] = part;
    });
    ShareSummary whole = kNoRows;
    for (const ShareSummary& part : parts) {
        whole.valid &= part.valid;
        whole.all_rise_to_one &= part.all_rise_to_one;
        whole.any_sum_to_more |= part.any_sum_to_more;
        whole.least_total = std::min(whole.least_total, part.least_total);
        whole.most_total = std::max(whole.most_total, part.most_total);
        whole.fractional |= part.fractional;
    }
    return whole;
}

}  // namespace popm
