// The Dirichlet likelihoods.
#include "../likelihood/dirichlet.h"

#include "likelihood.h"

namespace popm::bindings {
namespace {

void bind_dirichlet(py::module_& m) {
    m.def("dirichlet_rows", [](const std::string& name, const Array& cuts, const Array& target,
                               const Maybe& weights, double log_precision, bool counts,
                               double zero_below, int threads) {
        const Matrix at = matrix(cuts, "cuts", false);
        require(target.ndim() == 2, "target", "must have two dimensions");
        const Targets targets = targets_of(target, weights, at.cols + 1);
        require(at.rows == targets.rows, "cuts", "must have as many rows as the targets");
        const Link link = link_named(name);
        Doubles out({4 * at.cols + 2, at.rows});
        double* data = out.mutable_data();
        released(threads, [&](const Team& team) {
            dirichlet_rows(team, link, at, targets, {log_precision, counts, zero_below}, data);
        });
        return out;
    });
}

const Subject kDirichlet(bind_dirichlet);

}  // namespace
}  // namespace popm::bindings
