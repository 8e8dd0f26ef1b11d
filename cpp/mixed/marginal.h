// Minus the log likelihood of a family with its random effects integrated out.
//
// With spherical effects u, row i's predictors are shifted down by a_i' u, where a_i = Lambda' z_i
// over the row's scale. Let f(u) = sum of the rows' losses + |u|^2 / 2, with Hessian H. Laplace's
// value is f + log det(H) / 2 at the mode of f. Quadrature refines that for one grouping factor.
#pragma once

#include <algorithm>

#include "factor.h"
#include "family.h"

namespace popm::mixed {

// How to integrate.
struct Rule {
    // A rule for the standard normal, without its node at 0: count x width nodes, and weights that
    // leave that node the rest of 1. With none, it is Laplace's.
    const double *nodes, *weights;
    Index count;
    Method method;
    double slack;  // the mode need not be nearer than this, in conditional standard deviations
};

// Lines of the loss's derivatives by a row's shift, by the log of its a, and by its partials.
enum By { kByShift, kByStretch, kByPartials };

class Marginal {
  public:
    // `slopes` is z, rows x width. For `knee` see Factor::Form.
    Marginal(const Blas&, Pattern, Vector slopes, Index partials, double knee);
    Marginal(const Marginal&) = delete;

    // Returns the loss, or infinity, and sets `gradient` and `by_lambda`, the transpose of the
    // derivative by the lower triangular `lambda`. The search for the mode starts from the last
    // one.
    double evaluate(const Team&, Family&, const double* lambda, const Rule&, double* by_lambda);

    // After `evaluate`, with Lambda held: `gradient` has been set to how f's gradient changes at a
    // fixed u. Makes it how it changes as the mode follows.
    void let_mode_follow(const Team&);

    // After `evaluate`: the factor, whose `covariance` is then that of u given the data.
    const Factor& posterior(const Team&);

    Lines gradient() const { return {gradient_[0], gradient_[1] - gradient_[0]}; }
    Lines terms() const { return {terms_[0], terms_[1] - terms_[0]}; }  // the family's, at the mode
    const double* shifts() const { return shifts_.data(); }
    // How near to the mode the last evaluation had to come, in conditional standard deviations.
    double goal() const { return goal_; }
    bool is_concave() const;  // no row has a negative W
    const Pattern& pattern() const { return pattern_; }
    const Factor& factor() const { return factor_; }
    Index partials() const { return partials_; }
    Vector& mode() { return mode_; }

  private:
    void place(const Team&, const double* lambda, const double* precisions);
    double joint_loss(const Team&, Family&, bool keep);
    double find_mode(const Team&, Family&, double slack);
    template <Index width>
    double integrate(const Team&, Family&, const Rule&);
    void differentiate(const Team&, bool by_nodes);
    void follow_mode(const Team&, const double* precisions, double* by_lambda);

    // Sets `out` to A' r, where work(run, width, add) calls add(row, r) for its rows. Returns the
    // sum of what `work` returns.
    template <class Work>
    double transposed_product(const Team&, double nanoseconds_a_row, Vector& out, Work work);

    const Pattern pattern_;
    const Vector slopes_;
    const Index partials_;
    Factor factor_;
    AlignedRows terms_, gradient_;
    Vector shifts_;
    Vector moments_;  // by entry: quadrature's mean of the row's slope times u less its mode
    Method method_{};
    double goal_ = 0.0;
    Vector mode_;
    Vector slope_;      // of f
    Vector pull_;       // the loss's derivative by u, and then inverse(H) times that
    Vector last_pull_;  // its tail, from which the next such solve starts
    Vector node_;       // u before a Newton step, or its mean by quadrature
};

template <class Work>
double Marginal::transposed_product(const Team& team, double nanoseconds_a_row, Vector& out,
                                    Work work) {
    const Pattern& p = pattern_;
    const Index m = p.tail_size(), sparse = p.sparse;
    const Entry* index = p.index.data();
    const double* a = factor_.rows();
    double* heads_out = out.data();
    Vector total(m + 1);
    const auto task = [&](Index number, double*, double* sums) {
        const Pattern::Run& run = p.runs[number];
        std::fill(heads_out + run.first_column, heads_out + run.end_column, 0.0);
        p.with_shape([&](auto width, auto heads) {
            sums[m] = work(run, width, [=](Index i, double r) {
                const Index at = i * width;
                for (Index e = at; e < at + heads; ++e) heads_out[index[e]] += a[e] * r;
                for (Index e = at + heads; e < at + width; ++e) sums[index[e] - sparse] += a[e] * r;
            });
        });
    };
    sum_tasks(team, p.job(nanoseconds_a_row), m + 1, total.data(), task);
    std::copy_n(total.begin(), m, out.begin() + sparse);
    return total[m];
}

}  // namespace popm::mixed
