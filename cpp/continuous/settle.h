// The best thresholds for labels with given latent scores, in time proportional to the rows.
#pragma once

#include "../runtime/threads.h"

namespace popm {

// Every class must have a row with weight. The threshold at `anchor` is held.
struct RankedRows {
    Link link;
    Targets targets;
    const double* latent;
    Index anchor;
};

// Of each row's weighted log likelihood: its slopes by a shift of both cuts and by the upper cut,
// and minus the derivatives of the first slope by the lower cut and by the upper.
enum RowTerm { kByShift, kByUpper, kLowerMass, kUpperMass, kRowTerms };

// `terms` is by RowTerm and row. `pivots` and `ratios` are the factor of tridiagonal.h.
struct Settled {
    double *thresholds, *terms, *pivots, *ratios;
};

// Moves the rising `thresholds` to their maximum by Newton's method. Returns the loss there.
double settle_thresholds(const Team&, const RankedRows&, const Settled&);

}  // namespace popm
