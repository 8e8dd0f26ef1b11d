// A Newton step that keeps a cumulative model's thresholds in order on every row.
#pragma once

#include <functional>

#include "../types.h"

namespace popm {

// From `first` up to `end`, a point of `size` holds each inner class's width where the `nominal`
// columns are 0, followed by their effects on it.
struct Widths {
    Matrix nominal;
    Index first, end, size;
};

// Multiplies by the inverse of the information.
using Solve = std::function<void(const double* in, double* out)>;

Index ordered_step_scratch(Index size);

// Turns Newton's `step` from `point` into the best that leaves every class room, by the same
// quadratic model. Returns false if rounding prevents that.
bool order_step(const Widths&, const Solve&, const double* point, double* step, double* scratch);

}  // namespace popm
