// The solver's start.
#include "../likelihood/start.h"

#include "bindings.h"

namespace popm::bindings {
namespace {

// The point, the number of steps, and the blocks gram, cross and inner of a Hessian, or None.
py::tuple start_of(const LinearModel& model, const Array& penalty, const Array& parameters,
                   int most, double enough, int threads) {
    require(model.nominal.cols + model.spread.cols == 0, "model", "must have parallel slopes");
    const Index size = model.size(), features = model.X.cols, steps = model.steps();
    const double* ridge = dense(penalty, "penalty", {features});
    const double* from = dense(parameters, "parameters", {steps});
    const Blas& blas = scipy_blas();
    const Start start = released(for_blas(threads), [&](const Team& team) {
        return newton_start(team, blas, model, ridge, from, std::max(most, 0), enough);
    });
    const auto block = [&](Index top, Index rows, Index left, Index cols, double sign) {
        Doubles out({rows, cols});
        double* to = out.mutable_data();
        for (Index i = top; i < top + rows; ++i) {
            for (Index j = left; j < left + cols; ++j)
                *to++ = sign * start.information[i * size + j];
        }
        return out;
    };
    const Doubles point(size, start.point.data());
    if (start.information.empty()) return py::make_tuple(point, start.steps, py::none());
    const auto blocks =
        py::make_tuple(block(0, features, 0, features, 1), block(features, steps, 0, features, -1),
                       block(features, steps, features, steps, 1));
    return py::make_tuple(point, start.steps, blocks);
}

void bind_start(py::module_& m) { m.def("newton_start", &start_of); }

const Subject kStart(bind_start);

}  // namespace
}  // namespace popm::bindings
