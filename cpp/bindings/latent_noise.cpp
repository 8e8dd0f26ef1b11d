// The Dirichlet likelihoods with latent noise.
#include "../likelihood/latent_noise.h"

#include "likelihood.h"

namespace popm::bindings {
namespace {

NoisyRows noisy_rows(const std::string& link, const Array& cuts, const Array& sd,
                     const Array& target, double log_precision, bool counts, double zero_below) {
    const Matrix at = matrix(cuts, "cuts", false);
    require(target.ndim() == 2, "target", "must have two dimensions");
    const Targets targets = targets_of(target, std::nullopt, at.cols + 1);
    require(at.rows == targets.rows, "cuts", "must have as many rows as the targets");
    require(counts || log_precision < 700, "log_precision", "must be finite for shares");
    const Dirichlet family{log_precision, counts, zero_below};
    return {link_named(link), at, dense(sd, "sd", {at.rows}), targets, family};
}

void bind_latent_noise(py::module_& m) {
    using py::keep_alive;
    py::class_<NoisyRows>(m, "NoisyRows")
        .def(py::init(&noisy_rows), keep_alive<1, 3>(), keep_alive<1, 4>(), keep_alive<1, 5>())
        .def("likelihood",
             [](const NoisyRows& given, bool second, int threads) {
                 const Index rows = given.cuts.rows, size = given.cuts.cols + 2;
                 Doubles value(rows), gradient({rows, size}), hessian({second * rows, size, size});
                 double *first = value.mutable_data(), *slopes = gradient.mutable_data();
                 double* bends = second ? hessian.mutable_data() : nullptr;
                 released(threads, [&](const Team& team) {
                     noise_likelihood(team, given, first, slopes, bends);
                 });
                 return py::make_tuple(value, gradient, hessian);
             })
        .def("posterior", [](const NoisyRows& given, int threads) {
            const auto all =
                released(threads, [&](const Team& team) { return noise_posterior(team, given); });
            std::vector<Index> sizes;
            std::vector<double> steps, z, weights;
            for (const NoisePosterior& row : all) {
                sizes.push_back(static_cast<Index>(row.z.size()));
                steps.push_back(row.step);
                z.insert(z.end(), row.z.begin(), row.z.end());
                weights.insert(weights.end(), row.weights.begin(), row.weights.end());
            }
            const auto copy = [](const auto& part) {
                return py::array(static_cast<Index>(part.size()), part.data());
            };
            return py::make_tuple(copy(sizes), copy(steps), copy(z), copy(weights));
        });
}

const Subject kLatentNoise(bind_latent_noise);

}  // namespace
}  // namespace popm::bindings
