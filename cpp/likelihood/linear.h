// The log likelihood of a linear model with its observed information, and Newton's method on it.
//
// A row's cuts are running sums of steps. The first step is a - x . b - offset, for
// x = (X - centre) * scale. Each later one, the width of a class, is c_k + z . d_k for nominal
// columns z. Scale effects divide every step by exp(v . g), for columns v. A point lists a, b, then
// c_k, d_k for each k, then g. With cuts as coordinates, a narrow class would make the information
// singular.
#pragma once

#include "../types.h"

namespace popm {

struct Team;

struct LinearModel {
    Link link;
    Matrix X;
    const double *centre, *scale;
    Matrix nominal;        // may have no columns
    Matrix spread;         // v; likewise
    const double* offset;  // may be null
    Targets targets;

    // None is inline, since the kernels of each instruction set call them.
    Index first_size() const;  // of a and b
    Index later_size() const;  // of c_k and d_k
    Index steps() const;
    Index steps_size() const;  // of all but g
    Index size() const;
};

// One pass over the rows that have weight. Its sums are the value; the gradient; from order 2, the
// information; and with `meat_weights`, the sum of those times each row's gradient's outer product.
struct LinearPass {
    // Rows in a block, and the room for one quantity of each. Some thirty such lines fit the
    // nearest cache, and the padding keeps them from sharing its sets.
    static constexpr Index kRows = 128, kLine = kRows + kMaxLanes;

    const LinearModel& model;
    const double* point;
    int order;
    const double* meat_weights = nullptr;
    double* by_step = nullptr;  // if not null, [k * rows + i] gets row i's derivative by step k

    Index sums() const;
    Index scratch() const;
    double nanoseconds() const;

    void on_team(const Team&, double* sums) const;
    // The same on the calling thread alone, without allocating.
    void alone(double* scratch, double* sums) const;
};

// Maximises from `start` once for each row of `weights`, which stand in for the targets' own.
// Each row of `out` gets the value and then the point, or NaN where there is no finite maximum.
// `reach` is the most that each coordinate moves any cut.
void linear_refits(const Team&, const LinearModel&, const double* start, const double* reach,
                   const double* weights, Index draws, double* out);

}  // namespace popm
