// Divides rows of shares, percents or counts by their totals, noting what validation asks.
#pragma once

#include "../runtime/threads.h"

namespace popm {

struct ShareSummary {
    bool valid;            // nothing is negative, and every total is positive and finite
    bool all_rise_to_one;  // or to 100
    bool any_sum_to_more;  // than their last entry
    bool fractional;       // some value is not a whole number
    double least_total, most_total;  // among all rows
};

ShareSummary normalise_shares(const Team&, const Matrix& Y, double* out, double* totals);

}  // namespace popm
