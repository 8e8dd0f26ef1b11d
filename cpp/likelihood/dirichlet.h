// The Dirichlet likelihood of shares, and the Dirichlet-multinomial likelihood of counts, with
// parameters s times each class's share at a row's cuts.
#pragma once

#include "../runtime/threads.h"

namespace popm {

struct Dirichlet {
    double log_precision;
    bool counts;
    double zero_below;  // of shares: a 0 stands for any share under this
};

// Rows of `out`, each with an entry for each row of the data, for m cuts: the weighted log
// likelihood; its first and second derivative by log s; then m rows of its gradient by the cuts,
// m of that gradient's derivative by log s, m of the second derivatives by one cut, and m - 1 by a
// cut and the next. A row whose class has no room gets minus infinity.
//
// For counts, the terms that depend on them alone are left out: y log y - y - log y! for each
// class, less the same of their total. What is left keeps its digits at any total.
void dirichlet_rows(const Team&, Link, const Matrix& cuts, const Targets&, const Dirichlet&,
                    double* out);

}  // namespace popm
