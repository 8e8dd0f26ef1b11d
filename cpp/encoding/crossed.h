// Conjugate gradients for crossed random intercepts, with the covariates eliminated.
#pragma once

#include <cstdint>

#include "../runtime/threads.h"

namespace popm {

// For each column c, the matrix Z'WZ + diag(penalty[:, c]) - cross diag(inverse[:, c]) cross'.
// Row i of Z has a 1 at each of levels[i, :], and W has weights[i] * keeps[folds[i], c].
struct CrossedSystem {
    Index rows, terms, size, covariates, columns, fold_count;
    const std::int32_t* levels;  // rows x terms, each below size
    const double* weights;       // rows
    const std::int32_t* folds;   // rows, each below fold_count
    const double* keeps;         // fold_count x columns
    const double* cross;         // size x covariates
    const double* inverse;       // covariates x columns
    const double* penalty;       // size x columns
};

// Improves `solution`, size x columns, until each column's residual is `tolerance` of `right`'s.
// Z'WZ is applied in single precision, so a tolerance below 1e-6 gains nothing.
void solve_crossed(const Team&, const CrossedSystem&, const double* right, double tolerance,
                   int most_steps, double* solution);

}  // namespace popm
