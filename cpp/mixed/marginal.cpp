// The value and its exact gradient. With h = a' inverse(H) a, a row adds h dW / 2 to the
// derivative of log det(H) / 2. One more solve then accounts for the movement of the mode.
#include "marginal.h"

#include <cmath>

namespace popm::mixed {
namespace {

// The relative error of the solves with Lambda held, which only precondition.
constexpr double kCurvatureSolve = 1e-3;
constexpr double kRounding = 1e-6;  // in a row's W, beside its loss

}  // namespace

Marginal::Marginal(const Blas& blas, Pattern pattern, Vector slopes, Index partials, double knee)
    : pattern_(std::move(pattern)),
      slopes_(std::move(slopes)),
      partials_(partials),
      factor_(blas, pattern_, knee),
      terms_(partial_line(partials, 0), pattern_.rows),
      gradient_(kByPartials + partials, pattern_.rows),
      shifts_(pattern_.rows),
      mode_(pattern_.size),
      slope_(pattern_.size),
      pull_(pattern_.size),
      node_(pattern_.size) {
    ask_for_huge_pages(terms_[0], terms_[partial_line(partials, 0) - 1] + pattern_.rows);
    ask_for_huge_pages(gradient_[0], gradient_[kByPartials + partials - 1] + pattern_.rows);
}

double Marginal::evaluate(const Team& team, Family& family, const double* lambda, const Rule& rule,
                          double* by_lambda) {
    place(team, lambda, family.precisions());
    const bool warm = dot(mode_.data(), mode_.data(), pattern_.size) != 0.0;
    double loss = find_mode(team, family, rule.slack);
    if (warm && !std::isfinite(loss)) {
        std::fill(mode_.begin(), mode_.end(), 0.0);
        loss = find_mode(team, family, rule.slack);
    }
    const bool floored = factor_.has_low_pivots();
    if (floored) factor_.eliminate(team, Factor::Form::floored);
    method_ = rule.method;
    if (std::isfinite(loss)) loss += factor_.invert(team, method_, true) / 2;
    if (!std::isfinite(loss)) return HUGE_VAL;
    if (rule.count) {
        loss += pattern_.width == 1 ? integrate<1>(team, family, rule)
                                    : integrate<2>(team, family, rule);
    }
    differentiate(team, rule.count > 0);
    if (floored) factor_.eliminate(team, Factor::Form::exact);  // the mode moves by the true H
    factor_.forward(team, pull_);
    factor_.backward(team, pull_, goal_, last_pull_);
    last_pull_.assign(pull_.begin() + pattern_.sparse, pull_.end());
    follow_mode(team, family.precisions(), by_lambda);
    // What is left of the way to the mode changes the determinant to the first order.
    return loss - dot(slope_.data(), pull_.data(), pattern_.size);
}

const Factor& Marginal::posterior(const Team& team) {
    if (factor_.has_low_pivots()) {
        factor_.eliminate(team, Factor::Form::floored);
        factor_.invert(team, method_, false);
    }
    return factor_;
}

bool Marginal::is_concave() const {
    for (Index i = 0; i < pattern_.rows; ++i) {
        if (terms_[kSecond][i] > kRounding * (1 + std::abs(terms_[kValue][i]))) return false;
    }
    return true;
}

// The derivatives at fixed u: by the rows, by each row's a (written over inverse(H) a), and by u.
// If `by_nodes`, quadrature has already put its means in place of the slopes at the mode.
void Marginal::differentiate(const Team& team, bool by_nodes) {
    const double* a = factor_.rows();
    double* by_a = factor_.row_solutions();
    const Lines at = terms(), by = gradient();
    const auto work = [&](const Pattern::Run& run, auto width, auto add) {
        for (Index i = run.first_row; i < run.end_row; ++i) {
            double half_leverage = 0.0;
            for (Index e = i * width; e < (i + 1) * width; ++e) {
                half_leverage += a[e] * by_a[e] / 2;
                by_a[e] = (by_nodes ? moments_[e] : 0.0) - at[kSecond][i] * by_a[e];
            }
            const auto set = [&](double& out, Index line) {
                out = (by_nodes ? out : -at[line][i]) - half_leverage * at[line + 2][i];
            };
            set(by[kByShift][i], kFirst);
            for (Index c = 0; c < partials_; ++c) set(by[kByPartials + c][i], partial_line(c, 0));
            add(i, -by[kByShift][i]);
        }
        return 0.0;
    };
    transposed_product(team, 4.0, pull_, work);
    const Vector& mean = by_nodes ? node_ : mode_;
    for (Index j = 0; j < pattern_.size; ++j) pull_[j] += mean[j];
}

void Marginal::let_mode_follow(const Team& team) {
    const double* by_shift = gradient_[kByShift];
    transposed_product(team, 2.0, pull_, [&](const Pattern::Run& run, auto, auto add) {
        for (Index i = run.first_row; i < run.end_row; ++i) add(i, -by_shift[i]);
        return 0.0;
    });
    factor_.backward(team, pull_, kCurvatureSolve * factor_.forward(team, pull_));
    follow_mode(team, nullptr, nullptr);
}

// Adds what the mode's movement does to the rows' derivatives. Without `by_lambda`, A counts only
// through the shifts that it gives.
void Marginal::follow_mode(const Team& team, const double* precisions, double* by_lambda) {
    const Pattern& p = pattern_;
    const double *a = factor_.rows(), *direct = factor_.row_solutions();
    const Lines at = terms(), by = gradient();
    const auto task = [&](Index number, double*, double* sums) {
        p.with_shape([&](auto width, auto) {
            for (Index i = p.runs[number].first_row; i < p.runs[number].end_row; ++i) {
                const Index first = i * width;
                double moved = 0.0;
                for (Index e = first; e < first + width; ++e) moved += a[e] * pull_[p.index[e]];
                const double by_shift = by[kByShift][i] -= moved * at[kSecond][i];
                for (Index c = 0; c < partials_; ++c) {
                    by[kByPartials + c][i] -= moved * at[partial_line(c, 1)][i];
                }
                double stretch = by_lambda ? 0.0 : by_shift * shifts_[i];
                const double* z = slopes_.data() + first;
                for (Index k = 0; by_lambda && k < width; ++k) {
                    const Index column = p.index[first + k];
                    double by_a = direct[first + k] - by_shift * mode_[column] -
                                  at[kFirst][i] * pull_[column];
                    stretch += a[first + k] * by_a;
                    if (precisions) by_a *= precisions[i];
                    for (Index j = k; j < width; ++j) sums[k * width + j] += z[j] * by_a;
                }
                by[kByStretch][i] = stretch;
            }
        });
    };
    sum_tasks(team, p.job(3.0 * p.width), by_lambda ? p.width * p.width : 0, by_lambda, task);
}

}  // namespace popm::mixed
