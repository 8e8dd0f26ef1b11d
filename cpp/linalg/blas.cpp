#include "blas.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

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
    constexpr Index kChunk = 256;
    const Index width = X.cols;
    if (width == 0) return;
    const int order = blas_size(width);
    // Each task holds a whole matrix of sums, so wide problems get few of them, and
    // a long job goes in stages to stay interruptible.
    const Index parts = std::clamp<Index>(2 * (X.rows / (8 * width + 1024)), 2, 16);
    const Index stage = parts * std::max(kChunk, static_cast<Index>(1e10 / width / width));
    std::vector<double> more(X.rows > stage ? width * width : 0);
    for (Index begin = 0; begin == 0 || begin < X.rows; begin += stage) {
        const Runs runs(std::min(stage, X.rows - begin), 32, parts);
        const Job job{runs.count, (kNanosecondsPerProduct * width / 2 + 1) * width * runs.rows,
                      kChunk * (width + 1)};
        const auto work = [&](Index run, double* scratch, double* sums) {
            for (Index at = runs.begin(run); at < runs.end(run); at += kChunk) {
                const Index first = begin + at, count = std::min(kChunk, runs.end(run) - at);
                double* roots = scratch + kChunk * width;
                for (Index i = 0; i < count; ++i) roots[i] = std::sqrt(weights[first + i]);
                const double* from = static_cast<const double*>(X.data) + first * X.row_step;
                const bool by_rows = X.col_step == 1;
                for (Index i = 0; by_rows && i < count; ++i) {
                    for (Index c = 0; c < width; ++c) {
                        scratch[i * width + c] = roots[i] * from[i * X.row_step + c];
                    }
                }
                for (Index c = 0; !by_rows && c < width; ++c) {
                    for (Index i = 0; i < count; ++i) {
                        scratch[c * count + i] = roots[i] * from[c * X.col_step + i];
                    }
                }
                char upper = 'U', form = by_rows ? 'N' : 'T';
                int n = order, k = static_cast<int>(count), step = by_rows ? n : k;
                double one = 1.0;
                blas.dsyrk(&upper, &form, &n, &k, &one, scratch, &step, &one, sums, &n);
            }
        };
        sum_tasks(team, job, width * width, begin == 0 ? out : more.data(), work);
        for (Index i = 0; begin > 0 && i < width * width; ++i) out[i] += more[i];
        if (team.poll && !more.empty()) team.poll();
    }
    for (Index i = 0; i < width; ++i) {
        for (Index j = 0; j < i; ++j) out[j * width + i] = out[i * width + j];
    }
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
