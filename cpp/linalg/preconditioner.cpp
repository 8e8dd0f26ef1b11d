#include "preconditioner.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

namespace popm {
namespace {

// The least curvature, per unit of weight. It bounds steps where the loss has gone flat.
constexpr double kFloor = 1e-18;

// The lower factor of strength * (matrix - half' half) + diag(extra). That is positive
// semi-definite but for rounding, on the scale of the matrix's diagonal; as little of that is added
// as will do.
std::vector<double> damped_factor(const Team& team, const Blas& blas, Index order, double strength,
                                  const double* matrix, const Matrix* half, const double* extra,
                                  double floor) {
    std::vector<double> factor(order * order);
    for (const double jitter : {1e-14, 1e-12, 1e-10, 1e-8, 1e-5, 1e-2}) {
        for (Index i = 0; i < order * order; ++i) factor[i] = strength * matrix[i];
        if (half) {
            const Matrix transposed{half->data, order, half->rows, 1, half->row_step, false};
            matrix_product(team, blas, -strength, transposed, *half, 1.0, factor.data(), order);
        }
        for (Index i = 0; i < order; ++i) {
            const Index at = i * (order + 1);
            factor[at] +=
                jitter * strength * (matrix[at] + 1e14 * floor) + (extra ? extra[i] : 0.0);
        }
        if (cholesky(team, blas, factor.data(), order)) return factor;
    }
    throw std::domain_error(
        "the fit met numbers too large to work with; rescale X, or raise alpha");
}

void add_scaled(double scale, const double* from, Index count, double* to) {
    for (Index i = 0; i < count; ++i) to[i] += scale * from[i];
}

}  // namespace

Preconditioner::Preconditioner(const Team& team, const Blas& blas, const HessianBlocks& H)
    : blas_(blas),
      functions_(H.functions),
      size_(H.size),
      coupled_(H.coupled),
      followed_(H.followed),
      parameters_(H.parameters),
      unit_(std::sqrt(H.weight)),
      follow_(H.cross, H.cross + H.followers * H.followed) {
    const double floor = kFloor * H.weight;
    const Values inner =
        damped_factor(team, blas, H.followers, 1, H.inner, nullptr, nullptr, floor);
    own_ = H.mixing ? damped_factor(team, blas, parameters_, 1, H.own, nullptr, nullptr, floor)
                    : inner;
    if (H.mixing) {
        mixing_.assign(H.mixing, H.mixing + parameters_ * functions_);
        rotation_.assign(H.rotation, H.rotation + functions_ * functions_);
    }

    solve_lower(team, blas, inner.data(), H.followers, follow_.data(), followed_);
    const Matrix half{follow_.data(), H.followers, coupled_, followed_, 1, false};
    for (Index j = 0; j < functions_; ++j) {
        if (j == 0 || H.strengths[j] != H.strengths[j - 1]) {
            factors_.push_back(damped_factor(team, blas, coupled_, H.strengths[j], H.gram, &half,
                                             H.penalty, floor));
        }
        factor_of_.push_back(factors_.size() - 1);
    }

    Values column(H.followers);
    for (Index c = 0; c < followed_; ++c) {
        for (Index r = 0; r < H.followers; ++r) column[r] = follow_[r * followed_ + c];
        solve(inner, H.followers, true, column.data());
        for (Index r = 0; r < H.followers; ++r) follow_[r * followed_ + c] = column[r];
    }
    diagonal_.assign(H.diagonal, H.diagonal + functions_ * (size_ - coupled_));
    for (double& value : diagonal_) value = 1.0 / std::sqrt(value + floor);
}

void Preconditioner::solve(const Values& factor, Index order, bool transposed,
                           double* vector) const {
    if (order == 0) return;
    char upper = 'U', form = transposed ? 'N' : 'T', plain = 'N';  // BLAS sees the transpose
    int n = static_cast<int>(order), one = 1;
    blas_.dtrsv(&upper, &form, &plain, &n, const_cast<double*>(factor.data()), &n, vector, &one);
}

void Preconditioner::rotate(double* coef, bool transposed) const {
    if (rotation_.empty()) return;
    Values rotated(functions_ * coupled_);
    for (Index j = 0; j < functions_; ++j) {
        for (Index k = 0; k < functions_; ++k) {
            const double weight = rotation_[transposed ? k * functions_ + j : j * functions_ + k];
            add_scaled(weight, coef + k * size_, coupled_, rotated.data() + j * coupled_);
        }
    }
    for (Index j = 0; j < functions_; ++j) {
        std::copy_n(rotated.data() + j * coupled_, coupled_, coef + j * size_);
    }
}

void Preconditioner::scale_uncoupled(double* coef) const {
    const double* scale = diagonal_.data();
    for (Index j = 0; j < functions_; ++j) {
        for (Index c = coupled_; c < size_; ++c) coef[j * size_ + c] *= *scale++;
    }
}

void Preconditioner::step(const double* u, double scale, const double* origin, double* out) const {
    for (Index i = 0; i < dimension(); ++i) out[i] = scale * unit_ * u[i];
    double* parameters = out + functions_ * size_;
    for (Index j = 0; j < functions_; ++j)
        solve(factors_[factor_of_[j]], coupled_, true, out + j * size_);
    rotate(out, false);
    scale_uncoupled(out);
    solve(own_, parameters_, true, parameters);
    const auto followed = [&](Index follower, Index function) {
        const double* row = follow_.data() + follower * followed_;
        return std::inner_product(row, row + followed_, out + function * size_, 0.0);
    };
    if (mixing_.empty()) {
        for (Index k = 0; k < parameters_; ++k) parameters[k] += followed(k, 0);
    } else {
        for (Index j = 0; j < functions_; ++j) {
            const double shift = followed(0, j);
            for (Index k = 0; k < parameters_; ++k)
                parameters[k] += mixing_[k * functions_ + j] * shift;
        }
    }
    add_scaled(1.0, origin, dimension(), out);
}

void Preconditioner::pull_back(const double* gradient, double scale, double* out) const {
    for (Index i = 0; i < dimension(); ++i) out[i] = scale * unit_ * gradient[i];
    double* parameters = out + functions_ * size_;
    if (mixing_.empty()) {
        for (Index k = 0; k < parameters_; ++k) {
            add_scaled(parameters[k], follow_.data() + k * followed_, followed_, out);
        }
    } else {
        for (Index j = 0; j < functions_; ++j) {
            double shift = 0.0;
            for (Index k = 0; k < parameters_; ++k)
                shift += mixing_[k * functions_ + j] * parameters[k];
            add_scaled(shift, follow_.data(), followed_, out + j * size_);
        }
    }
    solve(own_, parameters_, false, parameters);
    scale_uncoupled(out);
    rotate(out, true);
    for (Index j = 0; j < functions_; ++j)
        solve(factors_[factor_of_[j]], coupled_, false, out + j * size_);
}

}  // namespace popm
