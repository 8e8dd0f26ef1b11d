// Threaded passes over all rows of a set of features.
#pragma once

#include "feature_blocks.h"

namespace popm {

enum class Layout { full, symmetric, packed };

// All kernel values, by rows. `symmetric` and `packed` need rows equal to centres and do half
// the work; `packed` keeps the lower triangle only. T is double or float.
template <class T>
void tabulate(const Team&, const Features&, Layout, T* out);

// out[j, i] = features of row i . coef[j, :]. Kernel values are never held for more than a tile.
void multiply(const Team&, const Features&, Index scores, const double* coef, double* out);

// out[j, :] = sum over rows of values[j, i] * features of row i.
void multiply_transposed(const Team&, const Features&, Index scores, const double* values,
                         double* out);

// out[j, :] = F' F vectors[j, :] for `count` vectors. F is read from memory once.
void round_trip(const Team&, const Matrix& F, Index count, const double* vectors, double* out);

// out[j, :] = K vectors[j, :], for a symmetric K of order n in Layout::packed.
void multiply_packed(const Team&, const double* K, Index n, Index scores, const double* vectors,
                     double* out);

// Weighted sums of X - shift, then of its square: 2 * cols values.
void column_moments(const Team&, const Matrix& X, const double* shift, const double* weights,
                    double* out);

// Those sums for a shift of `guess`, over rows of this total weight.
struct ColumnSums {
    const double *guess, *first, *second;
    Index size;
    double weight;
};

struct Standardised {
    bool settled = true;  // false if the guess was so far out that the variance has lost digits
    Index extreme = -1;   // the first column whose squares overflow or underflow
};

// Each column's mean, and its inverse standard deviation, or 0 if it is constant.
Standardised standardise_columns(const ColumnSums&, double* mean, double* scale);

}  // namespace popm
