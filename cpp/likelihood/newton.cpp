// Refits of a linear model from near its maximum.
#include <algorithm>
#include <cmath>

#include "../runtime/threads.h"
#include "linear.h"

namespace popm {
namespace {

// A step that moves no cut further than this is the last. What it leaves is ten times less, or far
// less, while a fit that runs off to infinity keeps taking steps of 0.01 and more.
constexpr double kLastStep = 1e-5;
// A gain below this for each unit of weight changes no statistic.
constexpr double kNoGain = 1e-11;
// After a step that gains less than this for each unit of weight, the information has changed by
// a few percent, and is kept for as long as each step cuts the gain by kShrink.
constexpr double kSmallGain = 1e-3, kShrink = 1e-2;
// A smaller pivot, in a matrix of unit diagonal, may be rounding.
constexpr double kSmallestPivot = 1e-12;
// The rounding of a summed log likelihood, for each unit of its size.
constexpr double kRounding = 1e-13;
// A fit that runs off gains e times less with each step, so it shows within some 30.
constexpr int kMostSteps = 100, kMostHalvings = 40, kMostIdleSteps = 2;
// From this many rows one refit is worth sharing, and too slow to be a single task.
constexpr Index kManyRows = 20000;

// Solves with the information, to which a ridge is added where it is not positive definite.
class Factor {
  public:
    Factor(Index size, double* scratch) : size_(size), scale_(scratch), upper_(scratch + size) {}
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

// The total weight, or 0 if a class is empty. `mass` is scratch.
double weight_of_all(const Targets& targets, double* mass) {
    std::fill_n(mass, targets.classes, 0.0);
    for (Index i = 0; i < targets.rows; ++i) {
        if (targets.labels) mass[targets.labels[i]] += targets.weights[i];
        for (Index c = 0; targets.shares && c < targets.classes; ++c) {
            mass[c] +=
                targets.weights[i] * targets.shares[i * targets.row_step + c * targets.col_step];
        }
    }
    double total = 0.0;
    for (Index c = 0; c < targets.classes; ++c) total += mass[c];
    return *std::min_element(mass, mass + targets.classes) > 0 ? total : 0.0;
}

Index newton_scratch(const LinearModel& model) {
    return 2 * model.size() + LinearPass{model, nullptr, 2}.sums() + Factor::scratch(model.size());
}

// Moves `point` to the maximum and returns the value there, or NaN. A small gradient proves
// nothing, as it also vanishes on the way to infinity. But there the steps stay long.
template <class Run>
double maximise(const LinearModel& model, const double* reach, double* point, double* scratch,
                Run run) {
    const Index size = model.size();
    double *step = scratch, *trial = step + size, *sums = trial + size, *gradient = sums + 1;
    Factor factor(size, sums + LinearPass{model, nullptr, 2}.sums());
    const double total = weight_of_all(model.targets, scratch);
    if (total == 0.0) return NAN;
    int order = 2, idle = 0;
    double ridge = 0.0, last_gain = HUGE_VAL, last_length = HUGE_VAL;
    run(LinearPass{model, point, order}, sums);
    for (int round = 0; round < kMostSteps; ++round) {
        const double value = sums[0];
        if (order == 2) ridge = factor.take(gradient + size);
        if (!std::isfinite(value + ridge)) return NAN;
        factor.solve(gradient, step);
        double gain = 0.0, length = 0.0;
        for (Index j = 0; j < size; ++j) {
            gain += step[j] * gradient[j] / 2;
            length = std::max(length, std::abs(step[j]) * reach[j]);
        }
        if (order == 1 && gain > kShrink * last_gain) {
            run(LinearPass{model, point, order = 2}, sums);
            continue;
        }
        if (ridge == 0.0 && length < kLastStep) {
            for (Index j = 0; j < size; ++j) point[j] += step[j];
            return value + gain;
        }
        idle += gain < kNoGain * total && (ridge > 0.0 || length > last_length / 2);
        if (idle > kMostIdleSteps) return NAN;
        order = ridge == 0.0 && gain < kSmallGain * total ? 1 : 2;
        for (int halving = 0;; ++halving) {
            if (halving == kMostHalvings) return NAN;
            for (Index j = 0; j < size; ++j) trial[j] = point[j] + std::ldexp(step[j], -halving);
            run(LinearPass{model, trial, order}, sums);
            if (sums[0] >= value - kRounding * (total - value)) break;
        }
        std::copy_n(trial, size, point);
        last_gain = gain;
        last_length = length;
    }
    return NAN;
}

}  // namespace

void linear_refits(const Team& team, const LinearModel& model, const double* start,
                   const double* reach, const double* weights, Index draws, double* out) {
    const Index size = model.size(), own = newton_scratch(model);
    const auto refit = [&](Index draw, double* scratch, auto run) {
        LinearModel drawn = model;
        drawn.targets.weights = weights + draw * model.X.rows;
        double* result = out + draw * (size + 1);
        std::copy_n(start, size, result + 1);
        *result = maximise(drawn, reach, result + 1, scratch, run);
        if (std::isnan(*result)) std::fill_n(result + 1, size, NAN);
    };
    if (draws == 1 || model.X.rows >= kManyRows) {
        std::vector<double> scratch(own);
        for (Index draw = 0; draw < draws; ++draw) {
            refit(draw, scratch.data(), [&](const LinearPass& pass, double* sums) {
                pass.on_team(team, sums);
                if (team.poll) team.poll();
            });
        }
        return;
    }
    const LinearPass usual{model, start, 2};
    const Job job{draws, 3 * usual.nanoseconds() * draws, own + usual.scratch()};
    run_tasks(team, job, [&](Index draw, double* scratch) {
        refit(draw, scratch,
              [&](const LinearPass& pass, double* sums) { pass.alone(scratch + own, sums); });
    });
}

}  // namespace popm
