#include "blas.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <type_traits>

#include "../features/feature_blocks.h"

namespace popm {
namespace {

constexpr double kNanosecondsPerProduct = 0.05;

int blas_size(Index size) {
    if (size > std::numeric_limits<int>::max()) {
        throw std::length_error("a matrix dimension is beyond the 32-bit sizes of scipy's BLAS");
    }
    return static_cast<int>(size);
}

// BLAS stores by columns, so it sees a matrix stored by rows as the transpose.
struct Operand {
    explicit Operand(const Matrix& M)
        : data(static_cast<double*>(const_cast<void*>(M.data))),
          form(M.col_step == 1 && (M.rows == 1 || M.row_step >= M.cols) ? 'N' : 'T'),
          step(blas_size(form == 'N' ? std::max({M.row_step, M.cols, Index{1}})
                                     : std::max({M.col_step, M.rows, Index{1}}))) {}
    double* data;
    char form;
    int step;
};

// `count` rows of X from `first`, standardised and times `roots`, in the order that X has.
template <class From, class T>
void copy_scaled(const Matrix& X, Index first, Index count, const double* shift,
                 const double* scale, const double* roots, T* out) {
    const From* from = static_cast<const From*>(X.data) + first * X.row_step;
    if (X.col_step == 1) {
        for (Index i = 0; i < count; ++i, from += X.row_step, out += X.cols) {
            const double root = roots[i];
            for (Index c = 0; c < X.cols; ++c) out[c] = T((from[c] - shift[c]) * root * scale[c]);
        }
        return;
    }
    for (Index c = 0; c < X.cols; ++c, from += X.col_step, out += count) {
        const double centre = shift[c], unit = scale[c];
        for (Index i = 0; i < count; ++i) out[i] = T((from[i] - centre) * roots[i] * unit);
    }
}

// X holds From, and products are made in T.
template <class From, class T>
void gram_of(const Team& team, const Blas& blas, const Matrix& X, const double* shift,
             const double* scale, const double* weights, double* out) {
    constexpr Index kChunk = 256;
    const Index width = X.cols;
    const int order = blas_size(width);
    // Each task holds a whole matrix of sums, so wide problems get few of them, and
    // a long job goes in stages to stay interruptible.
    const Index parts = std::clamp<Index>(2 * (X.rows / (8 * width + 1024)), 2, 16);
    const Index stage = parts * std::max(kChunk, static_cast<Index>(1e10 / width / width));
    // Weights are taken relative to the largest, so that float32 can hold their products.
    const double largest = X.rows ? *std::max_element(weights, weights + X.rows) : 0.0;
    const double unit = std::is_same_v<T, float> && largest > 0 ? largest : 1.0;
    std::fill_n(out, width * width, 0.0);
    for (Index begin = 0; begin < X.rows; begin += stage) {
        const Runs runs(std::min(stage, X.rows - begin), 32, parts);
        const Index chunk = std::min(kChunk, runs.length), each = (width + chunk) * width;
        const std::unique_ptr<T[]> memory(new T[runs.count * each]);
        const Job job{runs.count, (kNanosecondsPerProduct * width / 2 + 1) * width * runs.rows};
        run_tasks(team, job, [&](Index run, double*) {
            T *sums = memory.get() + run * each, *rows = sums + width * width, keep = 0, one = 1;
            for (Index at = runs.begin(run); at < runs.end(run); at += chunk, keep = 1) {
                const Index first = begin + at, count = std::min(chunk, runs.end(run) - at);
                double roots[kChunk];
                for (Index i = 0; i < count; ++i) roots[i] = std::sqrt(weights[first + i] / unit);
                copy_scaled<From>(X, first, count, shift, scale, roots, rows);
                char upper = 'U', form = X.col_step == 1 ? 'N' : 'T';
                int n = order, k = static_cast<int>(count), step = X.col_step == 1 ? n : k;
                if constexpr (std::is_same_v<T, float>) {
                    blas.ssyrk(&upper, &form, &n, &k, &one, rows, &step, &keep, sums, &n);
                } else {
                    blas.dsyrk(&upper, &form, &n, &k, &one, rows, &step, &keep, sums, &n);
                }
            }
        });
        for (Index i = 0; i < width; ++i) {
            for (Index run = 0; run < runs.count; ++run) {
                const T* sums = memory.get() + run * each + i * width;
                for (Index j = 0; j <= i; ++j) out[i * width + j] += unit * sums[j];
            }
        }
        if (team.poll && X.rows > stage) team.poll();
    }
    constexpr Index kSquare = 16;  // mirrored in strips, to stay in cache
    for (Index strip = 0; strip < width; strip += kSquare) {
        for (Index i = strip; i < width; ++i) {
            for (Index j = strip; j < std::min(strip + kSquare, i); ++j) {
                out[j * width + i] = out[i * width + j];
            }
        }
    }
}

}  // namespace

void matrix_product(const Team& team, const Blas& blas, double scale, const Matrix& A,
                    const Matrix& B, double keep, double* out, Index out_step) {
    if (A.rows == 0) return;
    const Operand left(A), right(B);
    const int step = blas_size(std::max(out_step, B.cols));
    const int rows = blas_size(A.rows), inner = blas_size(A.cols);
    const double products = double(A.rows) * A.cols * B.cols;
    const Runs runs(B.cols, 96, std::max<Index>(8, static_cast<Index>(products / 1e9)));
    run_tasks(team, {runs.count, kNanosecondsPerProduct * products}, [&](Index run, double*) {
        Operand a = left, b = right;
        const Index first = runs.begin(run);
        int m = static_cast<int>(runs.end(run) - first), n = rows, k = inner, ldc = step;
        double alpha = scale, beta = keep;
        blas.dgemm(&b.form, &a.form, &m, &n, &k, &alpha, b.data + first * B.col_step, &b.step,
                   a.data, &a.step, &beta, out + first, &ldc);
    });
}

void weighted_gram(const Team& team, const Blas& blas, const Matrix& X, const double* weights,
                   double* out) {
    standardised_gram(team, blas, X, nullptr, nullptr, weights, false, out);
}

void standardised_gram(const Team& team, const Blas& blas, const Matrix& X, const double* shift,
                       const double* scale, const double* weights, bool rough, double* out) {
    if (X.cols == 0) return;
    const std::vector<double> zeros(shift ? 0 : X.cols, 0.0), ones(scale ? 0 : X.cols, 1.0);
    if (!shift) shift = zeros.data();
    if (!scale) scale = ones.data();
    const auto gram = X.single ? (rough ? gram_of<float, float> : gram_of<float, double>)
                               : (rough ? gram_of<double, float> : gram_of<double, double>);
    gram(team, blas, X, shift, scale, weights, out);
}

void solve_lower(const Team& team, const Blas& blas, const double* L, Index order, double* B,
                 Index cols) {
    if (order == 0) return;
    const int size = blas_size(order), step = blas_size(cols);
    const double products = 0.5 * order * order * cols;
    const Runs runs(cols, 96, std::max<Index>(8, static_cast<Index>(products / 1e9)));
    run_tasks(team, {runs.count, kNanosecondsPerProduct * products}, [&](Index run, double*) {
        char right = 'R', upper = 'U', plain = 'N';
        int m = static_cast<int>(runs.end(run) - runs.begin(run)), n = size, ldb = step;
        double one = 1.0;
        blas.dtrsm(&right, &upper, &plain, &plain, &m, &n, &one, const_cast<double*>(L), &n,
                   B + runs.begin(run), &ldb);
    });
}

bool cholesky(const Team& team, const Blas& blas, double* A, Index order) {
    constexpr Index kBlock = 128;
    const int step = blas_size(order);
    for (Index first = 0; first < order; first += kBlock) {
        const Index width = std::min(kBlock, order - first), next = first + width;
        double* corner = A + first * order + first;
        char upper = 'U';
        int size = static_cast<int>(width), lda = step, info = 0;
        blas.dpotrf(&upper, &size, corner, &lda, &info);
        if (info != 0) return false;
        for (Index i = 0; i < width; ++i) {
            if (!std::isfinite(corner[i * order + i])) return false;  // OpenBLAS lets NaN through
        }
        const Runs runs(order - next, 64, order);
        const double per_column = kNanosecondsPerProduct * width * runs.rows / 2;
        run_tasks(team, {runs.count, per_column * width}, [&](Index run, double*) {
            char left = 'L', up = 'U', transposed = 'T', plain = 'N';
            int m = size, n = static_cast<int>(runs.end(run) - runs.begin(run)), ld = step;
            double one = 1.0;
            blas.dtrsm(&left, &up, &transposed, &plain, &m, &n, &one, corner, &ld,
                       A + (next + runs.begin(run)) * order + first, &ld);
        });
        run_tasks(team, {runs.count, per_column * runs.rows}, [&](Index task, double*) {
            const Index run = runs.count - 1 - task;
            double* rows = A + (next + runs.begin(run)) * order;
            char transposed = 'T', plain = 'N';
            int m = static_cast<int>(runs.end(run)), k = size, ld = step;
            int n = static_cast<int>(runs.end(run) - runs.begin(run));
            double minus = -1.0, one = 1.0;
            blas.dgemm(&transposed, &plain, &m, &n, &k, &minus, A + next * order + first, &ld,
                       rows + first, &ld, &one, rows + next, &ld);
        });
        if (team.poll && order > 2048) team.poll();
    }
    for (Index i = 0; i < order; ++i) std::fill(A + i * order + i + 1, A + (i + 1) * order, 0.0);
    return true;
}

}  // namespace popm
