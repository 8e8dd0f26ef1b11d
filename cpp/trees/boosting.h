// Gradient boosting of every threshold's logit at once, under the cross-entropy of the share above
// each threshold. Several bags share the binned rows, and each holds out some of its own.
#pragma once

#include "growing.h"
#include "leaves.h"
#include "offers.h"
#include "rows.h"

namespace popm::trees {

// As Python's Growth has them.
struct Growth {
    double rate;
    Index leaves, features;
    double rows, ridge, deviation;
};

// What all bags read.
struct Training {
    Training(const Team&, const Matrix& X, const Binning&, const float* above, const float* weights,
             Index thresholds);
    const Byte* block(Index at) const { return &bins[at * features * kBlock]; }

    Index rows, features, thresholds, quads;
    std::vector<Byte> bins;
    std::vector<Quad> above;
    std::vector<float> weights;
};

// Trees in the form of a Forest.
struct Grown {
    std::vector<std::int32_t> sizes;
    std::vector<Split> splits;
    std::vector<float> values;
};

// One run of boosting.
class Bag {
  public:
    // A row's role is 0 to train on, 1 to hold out, and otherwise none.
    Bag(const Training&, const Growth&, Offers, const Byte* roles, const double* start,
        std::uint64_t seed);
    void add_tree(const Team&);
    double held_out_loss(const Team&) const;

    Grown grown;
    // The logits before any tree. They move only where the leaves have no deviations.
    std::vector<double> intercepts;

  private:
    // A sampled row's mean Hessian, and the ratio of its squared gradient to that.
    struct Scale {
        double hessian, noise;
    };
    Scale draw_sample(const Team&);
    std::vector<double> sum_leaves(const Team&, const std::vector<Split>&);
    void move_intercepts(const LeafSums&, double ridge, std::vector<float>& values);
    void move_odds(const Team&, const std::vector<float>& values);
    BlockRows rows_of(Index block, const Byte* chosen, Index count) const;
    Job job(const Runs&, double nanoseconds_a_quad, Index scratch = 0) const;

    const Training& data_;
    Growth growth_;
    Offers offers_;
    Random random_;
    std::vector<Quad> odds_;
    // Each block's rows: first those to train on, then those held out. The counts are cumulative.
    std::vector<Byte> order_;
    std::vector<Index> trained_, held_;
    std::vector<Byte> leaves_;      // of each row, in the last tree
    std::vector<double> hessians_;  // of each threshold
    Sample sample_;
    Grower grower_;
};

// Adds `rounds` trees to each bag, and returns their held-out losses.
std::vector<double> boost(const Team&, std::vector<Bag>&, Index rounds);

}  // namespace popm::trees
