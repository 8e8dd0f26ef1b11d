// Newton's method on a linear model: refits from near a maximum, and a start for L-BFGS-B.
//
// On a small table a step of L-BFGS-B costs many times its evaluation, and on a large one each
// evaluation reads all rows. Either way, the first steps are cheaper here.
#pragma once

#include "linear.h"

namespace popm {

struct NewtonSettings {
    // The most that each coordinate moves any cut. With it, a run that has no finite maximum is
    // told from one that has. Without it, only `enough` ends a run.
    const double* reach = nullptr;
    double enough = 0.0;  // the last step is the first that promises less gain than this
    int most_steps = 100;
    const double* penalty = nullptr;  // a ridge for each column of X
    double* information = nullptr;    // gets that at the last point, without the penalty
    double* slopes = nullptr;         // gets the gradient there, with the penalty
    Index copies = 1;                 // the columns are so many copies of their first rows
};

struct NewtonResult {
    double value;  // the highest, or what it tends to on the way to infinity; NaN for a failure
    int steps;
    bool is_finite;  // the point is sound, and the information there is positive definite
};

// Moves `point` uphill. Cumulative thresholds stay in order on every row.
NewtonResult newton(const Team&, const LinearModel&, const NewtonSettings&, double* point);

// Maximises from `start` once for each row of `weights`, which stand in for the targets' own.
// Each row of `out` gets the value, and then the point or, if that is not finite, NaN.
void linear_refits(const Team&, const LinearModel&, const NewtonSettings&, const double* start,
                   const double* weights, Index draws, double* out);

}  // namespace popm
