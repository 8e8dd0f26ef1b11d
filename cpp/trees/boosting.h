// Gradient boosting of every threshold's logit at once, under the cross-entropy of the share above
// each threshold. Several bags share the binned rows, and each holds out some of its own.
#pragma once

#include "growing.h"
#include "leaves.h"

namespace popm::trees {

struct Settings {
    double rate;
    Index leaves, features;  // the most in a tree
    double rows;             // the share of the training rows on which a tree's splits are chosen
    double ridge, deviation;  // see Bag::penalties
    double least_gain, tried;
};

// What all bags read.
struct Training {
    Training(const Team&, const Matrix& X, const Binning&, const float* above, const float* weights,
             const std::int8_t* signs, Index thresholds);
    const Byte* block(Index at) const { return &bins[at * features * kBlock]; }

    Index rows, features, thresholds, quads;
    std::vector<Byte> bins;
    std::vector<Index> edges;  // how many each feature has
    std::vector<std::int8_t> signs;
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
    Bag(const Training&, const Settings&, const Byte* roles, const double* start, std::uint64_t seed);
    void add_tree(const Team&);
    // The weighted sum of the held-out rows' ranked probability scores.
    double held_out_loss(const Team&) const;

    Grown grown;
    // The logits before any tree. They move only where the leaves have no deviations.
    std::vector<double> intercepts;

  private:
    void offer_features();
    std::vector<Quad> draw_directions();
    Quad draw_sample(const Team&, double* hessian);
    std::vector<double> sum_leaves(const Team&, const std::vector<Split>&);
    void move_odds(const Team&, const std::vector<float>& values);
    Job job(const Runs&, double nanoseconds_a_quad, Index scratch = 0) const;

    const Training& data_;
    Settings settings_;
    Random random_;
    // Of the share above each threshold. A step multiplies them, so no row needs an exponential.
    std::vector<Quad> odds_;
    // Each block's rows: first those to train on, then those held out. The counts are cumulative.
    std::vector<Byte> order_;
    std::vector<Index> trained_, held_, sampled_;
    std::vector<Byte> leaves_;
    std::vector<double> hessians_, merits_;  // by threshold; by feature
    Sample sample_;
    Grower grower_;
};

// Adds `rounds` trees to each bag, and returns their held-out losses.
std::vector<double> boost(const Team&, std::vector<Bag>&, Index rounds);

}  // namespace popm::trees
