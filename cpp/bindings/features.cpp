// Features of rows, and the passes over them.
#include "../features/passes.h"
#include "bindings.h"

namespace popm::bindings {
namespace {

const std::map<std::string, Profile> kProfiles = {{"rbf", Profile::rbf},
                                                  {"laplacian", Profile::laplacian},
                                                  {"matern32", Profile::matern32},
                                                  {"matern52", Profile::matern52},
                                                  {"polynomial", Profile::polynomial}};

const std::map<std::string, Layout> kLayouts = {
    {"full", Layout::full}, {"symmetric", Layout::symmetric}, {"packed", Layout::packed}};

Features plain_features(const Array& X, const Maybe& shift) {
    const Matrix rows = matrix(X, "X");
    return Features(rows, optional(shift, "shift", rows.cols));
}

Features kernel_features(const Array& X, const Maybe& shift, const Maybe& scale,
                         const Array& centres, const std::string& profile, double gamma,
                         double coef0, int degree) {
    const Matrix rows = matrix(X, "X"), points = matrix(centres, "centres");
    require(rows.cols == points.cols, "centres", "must have as many columns as X");
    require(gamma > 0 && gamma < 1e300, "gamma", "must be positive and below 1e300");
    require(degree >= 1, "degree", "must be at least 1");
    return Features(rows, optional(shift, "shift", rows.cols), optional(scale, "scale", rows.cols),
                    {named(kProfiles, profile), gamma, coef0, degree}, points);
}

Features with_rows(const Features& features, const Array& X) {
    const Matrix rows = matrix(X, "X");
    require(rows.cols == features.columns(), "X", "must have as many columns as before");
    return features.with_rows(rows);
}

template <class T>
Array table_of(const Features& features, Layout layout, int threads) {
    const Index n = features.rows();
    require(features.has_kernel(), "features", "must have a kernel");
    require(layout == Layout::full || n == features.width(), "features", "must be square");
    py::array_t<T> out = layout == Layout::packed ? py::array_t<T>(n * (n + 1) / 2)
                                                  : py::array_t<T>({n, features.width()});
    T* data = out.mutable_data();
    released(threads, [&](const Team& team) { tabulate(team, features, layout, data); });
    return std::move(out);
}

// The means and inverse deviations, whether they have kept their digits, and the first column that
// cannot be squared, or -1.
py::tuple standardise(const Array& guess, const Array& first, const Array& second, double weight) {
    const Index size = guess.size();
    Doubles mean(size), scale(size);
    const ColumnSums sums{dense(guess, "guess", {size}), dense(first, "first", {size}),
                          dense(second, "second", {size}), size, weight};
    const Standardised found = standardise_columns(sums, mean.mutable_data(), scale.mutable_data());
    return py::make_tuple(mean, scale, found.settled, found.extreme);
}

void bind_features(py::module_& m) {
    using py::keep_alive;
    py::class_<Features>(m, "Features")
        .def(py::init(&plain_features), keep_alive<1, 2>(), keep_alive<1, 3>())
        .def(py::init(&kernel_features), keep_alive<1, 2>(), keep_alive<1, 3>(), keep_alive<1, 4>())
        .def("with_rows", with_rows, keep_alive<0, 1>(), keep_alive<0, 2>());
    m.def("tabulate", [](const Features& f, const std::string& name, bool single, int threads) {
        const Layout layout = named(kLayouts, name);
        return single ? table_of<float>(f, layout, threads) : table_of<double>(f, layout, threads);
    });
    m.def("multiply", [](const Features& f, const Array& coef, int threads) {
        const double* in = dense(coef, "coef", {kAny, f.width()});
        const Index scores = coef.shape(0);
        Doubles out({scores, f.rows()});
        double* data = out.mutable_data();
        released(threads, [&](const Team& team) { multiply(team, f, scores, in, data); });
        return out;
    });
    m.def("multiply_transposed", [](const Features& f, const Array& values, int threads) {
        const double* in = dense(values, "values", {kAny, f.rows()});
        const Index scores = values.shape(0);
        Doubles out({scores, f.width()});
        double* data = out.mutable_data();
        released(threads, [&](const Team& t) { multiply_transposed(t, f, scores, in, data); });
        return out;
    });
    m.def("round_trip", [](const Array& F, const Array& vectors, int threads) {
        const Matrix rows = matrix(F, "F");
        const double* in = dense(vectors, "vectors", {kAny, rows.cols});
        const Index count = vectors.shape(0);
        Doubles out({count, rows.cols});
        double* data = out.mutable_data();
        released(threads, [&](const Team& t) { round_trip(t, rows, count, in, data); });
        return out;
    });
    m.def("multiply_packed", [](const Array& packed, const Array& vectors, int threads) {
        const double* in = dense(vectors, "vectors", {kAny, kAny});
        const Index scores = vectors.shape(0), n = vectors.shape(1);
        require(n <= INT32_MAX, "vectors", "are too long");
        const double* K = dense(packed, "packed", {n * (n + 1) / 2});
        Doubles out({scores, n});
        double* data = out.mutable_data();
        released(threads, [&](const Team& t) { multiply_packed(t, K, n, scores, in, data); });
        return out;
    });
    m.def("standardise", &standardise);
    m.def("moments", [](const Array& X, const Maybe& shift, const Maybe& weights, int threads) {
        const Matrix rows = matrix(X, "X");
        const double* centre = optional(shift, "shift", rows.cols);
        const double* by_row = optional(weights, "weights", rows.rows);
        Doubles out({Index{2}, rows.cols});
        double* data = out.mutable_data();
        released(threads, [&](const Team& t) { column_moments(t, rows, centre, by_row, data); });
        return out;
    });
}

const Subject kFeatures(bind_features);

}  // namespace
}  // namespace popm::bindings
