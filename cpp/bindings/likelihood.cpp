// Losses, links and thresholds.
#include "../likelihood/likelihood.h"
#include "bindings.h"

namespace popm::bindings {
namespace {

const std::map<std::string, Link> kLinks = {{"logit", Link::logit},
                                            {"probit", Link::probit},
                                            {"cloglog", Link::cloglog},
                                            {"loglog", Link::loglog},
                                            {"cauchit", Link::cauchit}};

const std::map<std::string, LossKind> kLosses = {
    {"cumulative", LossKind::cumulative},
    {"cumulative_at_thresholds", LossKind::cumulative},
    {"threshold_log", LossKind::threshold_log},
    {"threshold_absolute", LossKind::threshold_absolute},
    {"softmax", LossKind::softmax}};

Targets targets_of(const Array& values, const Maybe& weights, Index classes) {
    require(classes >= 2, "classes", "must be at least 2");
    if (values.ndim() == 1) {
        const auto* labels = dense<std::int32_t>(values, "labels", {kAny});
        const Index rows = values.size();
        std::int32_t outside = 0;
        const auto last = static_cast<std::int32_t>(std::min<Index>(classes - 1, INT32_MAX));
        for (Index i = 0; i < rows; ++i) outside |= (labels[i] < 0) | (labels[i] > last);
        require(!outside, "labels", "must lie below the number of classes");
        return {labels, nullptr, optional(weights, "weights", rows), rows, classes, 0, 0};
    }
    const Matrix shares = matrix(values, "shares", false);
    require(shares.cols == classes, "shares", "must have one column a class");
    return {nullptr,
            static_cast<const double*>(shares.data),
            optional(weights, "weights", shares.rows),
            shares.rows,
            classes,
            shares.row_step,
            shares.col_step};
}

LossAt loss_at(const std::string& kind, const std::string& link, const Array& values,
               const Maybe& weights, const Array& parameters, double smoothing) {
    const double* given = dense(parameters, "parameters", {kAny});
    const Index count = parameters.size();
    const Index classes = kind == "softmax" ? count : count + 1;
    LossAt at{named(kLosses, kind),
              named(kLinks, link),
              targets_of(values, weights, classes),
              std::nullopt,
              given,
              smoothing};
    if (at.kind != LossKind::cumulative) {
        require(at.link == Link::logit, "link", "must be the logit for this loss");
    } else if (kind == "cumulative") {
        at.thresholds = Thresholds::from_free(given, count);
    } else {
        at.thresholds = Thresholds::from_values(given, nullptr, count);
    }
    return at;
}

Thresholds free_thresholds(const Array& free) {
    const double* values = dense(free, "parameters", {kAny});
    require(free.size() >= 1, "parameters", "must not be empty");
    return Thresholds::from_free(values, free.size());
}

void bind_losses(py::module_& m) {
    using py::keep_alive;
    py::class_<LossAt>(m, "Loss").def(py::init(&loss_at), keep_alive<1, 4>(), keep_alive<1, 5>(),
                                      keep_alive<1, 6>());
    m.def("loss_of_latent", [](const LossAt& at, const Array& latent, int threads) {
        const double* in = dense(latent, "latent", {at.scores(), at.targets.rows});
        Doubles d_latent({at.scores(), at.targets.rows}), d_parameters(at.parameters());
        double *first = d_latent.mutable_data(), *second = d_parameters.mutable_data();
        const LossResult result = released(
            threads, [&](const Team& team) { return loss_of_latent(team, at, in, first, second); });
        return py::make_tuple(result.value, d_latent, d_parameters, result.shares_valid);
    });
    m.def("loss_of_features", [](const LossAt& at, const Features& f, const Array& coef,
                                 int threads) {
        require(f.rows() == at.targets.rows, "features", "must have as many rows as the targets");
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
        const Link link = named(kLinks, name);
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
        const Link link = named(kLinks, name);
        Doubles cross({count, rows}), inner({count, count});
        double *first = cross.mutable_data(), *second = inner.mutable_data();
        released(threads, [&](const Team& team) {
            information(team, link, thresholds, in, w, rows, first, second);
        });
        return py::make_tuple(cross, inner);
    });
    m.def("tails", [](const std::string& name, const Array& z, int threads) {
        const double* in = dense(z, "z", {kAny});
        const Index count = z.size();
        const Link link = named(kLinks, name);
        Doubles out({Index{2}, count});
        double* data = out.mutable_data();
        released(threads,
                 [&](const Team& t) { both_tails(t, link, in, count, data, data + count); });
        return out;
    });
}

const Subject kLossSubject(bind_losses), kShareSubject(bind_shares);

}  // namespace
}  // namespace popm::bindings
