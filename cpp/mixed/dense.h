// S in full: a dense block for each connected component, inverted in place.
#pragma once

#include "../linalg/blas.h"
#include "schur.h"

namespace popm::mixed {

class DenseBlocks final : public SchurInverse {
  public:
    DenseBlocks(const Blas&, const std::vector<Index>& bounds);

    double invert(const Team&, const Schur&, double* variances, double* coupled) override;
    double covariance(Index i, Index j) const override {
        return j < firsts_[i] ? 0.0 : -values_[offsets_[i] + j];
    }
    // After `invert`: out = inverse(S) x.
    void solve(const Team&, const double* x, double* out) const;

  private:
    struct Block {
        Index first, size;
        double *values, *panel, *corner;
    };
    struct Strip {
        Index block, begin, end;  // rows within the block
    };
    void assemble(const Team&, const Schur&);
    // Leaves MINUS the inverse, and returns the log determinant; NaN if not positive definite.
    double sweep(const Team&);
    double factor_corner(const Block&, Index pivot) const;
    void take_panel(const Strip&, Index pivot) const;
    void update(const Strip&, Index pivot) const;

    const Blas& blas_;
    std::vector<Block> blocks_;  // largest first
    std::vector<Strip> strips_;  // by block, longest first
    // Row i's entries up to the diagonal are values_[offsets_[i] + j], from j = firsts_[i].
    std::vector<Index> offsets_, firsts_;
    std::unique_ptr<double[]> values_, work_;
    double entries_ = 0;
};

}  // namespace popm::mixed
