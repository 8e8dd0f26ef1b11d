// Learned links.
#include "../likelihood/curves.h"

#include "../likelihood/curve_moments.h"
#include "likelihood.h"

namespace popm::bindings {
namespace {

Curves curves_of(double origin, double step, const Array& coefficients) {
    const double* values = dense(coefficients, "coefficients", {kAny, kAny});
    const Index count = coefficients.shape(0), intervals = coefficients.shape(1) - kSplineSpan + 1;
    require(count >= 1 && intervals >= 1, "coefficients", "must have a row of at least four");
    require(step > 0, "step", "must be above 0");
    return {values, origin, 1 / step, intervals, count};
}

// It keeps its arrays alive itself: py::keep_alive on a result crashes if an argument is refused.
struct HoldingLoss final : CurveLoss {
    using CurveLoss::CurveLoss;
    py::tuple arrays;
};

std::unique_ptr<RowLoss> curve_loss(const Array& target, const Maybe& weights, double origin,
                                    double step, const Array& coefficients) {
    const Curves curves = curves_of(origin, step, coefficients);
    auto loss =
        std::make_unique<HoldingLoss>(curves, targets_of(target, weights, curves.count + 1));
    loss->arrays = py::make_tuple(target, weights, coefficients);
    return loss;
}

py::tuple information(double origin, double step, const Array& coefficients, const Array& latent,
                      const Array& weights, bool with_rows, int threads) {
    const Curves curves = curves_of(origin, step, coefficients);
    const double* scores = dense(latent, "latent", {kAny});
    const Index rows = latent.size(), width = coefficients.size(), kept = with_rows ? rows : 0;
    const double* sizes = dense(weights, "weights", {rows});
    Doubles by_latent(kept), cross({width, kept}), inner({width, width});
    double* out[] = {inner.mutable_data(), with_rows ? by_latent.mutable_data() : nullptr,
                     cross.mutable_data()};
    released(threads, [&](const Team&) {
        curve_information(curves, scores, sizes, rows, out[0], out[1], out[2]);
    });
    return py::make_tuple(by_latent, cross, inner);
}

Doubles scatter(double origin, double step, const Array& coefficients, const Array& latent,
                const Array& target, const Maybe& weights, int threads) {
    const Curves curves = curves_of(origin, step, coefficients);
    const Targets targets = targets_of(target, weights, curves.count + 1);
    const double* scores = dense(latent, "latent", {targets.rows});
    Doubles out({coefficients.size(), coefficients.size()});
    double* data = out.mutable_data();
    released(threads, [&](const Team&) { curve_scatter(curves, targets, scores, data); });
    return out;
}

void bind_curves(py::module_& m) {
    m.def("curve_loss", &curve_loss);
    m.def("curve_information", &information);
    m.def("curve_scatter", &scatter);
    m.def("curve_cuts", [](double origin, double step, const Array& coefficients,
                           const Array& latent, int threads) {
        const Curves curves = curves_of(origin, step, coefficients);
        const double* in = dense(latent, "latent", {kAny});
        const Index rows = latent.size();
        Doubles out({Index{2}, curves.count, rows});
        double* data = out.mutable_data();
        released(threads, [&](const Team& team) {
            curve_cuts(team, curves, in, rows, data, data + curves.count * rows);
        });
        return out;
    });
}

const Subject kCurves(bind_curves);

}  // namespace
}  // namespace popm::bindings
