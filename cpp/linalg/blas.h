// Matrix products on scipy's BLAS. The caller holds that BLAS to one thread; the work is cut
// here, so that it follows n_threads, can be interrupted and has the same bits on any count.
#pragma once

#include "../runtime/threads.h"

namespace popm {

// Fortran routines with 32-bit sizes, as `_blas.pyx` hands them over.
struct Blas {
    void (*dgemm)(char*, char*, int*, int*, int*, double*, double*, int*, double*, int*, double*,
                  double*, int*);
    void (*dsyrk)(char*, char*, int*, int*, double*, double*, int*, double*, double*, int*);
    void (*dtrsm)(char*, char*, char*, char*, int*, int*, double*, double*, int*, double*, int*);
    void (*dpotrf)(char*, int*, double*, int*, int*);
    void (*dtrsv)(char*, char*, char*, int*, double*, int*, double*, int*);
    void (*dsymv)(char*, int*, double*, double*, int*, double*, int*, double*, double*, int*);
};

// What BLAS takes for a multiply-add, roughly.
constexpr double kNanosecondsPerProduct = 0.05;

// Throws std::length_error for a size that BLAS cannot take.
int blas_size(Index size);

// out = keep * out + scale * A B. A and B are float64 with one step of 1; out is by rows.
void matrix_product(const Team&, const Blas&, double scale, const Matrix& A, const Matrix& B,
                    double keep, double* out, Index out_step);

// B = inverse(L) B, for a lower triangular L. Both are by rows.
void solve_lower(const Team&, const Blas&, const double* L, Index order, double* B, Index cols);

// Overwrites A (by rows) with the lower triangular L for which A = L L'. False if A is not
// positive definite.
bool cholesky(const Team&, const Blas&, double* A, Index order);

}  // namespace popm
