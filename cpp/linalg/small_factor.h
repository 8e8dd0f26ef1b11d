// Cholesky's factor of a small matrix, in the caller's scratch.
#pragma once

#include <algorithm>
#include <cmath>

#include "../types.h"

namespace popm {

// Solves with the information, to which a ridge is added where it is not positive definite.
class SmallFactor {
  public:
    SmallFactor(Index size, double* scratch)
        : size_(size), scale_(scratch), upper_(scratch + size) {}
    static Index scratch(Index size) { return size + size * size; }

    // Returns the ridge, which is infinite if none will do.
    double take(const double* information) {
        for (Index j = 0; j < size_; ++j) {
            scale_[j] = 1.0 / std::sqrt(std::max(std::abs(information[j * size_ + j]), 1e-300));
        }
        for (double ridge = 0.0; ridge < 1e12; ridge = std::max(10 * ridge, 1e-6)) {
            if (cholesky(information, ridge)) return ridge;
        }
        return HUGE_VAL;
    }

    void solve(const double* in, double* out) const {
        for (Index j = 0; j < size_; ++j) out[j] = in[j] * scale_[j];
        for (Index j = 0; j < size_; ++j) {
            const double* row = upper_ + j * size_;
            const double own = out[j] *= row[j];
            for (Index k = j + 1; k < size_; ++k) out[k] -= own * row[k];
        }
        for (Index j = size_ - 1; j >= 0; --j) {
            const double* row = upper_ + j * size_;
            for (Index k = j + 1; k < size_; ++k) out[j] -= row[k] * out[k];
            out[j] *= row[j];
        }
        for (Index j = 0; j < size_; ++j) out[j] *= scale_[j];
    }

  private:
    // A smaller pivot, in a matrix of unit diagonal, may be rounding.
    static constexpr double kSmallestPivot = 1e-12;

    // Not LAPACK's: these matrices are small, and its calls take locks. The diagonal is inverted.
    bool cholesky(const double* information, double ridge) {
        for (Index j = 0; j < size_; ++j) {
            double* row = upper_ + j * size_;
            for (Index k = j; k < size_; ++k)
                row[k] = information[j * size_ + k] * scale_[j] * scale_[k];
            row[j] += ridge;
            for (const double* above = upper_; above < row; above += size_) {
                const double own = above[j];
                for (Index k = j; k < size_; ++k) row[k] -= own * above[k];
            }
            if (!(row[j] > kSmallestPivot)) return false;
            const double inverse = row[j] = 1.0 / std::sqrt(row[j]);
            for (Index k = j + 1; k < size_; ++k) row[k] *= inverse;
        }
        return true;
    }

    Index size_;
    double *scale_, *upper_;
};

}  // namespace popm
