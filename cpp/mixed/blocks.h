// A symmetric matrix of dense diagonal blocks that is inverted in place.
#pragma once

#include "../linalg/blas.h"

namespace popm::mixed {

class DenseBlocks {
  public:
    DenseBlocks(const Blas&, const std::vector<Index>& bounds);

    // Row i's entries up to the diagonal are data()[offset(i) + j], from j = first(i).
    double* data() const { return values_.get(); }
    Index offset(Index i) const { return offsets_[i]; }
    Index first(Index i) const { return firsts_[i]; }

    // Leaves MINUS the inverse, and returns the log determinant; NaN if not positive definite.
    double sweep(const Team&);
    // out = minus the stored matrix times x.
    void negated_product(const Team&, const double* x, double* out) const;

  private:
    struct Block {
        Index first, size;
        double *values, *panel, *corner;
    };
    struct Strip {
        Index block, begin, end;  // rows within the block
    };
    double factor_corner(const Block&, Index pivot) const;
    void take_panel(const Strip&, Index pivot) const;
    void update(const Strip&, Index pivot) const;

    const Blas& blas_;
    std::vector<Block> blocks_;  // largest first
    std::vector<Strip> strips_;  // by block, longest first
    std::vector<Index> offsets_, firsts_;
    std::unique_ptr<double[]> values_, work_;
    double entries_ = 0;
};

}  // namespace popm::mixed
