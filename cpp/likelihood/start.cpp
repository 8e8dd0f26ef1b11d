#include "start.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace popm {
namespace {

using Values = std::vector<double>;

// The cauchit's first step overshoots about twofold.
constexpr int kMostHalvings = 3;

// `point` and `information` come as LinearModel lays them out.
void to_solver_terms(Index features, const Values& point, const double* information, Start& start) {
    const Index size = point.size();
    const auto from = [=](Index j) { return j < features ? j + 1 : j == features ? 0 : j; };
    Values slopes(size, 1.0);
    start.point.resize(size);
    for (Index j = 0; j < size; ++j) {
        if (j > features) slopes[j] = -std::expm1(-point[j]);
        start.point[j] = point[from(j)] + std::log(slopes[j]);
    }
    start.information.resize(information ? size * size : 0);
    for (Index j = 0; information && j < size; ++j) {
        for (Index k = 0; k < size; ++k) {
            const double entry = information[from(j) * size + from(k)];
            start.information[j * size + k] = entry * slopes[j] * slopes[k];
        }
    }
}

}  // namespace

Start newton_start(const Team& team, const Blas& blas, const LinearModel& model,
                   const double* penalty, const double* parameters, int most, double enough) {
    const Index size = model.size(), features = model.X.cols;
    Values trial(size, 0.0), move(size), factor(size * size);
    trial[0] = parameters[0];
    for (Index j = features + 1; j < size; ++j) {
        const double free = parameters[j - features];
        trial[j] = std::max(free, 0.0) + std::log1p(std::exp(-std::abs(free)));
    }
    const LinearPass pass{model, trial.data(), 2};
    Values sums(pass.sums());
    const double* information = sums.data() + 1 + size;
    Start start;
    to_solver_terms(features, trial, nullptr, start);
    double reached = -HUGE_VAL, gain = HUGE_VAL;
    for (int step = 0, halvings = 0;;) {
        pass.on_team(team, sums.data());
        double value = sums[0], *gradient = sums.data() + 1;
        std::copy_n(information, size * size, factor.begin());
        for (Index j = 1; j <= features; ++j) {
            value -= penalty[j - 1] * trial[j] * trial[j] / 2;
            gradient[j] -= penalty[j - 1] * trial[j];
            factor[j * (size + 1)] += penalty[j - 1];
        }
        if (!(value > reached)) {
            if (step == 0 || ++halvings > kMostHalvings) return start;
            for (Index j = 0; j < size; ++j) trial[j] -= move[j] /= 2;
            continue;
        }
        const bool concave = cholesky(team, blas, factor.data(), size);
        to_solver_terms(features, trial, concave ? information : nullptr, start);
        start.steps = step, reached = value;
        if (!concave || step == most || gain < enough) return start;

        ++step;
        std::copy_n(gradient, size, move.begin());
        int order = static_cast<int>(size), one = 1;
        char upper = 'U', plain = 'N';  // BLAS sees the transpose
        for (char form : {'T', 'N'}) {
            blas.dtrsv(&upper, &form, &plain, &order, factor.data(), &order, move.data(), &one);
        }
        gain = std::inner_product(move.begin(), move.end(), gradient, 0.0) / 2;
        for (Index j = 0; j < size; ++j) {
            trial[j] += move[j];
            if (j > features && !(trial[j] > 0)) return start;
        }
    }
}

}  // namespace popm
