// A start for the solver: a few Newton steps on a few rows.
//
// On a small table a step of L-BFGS-B costs many times its evaluation, and on a large one each
// evaluation reads all rows. Either way, the first steps are cheaper here.
#pragma once

#include <vector>

#include "../linalg/blas.h"
#include "linear.h"

namespace popm {

// In the solver's terms: the coefficients, the first threshold, and the widths before softplus.
struct Start {
    std::vector<double> point;
    std::vector<double> information;  // observed at `point`, without the penalty; empty if unsound
    int steps = 0;
};

// From coefficients of 0 and `parameters`, takes up to `most` steps. It stops after one that
// promises less gain than `enough`, or before one that does not help. The model must have no
// nominal or scale effects.
Start newton_start(const Team&, const Blas&, const LinearModel&, const double* penalty,
                   const double* parameters, int most, double enough);

}  // namespace popm
