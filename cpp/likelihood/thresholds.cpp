#include "thresholds.h"

#include <algorithm>
#include <cmath>

#include "links.h"

namespace popm {
namespace {

constexpr double kOuterEdge = 1e305;
constexpr double kNarrowest = 1e-300;

// Each class's share, and its log's derivatives as in Cell, at one latent value.
class Cells {
  public:
    Cells(Link link, const Edges& edges, double* scratch)
        : share(scratch),
          d_shift(scratch + edges.classes),
          d_upper(scratch + 2 * edges.classes),
          kept_(scratch + 3 * edges.classes),
          link_(link),
          edges_(edges) {
        for (Index c = 0; c < edges.classes; ++c) kept_[c] = -std::expm1(-edges.widths[c]);
    }
    static Index scratch(const Edges& edges) { return 4 * edges.classes; }
    static double nanoseconds(Link link) { return link == Link::logit ? 6.0 : 80.0; }

    void at(double latent) {
        if (link_ == Link::logit) return logit_at(latent);
        for (Index c = 0; c < edges_.classes; ++c) {
            const Cell one =
                edges_.widths[c] > 0 ? cell(link_, edges_, c, latent) : Cell{-INFINITY, 0.0, 0.0};
            share[c] = std::exp(one.log);
            d_shift[c] = share[c] > 0 ? one.d_shift : 0.0;
            d_upper[c] = share[c] > 0 ? one.d_upper : 0.0;
        }
    }

    double *share, *d_shift, *d_upper;

  private:
    // The logit's shares are products, so they need no logarithms.
    void logit_at(double latent) {
        const bool shared = edges_.exp_edges && std::abs(latent) < 300.0;
        const double down = shared ? std::exp(-latent) : 0.0;
        double below_lower = 0.0, above_lower = 1.0;
        for (Index c = 0; c < edges_.classes; ++c) {
            double below = 1.0, above = 0.0;
            if (c + 1 < edges_.classes) {
                const double z = edges_.edges[c + 1] - latent;
                const double e = shared ? edges_.exp_edges[c + 1] * down : std::exp(-std::abs(z));
                above = 1.0 / (1.0 + e);
                below = e * above;
                if (!shared && z > 0) std::swap(below, above);
            }
            share[c] = below * above_lower * kept_[c];
            d_shift[c] = above - below_lower;
            d_upper[c] = share[c] > 0 ? above / (above_lower * kept_[c]) : 0.0;
            below_lower = below;
            above_lower = above;
        }
    }

    double* kept_;
    Link link_;
    Edges edges_;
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
        const Tail tail = upper_tail(Link::logit, free[k]);
        made.widths_[k] = std::max(-tail.log, kNarrowest);
        made.slopes_[k] = std::max(tail.hazard, kNarrowest);
        made.edges_[k + 1] = made.edges_[k] + made.widths_[k];
    }
    made.finish();
    return made;
}

Thresholds Thresholds::from_values(const double* values, const double* gaps, Index count) {
    Thresholds made(count);
    for (Index k = 0; k < count; ++k) {
        made.edges_[k + 1] = std::clamp(values[k], -1e300, 1e300);
        if (k > 0) made.widths_[k] = gaps ? gaps[k - 1] : made.edges_[k + 1] - made.edges_[k];
    }
    made.finish();
    return made;
}

void Thresholds::finish() {
    if (!(edges_[1] > -300.0 && edges_[count()] < 300.0)) return;
    for (const double edge : edges_) {
        exp_edges_.push_back(std::exp(edge));
        exp_neg_edges_.push_back(std::exp(-edge));
    }
}

Edges Thresholds::edges() const {
    const bool shared = !exp_edges_.empty();
    return {edges_.data(), widths_.data(), shared ? exp_edges_.data() : nullptr,
            shared ? exp_neg_edges_.data() : nullptr, count() + 1};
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
    const Job job{runs.count, Cells::nanoseconds(link) * rows * edges.classes,
                  Cells::scratch(edges)};
    run_tasks(team, job, [&](Index run, double* scratch) {
        Cells cells(link, edges, scratch);
        for (Index i = runs.begin(run); i < runs.end(run); ++i) {
            cells.at(latent[i]);
            std::copy_n(cells.share, edges.classes, out + i * edges.classes);
        }
    });
}

void information(const Team& team, Link link, const Thresholds& thresholds, const double* latent,
                 const double* weights, Index rows, double* cross, double* inner) {
    const Edges edges = thresholds.edges();
    const Index count = thresholds.count();
    const Runs runs(rows, 256, 64);
    const Job job{runs.count, Cells::nanoseconds(link) * rows * edges.classes,
                  Cells::scratch(edges)};
    std::vector<double> totals(2 * count);  // of cross by parameter, then of the diagonal
    sum_tasks(team, job, 2 * count, totals.data(), [&](Index run, double* scratch, double* sums) {
        Cells cells(link, edges, scratch);
        for (Index i = runs.begin(run); i < runs.end(run); ++i) {
            cells.at(latent[i]);
            // Parameter k widens class k and shifts the classes above it.
            double higher = 0.0;
            for (Index k = count - 1; k >= 0; --k) {
                higher += cells.share[k + 1] * cells.d_shift[k + 1] * cells.d_shift[k + 1];
                const double slope = thresholds.slope(k), own = slope * cells.d_upper[k];
                const double term = slope * higher + cells.share[k] * own * cells.d_shift[k];
                sums[k] += cross[k * rows + i] = weights[i] * term;
                sums[count + k] +=
                    weights[i] * (slope * slope * higher + cells.share[k] * own * own);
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

void both_tails(const Team& team, Link link, const double* z, Index count, double* lower,
                double* upper) {
    const Runs runs(count, 1024, std::max<Index>(count >> 18, 16));
    run_tasks(team, {runs.count, 40.0 * count}, [&](Index run, double*) {
        for (Index i = runs.begin(run); i < runs.end(run); ++i) {
            if (std::isinf(z[i])) {
                lower[i] = z[i] > 0;
                upper[i] = z[i] < 0;
            } else if (link == Link::logit) {
                const double e = std::exp(-std::abs(z[i])), large = 1.0 / (1.0 + e);
                lower[i] = z[i] < 0 ? e * large : large;
                upper[i] = z[i] < 0 ? large : e * large;
            } else {
                lower[i] = std::exp(lower_tail(link, z[i]).log);
                upper[i] = std::exp(upper_tail(link, z[i]).log);
            }
        }
    });
}

}  // namespace popm
