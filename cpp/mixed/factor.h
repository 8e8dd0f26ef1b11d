// H = I + A' W A as L diag(D, S) L': solves with it, its determinant, and those entries of its
// inverse that rows touch. See pattern.h for the layout.
#pragma once

#include "dense.h"
#include "iterative.h"

namespace popm::mixed {

// How S is inverted. `diagonal` leaves out the rest of S, for a quick and rough answer.
struct Method {
    enum Kind { diagonal, dense, iterative } kind;
    Probes probes;
};

class Factor {
  public:
    Factor(const Blas&, const Pattern&, double knee);

    // The caller fills these: A by rows, and W.
    double* rows() { return values_.data(); }
    double* weights() { return weights_.data(); }

    // Only the cauchit's W can be negative, and so take a pivot below the prior's 1. As a mode is
    // about to vanish, a pivot nears 0 and Laplace's likelihood rises without bound. `floored`
    // factors a matrix whose diagonal is raised just enough to level off those below `knee`.
    enum class Form { exact, clipped, floored };  // `clipped` takes negative weights as 0

    // Eliminates the sparse columns. False if the matrix turns out not to be positive definite.
    bool eliminate(const Team&, Form);
    bool has_low_pivots() const { return low_pivots_; }

    // The two halves of x = inverse(H) x. The first returns about sqrt(x' inverse(H) x), and the
    // second leaves an error of about `tolerance` in that norm. S is not formed for this: conjugate
    // gradients solve with it, preconditioned by its last dense inverse, or else its diagonal.
    // They start from `guess`, if that is not empty.
    double forward(const Team&, Vector& x);
    void backward(const Team&, Vector& x, double tolerance, const Vector& guess = {});

    // Returns log det H, or NaN if H is not positive definite, and finds the inverse's entries.
    // If `as_slopes`, they are the derivatives of that value in H, which differ from the inverse
    // where pivots are floored.
    double invert(const Team&, const Method&, bool as_slopes);
    // False if the last `invert` was iterative, and ran out of steps.
    bool has_converged() const {
        return inverted_ != iterative_.get() || !inverted_ || iterative_->has_converged();
    }

    // Entry k of sparse column j: D's for k = 0, and then L's.
    double entry(Index j, Index k) const { return values_[pattern_.columns[j].diagonal + k]; }
    // The derivative of a floored pivot in the exact one.
    double floor_slope(Index j) const { return floor_slopes_[j]; }

    // After `invert`: inverse(H) a for each row a of A, at that row's own columns.
    double* row_solutions() { return inverse_.data(); }
    // After `invert`: the entry of inverse(H) between two effects i >= j that share a row.
    double covariance(Index i, Index j) const;

  private:
    // Where the column of the head at `entry` starts, for the element that starts at `first`.
    Index diagonal_of(Index first, Index entry) const {
        return entry == first ? pattern_.up[first]
                              : pattern_.columns[pattern_.index[entry]].diagonal;
    }
    void spread(double weight, Index first, Index tail, Index end, double* diagonal);
    void gather(Index first, Index tail, Index end);
    SchurInverse* choose(const Method&);
    void precondition(const Team&, const double* x, double* out);
    void schur_product(const Team&, const Vector& x, Vector& out);
    void solve_tail(const Team&, double* x, double tolerance, const Vector& guess);

    const Blas& blas_;
    const Pattern& pattern_;
    const double knee_;
    Vector values_, inverse_;             // by entry
    Vector weights_;                      // by element: W for a row, minus the pivot for a column
    std::unique_ptr<DenseBlocks> dense_;  // these two are made on first use
    std::unique_ptr<IterativeBlock> iterative_;
    SchurInverse* inverted_ = nullptr;     // the last of them to be used; null for the diagonal
    Vector diagonal_, inverted_diagonal_;  // of S: now, and when it was last inverted
    Vector variances_;                     // the diagonal of inverse(S)
    Vector floor_slopes_;                  // by column
    Vector preconditioned_;                // what `forward` leaves for `backward`
    bool has_inverse_ = false, inverse_is_current_ = false, low_pivots_ = false;
};

double dot(const double* a, const double* b, Index count);

}  // namespace popm::mixed
