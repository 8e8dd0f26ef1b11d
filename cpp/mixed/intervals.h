// The family whose rows are each a weight times log(F(upper cut) - F(lower cut)).
#pragma once

#include "marginal.h"

namespace popm::mixed {

// What the data rows' cuts are made of, or derivatives in those things.
template <class T>
struct Predictors {
    T* thresholds;
    Index step;  // between two rows' thresholds; 0 if they share them
    T* latent;
    T* log_scale;  // may be null
};

// Its one partial is the derivative by the upper cut.
class IntervalFamily final : public Family {
  public:
    // Row i belongs to the data's row sources[i], and lies between the thresholds below[i] and
    // above[i], of which -1 and `cuts` are infinite. Rows of one source must share a run.
    struct Votes {
        Buffer<Entry> sources, below, above;
        Vector weights;
        Index source_rows, cuts;
    };
    IntervalFamily(Link, Votes);

    const double* precisions() const override {
        return precisions_.empty() ? nullptr : precisions_.data();
    }
    Index batch() const override;
    void along(Index first, Index count, const double* shifts, int order, Lines out) override;

    // Sets the rows' cuts.
    void place(const Team&, const Pattern&, const Predictors<const double>&);
    // After `Marginal::evaluate`: adds the loss's gradient to `out`.
    void pull_back(const Team&, const Marginal&, const Predictors<double>& out) const;
    // After `Marginal::evaluate`: adds to `out` the Gauss-Newton Hessian of f, with u eliminated,
    // times a change in the predictors.
    void curvature(const Team&, Marginal&, const Predictors<const double>& change,
                   const Predictors<double>& out) const;

    const Votes& votes() const { return votes_; }

  private:
    // A row's two thresholds. An infinite one borrows the nearest place.
    std::pair<Index, Index> bounds(Index i) const {
        return {std::max<Index>(votes_.below[i], 0),
                std::min<Index>(votes_.above[i], votes_.cuts - 1)};
    }

    const Link link_;
    const Votes votes_;
    Vector lower_, upper_, precisions_;
    Vector by_upper_twice_;
};

}  // namespace popm::mixed
