// Links by name, and the likelihood of cuts that are given row by row.
#pragma once

#include <string>
#include <vector>

#include "../runtime/threads.h"

namespace popm {

std::vector<std::string> link_names();

// Throws std::invalid_argument for an unknown name.
Link link_named(const std::string& name);

// KernelTable::tails and KernelTable::log_mass, on threads. Rows of `out` follow one another.
void tails(const Team&, Link, const double* z, Index count, double* out);
void log_mass(const Team&, Link, const Intervals&, int order, double* out);

// Each row's weighted log likelihood at its m cuts. `out` has 3m rows, with an entry for each row
// of the data: the value; m of the gradient; m of the second derivatives by one cut, and m - 1 by
// a cut and the next. A row whose class has no room gets minus infinity, and derivatives of 0.
void row_likelihood(const Team&, Link, const Matrix& cuts, const Targets&, double* out);

}  // namespace popm
