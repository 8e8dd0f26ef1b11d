// Link distributions, accurate in both tails. Scalar code, compiled once.
#pragma once

#include "../types.h"

namespace popm {

// A tail's probability as a logarithm, and the density divided by that probability.
struct Tail {
    double log, hazard;
};

Tail lower_tail(Link, double z);
Tail upper_tail(Link, double z);

// Class c at one latent value: the log of its share, and that log's derivatives by
// a shift of both its edges and by its upper edge alone.
struct Cell {
    double log, d_shift, d_upper;
};

Cell cell(Link, const Edges&, Index c, double latent);

// The cumulative loss for any link; see KernelTable::loss for the logit.
void link_loss(const Loss&, const LossBlock&, const LossSums&);

}  // namespace popm
