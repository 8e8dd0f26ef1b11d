// The encoder: keys and effects of levels, tests of them, and the n-grams of text.
#include <cstring>

#include "../encoding/agreement.h"
#include "../encoding/crossed.h"
#include "../encoding/ngrams.h"
#include "bindings.h"

namespace popm::bindings {
namespace {

const std::int32_t* codes_below(const Array& codes, const char* name, Shape shape, Index size) {
    const std::int32_t* data = dense<std::int32_t>(codes, name, shape);
    bool fits = true;
    for (Index i = 0, count = codes.size(); i < count; ++i)
        fits &= (data[i] >= 0) & (data[i] < size);
    require(fits, name, "has a code out of range");
    return data;
}

// The bounds of consecutive runs that cover `size` items.
const std::uint64_t* run_starts(const Array& starts, Index size) {
    const std::uint64_t* data = dense<std::uint64_t>(starts, "starts", {kAny});
    const Index count = starts.size();
    require(count && data[0] == 0 && Index(data[count - 1]) == size &&
                std::is_sorted(data, data + count),
            "starts", "must rise from 0 to the number of items");
    return data;
}

// A key for each row of a table, which is given by columns. Equal floats hash alike, and so do
// NaNs. Stored models hold such keys.
py::array_t<std::uint64_t> row_keys(const Array& columns, int threads) {
    const double* values = dense(columns, "columns", {kAny, kAny});
    const Index width = columns.shape(0), rows = columns.shape(1);
    py::array_t<std::uint64_t> out(rows);
    std::uint64_t* keys = out.mutable_data();
    const Runs runs(rows, 4096, 64);
    const auto hash = [=](Index run, double*) {
        for (Index i = runs.begin(run), end = runs.end(run); i < end; ++i) {
            std::uint64_t key = 0;
            for (const double* x = values + i; x < values + width * rows; x += rows) {
                std::uint64_t bits = std::isnan(*x) ? 0x7FF8000000000000u : 0;
                if (!bits && *x != 0) std::memcpy(&bits, x, sizeof bits);
                key ^= bits;
                key = (key ^ (key >> 32)) * 0xBF58476D1CE4E5B9u;
                key = (key ^ (key >> 29)) * 0x94D049BB133111EBu;
                key = (key ^ (key >> 32)) + 1;
            }
            keys[i] = key;
        }
    };
    const Job job{runs.count, 2.0 * width * rows};
    released(threads, [&](const Team& team) { run_tasks(team, job, hash); });
    return out;
}

Doubles crossed_effects(const Array& levels, const Array& weights, const Array& folds,
                        const Array& keeps, const Array& cross, const Array& inverse,
                        const Array& penalty, const Array& right, const Array& start,
                        double tolerance, int most_steps, int threads) {
    CrossedSystem s{};
    s.cross = dense(cross, "cross", {kAny, kAny});
    s.size = cross.shape(0), s.covariates = cross.shape(1);
    s.levels = codes_below(levels, "levels", {kAny, kAny}, s.size);
    s.rows = levels.shape(0), s.terms = levels.shape(1);
    s.weights = dense(weights, "weights", {s.rows});
    s.keeps = dense(keeps, "keeps", {kAny, kAny});
    s.fold_count = keeps.shape(0), s.columns = keeps.shape(1);
    s.folds = codes_below(folds, "folds", {s.rows}, s.fold_count);
    s.inverse = dense(inverse, "inverse", {s.covariates, s.columns});
    s.penalty = dense(penalty, "penalty", {s.size, s.columns});
    const double* sides = dense(right, "right", {s.size, s.columns});
    const double* first = dense(start, "start", {s.size, s.columns});
    Doubles out({s.size, s.columns});
    double* solution = out.mutable_data();
    std::copy_n(first, out.size(), solution);
    released(threads, [&](const Team& team) {
        solve_crossed(team, s, sides, tolerance, most_steps, solution);
    });
    return out;
}

// Each row of `tested` names two rows of `codes`, or the same one twice.
Doubles level_agreement(const Array& residuals, const Array& weights, const Array& codes,
                        const Array& tested, int threads) {
    Residuals r{};
    r.values = dense(residuals, "residuals", {kAny, kAny, 2});
    r.rows = residuals.shape(0), r.targets = residuals.shape(1);
    require(r.targets == 2 || r.targets == 4, "residuals", "must be of two targets or four");
    r.weights = dense(weights, "weights", {r.rows});
    const std::int32_t* all = codes_below(codes, "codes", {kAny, r.rows}, INT32_MAX);
    const std::int32_t* pairs = codes_below(tested, "tested", {kAny, 2}, codes.shape(0));
    std::vector<Index> sizes(codes.shape(0));
    for (Index at = 0; at < codes.shape(0); ++at) {
        std::int32_t most = 0;
        for (Index i = 0; i < r.rows; ++i) most = std::max(most, all[at * r.rows + i]);
        sizes[at] = Index{most} + 1;
    }
    std::vector<Cells> cells;
    for (Index at = 0; at < tested.shape(0); ++at) {
        const Index a = pairs[2 * at], b = pairs[2 * at + 1];
        cells.push_back({all + a * r.rows, a == b ? nullptr : all + b * r.rows, sizes[a],
                         a == b ? 1 : sizes[b]});
    }
    Doubles out({static_cast<Index>(cells.size()), Index{3}});
    double* scores = out.mutable_data();
    released(threads, [&](const Team& team) { test_agreement(team, r, cells, scores); });
    return out;
}

py::tuple ngram_counts(const Array& points, const Array& starts, int threads) {
    Texts texts{};
    texts.points = dense<std::uint32_t>(points, "points", {kAny});
    texts.starts = run_starts(starts, points.size());
    texts.count = starts.size() - 1;
    const Bags bags =
        released(threads, [&](const Team& team) { return count_ngrams(team, texts); });
    const auto copy = [](const auto& x) {
        return py::array(static_cast<Index>(x.size()), x.data());
    };
    return py::make_tuple(copy(bags.counts), copy(bags.buckets), copy(bags.starts));
}

py::array_t<float> sparse_gram_times(const Array& values, const Array& places, const Array& starts,
                                     Index columns, const Array& v, int threads) {
    SparseRows X{};
    require(columns > 0 && columns <= kBuckets, "columns", "is out of range");
    X.columns = columns;
    X.values = dense<float>(values, "values", {kAny});
    X.places = codes_below(places, "places", {values.size()}, columns);
    X.starts = run_starts(starts, values.size());
    X.rows = starts.size() - 1;
    const float* in = dense<float>(v, "v", {X.rows, kAny});
    const Index width = v.shape(1);
    py::array_t<float> out({X.rows, width});
    float* product = out.mutable_data();
    released(threads, [&](const Team& team) { gram_times(team, X, in, width, product); });
    return out;
}

void bind_encoding(py::module_& m) {
    m.attr("ngram_buckets") = kBuckets;
    m.def("row_keys", row_keys);
    m.def("crossed_effects", crossed_effects);
    m.def("level_agreement", level_agreement);
    m.def("ngram_counts", ngram_counts);
    m.def("sparse_gram_times", sparse_gram_times);
}

const Subject kEncoding(bind_encoding);

}  // namespace
}  // namespace popm::bindings
