#include "intervals.h"

#include <cmath>

#include "../runtime/dispatch.h"

namespace popm::mixed {
namespace {

// Rows whose cuts and ten terms fill the level 1 cache. A power of two would alias there.
constexpr Index kBatch = 200;

}  // namespace

IntervalFamily::IntervalFamily(Link link, Votes votes)
    : link_(link),
      votes_(std::move(votes)),
      lower_(votes_.weights.size()),
      upper_(lower_),
      by_upper_twice_(lower_) {}

Index IntervalFamily::batch() const { return kBatch; }

void IntervalFamily::along(Index first, Index count, const double* shifts, int order, Lines out) {
    alignas(64) double lower[kBatch], upper[kBatch], terms[kTerms[3]][kBatch];
    for (Index i = 0; i < count; ++i) {
        lower[i] = lower_[first + i] + shifts[i];
        upper[i] = upper_[first + i] + shifts[i];
    }
    active_table().log_mass(link_, {lower, upper, nullptr, count}, order, terms[0], kBatch);
    const double* weights = votes_.weights.data() + first;
    const auto weigh = [&](Term term, double* line) {
        for (Index i = 0; i < count; ++i) line[i] = weights[i] * terms[term][i];
    };
    weigh(kLog, out[kValue]);
    weigh(kS, out[kFirst]);
    if (order >= 2) weigh(kSS, out[kSecond]);
    if (order != 2) weigh(kU, out[partial_line(0, 0)]);
    if (order < 3) return;
    weigh(kSSS, out[kThird]);
    weigh(kSU, out[partial_line(0, 1)]);
    weigh(kSSU, out[partial_line(0, 2)]);
    weigh(kUU, by_upper_twice_.data() + first);
}

void IntervalFamily::place(const Team& team, const Pattern& p, const Predictors<const double>& at) {
    precisions_.resize(at.log_scale ? p.rows : 0);
    run_tasks(team, p.job(3.0), [&](Index task, double*) {
        for (Index i = p.runs[task].first_row; i < p.runs[task].end_row; ++i) {
            const Index source = votes_.sources[i];
            const double precision =
                at.log_scale ? precisions_[i] = std::exp(-at.log_scale[source]) : 1.0;
            const double* thresholds = at.thresholds + source * at.step;
            const double latent = at.latent[source];
            const auto [below, above] = bounds(i);
            // Adding an infinity spares a branch that labels in no order would mispredict.
            constexpr double kEnds[] = {0.0, HUGE_VAL};
            lower_[i] = (thresholds[below] - latent) * precision - kEnds[below - votes_.below[i]];
            upper_[i] = (thresholds[above] - latent) * precision + kEnds[votes_.above[i] - above];
        }
    });
}

void IntervalFamily::pull_back(const Team& team, const Marginal& marginal,
                               const Predictors<double>& out) const {
    const Pattern& p = marginal.pattern();
    const Lines by = marginal.gradient();
    const Index shared = out.step ? 0 : votes_.cuts;
    const auto task = [&](Index number, double*, double* sums) {
        for (Index i = p.runs[number].first_row; i < p.runs[number].end_row; ++i) {
            const Index source = votes_.sources[i];
            const double precision = out.log_scale ? precisions_[i] : 1.0;
            const double by_upper = by[kByPartials][i], by_lower = by[kByShift][i] - by_upper;
            const auto [below, above] = bounds(i);
            double* thresholds = shared ? sums : out.thresholds + source * out.step;
            thresholds[below] += by_lower * precision;
            thresholds[above] += by_upper * precision;
            out.latent[source] -= by[kByShift][i] * precision;
            if (!out.log_scale) continue;
            double stretch = by[kByStretch][i];
            if (std::isfinite(lower_[i])) stretch += lower_[i] * by_lower;
            if (std::isfinite(upper_[i])) stretch += upper_[i] * by_upper;
            out.log_scale[source] -= stretch;
        }
    };
    sum_tasks(team, p.job(4.0), shared, out.thresholds, task);
}

void IntervalFamily::curvature(const Team& team, Marginal& marginal,
                               const Predictors<const double>& change,
                               const Predictors<double>& out) const {
    const Pattern& p = marginal.pattern();
    const Lines at = marginal.terms(), by = marginal.gradient();
    run_tasks(team, p.job(4.0), [&](Index task, double*) {
        for (Index i = p.runs[task].first_row; i < p.runs[task].end_row; ++i) {
            const Index source = votes_.sources[i];
            const auto [below, above] = bounds(i);
            const double* thresholds = change.thresholds + source * change.step;
            double lower = thresholds[below] - change.latent[source];
            double upper = thresholds[above] - change.latent[source];
            if (change.log_scale) {
                const double stretch = change.log_scale[source], shift = marginal.shifts()[i];
                lower *= precisions_[i];
                upper *= precisions_[i];
                if (std::isfinite(lower_[i])) lower -= (lower_[i] + shift) * stretch;
                if (std::isfinite(upper_[i])) upper -= (upper_[i] + shift) * stretch;
            }
            const double both = at[partial_line(0, 1)][i];
            by[kByShift][i] = -at[kSecond][i] * lower - both * (upper - lower);
            by[kByPartials][i] = -both * lower - by_upper_twice_[i] * (upper - lower);
        }
    });
    marginal.let_mode_follow(team);
    pull_back(team, marginal, out);
}

}  // namespace popm::mixed
