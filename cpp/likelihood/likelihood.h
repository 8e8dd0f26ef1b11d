// A loss and its gradient over all rows.
#pragma once

#include <optional>

#include "../features/feature_blocks.h"
#include "thresholds.h"

namespace popm {

struct LossResult {
    double value;
    bool shares_valid;  // checked by the cumulative logit alone
};

// What a pass needs of a loss. Each task calls start, then add for each block, then collect.
// The tasks' sums are added up, and finish turns them into the result.
class RowLoss {
  public:
    virtual ~RowLoss() = default;
    virtual Index rows() const = 0;
    virtual Index scores() const = 0;
    virtual Index parameters() const = 0;
    virtual Index sums() const = 0;
    virtual Index scratch() const = 0;
    virtual double nanoseconds_a_row() const = 0;

    virtual void start(double* scratch) const = 0;
    virtual void add(const KernelTable&, const LossBlock&, double* scratch) const = 0;
    virtual void collect(const double* scratch, double* sums) const = 0;
    virtual LossResult finish(double* totals, double* d_parameters) const = 0;
};

// KernelTable::loss at given parameters: thresholds for the cumulative loss, otherwise one offset
// a score.
class LossAt final : public RowLoss {
  public:
    LossAt(LossKind kind, Link link, const Targets& targets, std::optional<Thresholds> thresholds,
           const double* offsets, double smoothing)
        : loss_{kind, link, targets, {}, offsets, smoothing}, thresholds_(std::move(thresholds)) {}

    Index rows() const override { return loss_.targets.rows; }
    Index scores() const override { return thresholds_ ? 1 : parameters(); }
    Index parameters() const override { return classes() - (loss_.kind != LossKind::softmax); }
    // The value, the misfit, classes + 1 edges, and the classes.
    Index sums() const override { return 2 * classes() + 3; }
    Index scratch() const override { return (sums() + classes()) * kMaxLanes; }
    double nanoseconds_a_row() const override;

    void start(double* scratch) const override;
    void add(const KernelTable&, const LossBlock&, double* scratch) const override;
    void collect(const double* scratch, double* sums) const override;
    LossResult finish(double* totals, double* d_parameters) const override;

  private:
    Index classes() const { return loss_.targets.classes; }

    Loss loss_;
    std::optional<Thresholds> thresholds_;
};

// From latent[j, i]. Fills d_latent likewise, and d_parameters.
LossResult loss_of_latent(const Team&, const RowLoss&, const double* latent, double* d_latent,
                          double* d_parameters);

// From coef[j, :]. One pass makes each block of features, its latent values, their loss and
// its share of d_coef while the block is in cache.
LossResult loss_of_features(const Team&, const RowLoss&, const Features&, const double* coef,
                            double* d_coef, double* d_parameters);

}  // namespace popm
