// Boosted trees: their edges, their growth and their predictions.
#include <utility>

#include "../trees/boosting.h"
#include "bindings.h"

namespace popm::bindings::boosting {
namespace {

using namespace trees;

template <class T, class Item>
py::array_t<T> as_array(const std::vector<Item>& items) {
    const auto size = static_cast<Index>(items.size() * sizeof(Item) / sizeof(T));
    return py::array_t<T>(size, reinterpret_cast<const T*>(items.data()));
}

template <class T, class Test>
bool all(const T* values, Index count, Test test) {
    bool holds = true;  // with no early exit, so that the loop is vectorised
    for (Index i = 0; i < count; ++i) holds &= test(values[i]);
    return holds;
}

py::object field(const py::object& holder, const char* name) {
    require(py::hasattr(holder, name), name, "is missing");
    return holder.attr(name);
}

py::tuple tree_edges(const Array& features, int threads) {
    const Matrix X = matrix(features, "X");
    require(X.rows > 0, "X", "must have rows");
    std::vector<double> values;
    std::vector<std::int64_t> starts(1);
    for (const auto& own :
         released(threads, [&](const Team& team) { return find_edges(team, X); })) {
        values.insert(values.end(), own.begin(), own.end());
        starts.push_back(values.size());
    }
    return py::make_tuple(as_array<double>(values), as_array<std::int64_t>(starts));
}

// From the arrays of a Python Binning, which outlives the call.
Binning binning_of(const py::object& given, Index columns) {
    const auto array = [&](const char* name) {
        require(py::isinstance<Array>(field(given, name)), name, "must be an array");
        return py::reinterpret_borrow<Array>(field(given, name));
    };
    const Array edges = array("edges"), starts = array("starts"), terms = array("terms");
    Binning b{};
    b.terms = dense<float>(terms, "terms", {kAny, kAny});
    b.sums = terms.shape(1), b.features = columns + b.sums;
    b.edges = dense(edges, "edges", {kAny});
    b.starts = dense<std::int64_t>(starts, "starts", {b.features + 1});
    bool fits = b.starts[0] == 0 && b.starts[b.features] == edges.size();
    for (Index f = 0; fits && f < b.features; ++f) {
        fits = b.starts[f + 1] >= b.starts[f] && b.count(f) <= kMostEdges;
    }
    require(fits, "starts", "must give each feature at most 255 of the edges");
    require(terms.shape(0) == b.starts[columns] + columns, "terms", "must have a row for each bin");
    return b;
}

py::array_t<Byte> tree_bins(const Array& features, const py::object& given, int threads) {
    const Matrix X = matrix(features, "X");
    const Binning binning = binning_of(given, X.cols);
    py::array_t<Byte> out({blocks_for(X.rows), binning.features, kBlock});
    Byte* bins = out.mutable_data();
    released(threads, [&](const Team& team) { bin_rows(team, X, binning, bins); });
    return out;
}

Doubles tree_scores(const Array& features, const py::object& binning, const Array& sizes,
                    const Array& splits, const Array& values, int threads) {
    const Matrix X = matrix(features, "X");
    Forest forest{};
    forest.binning = binning_of(binning, X.cols);
    forest.sizes = dense<std::int32_t>(sizes, "sizes", {kAny});
    forest.trees = forest.leaves = sizes.size();
    const auto is_size = [](std::int32_t size) { return size >= 0 && size < kMostLeaves; };
    require(all(forest.sizes, forest.trees, is_size), "sizes", "must be from 0 to 255");
    for (Index tree = 0; tree < forest.trees; ++tree) forest.leaves += forest.sizes[tree];
    const Index count = forest.leaves - forest.trees;
    forest.splits =
        reinterpret_cast<const Split*>(dense<std::int32_t>(splits, "splits", {count, 3}));
    // A split's leaf and cut are only compared, so they cannot lead anywhere.
    const Index width = forest.binning.features;
    const auto has_feature = [=](const Split& s) { return s.feature >= 0 && s.feature < width; };
    require(all(forest.splits, count, has_feature), "splits", "must be on features that there are");
    forest.values = dense<float>(values, "leaves", {forest.leaves, kAny});
    forest.scores = values.shape(1);
    Doubles out({forest.scores, X.rows});
    double* scores = out.mutable_data();
    released(threads, [&](const Team& team) { predict(team, forest, X, scores); });
    return out;
}

class Booster {
  public:
    Booster(const Array& features, const py::object& binning, const Array& above,
            const Array& weights, const Array& signs, const Array& roles, const Array& intercepts,
            const py::object& growth, std::uint64_t seed, int threads) {
        const Matrix X = matrix(features, "X");
        require(X.rows > 0 && X.rows < Index{1} << 32, "X", "must have from 1 to 2^32 rows");
        const Binning cuts = binning_of(binning, X.cols);
        const double* start = dense(intercepts, "intercepts", {kAny});
        const Index count = intercepts.size();
        const float* shares = dense<float>(above, "above", {X.rows, count});
        const float* row_weights = dense<float>(weights, "weights", {X.rows});
        const Byte* by_bag = dense<Byte>(roles, "roles", {kAny, X.rows});
        const Index bags = roles.shape(0);
        const auto* orders = dense<std::int8_t>(signs, "signs", {bags, cuts.features});
        require(count > 0 && bags > 0, "intercepts and roles", "must not be empty");
        const auto real = [&](const char* name) { return field(growth, name).cast<double>(); };
        const auto whole = [&](const char* name) { return field(growth, name).cast<Index>(); };
        const Growth g{real("rate"), whole("leaves"), whole("features"),
                       real("rows"), real("ridge"),   real("deviation")};
        const bool has_room = g.leaves > 0 && g.leaves <= kMostLeaves && g.features > 0;
        require(has_room && g.rows > 0 && g.rows <= 1 && g.ridge > 0 && g.deviation >= 0, "growth",
                "is out of range");
        released(threads, [&](const Team& team) {
            data_.emplace(team, X, cuts, shares, row_weights, count);
            bags_.reserve(bags);
            for (Index at = 0; at < bags; ++at) {
                bags_.emplace_back(*data_, g, Offers(cuts, orders + at * cuts.features),
                                   by_bag + at * X.rows, start, seed + at);
            }
        });
    }

    // For each bag: its held-out loss, its intercepts, and its new trees' sizes, splits and values.
    py::list grow(Index rounds, int threads) {
        const auto losses =
            released(threads, [&](const Team& team) { return boost(team, bags_, rounds); });
        py::list out;
        for (Bag& bag : bags_) {
            const Grown grown = std::exchange(bag.grown, {});
            out.append(py::make_tuple(losses[out.size()], as_array<double>(bag.intercepts),
                                      as_array<std::int32_t>(grown.sizes),
                                      as_array<std::int32_t>(grown.splits),
                                      as_array<float>(grown.values)));
        }
        return out;
    }

  private:
    std::optional<Training> data_;
    std::vector<Bag> bags_;
};

void bind_trees(py::module_& m) {
    m.def("tree_edges", tree_edges);
    m.def("tree_bins", tree_bins);
    m.def("tree_scores", tree_scores);
    py::class_<Booster>(m, "Booster")
        .def(py::init<const Array&, const py::object&, const Array&, const Array&, const Array&,
                      const Array&, const Array&, const py::object&, std::uint64_t, int>())
        .def("grow", &Booster::grow);
}

const Subject kTrees(bind_trees);

}  // namespace
}  // namespace popm::bindings::boosting
