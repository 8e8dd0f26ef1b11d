// The mode of the random effects, by Newton's method.
#include <cmath>
#include <limits>

#include "marginal.h"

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

// Sets A.
void Marginal::place(const Team& team, const double* lambda, const double* precisions) {
    double* a = factor_.rows();
    run_tasks(team, pattern_.job(1.0 * pattern_.width), [&](Index task, double*) {
        pattern_.with_shape([&](auto width, auto) {
            for (Index i = pattern_.runs[task].first_row; i < pattern_.runs[task].end_row; ++i) {
                const double* z = slopes_.data() + i * width;
                double* __restrict out = a + i * width;
                for (Index j = 0; j < width; ++j) {
                    const double slope = precisions ? z[j] * precisions[i] : z[j];
                    for (Index k = 0; k < j; ++k) out[k] += slope * lambda[j * width + k];
                    out[j] = slope * lambda[j * width + j];
                }
            }
        });
    });
}

// Returns f at `mode_`, and sets its slope and W. Only if `keep` does it set all the rows' terms.
double Marginal::joint_loss(const Team& team, Family& family, bool keep) {
    const double* a = factor_.rows();
    double* curvatures = factor_.weights();
    const Lines at = terms();
    const auto work = [&](const Pattern::Run& run, auto width, auto add) {
        double loss = 0.0;
        for (Index first = run.first_row; first < run.end_row; first += family.batch()) {
            const Index end = std::min(first + family.batch(), run.end_row);
            for (Index i = first; i < end; ++i) {
                double shift = 0.0;
                for (Index e = i * width; e < (i + 1) * width; ++e) {
                    shift -= a[e] * mode_[pattern_.index[e]];
                }
                shifts_[i] = shift;
            }
            family.along(first, end - first, &shifts_[first], keep ? 3 : 2, at.from(first));
            double part = 0.0;
            for (Index i = first; i < end; ++i) {
                part += at[kValue][i];
                curvatures[i] = -at[kSecond][i];
                add(i, at[kFirst][i]);
            }
            loss -= part;
        }
        return loss;
    };
    const double loss = transposed_product(team, 15.0, slope_, work);
    for (Index j = 0; j < pattern_.size; ++j) slope_[j] += mode_[j];
    return loss + dot(mode_.data(), mode_.data(), pattern_.size) / 2;
}

// Returns f at the mode, with H eliminated there, or infinity if no mode was found.
double Marginal::find_mode(const Team& team, Family& family, double slack) {
    bool kept = false;
    double loss = joint_loss(team, family, kept), before = kInfinity;
    Vector& step = pull_;
    for (int count = 0; count < kMostSteps && std::isfinite(loss); ++count) {
        // The cauchit's W can be negative. Without those rows' part, a step still leads downhill.
        const bool convex = factor_.eliminate(team, Factor::Form::exact);
        if (!convex) factor_.eliminate(team, Factor::Form::clipped);
        step = slope_;
        const double distance = factor_.forward(team, step);
        if (count == 0) {
            goal_ = std::max(slack, std::clamp(kGain * distance * distance, kNearest, kFarthest));
        }
        if (distance <= goal_ || (distance < kRoundingZone && distance > before / 2)) {
            if (!kept) joint_loss(team, family, true);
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
            loss = joint_loss(team, family, kept);
            if (loss <= ceiling - 0.1 * length * fall) break;
            if (halvings == kMostHalvings) return kInfinity;
        }
        if (team.poll && pattern_.rows > 100'000) team.poll();
    }
    return kInfinity;
}

}  // namespace popm::mixed
