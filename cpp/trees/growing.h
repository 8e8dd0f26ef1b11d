// Grows one tree on a sample, best leaf first.
#pragma once

#include "prediction.h"
#include "splits.h"

namespace popm::trees {

// It keeps its memory from one tree to the next.
class Grower {
  public:
    // The tree's splits. Each one's gain is added to gains[offer].
    std::vector<Split> grow(const Team&, const Sample&, const Penalties&, Index most_leaves,
                            double* gains);

  private:
    // Its rows are rows_[begin, end).
    struct Leaf {
        Index begin, end;
        Quad* histogram;
        Cut cut;
    };
    Index partition(const Team&, const Sample&, const Leaf&);

    std::vector<Row> rows_, lower_, upper_;
    std::vector<Quad> histograms_;
};

}  // namespace popm::trees
