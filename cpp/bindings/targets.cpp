// Reading targets.
#include "../features/shares.h"
#include "bindings.h"

namespace popm::bindings {
namespace {

void bind_targets(py::module_& m) {
    m.def("normalise_shares", [](const Array& Y, int threads) {
        const Matrix rows = matrix(Y, "Y");
        require(rows.cols >= 1, "Y", "must have columns");
        Doubles out({rows.rows, rows.cols}), totals(rows.rows);
        double *data = out.mutable_data(), *sums = totals.mutable_data();
        const ShareSummary s = released(
            threads, [&](const Team& team) { return normalise_shares(team, rows, data, sums); });
        return py::make_tuple(out, totals, s.valid, s.fractional, s.all_rise_to_one,
                              s.any_sum_to_more, s.least_total, s.most_total);
    });
}

const Subject kTargets(bind_targets);

}  // namespace
}  // namespace popm::bindings
