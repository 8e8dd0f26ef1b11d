// Learned links: their loss, and their cuts. See kernels/curves.h.
#pragma once

#include "likelihood.h"

namespace popm {

// Its parameters are the curves' coefficients.
class CurveLoss : public RowLoss {
  public:
    CurveLoss(const Curves& curves, const Targets& targets) : curves_(curves), targets_(targets) {}

    Index rows() const override { return targets_.rows; }
    Index scores() const override { return 1; }
    Index parameters() const override {
        return curves_.count * (curves_.intervals + kSplineSpan - 1);
    }
    // The value, then each interval's own gradient by the coefficients that act on it. Kept apart
    // like this, no two rows' stores overlap in part, which would stall the processor.
    Index sums() const override { return 1 + curves_.count * curves_.intervals * kSplineSpan; }
    Index scratch() const override { return round_up(sums(), kMaxLanes); }
    double nanoseconds_a_row() const override;

    void start(double* scratch) const override;
    void add(const KernelTable&, const LossBlock&, double* scratch) const override;
    void collect(const double* scratch, double* sums) const override;
    LossResult finish(double* totals, double* d_parameters) const override;

  private:
    Curves curves_;
    Targets targets_;
};

// values[k, i] is curve k at latent[i], and slopes[k, i] its derivative.
void curve_cuts(const Team&, const Curves&, const double* latent, Index rows, double* values,
                double* slopes);

}  // namespace popm
