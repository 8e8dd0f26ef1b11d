// Second moments of the learned links' loss. A row touches four coefficients of each curve, so
// these cost far less than products with the whole basis. Square outputs have a row and a column
// for each coefficient, curve by curve.
#pragma once

#include "../types.h"

namespace popm {

// Fisher's information, which leaves out the residual times a curve's bend. `inner` is by the
// coefficients. If `by_latent` is given, it gets each row's by its score, and `cross[j, i]` minus
// row i's by its score and coefficient j.
void curve_information(const Curves&, const double* latent, const double* weights, Index rows,
                       double* inner, double* by_latent, double* cross);

// The weighted sum of the outer products of the rows' gradients by the coefficients.
void curve_scatter(const Curves&, const Targets&, const double* latent, double* scatter);

}  // namespace popm
