// Weighted products of a table's columns, which are standardised as they are read.
#pragma once

#include "blas.h"

namespace popm {

// Z = (X - shift) * scale, with a weight >= 0 for each row. shift and scale may be null.
struct WeightedRows {
    Matrix X;
    const double *shift, *scale, *weights;
    bool rough;  // multiply in float32, which takes half the time or less
};

// out = Z' diag(weights) Z
void weighted_gram(const Team&, const Blas&, const WeightedRows&, double* out);

// out = V Z' diag(weights) Z for `count` vectors V, without forming the Gram matrix.
void times_gram(const Team&, const Blas&, const WeightedRows&, Index count, const double* vectors,
                double* out);

}  // namespace popm
