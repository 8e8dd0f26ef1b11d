#include "curve_moments.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace popm {
namespace {

constexpr Index kSpan = kSplineSpan;
using Square = std::array<double, kSpan * kSpan>;

Index size_of(const Curves& curves) { return curves.intervals + kSpan - 1; }

// The four B-splines that act on one score: `Places` of kernels/curves.h, for a single row.
struct Place {
    Index interval;
    double basis[kSpan], slope[kSpan];
    Square outer;

    Place(const Curves& curves, double latent) {
        const double place = (latent - curves.origin) * curves.inverse_step;
        const double inside = place > 0 ? std::min<double>(place, curves.intervals) : 0.0;
        interval = std::min(static_cast<Index>(inside), curves.intervals - 1);
        const double t = inside - interval, u = 1 - t;
        const double value[] = {u * u * u / 6, 2.0 / 3 - t * t * (1 - t / 2),
                                2.0 / 3 - u * u * (1 - u / 2), t * t * t / 6};
        const double rate[] = {-u * u / 2, t * (1.5 * t - 2), u * (2 - 1.5 * u), t * t / 2};
        for (Index m = 0; m < kSpan; ++m) {
            basis[m] = value[m] + (place - inside) * rate[m];
            slope[m] = rate[m] * curves.inverse_step;
        }
        for (Index m = 0; m < kSpan * kSpan; ++m) outer[m] = basis[m / kSpan] * basis[m % kSpan];
    }

    double on_curve(const Curves& curves, Index curve, const double* factors) const {
        const double* own = curves.coefficients + curve * size_of(curves) + interval;
        return own[0] * factors[0] + own[1] * factors[1] + own[2] * factors[2] +
               own[3] * factors[3];
    }

    void add_outer(Square& sum, double weight) const {
        for (Index m = 0; m < kSpan * kSpan; ++m) sum[m] += weight * outer[m];
    }
};

// Adds one interval's sum to the block of `matrix` for curves k and l.
void add_square(const Curves& curves, const Square& sum, Index interval, Index k, Index l,
                double* matrix) {
    const Index size = size_of(curves), width = curves.count * size;
    double* corner = matrix + (k * size + interval) * width + l * size + interval;
    for (Index m = 0; m < kSpan * kSpan; ++m) corner[m / kSpan * width + m % kSpan] += sum[m];
}

double share_of(const Targets& targets, Index row, Index c) {
    if (targets.labels) return targets.labels[row] == c;
    return targets.shares[row * targets.row_step + c * targets.col_step];
}

}  // namespace

void curve_information(const Curves& curves, const double* latent, const double* weights,
                       Index rows, double* inner, double* by_latent, double* cross) {
    const Index size = size_of(curves), width = curves.count * size;
    std::vector<Square> sums(curves.intervals * curves.count);
    if (by_latent) {
        std::fill_n(by_latent, rows, 0.0);
        std::fill_n(cross, width * rows, 0.0);
    }
    for (Index i = 0; i < rows; ++i) {
        const Place at(curves, latent[i]);
        for (Index k = 0; k < curves.count; ++k) {
            const double odds = std::exp(-std::abs(at.on_curve(curves, k, at.basis)));
            const double by_cut = weights[i] * odds / ((1 + odds) * (1 + odds));
            at.add_outer(sums[at.interval * curves.count + k], by_cut);
            if (!by_latent) continue;
            const double slope = at.on_curve(curves, k, at.slope);
            by_latent[i] += by_cut * slope * slope;
            for (Index m = 0; m < kSpan; ++m) {
                cross[(k * size + at.interval + m) * rows + i] = -by_cut * slope * at.basis[m];
            }
        }
    }
    std::fill_n(inner, width * width, 0.0);
    const Square* sum = sums.data();
    for (Index interval = 0; interval < curves.intervals; ++interval) {
        for (Index k = 0; k < curves.count; ++k) add_square(curves, *sum++, interval, k, k, inner);
    }
}

void curve_scatter(const Curves& curves, const Targets& targets, const double* latent,
                   double* scatter) {
    const Index width = curves.count * size_of(curves);
    const Index pairs = curves.count * (curves.count + 1) / 2;
    std::vector<Square> sums(curves.intervals * pairs);
    std::vector<double> residuals(curves.count);
    for (Index i = 0; i < targets.rows; ++i) {
        const Place at(curves, latent[i]);
        const double weight = targets.weights ? targets.weights[i] : 1.0;
        Square* sum = &sums[at.interval * pairs];
        double observed = 0.0;
        for (Index k = 0; k < curves.count; ++k) {
            observed += share_of(targets, i, k);
            residuals[k] = 1 / (1 + std::exp(-at.on_curve(curves, k, at.basis))) - observed;
            const double weighted = weight * residuals[k];
            for (Index l = 0; l <= k; ++l) at.add_outer(*sum++, weighted * residuals[l]);
        }
    }
    std::fill_n(scatter, width * width, 0.0);
    const Square* sum = sums.data();
    for (Index interval = 0; interval < curves.intervals; ++interval) {
        for (Index k = 0; k < curves.count; ++k) {
            for (Index l = 0; l <= k; ++l, ++sum) {
                add_square(curves, *sum, interval, k, l, scatter);
                if (l < k) add_square(curves, *sum, interval, l, k, scatter);
            }
        }
    }
}

}  // namespace popm
