#include "likelihood.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "../runtime/dispatch.h"
#include "links.h"

namespace popm {
namespace {

// The part of a pass that is the loss's own: its sums, and what becomes of them.
class LossPass {
  public:
    LossPass(const LossAt& at, const KernelTable& table)
        : at_(at),
          table_(table),
          classes_(at.targets.classes),
          loss_{at.kind,    at.link,
                at.targets, at.thresholds ? at.thresholds->edges() : Edges{},
                at.offsets, at.smoothing} {}

    // value, misfit, classes + 1 edges, classes
    Index sums() const { return 2 * classes_ + 3; }
    Index scratch() const { return (sums() + classes_) * kMaxLanes; }
    double nanoseconds_a_row() const {
        const bool two_terms = at_.targets.labels && at_.kind == LossKind::cumulative;
        return (at_.link == Link::logit ? 2.0 : 60.0) * (two_terms ? 2 : classes_);
    }

    void start(double* scratch) const { std::fill_n(scratch, sums() * kMaxLanes, 0.0); }
    void add(const LossBlock& block, double* scratch) const {
        const LossSums lanes{scratch, scratch + kMaxLanes, scratch + 2 * kMaxLanes,
                             scratch + (classes_ + 3) * kMaxLanes};
        if (at_.link != Link::logit) return link_loss(loss_, block, lanes);
        table_.loss(loss_, block, lanes, scratch + sums() * kMaxLanes);
    }
    void collect(const double* scratch, double* out) const {
        for (Index s = 0; s < sums(); ++s, scratch += kMaxLanes) {
            out[s] = std::accumulate(scratch, scratch + kMaxLanes, 0.0);
        }
    }

    LossResult finish(double* totals, double* d_parameters) const {
        LossResult result{totals[0], totals[1] == 0.0};
        const double* d_edges = totals + 2;
        if (!at_.thresholds) {
            std::copy_n(d_edges, at_.parameters(), d_parameters);
            return result;
        }
        double* per_class = totals + classes_ + 3;
        for (Index c = 1; at_.link == Link::logit && c + 1 < classes_; ++c) {
            const double mass = per_class[c], width = loss_.edges.widths[c];
            if (mass == 0.0) continue;
            result.value -= mass * (width < 1.0 ? std::log(-std::expm1(-width))
                                                : std::log1p(-std::exp(-width)));
            per_class[c] = -mass / std::expm1(width);
        }
        at_.thresholds->chain(d_edges, per_class, d_parameters);
        return result;
    }

  private:
    const LossAt& at_;
    const KernelTable& table_;
    Index classes_;
    Loss loss_;
};

}  // namespace

Index LossAt::scores() const { return kind == LossKind::cumulative ? 1 : parameters(); }

Index LossAt::parameters() const { return targets.classes - (kind == LossKind::softmax ? 0 : 1); }

LossResult loss_of_latent(const Team& team, const LossAt& at, const double* latent,
                          double* d_latent, double* d_parameters) {
    const LossPass pass(at, active_table());
    const Index rows = at.targets.rows;
    const Runs runs(rows, 512, most_tasks(pass.sums()));
    const Job job{runs.count, pass.nanoseconds_a_row() * rows, pass.scratch()};
    std::vector<double> totals(pass.sums());
    sum_tasks(team, job, pass.sums(), totals.data(), [&](Index run, double* scratch, double* sums) {
        const Index first = runs.begin(run);
        pass.start(scratch);
        pass.add({first, runs.end(run) - first, rows, latent + first, d_latent + first}, scratch);
        pass.collect(scratch, sums);
    });
    return pass.finish(totals.data(), d_parameters);
}

LossResult loss_of_features(const Team& team, const LossAt& at, const Features& features,
                            const double* coef, double* d_coef, double* d_parameters) {
    const KernelTable& table = features.table();
    const LossPass pass(at, table);
    const Index scores = at.scores(), width = features.width(), block = features.block_rows();
    const Index size = pass.sums() + scores * width;
    const Runs runs(features.rows(), round_up(128, block), most_tasks(size));
    const double a_row =
        pass.nanoseconds_a_row() + (features.nanoseconds_each() + 0.15 * scores) * width;
    const Job job{runs.count, a_row * features.rows(),
                  pass.scratch() + 2 * scores * block + features.scratch(width)};
    std::vector<double> totals(size);
    sum_tasks(team, job, size, totals.data(), [&](Index run, double* scratch, double* sums) {
        double* latent = scratch + pass.scratch();
        double* d_latent = latent + scores * block;
        double* tile_scratch = d_latent + scores * block;
        pass.start(scratch);
        for (Index first = runs.begin(run); first < runs.end(run); first += block) {
            const Index count = std::min(block, runs.end(run) - first);
            features.load(first, count, tile_scratch);
            const Matrix tile = features.tile(first, count, 0, width, tile_scratch);
            std::fill_n(latent, scores * block, 0.0);
            table.forward(tile, features.shift(), scores, coef, width, latent, block);
            pass.add({first, count, block, latent, d_latent}, scratch);
            table.backward(tile, features.shift(), scores, d_latent, block, sums + pass.sums(),
                           width);
        }
        pass.collect(scratch, sums);
    });
    std::copy(totals.begin() + pass.sums(), totals.end(), d_coef);
    return pass.finish(totals.data(), d_parameters);
}

}  // namespace popm
