// Features of rows, made a block at a time: X itself, or its kernel values against centres.
#pragma once

#include <vector>

#include "../runtime/threads.h"

namespace popm {

inline double element(const Matrix& X, Index row, Index col) {
    const Index at = row * X.row_step + col * X.col_step;
    return X.single ? static_cast<const float*>(X.data)[at]
                    : static_cast<const double*>(X.data)[at];
}

Matrix row_range(const Matrix& X, Index first, Index count);

class Features {
  public:
    // X - shift. One of X's steps must be 1; shift may be null.
    Features(const Matrix& X, const double* shift);
    // k((X - shift) * scale, centres); shift and scale may be null.
    Features(const Matrix& X, const double* shift, const double* scale, const Kernel& kernel,
             const Matrix& centres);

    // The same kernel for other rows of as many columns. The packed centres are shared.
    Features with_rows(const Matrix& X) const;

    Index columns() const { return X_.cols; }
    const KernelTable& table() const { return table_; }
    bool has_kernel() const { return has_kernel_; }
    Index rows() const { return X_.rows; }
    Index width() const { return width_; }
    const double* shift() const { return has_kernel_ ? nullptr : shift_; }
    // Rows of a block, and columns of a tile, that stay in cache.
    Index block_rows() const;
    Index tile_width() const;
    Index scratch(Index columns) const;
    double nanoseconds_each() const;
    // For rows that are the centres: whether k(x, z) has the bits of k(z, x), and is so cheap that
    // working it out again beats copying it.
    bool is_cheaply_symmetric() const;

    // Readies up to block_rows() rows for calls of tile() with the same scratch.
    void load(Index first, Index count, double* scratch) const;
    // Columns from `begin`, a multiple of the table's panel. The caller subtracts shift().
    Matrix tile(Index first, Index count, Index begin, Index columns, double* scratch) const;
    // Whole panels of kernel values, with row i sent straight to lines[i].
    void write_tile(Index count, Index begin, Index columns, double* scratch,
                    double* const* lines) const;

  private:
    void pack(const Matrix& centres);
    Index loaded_size() const;
    Points loaded(Index count, const double* scratch) const;
    Points centres(Index begin, Index count) const;

    const KernelTable& table_;
    Matrix X_;
    const double* shift_;
    const double* scale_ = nullptr;
    Index width_;
    bool has_kernel_ = false;
    Kernel kernel_{};
    std::vector<double> origin_;
    std::shared_ptr<AlignedRows> packed_[2];
    double *panels_ = nullptr, *norms_ = nullptr;  // in packed_
};

}  // namespace popm
