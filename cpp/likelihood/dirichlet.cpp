#include "dirichlet.h"

#include <algorithm>
#include <cmath>

#include "../runtime/dispatch.h"
#include "gamma.h"

namespace popm {
namespace {

constexpr double kClassTime = 80.0;  // nanoseconds, roughly

// One row's entries in the output, whose lines are `step` apart.
class Row {
  public:
    Row(double* first, Index step, Index cuts) : first_(first), step_(step), cuts_(cuts) {}

    void add_by_precision(const Jet& jet, double weight) const {
        line(0) += weight * jet.value;
        line(1) += weight * jet.s;
        line(2) += weight * jet.ss;
    }

    // The chain rule from class c's log share, whose own derivatives are `mass`, to its two cuts.
    void add_by_cuts(const Jet& jet, double weight, Index c, const double* mass) const {
        const double upper = mass[kU], lower = mass[kS] - upper;
        const double first = weight * jet.p, second = weight * jet.pp;
        if (c < cuts_) add_by_cut(c, upper, mass[kUU], first, second, weight * jet.ps);
        if (c == 0) return;
        const double bend = mass[kSS] - 2 * mass[kSU] + mass[kUU];
        add_by_cut(c - 1, lower, bend, first, second, weight * jet.ps);
        if (c == cuts_) return;
        line(3 + 3 * cuts_ + c - 1) = first * (mass[kSU] - mass[kUU]) + second * lower * upper;
    }

    void rule_out() const { line(0) = -HUGE_VAL; }

  private:
    double& line(Index which) const { return first_[which * step_]; }

    void add_by_cut(Index cut, double slope, double bend, double first, double second,
                    double with_precision) const {
        line(3 + cut) += first * slope;
        line(3 + cuts_ + cut) += with_precision * slope;
        line(3 + 2 * cuts_ + cut) += first * bend + second * slope * slope;
    }

    double* first_;
    Index step_, cuts_;
};

}  // namespace

void dirichlet_rows(const Team& team, Link link, const Matrix& cuts, const Targets& targets,
                    const Dirichlet& family, double* out) {
    const KernelTable& table = active_table();
    const Index rows = cuts.rows, count = cuts.cols, classes = count + 1;
    const Positive s{std::exp(family.log_precision), family.log_precision};
    const Jet of_whole_share = share_term(s, s, 1.0);

    const auto of_row = [&](Index i, double* scratch) {
        const double weight = targets.weights ? targets.weights[i] : 1.0;
        if (weight == 0.0) return;
        double *edges = scratch, *masses = edges + classes + 1;
        const double* own = static_cast<const double*>(cuts.data) + i * cuts.row_step;
        for (Index k = 0; k < count; ++k) edges[k + 1] = own[k * cuts.col_step];
        edges[0] = -HUGE_VAL;
        edges[classes] = HUGE_VAL;
        table.log_mass(link, {edges, edges + 1, nullptr, classes}, 2, masses, classes);

        const Row row(out + i, rows, count);
        double total = 0.0;
        for (Index c = 0; c < classes; ++c) {
            double mass[kTerms[2]];
            for (Index term = 0; term < kTerms[2]; ++term) mass[term] = masses[term * classes + c];
            const double y = targets.shares[i * targets.row_step + c * targets.col_step];
            if (y == 0.0 && (family.counts || mass[kLog] == -HUGE_VAL)) continue;
            if (mass[kLog] == -HUGE_VAL) return row.rule_out();
            const Positive a{s.value * std::exp(mass[kLog]), s.log + mass[kLog]};
            const Jet jet = family.counts ? count_term(a, y)
                            : y > 0.0     ? share_term(a, s, y)
                                          : zero_term(a, s, family.zero_below);
            row.add_by_precision(jet, weight);
            row.add_by_cuts(jet, weight, c, mass);
            total += y;
        }
        if (total == 0.0) return;
        row.add_by_precision(family.counts ? count_term(s, total) : of_whole_share, -weight);
    };

    const Runs runs(rows, 256, std::max<Index>(rows >> 15, 16));
    const Job job{runs.count, kClassTime * classes * rows, (1 + kTerms[2]) * classes + 1};
    run_tasks(team, job, [&](Index run, double* scratch) {
        for (Index line = 0; line < 4 * count + 2; ++line) {
            std::fill(out + line * rows + runs.begin(run), out + line * rows + runs.end(run), 0.0);
        }
        for (Index i = runs.begin(run); i < runs.end(run); ++i) of_row(i, scratch);
    });
}

}  // namespace popm
