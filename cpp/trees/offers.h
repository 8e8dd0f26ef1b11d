// What is drawn anew for each tree: its features, their cuts, and contrasts of the thresholds.
#pragma once

#include "histograms.h"
#include "random.h"

namespace popm::trees {

// The sign of a feature that no tree may use.
constexpr std::int8_t kUnused = 2;

// Offers features at random, and more often those that have lately gained more.
class Offers {
  public:
    // `signs` has each feature's monotonic constraint, or kUnused.
    Offers(const Binning&, const std::int8_t* signs);
    std::vector<Offer> draw(Index most, Random&) const;
    void credit(Index feature, double gain);
    const std::int8_t* signs() const { return signs_.data(); }

  private:
    std::vector<std::int8_t> signs_;
    std::vector<Index> edges_;
    std::vector<double> merits_;
};

// For each quad of thresholds, its part in the level and in two smooth contrasts, of which those
// beyond `contrasts` are 0. Under `hessians`, one for each threshold, they are orthogonal and
// equally long, so that one sum of Hessians serves all three.
std::vector<Quad> draw_directions(const std::vector<double>& hessians, Index contrasts, Random&);

}  // namespace popm::trees
