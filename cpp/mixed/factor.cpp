#include "factor.h"

#include <algorithm>
#include <cmath>

namespace popm::mixed {
namespace {

// Enough for a condition number of a million. Newton's method goes on from an unfinished solve.
constexpr int kMostGradientSteps = 3000;

// Replaces a pivot below `knee` by a curve that touches it there, and levels off at 4/5 of that.
// Returns the curve's slope.
double floor_pivot(double& pivot, double knee) {
    if (pivot >= knee) return 1.0;
    const double slope = std::pow(std::max(pivot, 0.0) / knee, 4);
    pivot = (slope * pivot + 4 * knee) / 5;
    return slope;
}

}  // namespace

double dot(const double* a, const double* b, Index count) {
    double sums[4] = {};
    Index i = 0;
    for (; i + 4 <= count; i += 4) {
        for (Index k = 0; k < 4; ++k) sums[k] += a[i + k] * b[i + k];
    }
    for (; i < count; ++i) sums[0] += a[i] * b[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

Factor::Factor(const Blas& blas, const Pattern& pattern, double knee)
    : blas_(blas),
      pattern_(pattern),
      knee_(knee),
      values_(pattern.index.size()),
      inverse_(pattern.index.size()),
      weights_(pattern.rows + pattern.sparse),
      diagonal_(pattern.tail_size() + 2),
      variances_(pattern.tail_size()),
      floor_slopes_(pattern.size),
      preconditioned_(pattern.tail_size()) {}

// Adds an element's weight * v v' to its heads' columns, and to the diagonal of S.
// Since terms nest, a head's column starts with the same heads as follow it in the element.
inline void Factor::spread(double weight, Index first, Index tail, Index end, double* diagonal) {
    const Entry *up = pattern_.up.data(), *index = pattern_.index.data();
    double* values = values_.data();
    for (Index a = first; a < tail; ++a) {
        const double scaled = weight * values[a];
        const double* __restrict from = values + a;
        double* __restrict to = values + diagonal_of(first, a);
        for (Index k = 0; k < tail - a; ++k) to[k] += scaled * from[k];
    }
    for (Index b = tail; b < end; ++b) {
        const double scaled = weight * values[b];
        for (Index a = first, at = b; a < tail; ++a) {
            at = up[at];
            values[at] += scaled * values[a];
        }
        diagonal[index[b] - pattern_.sparse] += scaled * values[b];
    }
}

bool Factor::eliminate(const Team& team, Form form) {
    const Pattern& p = pattern_;
    const Index m = p.tail_size();
    inverse_is_current_ = false;
    const bool clip = form == Form::clipped;
    // The last two sums count the pivots that are not positive, and those that are low.
    const auto settle = [&](Index j, double& pivot, double* sums) {
        if (!(pivot >= knee_)) sums[m] += !(pivot > 0.0), ++sums[m + 1];
        floor_slopes_[j] = form == Form::floored ? floor_pivot(pivot, knee_) : 1.0;
    };
    sum_tasks(team, p.job(3.0 * p.width), m + 2, diagonal_.data(),
              [&](Index task, double*, double* diagonal) {
                  const Pattern::Run& run = p.runs[task];
                  for (Index j = run.first_column; j < run.end_column; ++j) {
                      const Pattern::Column& column = p.columns[j];
                      values_[column.diagonal] = 1.0;
                      for (Index e = column.diagonal + 1; e < column.end; ++e) values_[e] = 0.0;
                  }
                  p.with_shape([&](auto width, auto heads) {
                      for (Index i = run.first_row; i < run.end_row; ++i) {
                          if (clip) weights_[i] = std::max(weights_[i], 0.0);
                          const Index first = i * width;
                          spread(weights_[i], first, first + heads, first + width, diagonal);
                      }
                  });
                  for (Index j = run.first_column; j < run.end_column; ++j) {
                      const Pattern::Column& column = p.columns[j];
                      settle(j, values_[column.diagonal], diagonal);
                      const double pivot = values_[column.diagonal], inverse = 1.0 / pivot;
                      for (Index e = column.diagonal + 1; e < column.end; ++e)
                          values_[e] *= inverse;
                      weights_[p.rows + j] = -pivot;
                      spread(-pivot, column.diagonal + 1, column.tail, column.end, diagonal);
                  }
              });
    for (Index c = 0; c < m; ++c) settle(p.sparse + c, diagonal_[c] += 1.0, diagonal_.data());
    low_pivots_ = diagonal_[m + 1] > 0.0;
    return diagonal_[m] == 0.0;
}

// The last inverse, scaled to today's diagonal. Before there is one, the diagonal alone.
void Factor::precondition(const Team& team, const double* x, double* out) {
    const Index m = pattern_.tail_size();
    if (!has_inverse_) {
        for (Index c = 0; c < m; ++c) out[c] = x[c] / diagonal_[c];
        return;
    }
    Vector scales(m), scaled(m);
    for (Index c = 0; c < m; ++c) {
        scales[c] = std::sqrt(inverted_diagonal_[c] / diagonal_[c]);
        scaled[c] = scales[c] * x[c];
    }
    dense_->solve(team, scaled.data(), out);
    for (Index c = 0; c < m; ++c) out[c] *= scales[c];
}

void Factor::schur_product(const Team& team, const Vector& x, Vector& out) {
    const Pattern& p = pattern_;
    const Index m = p.tail_size(), sparse = p.sparse, tasks = p.tasks_for(p.users.size());
    const Entry* index = p.index.data();
    const double* values = values_.data();
    // Each entry of x lies beside its sum, so that one cache line serves both.
    const auto task = [&](Index number, double* pairs, double* sums) {
        for (Index c = 0; c < m; ++c) pairs[2 * c] = x[c], pairs[2 * c + 1] = 0.0;
        p.each_coupling(number, tasks, [&](Index, const Pattern::Coupling& c) {
            const double weight = weights_[c.element];
            double along = 0.0;
            for (Index e = c.tail; e < c.end; ++e) {
                along += values[e] * pairs[2 * (index[e] - sparse)];
            }
            for (Index e = c.tail; e < c.end; ++e) {
                double* pair = pairs + 2 * (index[e] - sparse);
                pair[1] += weight * values[e] * (along - values[e] * pair[0]);
            }
        });
        for (Index c = 0; c < m; ++c) sums[c] = pairs[2 * c + 1];
    };
    sum_tasks(team, {tasks, 3.0 * p.users.size(), 2 * m}, m, out.data(), task);
    for (Index c = 0; c < m; ++c) out[c] += diagonal_[c] * x[c];
}

void Factor::solve_tail(const Team& team, double* x, double tolerance, const Vector& guess) {
    const Index m = pattern_.tail_size();
    Vector& z = preconditioned_;
    double norm = dot(x, z.data(), m);
    if (inverse_is_current_ || norm <= tolerance * tolerance) {
        std::copy(z.begin(), z.end(), x);
        return;
    }
    Vector residual(x, x + m), product(m);
    std::fill_n(x, m, 0.0);
    if (!guess.empty()) {
        // The best multiple of the guess, so that a stale one does no harm.
        schur_product(team, guess, product);
        const double curvature = dot(guess.data(), product.data(), m);
        const double length = dot(guess.data(), residual.data(), m) / curvature;
        for (Index c = 0; curvature > 0.0 && std::isfinite(length) && c < m; ++c) {
            x[c] = length * guess[c];
            residual[c] -= length * product[c];
        }
        precondition(team, residual.data(), z.data());
        norm = dot(residual.data(), z.data(), m);
    }
    Vector direction = z;
    for (int step = 0; step < kMostGradientSteps && norm > tolerance * tolerance; ++step) {
        schur_product(team, direction, product);
        const double curvature = dot(direction.data(), product.data(), m);
        if (!(curvature > 0.0)) {  // x so far still leads downhill
            for (Index c = 0; step == 0 && c < m; ++c) x[c] += z[c];
            return;
        }
        const double length = norm / curvature, before = norm;
        for (Index c = 0; c < m; ++c) {
            x[c] += length * direction[c];
            residual[c] -= length * product[c];
        }
        precondition(team, residual.data(), z.data());
        norm = dot(residual.data(), z.data(), m);
        for (Index c = 0; c < m; ++c) direction[c] = z[c] + norm / before * direction[c];
        if (team.poll && m > 2048) team.poll();
    }
}

double Factor::forward(const Team& team, Vector& x) {
    const Pattern& p = pattern_;
    const Index m = p.tail_size(), sparse = p.sparse;
    Vector total(m + 1);
    sum_tasks(team, p.job(0.7 * p.width), m + 1, total.data(),
              [&](Index task, double*, double* sums) {
                  for (Index j = p.runs[task].first_column; j < p.runs[task].end_column; ++j) {
                      const auto [diagonal, tail, end] = p.columns[j];
                      const double own = x[j];
                      for (Index e = diagonal + 1; e < tail; ++e) x[p.index[e]] -= values_[e] * own;
                      for (Index e = tail; e < end; ++e)
                          sums[p.index[e] - sparse] -= values_[e] * own;
                      x[j] = own / values_[diagonal];
                      sums[m] += own * x[j];
                  }
              });
    double* tail = x.data() + sparse;
    for (Index c = 0; c < m; ++c) tail[c] += total[c];
    precondition(team, tail, preconditioned_.data());
    return std::sqrt(total[m] + std::abs(dot(tail, preconditioned_.data(), m)));
}

void Factor::backward(const Team& team, Vector& x, double tolerance, const Vector& guess) {
    const Pattern& p = pattern_;
    solve_tail(team, x.data() + p.sparse, tolerance, guess);
    run_tasks(team, p.job(0.7 * p.width), [&](Index task, double*) {
        for (Index j = p.runs[task].end_column - 1; j >= p.runs[task].first_column; --j) {
            double sum = 0.0;
            for (Index e = p.columns[j].diagonal + 1; e < p.columns[j].end; ++e) {
                sum += values_[e] * x[p.index[e]];
            }
            x[j] -= sum;
        }
    });
}

// Sets an element's entries of `inverse_` to inverse(H) v, from its heads' columns and from S.
inline void Factor::gather(Index first, Index tail, Index end) {
    const Entry *up = pattern_.up.data(), *index = pattern_.index.data();
    const double* values = values_.data();
    const bool is_coupled = inverted_ && end - tail > 1;
    double* y = inverse_.data();
    for (Index a = tail - 1; a >= first; --a) {
        const double* __restrict column = y + diagonal_of(first, a), * __restrict from = values + a;
        double* __restrict to = y + a;
        double sum = column[0] * from[0];
        for (Index k = 1; k < tail - a; ++k) {
            sum += column[k] * from[k];
            to[k] += column[k] * from[0];
        }
        to[0] = sum;
    }
    for (Index b = tail; b < end; ++b) {
        const double own = values[b];
        double sum = variances_[index[b] - pattern_.sparse] * own + (is_coupled ? y[b] : 0.0);
        for (Index a = first, at = b; a < tail; ++a) {
            at = up[at];
            sum += y[at] * values[a];
            y[a] += y[at] * own;
        }
        y[b] = sum;
    }
}

SchurInverse* Factor::choose(const Method& method) {
    if (method.kind == Method::diagonal || pattern_.tail_size() == 0) return nullptr;
    if (method.kind == Method::dense) {
        if (!dense_) dense_ = std::make_unique<DenseBlocks>(blas_, pattern_.components);
        return dense_.get();
    }
    if (!iterative_) iterative_ = std::make_unique<IterativeBlock>(pattern_);
    iterative_->use(method.probes);
    return iterative_.get();
}

double Factor::invert(const Team& team, const Method& method, bool as_slopes) {
    const Pattern& p = pattern_;
    double log_det = 0.0;
    inverted_ = nullptr;
    if (SchurInverse* block = choose(method)) {
        const bool is_dense = method.kind == Method::dense;
        if (is_dense) has_inverse_ = false;  // until the work is done, which may be interrupted
        const Schur S{p, values_.data(), weights_.data(), diagonal_.data()};
        log_det = block->invert(team, S, variances_.data(), inverse_.data());
        if (std::isnan(log_det)) return log_det;
        inverted_ = block;
        if (is_dense) has_inverse_ = inverse_is_current_ = true, inverted_diagonal_ = diagonal_;
    }
    for (Index c = 0; c < p.tail_size(); ++c) {
        if (!inverted_) variances_[c] = 1.0 / diagonal_[c], log_det += std::log(diagonal_[c]);
        if (as_slopes) variances_[c] *= floor_slopes_[p.sparse + c];
    }
    double sparse_part = 0.0;
    sum_tasks(team, p.job(10.0 * p.width), 1, &sparse_part, [&](Index task, double*, double* sum) {
        const Pattern::Run& run = p.runs[task];
        for (Index j = run.end_column - 1; j >= run.first_column; --j) {  // Takahashi's recurrence
            const auto [diagonal, tail, end] = p.columns[j];
            gather(diagonal + 1, tail, end);
            double variance = 1.0 / values_[diagonal];
            for (Index e = diagonal + 1; e < end; ++e) {
                variance += values_[e] * inverse_[e];
                inverse_[e] = -inverse_[e];
            }
            inverse_[diagonal] = as_slopes ? variance * floor_slopes_[j] : variance;
            *sum += std::log(values_[diagonal]);
        }
        p.with_shape([&](auto width, auto heads) {
            for (Index i = run.first_row; i < run.end_row; ++i) {
                gather(i * width, i * width + heads, (i + 1) * width);
            }
        });
    });
    return log_det + sparse_part;
}

double Factor::covariance(Index i, Index j) const {
    const Pattern& p = pattern_;
    if (j >= p.sparse) {
        if (inverted_) return inverted_->covariance(i - p.sparse, j - p.sparse);
        return i == j ? variances_[i - p.sparse] : 0.0;
    }
    const Entry *first = p.index.data(), *end = first + p.columns[j].end;
    const Entry* found = std::lower_bound(first + p.columns[j].diagonal, end, i);
    return found < end && *found == i ? inverse_[found - first] : 0.0;
}

}  // namespace popm::mixed
