#include "curves.h"

#include <algorithm>

#include "../runtime/dispatch.h"

namespace popm {
namespace {

constexpr double kCutTime = 1.0, kLossTime = 3.0;  // nanoseconds a curve and row, roughly

}  // namespace

double CurveLoss::nanoseconds_a_row() const { return kLossTime * curves_.count; }

void CurveLoss::start(double* scratch) const { std::fill_n(scratch, sums(), 0.0); }

void CurveLoss::add(const KernelTable& table, const LossBlock& block, double* scratch) const {
    table.curve_loss(curves_, targets_, block, scratch, scratch + 1);
}

void CurveLoss::collect(const double* scratch, double* out) const {
    std::copy_n(scratch, sums(), out);
}

LossResult CurveLoss::finish(double* totals, double* d_parameters) const {
    std::fill_n(d_parameters, parameters(), 0.0);
    const double* piece = totals + 1;
    for (Index k = 0; k < curves_.count; ++k, d_parameters += kSplineSpan - 1) {
        for (Index j = 0; j < curves_.intervals; ++j, ++d_parameters) {
            for (Index m = 0; m < kSplineSpan; ++m) d_parameters[m] += *piece++;
        }
    }
    return {totals[0], true};
}

void curve_cuts(const Team& team, const Curves& curves, const double* latent, Index rows,
                double* values, double* slopes) {
    const KernelTable& table = active_table();
    const Runs runs(rows, 512, std::max<Index>(rows >> 18, 16));
    run_tasks(team, {runs.count, kCutTime * curves.count * rows}, [&](Index run, double*) {
        const Index first = runs.begin(run);
        table.curve_cuts(curves, latent + first, runs.end(run) - first, rows, values + first,
                         slopes + first);
    });
}

}  // namespace popm
