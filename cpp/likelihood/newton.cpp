#include "newton.h"

#include "../linalg/small_factor.h"
#include "../runtime/threads.h"
#include "ordered_step.h"

namespace popm {
namespace {

// A step that moves no cut further than this is the last. What it leaves is ten times less, or far
// less, while a fit that runs off to infinity keeps taking steps of 0.01 and more.
constexpr double kLastStep = 1e-5;
// A gain below this share of the first value changes no statistic.
constexpr double kNoGain = 1e-11;
// After a step that gains less than this share of it, the information has changed by a few
// percent, and is kept for as long as each step cuts the gain by kShrink.
constexpr double kSmallGain = 1e-3, kShrink = 1e-2;
// The rounding of a summed log likelihood, for each unit of its size.
constexpr double kRounding = 2e-13;
// A fit that runs off gains e times less with each step, so it shows within some 30.
constexpr int kMostHalvings = 40, kMostIdleSteps = 2;
// From this many rows one refit is worth sharing, and too slow to be a single task.
constexpr Index kManyRows = 20000;

// `mass` is scratch.
bool has_empty_class(const Targets& targets, double* mass) {
    std::fill_n(mass, targets.classes, 0.0);
    for (Index i = 0; i < targets.rows; ++i) {
        if (targets.labels) mass[targets.labels[i]] += targets.weights[i];
        for (Index c = 0; targets.shares && c < targets.classes; ++c) {
            mass[c] +=
                targets.weights[i] * targets.shares[i * targets.row_step + c * targets.col_step];
        }
    }
    return *std::min_element(mass, mass + targets.classes) <= 0;
}

Index newton_scratch(const LinearModel& model) {
    const Index size = model.size();
    return 2 * size + LinearPass{model, nullptr, 2}.sums() + SmallFactor::scratch(size) +
           ordered_step_scratch(size);
}

// A small gradient proves nothing, as it also vanishes on the way to infinity. But there the steps
// stay long. `run` makes a pass.
template <class Run>
NewtonResult maximise(const LinearModel& model, const NewtonSettings& settings, double* point,
                      double* scratch, Run run) {
    const Index size = model.size();
    double *step = scratch, *trial = step + size, *sums = trial + size;
    double *gradient = sums + 1, *information = gradient + size;
    double* rest = sums + LinearPass{model, nullptr, 2}.sums();
    SmallFactor factor(size, rest);
    rest += SmallFactor::scratch(size);
    const auto evaluate = [&](const double* at, int order) {
        run(LinearPass{model, at, order}, sums);
        if (settings.information) std::copy_n(information, size * size, settings.information);
        for (Index j = 1; settings.penalty && j < model.first_size(); ++j) {
            const double ridge = settings.penalty[j - 1];
            sums[0] -= ridge * at[j] * at[j] / 2;
            gradient[j] -= ridge * at[j];
            information[j * (size + 1)] += ridge;
        }
        if (settings.slopes) std::copy_n(gradient, size, settings.slopes);
    };
    Widths widths{model.nominal, model.first_size(), model.steps_size(), size};
    widths.nominal.rows /= settings.copies;
    const Solve solve = [&](const double* in, double* out) { factor.solve(in, out); };
    int order = 2, idle = 0, steps = 0;
    double ridge = 0.0, last_gain = HUGE_VAL, last_length = HUGE_VAL;
    evaluate(point, order);
    const double unit = std::abs(sums[0]);
    for (;;) {
        const double value = sums[0];
        if (order == 2) ridge = factor.take(information);
        if (!std::isfinite(value + ridge)) return {NAN, steps, false};
        if (steps == settings.most_steps || last_gain < settings.enough) {
            return {value, steps, ridge == 0.0 && !settings.reach};
        }
        factor.solve(gradient, step);
        if (model.structure == Structure::cumulative &&
            !order_step(widths, solve, point, step, rest)) {
            return {NAN, steps, false};
        }
        double gain = 0.0, length = 0.0;
        for (Index j = 0; j < size; ++j) {
            gain += step[j] * gradient[j] / 2;
            if (settings.reach) length = std::max(length, std::abs(step[j]) * settings.reach[j]);
        }
        if (order == 1 && gain > kShrink * last_gain) {
            evaluate(point, order = 2);
            continue;
        }
        const bool is_last = settings.reach
                                 ? ridge == 0.0 && length < kLastStep && gain < kSmallGain * unit
                                 : gain < settings.enough && !settings.information;
        if (is_last) {
            for (Index j = 0; j < size; ++j) point[j] += step[j];
            return {value + gain, steps + 1, ridge == 0.0};
        }
        idle += gain < kNoGain * unit && (ridge > 0.0 || length > last_length / 2);
        if (idle > kMostIdleSteps) return {value, steps, false};
        order = ridge == 0.0 && gain < kSmallGain * unit && !settings.information ? 1 : 2;
        for (int halving = 0;; ++halving) {
            if (halving == kMostHalvings) return {value, steps, false};
            for (Index j = 0; j < size; ++j) trial[j] = point[j] + std::ldexp(step[j], -halving);
            evaluate(trial, order);
            if (sums[0] >= value - kRounding * unit) break;
        }
        std::copy_n(trial, size, point);
        ++steps, last_gain = gain, last_length = length;
    }
}

}  // namespace

NewtonResult newton(const Team& team, const LinearModel& model, const NewtonSettings& settings,
                    double* point) {
    std::vector<double> scratch(newton_scratch(model));
    return maximise(model, settings, point, scratch.data(), [&](const auto& pass, double* sums) {
        pass.on_team(team, sums);
        if (team.poll && model.X.rows >= kManyRows) team.poll();
    });
}

void linear_refits(const Team& team, const LinearModel& model, const NewtonSettings& settings,
                   const double* start, const double* weights, Index draws, double* out) {
    const Index size = model.size(), own = newton_scratch(model);
    const auto refit = [&](Index draw, auto solve) {
        LinearModel drawn = model;
        drawn.targets.weights = weights + draw * model.X.rows;
        double *value = out + draw * (size + 1), *point = value + 1;
        const bool lacks_class = settings.reach && has_empty_class(drawn.targets, value);
        std::copy_n(start, size, point);
        const NewtonResult result = lacks_class ? NewtonResult{NAN, 0, false} : solve(drawn, point);
        *value = result.value;
        if (!result.is_finite) std::fill_n(point, size, NAN);
    };
    if (draws == 1 || model.X.rows >= kManyRows) {
        for (Index draw = 0; draw < draws; ++draw) {
            refit(draw, [&](const LinearModel& drawn, double* point) {
                return newton(team, drawn, settings, point);
            });
        }
        return;
    }
    const LinearPass usual{model, start, 2};
    const Job job{draws, 3 * usual.nanoseconds() * draws, own + usual.scratch()};
    run_tasks(team, job, [&](Index draw, double* scratch) {
        refit(draw, [&](const LinearModel& drawn, double* point) {
            return maximise(drawn, settings, point, scratch, [&](const auto& pass, double* sums) {
                pass.alone(scratch + own, sums);
            });
        });
    });
}

}  // namespace popm
