#include "likelihood.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "../runtime/dispatch.h"

namespace popm {

constexpr double kRunTime = 40e3;  // nanoseconds

double LossAt::nanoseconds_a_row() const {
    const bool two_terms = loss_.targets.labels && thresholds_;
    return (loss_.link == Link::logit ? 2.0 : 4.0) * (two_terms ? 2 : classes());
}

void LossAt::start(double* scratch) const { std::fill_n(scratch, sums() * kMaxLanes, 0.0); }

void LossAt::add(const KernelTable& table, const LossBlock& block, double* scratch) const {
    const LossSums lanes{scratch, scratch + kMaxLanes, scratch + 2 * kMaxLanes,
                         scratch + (classes() + 3) * kMaxLanes};
    Loss loss = loss_;
    if (thresholds_) loss.edges = thresholds_->edges();
    table.loss(loss, block, lanes, scratch + sums() * kMaxLanes);
}

void LossAt::collect(const double* scratch, double* out) const {
    for (Index s = 0; s < sums(); ++s, scratch += kMaxLanes) {
        out[s] = std::accumulate(scratch, scratch + kMaxLanes, 0.0);
    }
}

LossResult LossAt::finish(double* totals, double* d_parameters) const {
    LossResult result{totals[0], totals[1] == 0.0};
    double* d_edges = totals + 2;
    if (!thresholds_) {
        std::copy_n(d_edges, parameters(), d_parameters);
        return result;
    }
    d_edges[1] += d_edges[0];  // the lowest class shifts with its upper edge
    double* per_class = totals + classes() + 3;
    for (Index c = 1; loss_.link == Link::logit && c + 1 < classes(); ++c) {
        const double mass = per_class[c], width = thresholds_->edges().widths[c];
        if (mass == 0.0) continue;
        result.value -=
            mass * (width < 1.0 ? std::log(-std::expm1(-width)) : std::log1p(-std::exp(-width)));
        per_class[c] = -mass / std::expm1(width);
    }
    thresholds_->chain(d_edges, per_class, d_parameters);
    return result;
}

LossResult loss_of_latent(const Team& team, const RowLoss& loss, const double* latent,
                          double* d_latent, double* d_parameters) {
    const KernelTable& table = active_table();
    const Index rows = loss.rows();
    const Runs runs(rows, 512, most_tasks(loss.sums()));
    const Job job{runs.count, loss.nanoseconds_a_row() * rows, loss.scratch()};
    std::vector<double> totals(loss.sums());
    sum_tasks(team, job, loss.sums(), totals.data(), [&](Index run, double* scratch, double* sums) {
        const Index first = runs.begin(run);
        loss.start(scratch);
        loss.add(table, {first, runs.end(run) - first, rows, latent + first, d_latent + first},
                 scratch);
        loss.collect(scratch, sums);
    });
    return loss.finish(totals.data(), d_parameters);
}

LossResult loss_of_features(const Team& team, const RowLoss& loss, const Features& features,
                            const double* coef, double* d_coef, double* d_parameters) {
    const KernelTable& table = features.table();
    const Index scores = loss.scores(), width = features.width(), block = features.block_rows();
    const Index size = loss.sums() + scores * width;
    const double a_row =
        loss.nanoseconds_a_row() + (features.nanoseconds_each() + 0.15 * scores) * width;
    // A run's first block is the one that nothing has asked for ahead, so runs should not be short.
    const auto enough =
        static_cast<Index>(std::clamp(a_row * features.rows() / kRunTime, 16.0, 1e6));
    const Runs runs(features.rows(), round_up(128, block), std::min(enough, most_tasks(size)));
    const Job job{runs.count, a_row * features.rows(),
                  loss.scratch() + 2 * scores * block + features.scratch(width)};
    std::vector<double> totals(size);
    sum_tasks(team, job, size, totals.data(), [&](Index run, double* scratch, double* sums) {
        double* latent = scratch + loss.scratch();
        double* d_latent = latent + scores * block;
        double* tile_scratch = d_latent + scores * block;
        loss.start(scratch);
        for (Index first = runs.begin(run); first < runs.end(run); first += block) {
            const Index count = std::min(block, runs.end(run) - first);
            features.load(first, count, tile_scratch);
            const Matrix tile = features.tile(first, count, 0, width, tile_scratch);
            std::fill_n(latent, scores * block, 0.0);
            table.forward(tile, features.shift(), scores, coef, width, latent, block);
            loss.add(table, {first, count, block, latent, d_latent}, scratch);
            table.backward(tile, features.shift(), scores, d_latent, block, sums + loss.sums(),
                           width);
        }
        loss.collect(scratch, sums);
    });
    std::copy(totals.begin() + loss.sums(), totals.end(), d_coef);
    return loss.finish(totals.data(), d_parameters);
}

}  // namespace popm
