// Losses, shares and information. True derivatives are central differences in long double.
#include <algorithm>
#include <numeric>

#include "truth.h"

namespace check {
namespace {

constexpr double kSmoothing = 0.05;
constexpr double kByDifferences = 1e-8;

// A row's point holds its latent scores, then the parameters.
Truth shares_at(Link link, const Truth& point) {
    Truth shares;
    Real threshold = 0, below = 0;
    for (std::size_t k = 1; k < point.size(); ++k) {
        threshold += k == 1 ? point[k] : std::log1p(std::exp(point[k]));
        const Real cumulative = cdf(link, threshold - point[0]);
        shares.push_back(cumulative - below);
        below = cumulative;
    }
    shares.push_back(1 - below);
    return shares;
}

Real row_loss(LossKind kind, Link link, const Truth& point, const Values& y) {
    const std::size_t scores = point.size() / 2;
    Real loss = 0, sum = 0;
    if (kind == LossKind::cumulative) {
        const Truth shares = shares_at(link, point);
        for (std::size_t c = 0; c < y.size(); ++c) loss -= y[c] * std::log(shares[c]);
        return loss;
    }
    for (std::size_t k = 0; k < scores; ++k) {
        const Real z = point[scores + k] - point[k];
        if (kind == LossKind::softmax) {
            sum += std::exp(-z);
            loss += y[k] * z;
            continue;
        }
        const Real p = cdf(link, z);
        sum += y[k];
        loss += kind == LossKind::threshold_log ? -sum * std::log(p) - (1 - sum) * std::log(1 - p)
                                                : std::hypot(p - sum, Real(kSmoothing));
    }
    return kind == LossKind::softmax ? loss + std::log(sum) : loss;
}

Values joined(double value, const Values& first, const Values& second) {
    Values all{value};
    all.insert(all.end(), first.begin(), first.end());
    all.insert(all.end(), second.begin(), second.end());
    return all;
}

void loss(LossKind kind, Link link, Index rows, Index classes, bool by_label) {
    const Index count = classes - (kind != LossKind::softmax), width = 3;
    const Index scores = kind == LossKind::cumulative ? 1 : count;
    const Values parameters = uniform(count, -1.5, -0.5), coef = uniform(scores * width, -0.3, 0.3);
    const Values X = periodic(uniform(kPeriod * width, -1, 1), rows * width);
    const Values weights = by_label ? Values(rows, 1.0) : uniform(rows, 0, 2);
    Values shares(rows * classes), latent(scores * rows);
    std::vector<std::int32_t> labels(rows);
    Truth of_latent(1 + scores * rows + count), of_coef(1 + scores * width + count);
    for (Index first = 0; first < std::min(rows, kPeriod); ++first) {
        Values y = by_label ? Values(classes, 0.0) : uniform(classes, 0, 1);
        y[first % classes] = 1;
        const double total = std::accumulate(y.begin(), y.end(), 0.0);
        for (double& share : y) share /= total;
        Truth point(scores), slopes;
        for (Index at = 0; at < scores * width; ++at) {
            point[at / width] += Real(coef[at]) * X[first * width + at % width];
        }
        point.insert(point.end(), parameters.begin(), parameters.end());
        const auto function = [&](const Truth& at) { return row_loss(kind, link, at, y); };
        const Real value = function(point);
        for (Index j = 0; j < scores + count; ++j) slopes.push_back(slope(function, point, j));
        for (Index i = first; i < rows; i += kPeriod) {
            std::copy(y.begin(), y.end(), shares.begin() + i * classes);
            labels[i] = static_cast<std::int32_t>(first % classes);
            of_coef[0] = of_latent[0] += weights[i] * value;
            for (Index j = 0; j < scores; ++j) {
                latent[j * rows + i] = double(point[j]);
                const Real d = of_latent[1 + j * rows + i] = weights[i] * slopes[j];
                for (Index c = 0; c < width; ++c)
                    of_coef[1 + j * width + c] += d * X[i * width + c];
            }
            for (Index k = 0; k < count; ++k) {
                of_coef[1 + scores * width + k] = of_latent[1 + scores * rows + k] +=
                    weights[i] * slopes[scores + k];
            }
        }
    }
    const Targets targets =
        by_label ? Targets{labels.data(), nullptr, nullptr, rows, classes, 0, 0}
                 : Targets{nullptr, shares.data(), weights.data(), rows, classes, classes, 1};
    std::optional<Thresholds> thresholds;
    if (kind == LossKind::cumulative) thresholds = Thresholds::from_free(parameters.data(), count);
    const LossAt at{kind, link, targets, thresholds, parameters.data(), kSmoothing};
    const auto what = "loss " + std::to_string(int(kind)) + ", link " + std::to_string(int(link)) +
                      ", " + std::to_string(rows) + (by_label ? " labels" : " rows of shares");
    expect(what, of_latent, kByDifferences, [&](const Team& team) {
        Values d_latent = unwritten(scores * rows), d = unwritten(count);
        const auto result = loss_of_latent(team, at, latent.data(), d_latent.data(), d.data());
        return joined(result.value, d_latent, d);
    });
    expect(what + ", fused", of_coef, kByDifferences, [&](const Team& team) {
        const Features features({X.data(), rows, width, width, 1, false}, nullptr);
        Values d_coef = unwritten(scores * width), d = unwritten(count);
        const auto result =
            loss_of_features(team, at, features, coef.data(), d_coef.data(), d.data());
        return joined(result.value, d_coef, d);
    });
}

void shares_and_information(Link link, Index rows) {
    const Index count = 3, classes = count + 1;
    const Values free = uniform(count, -1.5, -0.5), weights = uniform(rows, 0, 2);
    const Values latent = periodic(uniform(kPeriod, -1, 1), rows);
    Truth shares(rows * classes), tails(2 * rows), fisher(count * (rows + count));
    for (Index first = 0; first < std::min(rows, kPeriod); ++first) {
        const Truth point{latent[first], free[0], free[1], free[2]}, p = shares_at(link, point);
        const Real below = cdf(link, point[0]);
        Truth terms(classes * classes);  // between coordinates of the point
        for (Index c = 0; c < classes; ++c) {
            const auto share = [&](const Truth& at) { return shares_at(link, at)[c]; };
            Truth d;
            for (Index a = 0; a < classes; ++a) d.push_back(slope(share, point, a));
            for (Index a = 0; a < classes * classes; ++a) {
                terms[a] += d[a / classes] * d[a % classes] / p[c];
            }
        }
        for (Index i = first; i < rows; i += kPeriod) {
            std::copy(p.begin(), p.end(), shares.begin() + i * classes);
            tails[i] = below;
            tails[rows + i] = 1 - below;
            for (Index k = 0; k < count; ++k) {
                fisher[k * rows + i] = -weights[i] * terms[k + 1];
                for (Index j = 0; j < count; ++j) {
                    fisher[count * (rows + k) + j] += weights[i] * terms[(k + 1) * classes + j + 1];
                }
            }
        }
    }
    const Thresholds thresholds = Thresholds::from_free(free.data(), count);
    const auto what = " of link " + std::to_string(int(link)) + ", rows " + std::to_string(rows);
    expect("shares" + what, shares, 1e-14, [&](const Team& team) {
        Values out = unwritten(rows * classes);
        class_shares(team, link, thresholds, latent.data(), rows, out.data());
        return out;
    });
    expect("tails" + what, tails, 1e-14, [&](const Team& team) {
        Values out = unwritten(4 * rows);
        popm::tails(team, link, latent.data(), rows, out.data());
        out.resize(2 * rows);
        return out;
    });
    expect("information" + what, fisher, kByDifferences, [&](const Team& team) {
        Values out = unwritten(count * (rows + count));
        information(team, link, thresholds, latent.data(), weights.data(), rows, out.data(),
                    out.data() + count * rows);
        return out;
    });
}

}  // namespace

void losses() {
    const std::vector<Link> links = all_links();
    for (const Index rows : kRagged) {
        for (const bool by_label : {false, true}) {
            for (const Index classes : {2, 5}) {
                for (const Link link : links)
                    loss(LossKind::cumulative, link, rows, classes, by_label);
                loss(LossKind::threshold_log, Link::logit, rows, classes, by_label);
                loss(LossKind::threshold_absolute, Link::logit, rows, classes, by_label);
                loss(LossKind::softmax, Link::logit, rows, classes, by_label);
            }
        }
        for (const Link link : links) shares_and_information(link, rows);
        // So many classes that labels are looked up one by one.
        loss(LossKind::cumulative, Link::logit, rows, 14, true);
        loss(LossKind::cumulative, link_named("probit"), rows, 14, true);
    }
    // Large enough for each pass to start threads.
    loss(LossKind::cumulative, Link::logit, 32001, 5, false);
    loss(LossKind::cumulative, Link::logit, 60001, 5, true);
    loss(LossKind::cumulative, link_named("probit"), 13001, 5, false);
    loss(LossKind::softmax, Link::logit, 32001, 5, false);
    shares_and_information(Link::logit, 13001);
}

}  // namespace check
