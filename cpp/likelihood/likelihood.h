// A loss and its gradient over all rows.
#pragma once

#include <optional>

#include "../features/feature_blocks.h"
#include "thresholds.h"

namespace popm {

// A loss at given parameters: thresholds for the cumulative loss, otherwise one offset a score.
struct LossAt {
    LossKind kind;
    Link link;
    Targets targets;
    std::optional<Thresholds> thresholds;
    const double* offsets;
    double smoothing;

    Index scores() const;
    Index parameters() const;
};

struct LossResult {
    double value;
    bool shares_valid;  // checked by the cumulative logit alone
};

// From latent[j, i]. Fills d_latent likewise, and d_parameters.
LossResult loss_of_latent(const Team&, const LossAt&, const double* latent, double* d_latent,
                          double* d_parameters);

// From coef[j, :]. One pass makes each block of features, its latent values, their loss and
// its share of d_coef while the block is in cache.
LossResult loss_of_features(const Team&, const LossAt&, const Features&, const double* coef,
                            double* d_coef, double* d_parameters);

}  // namespace popm
