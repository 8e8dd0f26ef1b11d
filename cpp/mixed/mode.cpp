// The mode of the random effects, by Newton's method.
#include <cmath>
#include <limits>

#include "passes.h"

namespace popm::mixed {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The search ends within this part of the square of its first distance from the mode, so that the
// error shrinks with the outer solver's steps. Distances are in conditional standard deviations.
constexpr double kGain = 1e-4, kNearest = 1e-10, kFarthest = 1e-4;
// From here Newton's method converges quadratically, and a step that gains little has met rounding.
constexpr double kRoundingZone = 1e-6;
// A step leaves at least this part of the distance's square. If that is above the goal, another
// will follow, and the rows' derivatives are not needed yet.
constexpr double kLastStep = 1e-3;
// In the cloglog's thin tail, a step moves the cuts by about 1, and exp overflows at 709.
constexpr int kMostSteps = 200, kMostHalvings = 50;

}  // namespace

// Sets the rows' cuts and A.
void Marginal::place(const Team& team, const Predictors<const double>& at) {
    double* a = factor_.rows();
    run_tasks(team, pattern_.job(5.0), [&](Index task, double*) {
        pattern_.with_shape([&](auto width, auto) {
            for (Index i = pattern_.runs[task].first_row; i < pattern_.runs[task].end_row; ++i) {
                const Index source = votes_.sources[i], label = votes_.labels[i];
                const double precision = at.log_scale ? std::exp(-at.log_scale[source]) : 1.0;
                const double* thresholds = at.thresholds + source * at.step;
                const double latent = at.latent[source];
                const auto [below, above] = votes_.bounds(i);
                // Adding an infinity spares a branch that labels in no order would mispredict.
                constexpr double kEnds[] = {0.0, kInfinity};
                rows_[i].lower = (thresholds[below] - latent) * precision - kEnds[label == 0];
                rows_[i].upper = (thresholds[above] - latent) * precision + kEnds[label > above];
                rows_[i].precision = precision;
                const double* z = votes_.slopes.data() + i * width;
                for (Index k = 0; k < width; ++k) {
                    double sum = 0.0;
                    for (Index j = k; j < width; ++j) sum += z[j] * at.lambda[j * width + k];
                    a[i * width + k] = sum * precision;
                }
            }
        });
    });
}

// Returns f at `mode_`, and sets its slope and W. Only if `keep` does it set the rows' derivatives.
double Marginal::joint_loss(const Team& team, bool keep) {
    double* curvatures = factor_.weights();
    const double* weights = votes_.weights.data();
    const auto work = [&](const Pattern::Run& run, double* scratch, auto, auto add) {
        double loss = 0.0;
        each_mass(run, keep ? 3 : 2, scratch, [&](Index first, Index count, const double* terms) {
            const auto term = [=](Term which, Index i) {
                return weights[i] * terms[which * kBlock + i - first];
            };
            double part = 0.0;
            for (Index i = first; i < first + count; ++i) {
                part += term(kLog, i);
                curvatures[i] = -term(kSS, i);
                add(i, term(kS, i));
            }
            loss -= part;
            for (Index i = first; keep && i < first + count; ++i) {
                Row& row = rows_[i];
                row.log = term(kLog, i), row.s = term(kS, i), row.u = term(kU, i);
                row.ss = term(kSS, i), row.su = term(kSU, i), row.uu = term(kUU, i);
                row.sss = term(kSSS, i), row.ssu = term(kSSU, i);
                row.by_shift = -row.s, row.by_upper = -row.u, row.moment = 0.0;
            }
        });
        return loss;
    };
    const double loss = transposed_product(team, 15.0, slope_, work);
    for (Index j = 0; j < pattern_.size; ++j) slope_[j] += mode_[j];
    return loss + dot(mode_.data(), mode_.data(), pattern_.size) / 2;
}

// Returns f at the mode, with H eliminated there, or infinity if no mode was found.
double Marginal::find_mode(const Team& team) {
    bool kept = false;
    double loss = joint_loss(team, kept), before = kInfinity;
    Vector& step = pull_;
    for (int count = 0; count < kMostSteps && std::isfinite(loss); ++count) {
        // The cauchit's W can be negative. Without those rows' part, a step still leads downhill.
        const bool convex = factor_.eliminate(team, Factor::Form::exact);
        if (!convex) factor_.eliminate(team, Factor::Form::clipped);
        step = slope_;
        const double distance = factor_.forward(team, step);
        if (count == 0) goal_ = std::clamp(kGain * distance * distance, kNearest, kFarthest);
        if (distance <= goal_ || (distance < kRoundingZone && distance > before / 2)) {
            if (!kept) joint_loss(team, true);
            return convex ? loss : kInfinity;
        }
        before = distance;
        // A step is solved no more closely than Newton's own error, which is about quadratic.
        factor_.backward(team, step,
                         std::max(goal_ / 3, distance * std::min(0.03, 0.003 * distance)));
        kept = kLastStep * distance * distance < goal_;
        node_ = mode_;
        const double fall = dot(step.data(), slope_.data(), pattern_.size);
        const double ceiling = loss + 1e-12 * std::abs(loss);
        double length = 1.0;
        for (int halvings = 0;; ++halvings, length /= 2) {
            for (Index j = 0; j < pattern_.size; ++j) mode_[j] = node_[j] - length * step[j];
            loss = joint_loss(team, kept);
            if (loss <= ceiling - 0.1 * length * fall) break;
            if (halvings == kMostHalvings) return kInfinity;
        }
        if (team.poll && pattern_.rows > 100'000) team.poll();
    }
    return kInfinity;
}

}  // namespace popm::mixed
