// Random effects.
#include "../likelihood/links.h"
#include "../mixed/intervals.h"
#include "bindings.h"

namespace popm::bindings {
namespace {

using mixed::IntervalFamily;
using mixed::Marginal;
using mixed::Predictors;

template <class T>
mixed::Buffer<T> copy_of(const Array& array, const char* name, Shape shape) {
    const T* data = dense<T>(array, name, shape);
    return {data, data + array.size()};
}

bool all_within(const mixed::Buffer<std::int32_t>& values, Index first, Index end) {
    return std::all_of(values.begin(), values.end(),
                       [=](Index v) { return v >= first && v < end; });
}

Doubles array_of_lines(const mixed::Lines& lines, Index count, Index rows) {
    Doubles out({count, rows});
    for (Index k = 0; k < count; ++k) std::copy_n(lines[k], rows, out.mutable_data(k));
    return out;
}

// A family written in Python. along(shifts, order) gives all lines, for all rows. It runs on the
// calling thread, which is why its pattern must have one run.
class CalledFamily final : public mixed::Family {
  public:
    CalledFamily(const py::function& along, const Marginal& model, const double* precisions)
        : along_(along), model_(model), precisions_(precisions) {}

    const double* precisions() const override { return precisions_; }
    Index batch() const override { return model_.pattern().rows; }
    void along(Index, Index count, const double* shifts, int order, mixed::Lines out) override {
        const py::gil_scoped_acquire gil;
        const Array found = along_(Doubles(count, shifts), order);
        const Index lines = mixed::partial_line(model_.partials(), 0);
        const double* data = dense(found, "the family's answer", {lines, count});
        for (Index k = 0; k < lines; ++k) std::copy_n(data + k * count, count, out[k]);
    }

  private:
    const py::function& along_;
    const Marginal& model_;
    const double* precisions_;
};

std::unique_ptr<Marginal> make_marginal(const Array& columns, Index heads, const Array& slopes,
                                        Index partials, bool one_run, double knee) {
    const auto* indices = dense<std::int32_t>(columns, "columns", {kAny, kAny});
    const Index rows = columns.shape(0), width = columns.shape(1);
    require(partials >= 1 && partials < 1 << 20, "partials", "are out of range");
    return std::make_unique<Marginal>(
        scipy_blas(), mixed::Pattern(indices, rows, width, heads, one_run),
        copy_of<double>(slopes, "slopes", {rows, width}), partials, knee);
}

std::unique_ptr<IntervalFamily> make_interval_family(const std::string& link, const Array& sources,
                                                     const Array& below, const Array& above,
                                                     const Array& weights, Index source_rows,
                                                     Index cuts) {
    IntervalFamily::Votes votes{copy_of<std::int32_t>(sources, "sources", {kAny}),
                                copy_of<std::int32_t>(below, "below", {sources.size()}),
                                copy_of<std::int32_t>(above, "above", {sources.size()}),
                                copy_of<double>(weights, "weights", {sources.size()}),
                                source_rows,
                                cuts};
    require(all_within(votes.sources, 0, source_rows), "sources", "are out of range");
    require(cuts >= 1 && all_within(votes.below, -1, cuts) && all_within(votes.above, 0, cuts + 1),
            "below and above", "are out of range");
    return std::make_unique<IntervalFamily>(link_named(link), std::move(votes));
}

// Nodes, their weights, the method, its probes and their seed, and the slack.
using RuleParts = std::tuple<Array, Array, std::string, Index, std::uint64_t, double>;

mixed::Rule rule_for(const mixed::Pattern& pattern, const RuleParts& parts) {
    using mixed::Method;
    const auto& [nodes, weights, name, probes, seed, slack] = parts;
    const auto kind = named<Method::Kind>({{"diagonal", Method::diagonal},
                                           {"dense", Method::dense},
                                           {"iterative", Method::iterative}},
                                          name);
    require(kind != Method::iterative || probes >= 1, "probes", "must be at least 1");
    require(weights.size() == 0 || pattern.has_small_groups(), "nodes",
            "need one grouping factor with one or two effects");
    return {dense(nodes, "nodes", {weights.size(), pattern.width}),
            dense(weights, "weights", {kAny}),
            weights.size(),
            {kind, {probes, seed}},
            slack};
}

// The loss and its derivatives by lambda. around(team, evaluate) must return evaluate().
template <class Around>
py::tuple marginal_loss(Marginal& model, mixed::Family& family, const Array& lambda,
                        const RuleParts& parts, int threads, Around around) {
    const Index width = model.pattern().width;
    const double* factor = dense(lambda, "lambda", {width, width});
    const mixed::Rule rule = rule_for(model.pattern(), parts);
    Doubles by_lambda({width, width});
    double* out = by_lambda.mutable_data();
    std::fill_n(out, width * width, 0.0);
    const double loss = released(for_blas(threads), [&](const Team& team) {
        return around(team, [&] { return model.evaluate(team, family, factor, rule, out); });
    });
    return py::make_tuple(loss, by_lambda);
}

py::tuple evaluate_called(Marginal& model, const py::function& along, const Maybe& precisions,
                          const Array& lambda, const RuleParts& rule, int threads) {
    const Index rows = model.pattern().rows;
    require(model.pattern().runs.size() == 1, "the model", "must have one run");
    CalledFamily family(along, model, optional(precisions, "precisions", rows));
    const py::tuple found = marginal_loss(model, family, lambda, rule, threads,
                                          [](const Team&, auto evaluate) { return evaluate(); });
    const Index lines = mixed::kByPartials + model.partials();
    return py::make_tuple(found[0], found[1], array_of_lines(model.gradient(), lines, rows));
}

// The predictors that a call was given, and zeros of their shapes for derivatives.
struct PredictorArrays {
    PredictorArrays(const IntervalFamily& family, const Marginal& model, const Array& thresholds,
                    const Array& latent, const Maybe& log_scale) {
        const Index rows = family.votes().source_rows, cuts = family.votes().cuts;
        const auto votes = static_cast<Index>(family.votes().weights.size());
        require(model.pattern().rows == votes && model.partials() == 1, "the model",
                "has other rows");
        const double* values = dense(thresholds, "thresholds", {kAny, cuts});
        require(thresholds.shape(0) == 1 || thresholds.shape(0) == rows, "thresholds",
                "has the wrong shape");
        in = {values, thresholds.shape(0) == 1 ? 0 : cuts, dense(latent, "latent", {rows}),
              optional(log_scale, "log_scale", rows)};
        out = {zeros(0, {thresholds.shape(0), cuts}), in.step, zeros(1, {rows}),
               log_scale ? zeros(2, {rows}) : nullptr};
    }
    double* zeros(int place, const std::vector<Index>& shape) {
        Doubles array(shape);
        std::fill_n(array.mutable_data(), array.size(), 0.0);
        derivatives[place] = array;
        return array.mutable_data();
    }
    py::tuple derivatives = py::make_tuple(py::none(), py::none(), py::none());
    Predictors<const double> in{};
    Predictors<double> out{};
};

py::tuple evaluate_intervals(IntervalFamily& family, Marginal& model, const Array& thresholds,
                             const Array& latent, const Maybe& log_scale, const Array& lambda,
                             const RuleParts& rule, int threads) {
    const PredictorArrays at(family, model, thresholds, latent, log_scale);
    const auto around = [&](const Team& team, auto evaluate) {
        family.place(team, model.pattern(), at.in);
        const double loss = evaluate();
        if (std::isfinite(loss)) family.pull_back(team, model, at.out);
        return loss;
    };
    const py::tuple found = marginal_loss(model, family, lambda, rule, threads, around);
    return py::make_tuple(found[0], found[1], at.derivatives);
}

py::tuple interval_curvature(const IntervalFamily& family, Marginal& model, const Array& thresholds,
                             const Array& latent, const Maybe& log_scale, int threads) {
    const PredictorArrays change(family, model, thresholds, latent, log_scale);
    require(!log_scale == !family.precisions(), "log_scale", "differs from the last evaluation's");
    released(for_blas(threads),
             [&](const Team& team) { family.curvature(team, model, change.in, change.out); });
    return change.derivatives;
}

// The conditional covariances of pairs of effects that share a row.
Doubles covariances(Marginal& model, const Array& left, const Array& right, int threads) {
    const auto i = copy_of<std::int32_t>(left, "left", {kAny});
    const auto j = copy_of<std::int32_t>(right, "right", {left.size()});
    const Index size = model.pattern().size;
    require(all_within(i, 0, size) && all_within(j, 0, size), "columns", "are out of range");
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
        .def("evaluate", &evaluate_called)
        .def("mode_error", &Marginal::goal)
        .def("is_concave", &Marginal::is_concave)
        .def("is_floored", [](const Marginal& model) { return model.factor().has_low_pivots(); })
        .def("has_converged", [](const Marginal& model) { return model.factor().has_converged(); })
        .def("covariances", &covariances)
        .def("row_terms",
             [](const Marginal& model) {
                 return array_of_lines(model.terms(), mixed::kThird, model.pattern().rows);
             })
        .def("mode",
             [](Marginal& model) { return Doubles(model.pattern().size, model.mode().data()); })
        .def("start_from", [](Marginal& model, const Array& mode) {
            model.mode() = copy_of<double>(mode, "mode", {model.pattern().size});
        });
    py::class_<IntervalFamily>(m, "IntervalFamily")
        .def(py::init(&make_interval_family))
        .def("evaluate", &evaluate_intervals)
        .def("curvature", &interval_curvature);
}

const Subject kMixed(bind_mixed);

}  // namespace
}  // namespace popm::bindings
