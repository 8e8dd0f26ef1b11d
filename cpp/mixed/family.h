// All that random effects ask of a family: each row's log likelihood as a function of one shift,
// which is added to all its predictors.
#pragma once

#include "pattern.h"

namespace popm::mixed {

// A table with a line for each quantity, and in it an entry for each row.
struct Lines {
    double* data;
    Index step;

    double* operator[](Index line) const { return data + line * step; }
    Lines from(Index row) const { return {data + row, step}; }
};

// The weighted log likelihood and its derivatives by the shift. The partials follow: its
// derivatives by whatever else of the row the parameters move, each with two more by the shift.
enum Line { kValue, kFirst, kSecond, kThird, kPartials };
constexpr Index partial_line(Index partial, Index order) { return kPartials + 3 * partial + order; }

class Family {
  public:
    virtual ~Family() = default;
    // By row, 1 / scale, which multiplies the random effects. Null means 1.
    virtual const double* precisions() const = 0;
    // The most rows that `along` takes at once.
    virtual Index batch() const = 0;
    // For `count` rows from `first`, where `shifts` and `out` start too. Order 1 fills the value,
    // the first derivative and the partials; order 2 the value and two derivatives; order 3 all.
    virtual void along(Index first, Index count, const double* shifts, int order, Lines out) = 0;
};

}  // namespace popm::mixed
