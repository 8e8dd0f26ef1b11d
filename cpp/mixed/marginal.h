// Minus the log likelihood of a cumulative model with its random effects integrated out.
//
// With spherical effects u, row i's cuts are shifted down by a_i' u, where a_i = Lambda' z_i over
// the row's scale. Let f(u) = sum of the rows' losses + |u|^2 / 2, with Hessian H. Laplace's value
// is f + log det(H) / 2 at the mode of f. Quadrature refines that where H is diagonal.
#pragma once

#include <algorithm>

#include "factor.h"

namespace popm::mixed {

// Each row is one class of one row of the data. Those of one data row share a run.
struct Votes {
    std::vector<std::int32_t> sources, labels;
    Vector weights;
    Vector slopes;  // z, rows x width
    Index source_rows, classes;

    // The thresholds below and above a row's class. An end class names its only one twice.
    std::pair<Index, Index> bounds(Index i) const {
        return {std::max<Index>(labels[i] - 1, 0), std::min<Index>(labels[i], classes - 2)};
    }
};

// What the data rows' cuts are made of, or derivatives in those things.
template <class T>
struct Predictors {
    T* thresholds;
    Index step;  // between two rows' thresholds; 0 if they share them
    T* latent;
    T* log_scale;  // may be null
    T* lambda;     // width x width
};

// How to integrate.
struct Rule {
    // Gauss-Hermite nodes for the weight exp(-x^2 / 2), and weights that sum to 1.
    const double *nodes, *weights;
    Index count;
    bool rough;  // see Factor::invert
};

class Marginal {
  public:
    Marginal(const Blas&, Link, Pattern, Votes, double knee);  // see Factor::Form
    Marginal(const Marginal&) = delete;

    // Returns the loss, or infinity, and adds its gradient to `out`. The search for the mode
    // starts from the last one.
    double evaluate(const Team&, const Predictors<const double>&, const Rule&,
                    const Predictors<double>& out);

    // After `evaluate`: adds to `out` the Gauss-Newton Hessian of f, with u eliminated, times a
    // change in the predictors. Lambda is held.
    void curvature(const Team&, const Predictors<const double>& change,
                   const Predictors<double>& out);

    // After `evaluate`: the factor, whose `covariance` is then that of u given the data.
    const Factor& posterior(const Team&);

    // How near to the mode the last evaluation had to come, in conditional standard deviations.
    double goal() const { return goal_; }
    bool has_low_pivots() const { return factor_.has_low_pivots(); }
    bool is_concave() const;  // no vote has a negative W
    const Pattern& pattern() const { return pattern_; }
    const Votes& votes() const { return votes_; }
    Vector& mode() { return mode_; }

  private:
    // A row's weighted log likelihood is differentiated by a shift s of both cuts, and by the upper
    // cut u alone.
    struct Row {
        double lower, upper, precision;
        double log, s, u, ss, su, uu, sss, ssu;
        double by_shift, by_upper;  // the loss's derivatives, before the mode follows
        double moment;  // with quadrature, the mean of s times u's distance from its mode
    };

    void place(const Team&, const Predictors<const double>&);
    double joint_loss(const Team&, bool keep);
    double find_mode(const Team&);
    double integrate(const Team&, const Rule&);
    void differentiate(const Team&, const Vector& mean);
    void follow_mode(const Team&, bool whole, const Predictors<double>& out);

    // Calls work(first row, count, terms) for each block of a run, with the cuts at `mode_`.
    // Term t of the log mass of the block's row i is terms[t * kBlock + i].
    template <class Work>
    void each_mass(const Pattern::Run&, int order, double* scratch, Work work);
    // Sets `out` to A' r, where work(run, scratch, width, add) calls add(row, r) for its rows.
    // Returns the sum of what `work` returns.
    template <class Work>
    double transposed_product(const Team&, double nanoseconds_a_row, Vector& out, Work work);

    const Link link_;
    const Pattern pattern_;
    const Votes votes_;
    Factor factor_;
    std::vector<Row> rows_;
    double goal_ = 0.0;
    Vector mode_;
    Vector slope_;  // of f
    Vector pull_;   // the loss's derivative by u, and then inverse(H) times that
    Vector node_;   // u before a Newton step, or its mean by quadrature
};

}  // namespace popm::mixed
