// Ordered thresholds, and the shares and information that they give at a latent value.
#pragma once

#include <vector>

#include "../runtime/threads.h"

namespace popm {

class Thresholds {
  public:
    // From free parameters: the first threshold, then gaps through softplus, so any values
    // give ordered thresholds.
    static Thresholds from_free(const double* free, Index count);
    // `gaps` (count - 1 of them) may be null; then they are the differences of `values`.
    static Thresholds from_values(const double* values, const double* gaps, Index count);

    Edges edges() const;
    Index count() const { return static_cast<Index>(edges_.size()) - 2; }
    // d(gap below threshold k) / d(free parameter k); 1 for the first threshold.
    double slope(Index k) const { return slopes_[k]; }
    // The chain rule, from derivatives by edge and by class width to the given parameters.
    void chain(const double* d_edges, const double* d_widths, double* out) const;

  private:
    explicit Thresholds(Index count);
    void finish();

    std::vector<double> edges_, widths_, exp_neg_edges_, slopes_;
};

// out[i, c] is the share of class c at latent[i].
void class_shares(const Team&, Link, const Thresholds&, const double* latent, Index rows,
                  double* out);

// Weighted Fisher information, for thresholds from free parameters. cross[k, i] is row i's term
// between a fall of its latent value and parameter k, so cross[0, :] is also that of the latent
// value itself. inner is the count x count block of the parameters, summed over rows.
void information(const Team&, Link, const Thresholds&, const double* latent, const double* weights,
                 Index rows, double* cross, double* inner);

}  // namespace popm
