// The solver's start, in its terms: coefficients, the first threshold, and widths before softplus.
#include "../likelihood/newton.h"
#include "bindings.h"

namespace popm::bindings {
namespace {

// The point, the number of steps, and None or what is known there: the loss, its gradient, and the
// blocks gram, cross and inner of a Hessian.
py::tuple start_of(const LinearModel& model, const Array& penalty, const Array& parameters,
                   int most, double enough, int threads) {
    require(model.nominal.cols + model.spread.cols == 0, "model", "must have parallel slopes");
    const Index size = model.size(), features = model.X.cols, steps = model.steps();
    const double* ridge = dense(penalty, "penalty", {features});
    const double* from = dense(parameters, "parameters", {steps});
    std::vector<double> point(size), information(size * size), uphill(size), slopes(size, 1.0);
    point[0] = from[0];
    for (Index k = 1; k < steps; ++k) {
        point[features + k] = std::max(from[k], 0.0) + std::log1p(std::exp(-std::abs(from[k])));
    }
    const NewtonSettings settings{
        nullptr, enough, std::max(most, 0), ridge, information.data(), uphill.data()};
    const NewtonResult result = released(
        threads, [&](const Team& team) { return newton(team, model, settings, point.data()); });
    const auto place = [=](Index j) { return j < features ? j + 1 : j == features ? 0 : j; };
    Doubles found(size), gradient(size);
    for (Index j = 0; j < size; ++j) {
        if (j > features) slopes[j] = -std::expm1(-point[j]);
        found.mutable_data()[j] = point[place(j)] + std::log(slopes[j]);
        gradient.mutable_data()[j] = -uphill[place(j)] * slopes[j];
    }
    const auto block = [&](Index top, Index rows, Index left, Index cols, double sign) {
        Doubles out({rows, cols});
        double* to = out.mutable_data();
        for (Index i = top; i < top + rows; ++i) {
            for (Index j = left; j < left + cols; ++j) {
                *to++ = sign * information[place(i) * size + place(j)] * slopes[i] * slopes[j];
            }
        }
        return out;
    };
    if (!result.is_finite) return py::make_tuple(found, result.steps, py::none());
    const auto known = py::make_tuple(-result.value, gradient, block(0, features, 0, features, 1),
                                      block(features, steps, 0, features, -1),
                                      block(features, steps, features, steps, 1));
    return py::make_tuple(found, result.steps, known);
}

void bind_start(py::module_& m) { m.def("newton_start", &start_of); }

const Subject kStart(bind_start);

}  // namespace
}  // namespace popm::bindings
