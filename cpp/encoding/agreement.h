// Score tests for a random intercept: whether the residuals of one level agree.
#pragma once

#include <cstdint>

#include "../runtime/threads.h"

namespace popm {

struct Residuals {
    Index rows, targets;    // the real target, then one or three simulated ones
    const double* values;   // rows x targets x 2 components, each times the row's weight
    const double* weights;  // rows
};

// The cells of two factors, or with no `second` the levels of one.
struct Cells {
    const std::int32_t *first, *second;  // rows
    Index first_size, second_size;
};

// For each of `tested`, writes three numbers: a z score for each component, and the cells in use.
void test_agreement(const Team&, const Residuals&, const std::vector<Cells>& tested, double* out);

}  // namespace popm
