#include "linear.h"

#include <algorithm>

#include "../runtime/dispatch.h"
#include "../runtime/threads.h"

namespace popm {
namespace {

// Completes the matrices among the sums.
void finish(const LinearPass& pass, double* sums) {
    const Index size = pass.model.size(), first = pass.model.first_size();
    const Index later = pass.model.later_size();
    double* information = sums + 1 + size;
    const bool repeats = pass.order > 1 && pass.model.structure != Structure::adjacent;
    for (Index j = first; repeats && j < pass.model.steps_size(); ++j) {
        double* row = information + j * size;
        for (Index k = first + later; k < j - (j - first) % later; ++k) row[k] = row[k - later];
    }
    for (double* matrix = information; matrix < sums + pass.sums(); matrix += size * size) {
        for (Index j = 0; j < size; ++j) {
            for (Index k = 0; k < j; ++k) matrix[k * size + j] = matrix[j * size + k];
        }
    }
}

}  // namespace

Index LinearModel::first_size() const { return X.cols + 1; }
Index LinearModel::later_size() const { return nominal.cols + 1; }
Index LinearModel::steps() const { return targets.classes - 1; }
Index LinearModel::steps_size() const { return first_size() + (steps() - 1) * later_size(); }
Index LinearModel::size() const { return steps_size() + spread.cols; }

Index LinearPass::sums() const {
    const Index size = model.size();
    return 1 + size + ((order > 1) + (meat_weights != nullptr)) * size * size;
}

// The lines of kernels/linear.h: the columns, seven for each step and one more, and the
// scores.
Index LinearPass::scratch() const {
    const Index columns = model.first_size() + model.later_size() + model.spread.cols;
    return (columns + 7 * model.steps() + 1 + (meat_weights ? model.size() : 0)) * kLine;
}

double LinearPass::nanoseconds() const {
    const Index classes = model.targets.labels ? 1 : model.targets.classes;
    return model.X.rows * (10.0 * classes + 0.5 * model.size() + 0.03 * sums());
}

void LinearPass::on_team(const Team& team, double* out) const {
    // Each task holds all the sums, so wide models get few tasks: 32 MiB of sums, or two tasks.
    const Runs runs(model.X.rows, 4 * kRows, std::clamp<Index>((Index{1} << 22) / sums(), 2, 64));
    const KernelTable& table = active_table();
    sum_tasks(team, {runs.count, nanoseconds(), scratch()}, sums(), out,
              [&](Index run, double* own, double* part) {
                  table.linear_rows(*this, runs.begin(run), runs.end(run), own, part);
              });
    finish(*this, out);
}

void LinearPass::alone(double* own, double* out) const {
    std::fill_n(out, sums(), 0.0);
    active_table().linear_rows(*this, 0, model.X.rows, own, out);
    finish(*this, out);
}

}  // namespace popm
