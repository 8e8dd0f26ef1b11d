// Random effects.
#include "../likelihood/links.h"
#include "../mixed/marginal.h"
#include "bindings.h"

namespace popm::bindings {
namespace {

using mixed::Marginal;
using mixed::Predictors;

template <class T>
std::vector<T> copy_of(const Array& array, const char* name, Shape shape) {
    const T* data = dense<T>(array, name, shape);
    return {data, data + array.size()};
}

bool all_below(const std::vector<std::int32_t>& values, Index limit) {
    return std::all_of(values.begin(), values.end(), [=](Index v) { return v >= 0 && v < limit; });
}

std::unique_ptr<Marginal> make_marginal(const std::string& link, const Array& columns, Index heads,
                                        const Array& slopes, const Array& sources,
                                        const Array& labels, const Array& weights,
                                        Index source_rows, Index classes, double knee) {
    const auto* indices = dense<std::int32_t>(columns, "columns", {kAny, kAny});
    const Index rows = columns.shape(0), width = columns.shape(1);
    mixed::Votes votes{copy_of<std::int32_t>(sources, "sources", {rows}),
                       copy_of<std::int32_t>(labels, "labels", {rows}),
                       copy_of<double>(weights, "weights", {rows}),
                       copy_of<double>(slopes, "slopes", {rows, width}),
                       source_rows,
                       classes};
    require(all_below(votes.sources, source_rows), "sources", "are out of range");
    require(classes >= 2 && all_below(votes.labels, classes), "labels", "are out of range");
    return std::make_unique<Marginal>(scipy_blas(), link_named(link),
                                      mixed::Pattern(indices, rows, width, heads), std::move(votes),
                                      knee);
}

Predictors<const double> predictors(const Marginal& model, const Array& thresholds,
                                    const Array& latent, const Maybe& log_scale) {
    const Index rows = model.votes().source_rows, cuts = model.votes().classes - 1;
    const double* values = dense(thresholds, "thresholds", {kAny, cuts});
    require(thresholds.shape(0) == 1 || thresholds.shape(0) == rows, "thresholds",
            "has the wrong shape");
    return {values, thresholds.shape(0) == 1 ? 0 : cuts, dense(latent, "latent", {rows}),
            optional(log_scale, "log_scale", rows), nullptr};
}

// Zeros, shaped like the predictors, for their derivatives.
struct Derivatives {
    Derivatives(const Marginal& model, const Predictors<const double>& like) {
        const Index rows = model.votes().source_rows, width = model.pattern().width;
        view.step = like.step;
        view.thresholds = zeros(0, {like.step ? rows : 1, model.votes().classes - 1});
        view.latent = zeros(1, {rows});
        view.log_scale = like.log_scale ? zeros(2, {rows}) : nullptr;
        view.lambda = zeros(3, {width, width});
    }
    double* zeros(int place, const std::vector<Index>& shape) {
        Doubles array(shape);
        std::fill_n(array.mutable_data(), array.size(), 0.0);
        arrays[place] = array;
        return array.mutable_data();
    }
    py::tuple arrays = py::make_tuple(py::none(), py::none(), py::none(), py::none());
    Predictors<double> view{};
};

py::tuple evaluate(Marginal& model, const Array& thresholds, const Array& latent,
                   const Maybe& log_scale, const Array& lambda, const Array& nodes,
                   const Array& weights, bool rough, int threads) {
    const Index width = model.pattern().width;
    Predictors<const double> at = predictors(model, thresholds, latent, log_scale);
    at.lambda = dense(lambda, "lambda", {width, width});
    const mixed::Rule rule{dense(nodes, "nodes", {kAny}), dense(weights, "weights", {nodes.size()}),
                           nodes.size(), rough};
    require(rule.count == 1 || width == 1, "nodes", "must be one, but for one scalar term");
    const Derivatives out(model, at);
    const double loss = released(for_blas(threads), [&](const Team& team) {
        return model.evaluate(team, at, rule, out.view);
    });
    return py::make_tuple(loss, model.goal(), model.has_low_pivots(), out.arrays);
}

py::tuple curvature(Marginal& model, const Array& thresholds, const Array& latent,
                    const Maybe& log_scale, int threads) {
    const Predictors<const double> change = predictors(model, thresholds, latent, log_scale);
    const Derivatives out(model, change);
    released(for_blas(threads), [&](const Team& team) { model.curvature(team, change, out.view); });
    return out.arrays;
}

// The conditional covariances of pairs of effects that share a row.
Doubles covariances(Marginal& model, const Array& left, const Array& right, int threads) {
    const auto i = copy_of<std::int32_t>(left, "left", {kAny});
    const auto j = copy_of<std::int32_t>(right, "right", {left.size()});
    const Index size = model.pattern().size;
    require(all_below(i, size) && all_below(j, size), "columns", "are out of range");
    const mixed::Factor* factor =
        released(for_blas(threads), [&](const Team& team) { return &model.posterior(team); });
    Doubles out(left.size());
    std::transform(i.begin(), i.end(), j.begin(), out.mutable_data(), [&](Index a, Index b) {
        return factor->covariance(std::max(a, b), std::min(a, b));
    });
    return out;
}

void bind_mixed(py::module_& m) {
    py::class_<Marginal>(m, "Marginal")
        .def(py::init(&make_marginal))
        .def("evaluate", &evaluate)
        .def("curvature", &curvature)
        .def("is_concave", &Marginal::is_concave)
        .def("covariances", &covariances)
        .def("mode",
             [](Marginal& model) { return Doubles(model.pattern().size, model.mode().data()); })
        .def("start_from", [](Marginal& model, const Array& mode) {
            model.mode() = copy_of<double>(mode, "mode", {model.pattern().size});
        });
}

const Subject kMixed(bind_mixed);

}  // namespace
}  // namespace popm::bindings
