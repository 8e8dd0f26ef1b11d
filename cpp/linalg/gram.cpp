#include "gram.h"

#include <algorithm>
#include <cmath>

namespace popm {
namespace {

// Rows handed to BLAS at a time: enough for its full speed, and at most 32 MiB of them.
constexpr Index kMostRows = 256;
// Multiply-adds of a task between two looks for Ctrl-C: under half a second.
constexpr double kProductsInStage = 1e10;

Index chunk_rows(Index width) { return std::clamp<Index>((Index{1} << 22) / width, 8, kMostRows); }

auto syrk(const Blas& blas, float) { return blas.ssyrk; }
auto syrk(const Blas& blas, double) { return blas.dsyrk; }
auto gemm(const Blas& blas, float) { return blas.sgemm; }
auto gemm(const Blas& blas, double) { return blas.dgemm; }

// `count` rows of Z from `first`, each times the root of its weight over `unit`, in X's order.
template <class From, class T>
void copy_rows(const WeightedRows& Z, Index first, Index count, double unit, T* out) {
    const Matrix X = Z.X;
    const double *shift = Z.shift, *scale = Z.scale;
    const From* from = static_cast<const From*>(X.data) + first * X.row_step;
    double roots[kMostRows];
    for (Index i = 0; i < count; ++i) roots[i] = std::sqrt(Z.weights[first + i] / unit);
    for (Index i = 0; X.col_step == 1 && i < count; ++i, from += X.row_step, out += X.cols) {
        const double root = roots[i];
        for (Index c = 0; c < X.cols; ++c) out[c] = T((from[c] - shift[c]) * root * scale[c]);
    }
    for (Index c = 0; X.col_step != 1 && c < X.cols; ++c, from += X.col_step, out += count) {
        const double centre = shift[c], factor = scale[c];
        for (Index i = 0; i < count; ++i) out[i] = T((from[i] - centre) * roots[i] * factor);
    }
}

// Sums add(rows, count, keep, sums, scratch) over chunks of rows, into `lines` lines of `out`, or
// into their lower triangle. `scratch` has room for `spare` values a row.
template <class T, class Add>
void sum_chunks(const Team& team, WeightedRows Z, Index lines, bool lower, Index spare, double* out,
                Add add) {
    const Index rows = Z.X.rows, width = Z.X.cols;
    std::fill_n(out, lines * width, 0.0);
    if (rows * lines * width == 0) return;
    const std::vector<double> zeros(width, 0.0), ones(width, 1.0);
    if (!Z.shift) Z.shift = zeros.data();
    if (!Z.scale) Z.scale = ones.data();
    // Weights are taken relative to the largest, so that float32 can hold their products.
    const double unit = Z.rough ? *std::max_element(Z.weights, Z.weights + rows) + 1e-300 : 1.0;
    // Each task holds a whole matrix of sums, so wide problems get few of them, and a long job
    // goes in stages to stay interruptible.
    const Index parts = std::clamp<Index>(2 * (rows / (8 * width + 1024)), 2, 16);
    const Index stage =
        parts * std::max(kMostRows, static_cast<Index>(kProductsInStage / lines / width));
    for (Index begin = 0; begin < rows; begin += stage) {
        const Runs runs(std::min(stage, rows - begin), 32, parts);
        const Index chunk = std::min(chunk_rows(width), runs.length);
        const Index each = round_up(lines * width + chunk * (width + spare), 16) + 16;
        const std::unique_ptr<T[]> memory(new T[runs.count * each]);
        const Job job{runs.count, (kNanosecondsPerProduct * lines / 2 + 1) * width * runs.rows};
        run_tasks(team, job, [&](Index run, double*) {
            T *sums = memory.get() + run * each, *copy = sums + lines * width;
            for (Index at = runs.begin(run); at < runs.end(run); at += chunk) {
                const Index count = std::min(chunk, runs.end(run) - at);
                const auto read = Z.X.single ? copy_rows<float, T> : copy_rows<double, T>;
                read(Z, begin + at, count, unit, copy);
                add(copy, int(count), T(at > runs.begin(run)), sums, copy + chunk * width);
            }
        });
        for (Index i = 0; i < lines; ++i) {
            for (Index run = 0; run < runs.count; ++run) {
                const T* sums = memory.get() + run * each + i * width;
                const Index length = lower ? i + 1 : width;
                for (Index j = 0; j < length; ++j) out[i * width + j] += unit * sums[j];
            }
        }
        if (team.poll && rows > stage) team.poll();
    }
}

template <class T>
void lower_gram(const Team& team, const Blas& blas, const WeightedRows& Z, double* out) {
    const int width = blas_size(Z.X.cols);
    sum_chunks<T>(team, Z, width, true, 0, out, [&](T* rows, int count, T keep, T* sums, T*) {
        const bool by_rows = Z.X.col_step == 1;
        char upper = 'U', form = by_rows ? 'N' : 'T';  // BLAS sees the transposes
        int n = width, step = by_rows ? width : count;
        T one = 1;
        syrk(blas, one)(&upper, &form, &n, &count, &one, rows, &step, &keep, sums, &n);
    });
}

template <class T>
void there_and_back(const Team& team, const Blas& blas, const WeightedRows& Z, int lines,
                    const T* vectors, double* out) {
    const int width = blas_size(Z.X.cols);
    const auto add = [&](T* rows, int count, T keep, T* sums, T* scores) {
        const bool by_rows = Z.X.col_step == 1;
        char plain = 'N', there = by_rows ? 'T' : 'N', back = by_rows ? 'N' : 'T';
        int p = width, k = lines, step = by_rows ? width : count;
        T one = 1, zero = 0, *V = const_cast<T*>(vectors);
        const auto times = gemm(blas, one);
        times(&there, &plain, &count, &k, &p, &one, rows, &step, V, &p, &zero, scores, &count);
        times(&back, &plain, &p, &k, &count, &one, rows, &step, scores, &count, &keep, sums, &p);
    };
    sum_chunks<T>(team, Z, lines, false, lines, out, add);
}

}  // namespace

void weighted_gram(const Team& team, const Blas& blas, const WeightedRows& Z, double* out) {
    (Z.rough ? lower_gram<float> : lower_gram<double>)(team, blas, Z, out);
    constexpr Index kStrip = 16;  // mirrored in strips, to stay in cache
    const Index width = Z.X.cols;
    for (Index strip = 0; strip < width; strip += kStrip) {
        for (Index i = strip; i < width; ++i) {
            for (Index j = strip; j < std::min(strip + kStrip, i); ++j) {
                out[j * width + i] = out[i * width + j];
            }
        }
    }
}

void times_gram(const Team& team, const Blas& blas, const WeightedRows& Z, Index count,
                const double* vectors, double* out) {
    if (!Z.rough) return there_and_back(team, blas, Z, blas_size(count), vectors, out);
    const std::vector<float> rounded(vectors, vectors + count * Z.X.cols);
    there_and_back(team, blas, Z, blas_size(count), rounded.data(), out);
}

}  // namespace popm
