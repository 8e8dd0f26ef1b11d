// The linear model's pass, with offsets, nominal and scale effects, and Newton's method on it.
#include <algorithm>

#include "likelihood/newton.h"
#include "truth.h"

namespace check {
namespace {

constexpr Index kFeatures = 3, kClasses = 4, kSteps = kClasses - 1;

// Rows that repeat with kPeriod. Some have no weight.
struct Sample {
    Sample(Link link, Index rows, Storage storage, bool by_label, Index extra)
        : X(rows, kFeatures, storage),
          others(periodic(uniform(kPeriod * 2, -0.3, 0.3), rows * 2)),
          offset(periodic(uniform(kPeriod, -0.2, 0.2), rows)),
          shares(periodic(uniform(kPeriod * kClasses, 0, 1), rows * kClasses)),
          weights(uniform(rows, 0, 2)),
          labels(rows) {
        for (Index i = 0; i < rows; ++i) labels[i] = std::int32_t(i % kClasses);
        for (Index i = 150; i < rows; i += 7) weights[i] = 0;
        const Targets targets{by_label ? labels.data() : nullptr,
                              by_label ? nullptr : shares.data(),
                              weights.data(),
                              rows,
                              kClasses,
                              kClasses,
                              1};
        const Matrix nominal{others.data(), rows, extra, 2, 1, false};
        const Matrix spread{others.data() + (rows > 0), rows, extra, 2, 1, false};
        model = {link,    X.view(), centre.data(), scale.data(),
                 nominal, spread,   offset.data(), targets};
        point = uniform(model.size(), -0.2, 0.2);
        point[0] = -0.8;
        for (Index k = 1; k < kSteps; ++k) point[width_at(k)] = 0.7;
    }

    Index width_at(Index k) const { return model.first_size() + (k - 1) * model.later_size(); }

    Real value(Index i, const Truth& at) const {
        Truth cuts{at[0] - offset[i]};
        for (Index j = 0; j < kFeatures; ++j)
            cuts[0] -= at[1 + j] * (X(i, j) - centre[j]) * scale[j];
        for (Index k = 1; k < kSteps; ++k) {
            const Real nominal = model.nominal.cols ? at[width_at(k) + 1] * others[2 * i] : 0;
            cuts.push_back(cuts.back() + at[width_at(k)] + nominal);
        }
        for (Real& cut : cuts)
            cut /= model.spread.cols ? std::exp(at.back() * others[2 * i + 1]) : 1;
        if (model.targets.labels) return weights[i] * std::log(share(model.link, cuts, labels[i]));
        Real sum = 0;
        for (Index c = 0; c < kClasses; ++c) {
            sum += shares[i * kClasses + c] * std::log(share(model.link, cuts, c));
        }
        return weights[i] * sum;
    }

    Table X;
    Values centre = uniform(kFeatures, -0.5, 0.5), scale = uniform(kFeatures, 0.5, 1.5);
    Values others, offset, shares, weights, point;
    std::vector<std::int32_t> labels;
    LinearModel model;
};

void pass(Link link, Index rows, Storage storage, bool by_label, Index extra) {
    const Sample sample(link, rows, storage, by_label, extra);
    const Index size = sample.model.size();
    const Values meat_weights = uniform(rows, 0, 1);
    const Truth point(sample.point.begin(), sample.point.end());
    Truth truth(1 + size + 2 * size * size);
    Real *gradient = &truth[1], *information = gradient + size, *meat = information + size * size;
    for (Index i = 0; i < rows; ++i) {
        const Function value = [&](const Truth& at) { return sample.value(i, at); };
        Truth score;
        truth[0] += value(point);
        for (Index j = 0; j < size; ++j) score.push_back(slope(value, point, j));
        for (Index j = 0; j < size; ++j) {
            gradient[j] += score[j];
            for (Index k = 0; k <= j; ++k) {
                information[k * size + j] = information[j * size + k] -= bend(value, point, j, k);
                meat[k * size + j] = meat[j * size + k] += meat_weights[i] * score[j] * score[k];
            }
        }
    }
    const auto what = "linear pass of link " + std::to_string(int(link)) + ", rows " +
                      std::to_string(rows) + ", storage " + std::to_string(int(storage));
    for (const int order : {1, 2}) {
        const LinearPass at{sample.model, sample.point.data(), order,
                            order == 2 ? meat_weights.data() : nullptr};
        expect(what, Truth(truth.begin(), truth.begin() + at.sums()), 1e-6, [&](const Team& team) {
            Values sums = unwritten(at.sums());
            at.on_team(team, sums.data());
            return sums;
        });
    }
}

// At each refit's point the gradient vanishes. The last draw has an empty class, and so no point.
void refits(Index rows, Index draws) {
    Sample sample(link_named("probit"), rows, Storage::rows, true, 0);
    const Index size = sample.model.size();
    const Values reach(size, 2.0);
    Values weights = uniform(draws * rows, 0, 2);
    for (Index i = 0; i < rows; i += kClasses) weights[(draws - 1) * rows + i] = 0;
    const Truth level((draws - 1) * (size + 1) + 1);
    expect("refits of " + std::to_string(rows) + " rows", level, 1e-5, [&](const Team& team) {
        Values out = unwritten(draws * (size + 1)), left;
        linear_refits(team, sample.model, {reach.data()}, sample.point.data(), weights.data(),
                      draws, out.data());
        for (Index draw = 0; draw + 1 < draws; ++draw) {
            LinearModel drawn = sample.model;
            drawn.targets.weights = &weights[draw * rows];
            Values sums(size + 1);
            LinearPass{drawn, &out[draw * (size + 1) + 1], 1}.on_team(team, sums.data());
            sums[0] -= out[draw * (size + 1)];
            for (const double sum : sums) left.push_back(sum / double(rows));
        }
        left.push_back(std::isnan(out.back()) ? 0.0 : 1.0);
        return left;
    });
}

}  // namespace

void linear() {
    // The truth costs hundreds of evaluations a row, so settings take turns.
    const std::vector<Link> links = all_links();
    std::size_t turn = 0;
    for (const Index rows : kRagged) {
        for (const bool by_label : {false, true}) {
            ++turn;
            pass(links[turn % links.size()], rows, kStorages[turn / 2 % 4], by_label, turn % 3 > 0);
        }
    }
    pass(Link::logit, 300, Storage::columns, true, 1);
    refits(200, 60);   // on a thread each
    refits(20001, 2);  // each on all threads
}

}  // namespace check
