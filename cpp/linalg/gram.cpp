#include "gram.h"

#include <algorithm>
#include <cmath>
#include <new>
#include <type_traits>

#include "../runtime/dispatch.h"

namespace popm {
namespace {

// Rows copied at a time: enough for full speed, and in float32 few enough to stay in cache.
template <class T>
constexpr Index kMostRows = std::is_same_v<T, float> ? 128 : 256;
// A very wide chunk has fewer, to hold at most this many values.
constexpr Index kMostValues = Index{1} << 22;
// Multiply-adds of a task between two looks for Ctrl-C: under half a second.
constexpr double kProductsInStage = 1e10;

// The step between rows of a copy. An odd number of cache lines spreads a column over the cache.
template <class T>
Index step_for(Index width) {
    constexpr Index kLine = 64 / sizeof(T);
    return std::is_same_v<T, float> ? (round_up(width, kRoughColumns) / kLine | 1) * kLine : width;
}

// `count` rows of Z from `first`, each times the root of its weight over `unit`.
template <class From, class T>
void copy_rows(const WeightedRows& Z, Index first, Index count, double unit, T* out, Index step) {
    const Matrix X = Z.X;
    const double *shift = Z.shift, *scale = Z.scale;
    const From* from = static_cast<const From*>(X.data) + first * X.row_step;
    double roots[kMostRows<T>];
    for (Index i = 0; i < count; ++i) roots[i] = std::sqrt(Z.weights[first + i] / unit);
    for (Index i = 0; X.col_step == 1 && i < count; ++i, from += X.row_step, out += step) {
        const double root = roots[i];
        for (Index c = 0; c < X.cols; ++c) out[c] = T((from[c] - shift[c]) * root * scale[c]);
    }
    for (Index c = 0; X.col_step != 1 && c < X.cols; ++c, from += X.col_step, ++out) {
        const double centre = shift[c], factor = scale[c];
#if defined(__GNUC__)
        // Each column's piece is too short for the processor to see what comes next.
        for (Index i = 0; c + 4 < X.cols && i < count; i += 8) {
            __builtin_prefetch(from + 4 * X.col_step + i);
        }
#endif
        for (Index i = 0; i < count; ++i) out[i * step] = T((from[i] - centre) * roots[i] * factor);
    }
}

// Sums add(rows, count, sums, scratch) over chunks of rows, into `lines` lines of `out`, or into
// their lower triangle. Rows and sums are step_for<T> apart. `scratch` has `spare` values a row.
template <class T, class Add>
void sum_chunks(const Team& team, WeightedRows Z, Index lines, bool lower, Index spare, double* out,
                Add add) {
    const Index rows = Z.X.rows, width = Z.X.cols, step = step_for<T>(width);
    std::fill_n(out, lines * width, 0.0);
    if (rows * lines * width == 0) return;
    const std::vector<double> zeros(width, 0.0), ones(width, 1.0);
    if (!Z.shift) Z.shift = zeros.data();
    if (!Z.scale) Z.scale = ones.data();
    const auto read = Z.X.single ? copy_rows<float, T> : copy_rows<double, T>;
    // Weights are taken relative to the largest, so that float32 can hold their products.
    const double unit = Z.rough ? *std::max_element(Z.weights, Z.weights + rows) + 1e-300 : 1.0;
    // Each task holds a whole matrix of sums, so wide problems get few of them, and a long job
    // goes in stages to stay interruptible.
    const Index parts = std::clamp<Index>(2 * (rows / (8 * width + 1024)), 2, 16);
    const Index stage = parts * std::max(kMostRows<T>, Index(kProductsInStage / lines / width));
    const Index size = round_up(lines, kRoughRows) * step;
    for (Index begin = 0; begin < rows; begin += stage) {
        const Runs runs(std::min(stage, rows - begin), 32, parts);
        const Index most = std::min({kMostRows<T>, kMostValues / width + 1, runs.length});
        const Index chunk = round_up(most, kRoughRows), each = size + chunk * (step + spare);
        const AlignedRows memory(runs.count, each * sizeof(T) / sizeof(double) + 1);
        const Job job{runs.count, (kNanosecondsPerProduct * lines / 2 + 1) * width * runs.rows};
        run_tasks(team, job, [&](Index run, double*) {
            T* sums = new (memory[run]) T[each]();
            for (Index at = runs.begin(run); at < runs.end(run); at += chunk) {
                const Index count = std::min(chunk, runs.end(run) - at);
                read(Z, begin + at, count, unit, sums + size, step);
                add(sums + size, count, sums, sums + size + chunk * step);
            }
        });
        for (Index i = 0; i < lines; ++i) {
            for (Index run = 0; run < runs.count; ++run) {
                const T* sums = reinterpret_cast<const T*>(memory[run]) + i * step;
                const Index length = lower ? i + 1 : width;
                for (Index j = 0; j < length; ++j) out[i * width + j] += unit * sums[j];
            }
        }
        if (team.poll && rows > stage) team.poll();
    }
}

void mirror(Index width, double* out) {
    constexpr Index kStrip = 16;  // in strips, to stay in cache
    for (Index strip = 0; strip < width; strip += kStrip) {
        for (Index i = strip; i < width; ++i) {
            for (Index j = strip; j < std::min(strip + kStrip, i); ++j) {
                out[j * width + i] = out[i * width + j];
            }
        }
    }
}

void rough_times_gram(const Team& team, const WeightedRows& Z, Index lines, const double* vectors,
                      double* out) {
    const auto product = active_table().rough_product;
    const Index width = Z.X.cols, step = step_for<float>(width), across = step_for<float>(lines);
    std::vector<float> columns(width * across);
    for (Index c = 0; c < width; ++c) {
        for (Index j = 0; j < lines; ++j) columns[c * across + j] = float(vectors[j * width + c]);
    }
    const auto add = [&](float* rows, Index count, float* sums, float* scores) {
        std::fill_n(scores, round_up(count, kRoughRows) * across, 0.0f);
        product({rows, columns.data(), scores, count, lines, width, step, 1, across, across});
        product({scores, rows, sums, lines, width, count, 1, across, step, step});
    };
    sum_chunks<float>(team, Z, lines, false, across, out, add);
}

}  // namespace

void weighted_gram(const Team& team, const Blas& blas, const WeightedRows& Z, double* out) {
    const Index width = blas_size(Z.X.cols), step = step_for<float>(width);
    const auto rough = [&, product = active_table().rough_product](float* rows, Index count,
                                                                   float* sums, float*) {
        product({rows, rows, sums, width, width, count, 1, step, step, step, true});
    };
    const auto exact = [&](double* rows, Index count, double* sums, double*) {
        char upper = 'U', plain = 'N';  // BLAS sees the transposes
        int n = int(width), k = int(count);
        double one = 1;
        blas.dsyrk(&upper, &plain, &n, &k, &one, rows, &n, &one, sums, &n);
    };
    Z.rough ? sum_chunks<float>(team, Z, width, true, 0, out, rough)
            : sum_chunks<double>(team, Z, width, true, 0, out, exact);
    mirror(width, out);
}

void times_gram(const Team& team, const Blas& blas, const WeightedRows& Z, Index lines,
                const double* vectors, double* out) {
    if (Z.rough) return rough_times_gram(team, Z, lines, vectors, out);
    const int width = blas_size(Z.X.cols), size = blas_size(lines);
    const auto add = [&](double* rows, Index count, double* sums, double* scores) {
        char plain = 'N', transposed = 'T';
        int p = width, k = size, m = int(count);
        double one = 1, zero = 0, *V = const_cast<double*>(vectors);
        blas.dgemm(&transposed, &plain, &m, &k, &p, &one, rows, &p, V, &p, &zero, scores, &m);
        blas.dgemm(&plain, &plain, &p, &k, &m, &one, rows, &p, scores, &m, &one, sums, &p);
    };
    sum_chunks<double>(team, Z, lines, false, lines, out, add);
}

}  // namespace popm
