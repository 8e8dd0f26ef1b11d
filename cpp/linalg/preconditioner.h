// Coordinates in which an objective's Hessian is near the identity.
//
// A point is the coefficients, function by function, then the loss's parameters. The parameters
// first follow the coefficients, as they would to stay optimal. That uncouples the two, and leaves
// the Schur complement as the coefficients' Hessian. With several functions that Hessian is taken
// as a Kronecker product, so one Gram matrix serves them all.
#pragma once

#include <vector>

#include "blas.h"

namespace popm {

// All matrices are by rows. Of a function's `size` coefficients, the first `coupled` have a full
// Hessian, and the parameters follow the first `followed`, which are at least as many.
struct HessianBlocks {
    Index functions, size, coupled, followed, parameters;
    Index followers;          // `parameters` for one function; 1, a common shift, for several
    const double* gram;       // coupled x coupled
    const double* cross;      // followers x followed
    const double* inner;      // followers x followers
    const double* own;        // parameters x parameters
    const double* mixing;     // parameters x functions; null for one function
    const double* rotation;   // functions x functions, eigenvectors by column; null likewise
    const double* strengths;  // their eigenvalues. Equal neighbours share a factor
    const double* penalty;    // coupled
    const double* diagonal;   // functions x (size - coupled) of the Schur complement, with penalty
    double weight;            // the objective is divided by this
};

class Preconditioner {
  public:
    // Throws std::domain_error if the blocks are not finite.
    Preconditioner(const Team&, const Blas&, const HessianBlocks&);

    Index dimension() const { return functions_ * size_ + parameters_; }
    // out = origin + T (scale u)
    void step(const double* u, double scale, const double* origin, double* out) const;
    // out = scale T' gradient
    void pull_back(const double* gradient, double scale, double* out) const;

  private:
    using Values = std::vector<double>;

    void solve(const Values& factor, Index order, bool transposed, double* vector) const;
    void rotate(double* coef, bool transposed) const;
    void scale_uncoupled(double* coef) const;

    const Blas& blas_;
    Index functions_, size_, coupled_, followed_, parameters_;
    double unit_;
    std::vector<Values> factors_;
    std::vector<std::size_t> factor_of_;
    Values own_, follow_, mixing_, rotation_, diagonal_;
};

}  // namespace popm
