// All of the paper's equation 13: a row's cuts are moved by normal noise, and its shares or counts
// are Dirichlet around the result. The noise is integrated out, row by row.
#pragma once

#include <vector>

#include "dirichlet.h"

namespace popm {

// Row i has the cuts `cuts[i] - sd[i] * z`, for a standard normal z. An infinite precision makes
// counts independent votes, whose likelihood is that of `row_likelihood`.
struct NoisyRows {
    Link link;
    Matrix cuts;
    const double* sd;
    Targets targets;
    Dirichlet family;
};

// Each row's log likelihood, without its weight, and with the terms of `dirichlet_rows`. Its
// derivatives are by m + 2 things: the cuts, sd and log s. `hessian` may be null. A row whose class
// has no room gets minus infinity, and derivatives of 0.
void noise_likelihood(const Team&, const NoisyRows&, double* value, double* gradient,
                      double* hessian);

// The distribution of z given a row's target: evenly spaced nodes, whose weights add up to 1.
struct NoisePosterior {
    std::vector<double> z, weights;
    double step;
};

std::vector<NoisePosterior> noise_posterior(const Team&, const NoisyRows&);

}  // namespace popm
