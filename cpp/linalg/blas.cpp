#include "blas.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

#include "../features/feature_blocks.h"

namespace popm {
namespace {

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

int blas_size(Index size) {
    if (size > std::numeric_limits<int>::max()) {
        throw std::length_error("a matrix dimension is beyond the 32-bit sizes of scipy's BLAS");
    }
    return static_cast<int>(size);
}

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
