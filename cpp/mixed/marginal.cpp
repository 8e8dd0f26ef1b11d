// The value and its exact gradient. With h = a' inverse(H) a, a row adds h dW / 2 to the
// derivative of log det(H) / 2. One more solve then accounts for the movement of the mode.
#include <cmath>
#include <limits>

#include "passes.h"

namespace popm::mixed {
namespace {

// The relative error of the curvature's solves, which only precondition.
constexpr double kCurvatureSolve = 1e-3;
constexpr double kRounding = 1e-6;  // in the W of one vote

}  // namespace

Marginal::Marginal(const Blas& blas, Link link, Pattern pattern, Votes votes, double knee)
    : link_(link),
      pattern_(std::move(pattern)),
      votes_(std::move(votes)),
      factor_(blas, pattern_, knee),
      rows_(pattern_.rows),
      mode_(pattern_.size),
      slope_(pattern_.size),
      pull_(pattern_.size),
      node_(pattern_.size) {}

double Marginal::evaluate(const Team& team, const Predictors<const double>& at, const Rule& rule,
                          const Predictors<double>& out) {
    place(team, at);
    const bool warm = dot(mode_.data(), mode_.data(), pattern_.size) != 0.0;
    double loss = find_mode(team);
    if (warm && !std::isfinite(loss)) {
        std::fill(mode_.begin(), mode_.end(), 0.0);
        loss = find_mode(team);
    }
    const bool floored = factor_.has_low_pivots();
    if (floored) factor_.eliminate(team, Factor::Form::floored);
    if (std::isfinite(loss)) loss += factor_.invert(team, rule.rough, true) / 2;
    if (!std::isfinite(loss)) return std::numeric_limits<double>::infinity();
    if (rule.count > 1) loss += integrate(team, rule);
    differentiate(team, rule.count > 1 ? node_ : mode_);
    if (floored) factor_.eliminate(team, Factor::Form::exact);  // the mode moves by the true H
    follow_mode(team, true, out);
    // What is left of the way to the mode changes the determinant to the first order.
    return loss - dot(slope_.data(), pull_.data(), pattern_.size);
}

const Factor& Marginal::posterior(const Team& team) {
    if (factor_.has_low_pivots()) {
        factor_.eliminate(team, Factor::Form::floored);
        factor_.invert(team, false, false);
    }
    return factor_;
}

bool Marginal::is_concave() const {
    for (Index i = 0; i < pattern_.rows; ++i) {
        if (rows_[i].ss > kRounding * votes_.weights[i]) return false;
    }
    return true;
}

// The derivatives at fixed u: by the cuts, by each row's a (written over inverse(H) a), and by u.
void Marginal::differentiate(const Team& team, const Vector& mean) {
    const double* a = factor_.rows();
    double* by_a = factor_.row_solutions();
    const auto work = [&](const Pattern::Run& run, double*, auto width, auto add) {
        for (Index i = run.first_row; i < run.end_row; ++i) {
            Row& row = rows_[i];
            double half_leverage = 0.0;
            for (Index e = i * width; e < (i + 1) * width; ++e) {
                half_leverage += a[e] * by_a[e] / 2;
                by_a[e] = row.moment - row.ss * by_a[e];
            }
            row.by_shift -= half_leverage * row.sss;
            row.by_upper -= half_leverage * row.ssu;
            add(i, -row.by_shift);
        }
        return 0.0;
    };
    transposed_product(team, 4.0, pull_, work);
    for (Index j = 0; j < pattern_.size; ++j) pull_[j] += mean[j];
}

void Marginal::curvature(const Team& team, const Predictors<const double>& change,
                         const Predictors<double>& out) {
    const auto work = [&](const Pattern::Run& run, double*, auto width, auto add) {
        for (Index i = run.first_row; i < run.end_row; ++i) {
            Row& row = rows_[i];
            const Index source = votes_.sources[i];
            const auto [below, above] = votes_.bounds(i);
            const double* thresholds = change.thresholds + source * change.step;
            double lower = (thresholds[below] - change.latent[source]) * row.precision;
            double upper = (thresholds[above] - change.latent[source]) * row.precision;
            if (change.log_scale) {
                const double stretch = change.log_scale[source];
                double shift = 0.0;
                for (Index e = i * width; e < (i + 1) * width; ++e) {
                    shift += factor_.rows()[e] * mode_[pattern_.index[e]];
                }
                if (std::isfinite(row.lower)) lower -= (row.lower - shift) * stretch;
                if (std::isfinite(row.upper)) upper -= (row.upper - shift) * stretch;
            }
            row.by_shift = -row.ss * lower - row.su * (upper - lower);
            row.by_upper = -row.su * lower - row.uu * (upper - lower);
            add(i, -row.by_shift);
        }
        return 0.0;
    };
    transposed_product(team, 5.0, pull_, work);
    follow_mode(team, false, out);
}

// Adds what the mode's movement does to the rows' derivatives, and hands them back to the
// predictors. Unless `whole`, A counts only through the shift A u that it gives the cuts.
void Marginal::follow_mode(const Team& team, bool whole, const Predictors<double>& out) {
    const double size = factor_.forward(team, pull_);
    factor_.backward(team, pull_, whole ? goal_ : kCurvatureSolve * size);
    const Pattern& p = pattern_;
    const Index cuts = votes_.classes - 1, square = p.width * p.width;
    const double *a = factor_.rows(), *direct = factor_.row_solutions();
    Vector total(square + cuts);
    const auto task = [&](Index number, double*, double* sums) {
        p.with_shape([&](auto width, auto) {
            for (Index i = p.runs[number].first_row; i < p.runs[number].end_row; ++i) {
                const Row& row = rows_[i];
                const Index source = votes_.sources[i], first = i * width;
                double moved = 0.0, stretch = 0.0;
                for (Index e = first; e < first + width; ++e) moved += a[e] * pull_[p.index[e]];
                const double by_shift = row.by_shift - moved * row.ss;
                const double by_upper = row.by_upper - moved * row.su;
                const double by_lower = by_shift - by_upper;
                const auto [below, above] = votes_.bounds(i);
                double* thresholds = out.step ? out.thresholds + source * out.step : sums + square;
                thresholds[below] += by_lower * row.precision;
                thresholds[above] += by_upper * row.precision;
                out.latent[source] -= by_shift * row.precision;
                const double* z = votes_.slopes.data() + first;
                for (Index k = 0; k < width; ++k) {
                    const Index column = p.index[first + k];
                    double by_a = -by_shift * mode_[column];
                    if (whole) by_a += direct[first + k] - row.s * pull_[column];
                    stretch += a[first + k] * by_a;
                    by_a *= row.precision;
                    for (Index j = k; j < width; ++j) sums[j * width + k] += z[j] * by_a;
                }
                if (!out.log_scale) continue;
                if (std::isfinite(row.lower)) stretch += row.lower * by_lower;
                if (std::isfinite(row.upper)) stretch += row.upper * by_upper;
                out.log_scale[source] -= stretch;
            }
        });
    };
    sum_tasks(team, p.job(8.0), square + cuts, total.data(), task);
    std::copy_n(total.begin(), square, out.lambda);
    if (!out.step) std::copy_n(total.begin() + square, cuts, out.thresholds);
}

}  // namespace popm::mixed
