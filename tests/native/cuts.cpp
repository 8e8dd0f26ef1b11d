// Likelihoods of cuts that are given row by row, and the learned links.
#include <algorithm>

#include "likelihood/curves.h"
#include "likelihood/dirichlet.h"
#include "truth.h"

namespace check {
namespace {

constexpr Index kCuts = 3, kClasses = kCuts + 1;

std::string named(const std::string& what, Link link, Index rows) {
    return what + " of link " + std::to_string(int(link)) + ", rows " + std::to_string(rows);
}

// Lines of `rows` values, from a function that gives all lines' values for one row of the period.
Truth by_line(Index rows, const std::function<Truth(Index)>& of_row) {
    Truth lines;
    for (Index first = 0; first < std::min(rows, kPeriod); ++first) {
        const Truth own = of_row(first);
        lines.resize(own.size() * rows);
        for (Index line = 0; line < Index(own.size()); ++line) {
            for (Index i = first; i < rows; i += kPeriod) lines[line * rows + i] = own[line];
        }
    }
    return lines;
}

void log_mass_terms(Link link, Index rows) {
    Values lower = uniform(kPeriod, -1.5, 0.5), upper = uniform(kPeriod, 0.2, 1.0);
    upper[1] = 0.05;  // narrow enough to be integrated
    for (Index i = 0; i < kPeriod; ++i) upper[i] += lower[i];
    lower[2] = -HUGE_VAL;
    upper[3] = HUGE_VAL;
    // As in Term: coordinate 0 shifts both cuts, and 1 moves the upper.
    const std::vector<Index> terms[] = {{},     {0},       {1},       {0, 0},    {0, 1},
                                        {1, 1}, {0, 0, 0}, {0, 0, 1}, {0, 1, 1}, {1, 1, 1}};
    const Truth truth = by_line(rows, [&](Index i) {
        const auto value = [&](const Truth& by) {
            return std::log(cdf(link, upper[i] + by[0] + by[1]) - cdf(link, lower[i] + by[0]));
        };
        Truth own;
        for (const auto& along : terms) own.push_back(derivative(value, {0, 0}, along, 0x1p-13L));
        return own;
    });
    lower = periodic(lower, rows);
    upper = periodic(upper, rows);
    for (int order = 0; order <= 3; ++order) {
        const Truth wanted(truth.begin(), truth.begin() + kTerms[order] * rows);
        expect(named("log mass", link, rows), wanted, order ? 1e-4 : 1e-14, [&](const Team& team) {
            Values out = unwritten(kTerms[order] * rows);
            log_mass(team, link, {lower.data(), upper.data(), nullptr, rows}, order, out.data());
            return out;
        });
    }
}

// The gradient, the second derivatives by one cut, and those by a cut and the next.
void add_derivatives(const Function& value, const Truth& point, Truth& out, bool precision) {
    for (Index k = 0; k < kCuts; ++k) out.push_back(slope(value, point, k));
    for (Index k = 0; precision && k < kCuts; ++k) out.push_back(bend(value, point, k, kCuts));
    for (Index k = 0; k < kCuts; ++k) out.push_back(bend(value, point, k, k));
    for (Index k = 1; k < kCuts; ++k) out.push_back(bend(value, point, k - 1, k));
}

void counts_at_cuts(Link link, Index rows) {
    Values cuts = uniform(kPeriod * kCuts, -1.2, -0.8), counts = uniform(kPeriod * kClasses, 0, 6);
    for (Index at = 0; at < kPeriod * kCuts; ++at) cuts[at] += 0.9 * double(at % kCuts);
    for (double& count : counts) count = std::floor(count);
    for (Index i = 0; i < kPeriod; ++i) counts[i * kClasses] += 1;
    const Values weights = periodic(uniform(kPeriod, 0, 2), rows);
    cuts = periodic(cuts, rows * kCuts);
    counts = periodic(counts, rows * kClasses);
    const Matrix at{cuts.data(), rows, kCuts, kCuts, 1, false};
    const Targets targets{nullptr, counts.data(), weights.data(), rows, kClasses, kClasses, 1};
    const auto cuts_of = [&](Index i) { return Truth(&cuts[i * kCuts], &cuts[i * kCuts] + kCuts); };

    const Truth votes = by_line(rows, [&](Index i) {
        const auto value = [&](const Truth& point) {
            Real sum = 0;
            for (Index c = 0; c < kClasses; ++c) {
                sum += counts[i * kClasses + c] * std::log(share(link, point, c));
            }
            return weights[i] * sum;
        };
        Truth own{value(cuts_of(i))};
        add_derivatives(value, cuts_of(i), own, false);
        return own;
    });
    expect(named("likelihood", link, rows), votes, 1e-6, [&](const Team& team) {
        Values out = unwritten(3 * kCuts * rows);
        row_likelihood(team, link, at, targets, out.data());
        return out;
    });

    constexpr double kLogPrecision = 2.0;
    const auto term = [](Real a, Real y) {
        return std::lgamma(y + a) - std::lgamma(a) - (y > 0 ? y * std::log(y) - y : 0);
    };
    const Truth spread = by_line(rows, [&](Index i) {
        const auto value = [&](const Truth& point) {
            const Truth own(point.begin(), point.end() - 1);
            Real sum = 0, total = 0, s = std::exp(point.back());
            for (Index c = 0; c < kClasses; ++c) {
                sum += term(s * share(link, own, c), counts[i * kClasses + c]);
                total += counts[i * kClasses + c];
            }
            return weights[i] * (sum - term(s, total));
        };
        Truth point = cuts_of(i);
        point.push_back(kLogPrecision);
        Truth own{value(point), slope(value, point, kCuts), bend(value, point, kCuts, kCuts)};
        add_derivatives(value, point, own, true);
        return own;
    });
    expect(named("Dirichlet likelihood", link, rows), spread, 1e-6, [&](const Team& team) {
        Values out = unwritten((4 * kCuts + 2) * rows);
        dirichlet_rows(team, link, at, targets, {kLogPrecision, true, 0.0}, out.data());
        return out;
    });
}

// A cubic B-spline on knots 0, 1, ..., straight beyond them.
Real spline(const Real* coefficients, Index intervals, Real place) {
    const Real inside = std::clamp<Real>(place, 0, intervals);
    const Index interval = std::min(Index(inside), intervals - 1);
    const Real t = inside - interval, u = 1 - t, *c = coefficients + interval;
    const Real value = c[0] * u * u * u + c[1] * (4 - 3 * t * t * (1 + u)) +
                       c[2] * (4 - 3 * u * u * (1 + t)) + c[3] * t * t * t;
    return value / 6 + (place - inside) * (place < 0 ? c[2] - c[0] : c[3] - c[1]) / 2;
}

void curves(Index rows) {
    constexpr Index kIntervals = 2, kEach = kIntervals + kSplineSpan - 1, kSize = kCuts * kEach;
    const Values coefficients = uniform(kSize, -2, 2);
    const Values latent = periodic(uniform(kPeriod, -2, 2), rows);
    const Curves all{coefficients.data(), -1.0, 1.0, kIntervals, kCuts};
    std::vector<std::int32_t> labels(rows);
    for (Index i = 0; i < rows; ++i) labels[i] = std::int32_t(i % kPeriod % kClasses);
    // A point holds the coefficients, then the latent score.
    const auto cut = [](const Truth& at, Index k) {
        return spline(&at[k * kEach], kIntervals, at.back() + 1);
    };
    const auto point_of = [&](Index i) {
        Truth point(coefficients.begin(), coefficients.end());
        point.push_back(latent[i]);
        return point;
    };
    const Truth cuts = by_line(rows, [&](Index i) {
        Truth own(2 * kCuts);
        for (Index k = 0; k < kCuts; ++k) {
            own[k] = cut(point_of(i), k);
            own[kCuts + k] = slope([&](const Truth& at) { return cut(at, k); }, point_of(i), kSize);
        }
        return own;
    });
    expect(named("curves", Link::logit, rows), cuts, 1e-8, [&](const Team& team) {
        Values out = unwritten(2 * kCuts * rows);
        curve_cuts(team, all, latent.data(), rows, out.data(), out.data() + kCuts * rows);
        return out;
    });
    const Truth lines = by_line(rows, [&](Index i) {
        const auto value = [&](const Truth& at) {
            Real sum = 0;
            for (Index k = 0; k < kCuts; ++k) {
                sum -= std::log(cdf(Link::logit, labels[i] <= k ? cut(at, k) : -cut(at, k)));
            }
            return sum;
        };
        Truth own{value(point_of(i))};
        for (Index j = 0; j <= kSize; ++j) own.push_back(slope(value, point_of(i), j));
        return own;
    });
    Truth truth(1 + kSize);  // the sums over rows, then each row's derivative
    for (Index at = 0; at < (1 + kSize) * rows; ++at) truth[at / rows] += lines[at];
    truth.insert(truth.end(), lines.end() - rows, lines.end());
    expect(named("curves' loss", Link::logit, rows), truth, 1e-8, [&](const Team& team) {
        const CurveLoss loss(all, {labels.data(), nullptr, nullptr, rows, kClasses, 0, 0});
        Values out = unwritten(1 + kSize + rows);
        out[0] = loss_of_latent(team, loss, latent.data(), out.data() + 1 + kSize, &out[1]).value;
        return out;
    });
}

}  // namespace

void cuts() {
    for (const Index rows : kRagged) {
        for (const Link link : all_links()) {
            log_mass_terms(link, rows);
            counts_at_cuts(link, rows);
        }
        curves(rows);
    }
    // Large enough for each pass to start threads.
    log_mass_terms(Link::logit, 40001);
    counts_at_cuts(link_named("probit"), 5001);
    curves(30001);
}

}  // namespace check
