// The effects of a frame's levels.
#include "../linalg/crossed.h"

#include "bindings.h"

namespace popm::bindings {
namespace {

Doubles crossed_effects(const Array& levels, const Array& weights, const Array& cross,
                        const Array& inverse, const Array& penalty, const Array& right,
                        const Array& start, double tolerance, int most_steps, int threads) {
    CrossedSystem s{};
    s.levels = dense<std::int32_t>(levels, "levels", {kAny, kAny});
    s.rows = levels.shape(0), s.terms = levels.shape(1);
    s.weights = dense(weights, "weights", {s.rows});
    s.cross = dense(cross, "cross", {kAny, kAny});
    s.size = cross.shape(0), s.covariates = cross.shape(1);
    s.inverse = dense(inverse, "inverse", {s.covariates, kAny});
    s.columns = inverse.shape(1);
    require(s.columns % 2 == 0, "inverse", "must have columns in pairs");
    s.penalty = dense(penalty, "penalty", {s.size, s.columns});
    const double* sides = dense(right, "right", {s.size, s.columns});
    const double* first = dense(start, "start", {s.size, s.columns});
    const auto is_level = [&](std::int32_t level) { return level >= 0 && level < s.size; };
    require(std::all_of(s.levels, s.levels + levels.size(), is_level), "levels",
            "must be rows of cross");
    Doubles out({s.size, s.columns});
    double* solution = out.mutable_data();
    std::copy_n(first, out.size(), solution);
    released(threads, [&](const Team& team) {
        solve_crossed(team, s, sides, tolerance, most_steps, solution);
    });
    return out;
}

void bind_crossed(py::module_& m) { m.def("crossed_effects", crossed_effects); }

const Subject kCrossed(bind_crossed);

}  // namespace
}  // namespace popm::bindings
