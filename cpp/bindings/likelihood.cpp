// Losses, links and thresholds.
#include "likelihood.h"

#include "../likelihood/newton.h"
#include "../likelihood/ordered_step.h"

namespace popm::bindings {
namespace {

const std::map<std::string, LossKind> kLosses = {
    {"cumulative", LossKind::cumulative},
    {"cumulative_at_thresholds", LossKind::cumulative},
    {"threshold_log", LossKind::threshold_log},
    {"threshold_absolute", LossKind::threshold_absolute},
    {"softmax", LossKind::softmax}};

std::unique_ptr<RowLoss> loss_at(const std::string& name, const std::string& link,
                                 const Array& values, const Maybe& weights, const Array& parameters,
                                 double smoothing) {
    const double* given = dense(parameters, "parameters", {kAny});
    const Index count = parameters.size();
    const LossKind kind = named(kLosses, name);
    const Link distribution = link_named(link);
    const Targets targets = targets_of(values, weights, count + (kind != LossKind::softmax));
    std::optional<Thresholds> thresholds;
    if (kind != LossKind::cumulative) {
        require(distribution == Link::logit, "link", "must be the logit for this loss");
    } else if (name == "cumulative") {
        thresholds = Thresholds::from_free(given, count);
    } else {
        thresholds = Thresholds::from_values(given, nullptr, count);
    }
    return std::make_unique<LossAt>(kind, distribution, targets, std::move(thresholds), given,
                                    smoothing);
}

Thresholds free_thresholds(const Array& free) {
    const double* values = dense(free, "parameters", {kAny});
    require(free.size() >= 1, "parameters", "must not be empty");
    return Thresholds::from_free(values, free.size());
}

void bind_losses(py::module_& m) {
    using py::keep_alive;
    py::class_<RowLoss>(m, "RowLoss")
        .def(py::init(&loss_at), keep_alive<1, 4>(), keep_alive<1, 5>(), keep_alive<1, 6>());
    m.def("loss_of_latent", [](const RowLoss& at, const Array& latent, int threads) {
        const double* in = dense(latent, "latent", {at.scores(), at.rows()});
        Doubles d_latent({at.scores(), at.rows()}), d_parameters(at.parameters());
        double *first = d_latent.mutable_data(), *second = d_parameters.mutable_data();
        const LossResult result = released(
            threads, [&](const Team& team) { return loss_of_latent(team, at, in, first, second); });
        return py::make_tuple(result.value, d_latent, d_parameters, result.shares_valid);
    });
    m.def("loss_of_features",
          [](const RowLoss& at, const Features& f, const Array& coef, int threads) {
              require(f.rows() == at.rows(), "features", "must have as many rows as the targets");
              const double* in = dense(coef, "coef", {at.scores(), f.width()});
              Doubles d_coef({at.scores(), f.width()}), d_parameters(at.parameters());
              double *first = d_coef.mutable_data(), *second = d_parameters.mutable_data();
              const LossResult result = released(threads, [&](const Team& team) {
                  return loss_of_features(team, at, f, in, first, second);
              });
              return py::make_tuple(result.value, d_coef, d_parameters);
          });
}

void bind_shares(py::module_& m) {
    m.def("ordered_thresholds", [](const Array& free) {
        const Thresholds thresholds = free_thresholds(free);
        const Edges edges = thresholds.edges();
        return py::make_tuple(Doubles(free.size(), edges.edges + 1),
                              Doubles(free.size() - 1, edges.widths + 1));
    });
    m.def("shares", [](const std::string& name, const Array& values, const Array& gaps,
                       const Array& latent, int threads) {
        const double* cuts = dense(values, "thresholds", {kAny});
        const Index count = values.size(), rows = latent.size();
        require(count >= 1, "thresholds", "must not be empty");
        const auto thresholds =
            Thresholds::from_values(cuts, dense(gaps, "gaps", {count - 1}), count);
        const double* in = dense(latent, "latent", {kAny});
        const Link link = link_named(name);
        Doubles out({rows, count + 1});
        double* data = out.mutable_data();
        released(threads,
                 [&](const Team& t) { class_shares(t, link, thresholds, in, rows, data); });
        return out;
    });
    m.def("information", [](const std::string& name, const Array& free, const Array& latent,
                            const Array& weights, int threads) {
        const Thresholds thresholds = free_thresholds(free);
        const Index count = thresholds.count(), rows = latent.size();
        const double *in = dense(latent, "latent", {kAny}), *w = dense(weights, "weights", {rows});
        const Link link = link_named(name);
        Doubles cross({count, rows}), inner({count, count});
        double *first = cross.mutable_data(), *second = inner.mutable_data();
        released(threads, [&](const Team& team) {
            information(team, link, thresholds, in, w, rows, first, second);
        });
        return py::make_tuple(cross, inner);
    });
}

void bind_links(py::module_& m) {
    m.def("link_names", &link_names);
    m.def("tails", [](const std::string& name, const Array& z, int threads) {
        const double* in = dense(z, "z", {kAny});
        const Index count = z.size();
        const Link link = link_named(name);
        Doubles out({Index{4}, count});
        double* data = out.mutable_data();
        released(threads, [&](const Team& team) { tails(team, link, in, count, data); });
        return out;
    });
    m.def("log_mass", [](const std::string& name, const Array& lower, const Array& upper,
                         const Maybe& width, int order, int threads) {
        require(0 <= order && order <= 3, "order", "must be from 0 to 3");
        const Index count = lower.size();
        const Intervals intervals{dense(lower, "lower", {kAny}), dense(upper, "upper", {count}),
                                  optional(width, "width", count), count};
        const Link link = link_named(name);
        Doubles out({kTerms[order], count});
        double* data = out.mutable_data();
        released(threads, [&](const Team& team) { log_mass(team, link, intervals, order, data); });
        return out;
    });
    m.def("row_likelihood", [](const std::string& name, const Array& cuts, const Array& target,
                               const Maybe& weights, int threads) {
        const Matrix at = matrix(cuts, "cuts", false);
        const Targets targets = targets_of(target, weights, at.cols + 1);
        require(at.rows == targets.rows, "cuts", "must have as many rows as the targets");
        const Link link = link_named(name);
        Doubles out({3 * at.cols, at.rows});
        double* data = out.mutable_data();
        released(threads, [&](const Team& team) { row_likelihood(team, link, at, targets, data); });
        return out;
    });
}

const std::map<std::string, Structure> kStructures = {{"cumulative", Structure::cumulative},
                                                      {"sequential", Structure::sequential},
                                                      {"adjacent", Structure::adjacent}};

LinearModel linear_model(const std::string& link, const Array& X, const Array& centre,
                         const Array& scale, const Array& nominal, const Array& spread,
                         const Maybe& offset, const Array& target, const Maybe& weights,
                         Index classes, const std::string& structure) {
    const Matrix features = matrix(X, "X");
    const LinearModel model{link_named(link),
                            features,
                            dense(centre, "centre", {features.cols}),
                            dense(scale, "scale", {features.cols}),
                            matrix(nominal, "nominal", false),
                            matrix(spread, "spread", false),
                            optional(offset, "offset", features.rows),
                            targets_of(target, weights, classes),
                            named(kStructures, structure)};
    require(model.structure != Structure::adjacent || model.spread.cols == 0, "spread",
            "must have no columns in an adjacent model");
    for (const Index rows : {model.nominal.rows, model.spread.rows, model.targets.rows}) {
        require(rows == features.rows, "X", "must have as many rows as the other arrays");
    }
    return model;
}

// Row j of `inverse` is that of the inverse information, for the j-th of the widths' parameters.
// Those come last in `point` and `step`.
py::object ordered_step(const Array& nominal, const Array& inverse, const Array& point,
                        const Array& step) {
    const Index size = point.size();
    const double* from = dense(point, "point", {kAny});
    const double* rows = dense(inverse, "inverse", {kAny, size});
    const Widths widths{matrix(nominal, "nominal", false), size - inverse.shape(0), size, size};
    require(widths.first >= 0 && inverse.shape(0) % (1 + widths.nominal.cols) == 0, "inverse",
            "must have a row for each parameter of the widths");
    const Solve solve = [&](const double* in, double* out) {
        std::fill_n(out, size, 0.0);
        for (Index j = widths.first; j < size; ++j) {
            const double* row = rows + (j - widths.first) * size;
            for (Index k = 0; in[j] != 0.0 && k < size; ++k) out[k] += in[j] * row[k];
        }
    };
    Doubles found(size, dense(step, "step", {size}));
    std::vector<double> scratch(ordered_step_scratch(size));
    if (!order_step(widths, solve, from, found.mutable_data(), scratch.data())) return py::none();
    return found;
}

void bind_linear(py::module_& m) {
    m.def("ordered_step", &ordered_step);
    using py::keep_alive;
    py::class_<LinearModel>(m, "LinearModel")
        .def(py::init(&linear_model), keep_alive<1, 3>(), keep_alive<1, 4>(), keep_alive<1, 5>(),
             keep_alive<1, 6>(), keep_alive<1, 7>(), keep_alive<1, 8>(), keep_alive<1, 9>(),
             keep_alive<1, 10>());
    m.def("linear_derivatives", [](const LinearModel& model, const Array& point, int order,
                                   const Maybe& meat_weights, int threads) {
        require(order == 2 || (order == 1 && !meat_weights), "order",
                "must be 2, or 1 for no meat");
        const LinearPass pass{model, dense(point, "point", {model.size()}), order,
                              optional(meat_weights, "meat_weights", model.X.rows)};
        Doubles sums(pass.sums());
        double* data = sums.mutable_data();
        released(threads, [&](const Team& team) { pass.on_team(team, data); });
        return sums;
    });
    m.def("linear_newton",
          [](const LinearModel& model, const Array& start, double enough, int threads) {
              Doubles point(model.size(), dense(start, "start", {model.size()}));
              double* data = point.mutable_data();
              const NewtonResult result = released(threads, [&](const Team& team) {
                  return newton(team, model, {nullptr, enough}, data);
              });
              return py::make_tuple(point, result.steps);
          });
    m.def("linear_refits", [](const LinearModel& model, const Array& start, const Maybe& reach,
                              double enough, Index copies, const Array& weights, int threads) {
        const double* from = dense(start, "start", {model.size()});
        require(copies >= 1, "copies", "must be at least 1");
        NewtonSettings settings{optional(reach, "reach", model.size()), enough};
        settings.copies = copies;
        const double* drawn = dense(weights, "weights", {kAny, model.X.rows});
        const Index draws = weights.shape(0);
        Doubles out({draws, model.size() + 1});
        double* data = out.mutable_data();
        released(threads, [&](const Team& team) {
            linear_refits(team, model, settings, from, drawn, draws, data);
        });
        return out;
    });
}

const Subject kLossSubject(bind_losses), kShareSubject(bind_shares), kLinkSubject(bind_links),
    kLinearSubject(bind_linear);

}  // namespace
}  // namespace popm::bindings
