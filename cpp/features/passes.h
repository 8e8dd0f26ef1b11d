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

// products[j, :] = F vectors[j, :] for all `count` vectors, and back[j, :] = F' products[j, :] for
// the first `returned` of them. F is read from memory once.
void round_trip(const Team&, const Matrix& F, Index count, const double* vectors, double* products,
                Index returned, double* back);

// out[j, :] = K vectors[j, :], for a symmetric K of order n in Layout::packed.
void multiply_packed(const Team&, const double* K, Index n, Index scores, const double* vectors,
                     double* out);

// Weighted sums of X - shift, then of its square: 2 * cols values.
void column_moments(const Team&, const Matrix& X, const double* shift, const double* weights,
                    double* out);

}  // namespace popm
