// The Schur complement S that the sparse columns leave, and what is asked of its inverse.
#pragma once

#include "pattern.h"

namespace popm::mixed {

// Off its diagonal, S is the sum over the couplings of weight * v v'.
struct Schur {
    const Pattern& pattern;
    const double* values;   // v, by entry
    const double* weights;  // by element
    const double* diagonal;
};

constexpr Index kCouplingTasks = 64;  // for passes that need no sums of their own

class SchurInverse {
  public:
    virtual ~SchurInverse() = default;

    // Returns log det S, or NaN if S is not positive definite. Its derivative in S is the inverse.
    // Sets `variances` to the diagonal of that, and each coupling's entries of `coupled` to the
    // rest of it times v.
    virtual double invert(const Team&, const Schur&, double* variances, double* coupled) = 0;
    // After `invert`: the inverse's entry between two columns i >= j of S that share a coupling.
    virtual double covariance(Index i, Index j) const = 0;
};

}  // namespace popm::mixed
