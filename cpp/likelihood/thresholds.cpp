#include "thresholds.h"

#include <algorithm>
#include <cmath>

#include "../runtime/dispatch.h"

namespace popm {
namespace {

// Finite stand-ins for infinity, so that differences and products with 0 stay numbers.
constexpr double kOuterEdge = 1e305, kFarthestEdge = 1e300;
constexpr double kNarrowest = 1e-300;  // a width whose inverse is finite

// Each class's share at a block of latent values and, from order 1, its log's derivatives as in
// Term. Class c of row i is at [c * kRows + i].
class ClassShares {
  public:
    static constexpr Index kRows = 64;

    ClassShares(Link link, const Edges& edges, int order, double* scratch)
        : share(scratch),
          d_shift(share + edges.classes * kRows),
          d_upper(d_shift + edges.classes * kRows),
          cuts_(d_upper + edges.classes * kRows),
          link_(link),
          edges_(edges),
          order_(order) {}
    static Index scratch(const Edges& edges) { return (3 * edges.classes + 8) * kRows; }
    static double nanoseconds(Link link) { return link == Link::logit ? 3.0 : 10.0; }

    void at(const double* latent, Index count) {
        if (link_ == Link::logit) return logit_at(latent, count);
        double *lower = cuts_, *upper = lower + kRows, *width = upper + kRows;
        for (Index c = 0; c < edges_.classes; ++c) {
            for (Index i = 0; i < count; ++i) {
                const double g = std::clamp(latent[i], -1e280, 1e280);  // well inside the ends
                lower[i] = edges_.edges[c] - g;
                upper[i] = edges_.edges[c + 1] - g;
                width[i] = edges_.widths[c];
            }
            double* own = share + c * kRows;
            table_.log_mass(link_, {lower, upper, width, count}, order_, own, d_shift - share);
            table_.elementary(Elementary::exp, own, own, count);
        }
    }

    double *share, *d_shift, *d_upper;

  private:
    // The logit's shares are products, so they need no logarithms.
    void logit_at(const double* latent, Index count) {
        double *below = cuts_, *above = below + kRows, *z = below + 4 * kRows;
        double *lower_below = z + kRows, *lower_above = lower_below + kRows;
        std::fill_n(lower_below, count, 0.0);
        std::fill_n(lower_above, count, 1.0);
        for (Index c = 0; c < edges_.classes; ++c) {
            for (Index i = 0; i < count; ++i) z[i] = edges_.edges[c + 1] - latent[i];
            if (c + 1 < edges_.classes) {
                table_.tails(link_, z, count, below, kRows);
            } else {
                std::fill_n(below, count, 1.0);
                std::fill_n(above, count, 0.0);
            }
            const double kept = -std::expm1(-edges_.widths[c]);
            double* own = share + c * kRows;
            for (Index i = 0; i < count; ++i) own[i] = below[i] * lower_above[i] * kept;
            for (Index i = 0; order_ > 0 && i < count; ++i) {
                d_shift[c * kRows + i] = above[i] - lower_below[i];
                d_upper[c * kRows + i] = own[i] > 0 ? above[i] / (lower_above[i] * kept) : 0.0;
            }
            std::copy_n(below, count, lower_below);
            std::copy_n(above, count, lower_above);
        }
    }

    const KernelTable& table_ = active_table();
    double* cuts_;
    Link link_;
    Edges edges_;
    int order_;
};

}  // namespace

Thresholds::Thresholds(Index count) : edges_(count + 2), widths_(count + 1, INFINITY) {
    edges_.front() = -kOuterEdge;
    edges_.back() = kOuterEdge;
}

Thresholds Thresholds::from_free(const double* free, Index count) {
    Thresholds made(count);
    made.slopes_.assign(count, 1.0);
    made.edges_[1] = free[0];
    for (Index k = 1; k < count; ++k) {
        const double x = std::min(free[k], 1e100), e = std::exp(-std::abs(x));  // sums stay finite
        made.widths_[k] = std::max(std::max(x, 0.0) + std::log1p(e), kNarrowest);
        made.slopes_[k] = std::max((x > 0 ? 1.0 : e) / (1.0 + e), kNarrowest);
        made.edges_[k + 1] = made.edges_[k] + made.widths_[k];
    }
    made.finish();
    return made;
}

Thresholds Thresholds::from_values(const double* values, const double* gaps, Index count) {
    Thresholds made(count);
    for (Index k = 0; k < count; ++k) {
        made.edges_[k + 1] = std::clamp(values[k], -kFarthestEdge, kFarthestEdge);
        if (k > 0) made.widths_[k] = gaps ? gaps[k - 1] : made.edges_[k + 1] - made.edges_[k];
    }
    made.finish();
    return made;
}

void Thresholds::finish() {
    for (const double edge : edges_) exp_neg_edges_.push_back(std::exp(-edge));
}

Edges Thresholds::edges() const {
    return {edges_.data(), widths_.data(), exp_neg_edges_.data(), count() + 1};
}

void Thresholds::chain(const double* d_edges, const double* d_widths, double* out) const {
    double higher = 0.0;  // a free parameter moves its own threshold and all above it
    for (Index k = count() - 1; k >= 0; --k) {
        const double d_below = k > 0 ? d_widths[k] : 0.0;
        const double d_above = k + 1 < count() ? d_widths[k + 1] : 0.0;
        higher += d_edges[k + 1];
        out[k] =
            slopes_.empty() ? d_edges[k + 1] + d_below - d_above : slopes_[k] * (higher + d_below);
    }
}

void class_shares(const Team& team, Link link, const Thresholds& thresholds, const double* latent,
                  Index rows, double* out) {
    const Edges edges = thresholds.edges();
    const Runs runs(rows, 256, std::max<Index>(rows * edges.classes >> 18, 16));
    const Job job{runs.count, ClassShares::nanoseconds(link) * rows * edges.classes,
                  ClassShares::scratch(edges)};
    run_tasks(team, job, [&](Index run, double* scratch) {
        constexpr Index kRows = ClassShares::kRows;
        ClassShares classes(link, edges, 0, scratch);
        for (Index first = runs.begin(run); first < runs.end(run); first += kRows) {
            const Index some = std::min(kRows, runs.end(run) - first);
            classes.at(latent + first, some);
            for (Index c = 0; c < edges.classes; ++c) {
                for (Index i = 0; i < some; ++i) {
                    out[(first + i) * edges.classes + c] = classes.share[c * kRows + i];
                }
            }
        }
    });
}

void information(const Team& team, Link link, const Thresholds& thresholds, const double* latent,
                 const double* weights, Index rows, double* cross, double* inner) {
    const Edges edges = thresholds.edges();
    const Index count = thresholds.count();
    const Runs runs(rows, 256, 64);
    const Job job{runs.count, ClassShares::nanoseconds(link) * rows * edges.classes,
                  ClassShares::scratch(edges)};
    std::vector<double> totals(2 * count);  // of cross by parameter, then of the diagonal
    sum_tasks(team, job, 2 * count, totals.data(), [&](Index run, double* scratch, double* sums) {
        constexpr Index kRows = ClassShares::kRows;
        ClassShares classes(link, edges, 1, scratch);
        const double *share = classes.share, *d_shift = classes.d_shift;
        for (Index first = runs.begin(run); first < runs.end(run); first += kRows) {
            const Index some = std::min(kRows, runs.end(run) - first);
            classes.at(latent + first, some);
            // Parameter k widens class k and shifts the classes above it.
            double higher[kRows] = {};
            for (Index k = count - 1; k >= 0; --k) {
                const double slope = thresholds.slope(k);
                double across = 0.0, diagonal = 0.0;
                for (Index i = 0; i < some; ++i) {
                    const Index at = k * kRows + i, next = at + kRows;
                    higher[i] += share[next] * d_shift[next] * d_shift[next];
                    const double own = slope * classes.d_upper[at], weight = weights[first + i];
                    const double term = slope * higher[i] + share[at] * own * d_shift[at];
                    across += cross[k * rows + first + i] = weight * term;
                    diagonal += weight * (slope * slope * higher[i] + share[at] * own * own);
                }
                sums[k] += across;
                sums[count + k] += diagonal;
            }
        }
    });
    for (Index k = 0; k < count; ++k) {
        inner[k * count + k] = totals[count + k];
        for (Index j = 0; j < k; ++j) {
            inner[k * count + j] = inner[j * count + k] = thresholds.slope(j) * totals[k];
        }
    }
}

}  // namespace popm
