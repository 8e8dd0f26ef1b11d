// The thresholds of a continuous response, and their tridiagonal information.
#include "../continuous/settle.h"
#include "../continuous/tridiagonal.h"
#include "likelihood.h"

namespace popm::bindings {
namespace {

py::tuple settled_thresholds(const std::string& link, const Array& ranks, const Maybe& weights,
                             const Array& latent, const Array& start, Index anchor, int threads) {
    const double* given = dense(start, "start", {kAny});
    const Index size = start.size();
    require(ranks.ndim() == 1, "ranks", "must have one dimension");
    require(anchor >= 0 && anchor < size, "anchor", "must be one of the thresholds");
    const RankedRows rows{link_named(link), targets_of(ranks, weights, size + 1),
                          dense(latent, "latent", {ranks.size()}), anchor};
    Doubles thresholds(size, given), terms({Index{kRowTerms}, ranks.size()}),
        factor({Index{2}, size});
    const Settled out{thresholds.mutable_data(), terms.mutable_data(), factor.mutable_data(),
                      factor.mutable_data() + size};
    std::fill_n(out.pivots, 2 * size, NAN);
    const double loss =
        released(threads, [&](const Team& team) { return settle_thresholds(team, rows, out); });
    return py::make_tuple(loss, thresholds, terms, factor);
}

void bind_continuous(py::module_& m) {
    m.def("settle_thresholds", &settled_thresholds);
    m.def("solve_path", [](const Array& factor, const Array& values) {
        const double* pivots = dense(factor, "factor", {2, kAny});
        const Index size = factor.shape(1);
        const double* given = dense(values, "values", {size, kAny});
        const Index width = values.shape(1);
        Doubles out({size, width}, given);
        double* data = out.mutable_data();
        released(1, [&](const Team&) { solve_path(size, pivots, pivots + size, width, data); });
        return out;
    });
    m.def("path_variances", [](const Array& factor) {
        const double* pivots = dense(factor, "factor", {2, kAny});
        Doubles out(factor.shape(1));
        inverse_diagonal(out.size(), pivots, pivots + out.size(), out.mutable_data());
        return out;
    });
}

const Subject kContinuous(bind_continuous);

}  // namespace
}  // namespace popm::bindings
