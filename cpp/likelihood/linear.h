// The log likelihood of a linear model with its observed information.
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

// How the cuts give the shares. Adjacent models have the logit link, and no scale effects.
enum class Structure { cumulative, sequential, adjacent };

struct LinearModel {
    Link link;
    Matrix X;
    const double *centre, *scale;
    Matrix nominal;        // may have no columns
    Matrix spread;         // v; likewise
    const double* offset;  // may be null
    Targets targets;
    Structure structure = Structure::cumulative;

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

    Index sums() const;
    Index scratch() const;
    double nanoseconds() const;

    void on_team(const Team&, double* sums) const;
    // The same on the calling thread alone, without allocating.
    void alone(double* scratch, double* sums) const;
};

}  // namespace popm
