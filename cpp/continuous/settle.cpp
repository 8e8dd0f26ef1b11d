#include "settle.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "../runtime/dispatch.h"
#include "tridiagonal.h"

namespace popm {
namespace {

constexpr Index kBlock = 256;
constexpr int kMostSteps = 300;
// Levenberg's damping, as a mass on each threshold. A row's own is about 0.2, unless it lies far
// from its class. The least keeps a threshold in a wide gap between the scores from running off.
constexpr double kLeastDamping = 1e-12, kFirstDamping = 1e-4;
// The last step is taken on trust, and leaves an error of about its own squared length.
constexpr double kLastStep = 1e-7;
// A mass that holds a threshold still.
constexpr double kHeld = 1e100;

// Fills the terms, and each row's `ties` between its two cuts. Returns the loss.
double visit_rows(const Team& team, const RankedRows& rows, const double* thresholds, double* terms,
                  double* ties) {
    const Targets& targets = rows.targets;
    const Index n = targets.rows, last = targets.classes - 1;
    const KernelTable& table = active_table();
    const Runs runs(n, kBlock, 64);
    double loss = 0.0;
    sum_tasks(team, {runs.count, 25.0 * n}, 1, &loss, [&](Index run, double*, double* sum) {
        double lower[kBlock], upper[kBlock], width[kBlock], at[kTerms[2]][kBlock];
        for (Index first = runs.begin(run); first < runs.end(run); first += kBlock) {
            const Index count = std::min(kBlock, runs.end(run) - first);
            for (Index i = 0; i < count; ++i) {
                const Index rank = targets.labels[first + i];
                const double below = rank > 0 ? thresholds[rank - 1] : -HUGE_VAL;
                const double above = rank < last ? thresholds[rank] : HUGE_VAL;
                lower[i] = below - rows.latent[first + i];
                upper[i] = above - rows.latent[first + i];
                width[i] = above - below;
            }
            table.log_mass(rows.link, {lower, upper, width, count}, 2, at[0], kBlock);
            double value = 0.0;
            for (Index i = 0, row = first; i < count; ++i, ++row) {
                const double weight = targets.weights ? targets.weights[row] : 1.0;
                value += weight * at[kLog][i];
                terms[kByShift * n + row] = weight * at[kS][i];
                terms[kByUpper * n + row] = weight * at[kU][i];
                terms[kLowerMass * n + row] = weight * (at[kSU][i] - at[kSS][i]);
                terms[kUpperMass * n + row] = weight * -at[kSU][i];
                ties[row] = weight * (at[kSU][i] - at[kUU][i]);
            }
            *sum -= value;
        }
    });
    return loss;
}

// Sums over the rows, by threshold. Each has a spare place at either end, for the end classes.
class NewtonStep {
  public:
    explicit NewtonStep(Index size) : size_(size), lines_(kLines, size + 2) {}

    const double* moves() const { return line(kMove); }

    void add_up(const RankedRows& rows, const double* terms, const double* row_ties) {
        double *slope = line(kSlope), *mass = line(kMass), *tie = line(kTie);
        for (const Line each : {kSlope, kMass, kTie}) std::fill_n(lines_[each], size_ + 2, 0.0);
        const Index n = rows.targets.rows;
        for (Index i = 0; i < n; ++i) {
            const Index rank = rows.targets.labels[i];
            slope[rank - 1] += terms[kByShift * n + i] - terms[kByUpper * n + i];
            slope[rank] += terms[kByUpper * n + i];
            mass[rank - 1] += terms[kLowerMass * n + i];
            mass[rank] += terms[kUpperMass * n + i];
            tie[rank - 1] += row_ties[i];
        }
        mass[rows.anchor] = kHeld;
    }

    // Returns the step's squared length in standard errors, or NaN if the loss bends the wrong way.
    double find(double damping, const Settled& out) {
        double *slope = line(kSlope), *move = line(kMove);
        for (Index k = 0; k < size_; ++k) move[k] = line(kMass)[k] + damping;
        if (!factor_path(size_, line(kTie), move, out.pivots, out.ratios)) return NAN;
        std::copy_n(slope, size_, move);
        move[-1] = move[size_] = 0.0;
        solve_path(size_, out.pivots, out.ratios, 1, move);
        return std::inner_product(slope, slope + size_, move, 0.0);
    }

  private:
    enum Line { kSlope, kMass, kTie, kMove, kLines };
    double* line(Line which) const { return lines_[which] + 1; }
    Index size_;
    AlignedRows lines_;
};

// Each threshold moves as far as it can, outwards from the anchor, while no class narrows too fast.
void advance(const double* from, const double* moves, Index size, Index anchor, double* to) {
    const auto least_width = [&](Index k) {
        const double old = from[k + 1] - from[k], change = moves[k + 1] - moves[k];
        return 0.75 * old * old / (old - std::min(change, 0.0));
    };
    to[anchor] = from[anchor];
    for (Index k = anchor + 1; k < size; ++k) {
        to[k] = std::max(from[k] + moves[k], to[k - 1] + least_width(k - 1));
    }
    for (Index k = anchor - 1; k >= 0; --k) {
        to[k] = std::min(from[k] + moves[k], to[k + 1] - least_width(k));
    }
}

}  // namespace

double settle_thresholds(const Team& team, const RankedRows& rows, const Settled& out) {
    const Index n = rows.targets.rows, size = rows.targets.classes - 1;
    const AlignedRows ties(1, n), before(1, size);
    NewtonStep step(size);
    double loss = visit_rows(team, rows, out.thresholds, out.terms, ties[0]);
    double damping = 0.0;
    bool has_moved = true;
    for (int steps = 0; steps < kMostSteps && std::isfinite(loss); ++steps) {
        if (team.poll) team.poll();
        if (has_moved) {
            step.add_up(rows, out.terms, ties[0]);
            std::copy_n(out.thresholds, size, before[0]);
        }
        const double length = step.find(damping + kLeastDamping, out), *moves = step.moves();
        advance(before[0], moves, size, rows.anchor, out.thresholds);
        if (length <= kLastStep && has_moved && damping <= kFirstDamping) {
            for (Index i = 0; i < n; ++i) {
                const Index rank = rows.targets.labels[i];
                out.terms[kByShift * n + i] -= out.terms[kLowerMass * n + i] * moves[rank - 1] +
                                               out.terms[kUpperMass * n + i] * moves[rank];
            }
            if (damping > 0.0 && !(step.find(kLeastDamping, out) >= 0)) step.find(damping, out);
            return loss - length / 2;
        }
        const double trial =
            length >= 0 ? visit_rows(team, rows, out.thresholds, out.terms, ties[0]) : NAN;
        has_moved = trial <= loss + 1e-12 * std::abs(loss);  // allows for rounding in the sum
        loss = has_moved ? trial : loss;
        damping = has_moved ? damping / 3 : std::max(4 * damping, kFirstDamping);
    }
    return HUGE_VAL;
}

}  // namespace popm
