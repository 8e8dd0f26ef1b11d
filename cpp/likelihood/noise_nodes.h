// The nodes of one row's integral over its latent noise z.
//
// The rule is the trapezoid's, whose error falls geometrically for a smooth integrand (Trefethen
// and Weideman 2014). Gauss-Hermite's would not do: with few votes the integrand is skewed, and a
// row that is split between far classes gives it several peaks. So a coarse scan finds the peaks,
// and nodes spread from each until they no longer count.
#pragma once

#include <vector>

#include "gamma.h"
#include "latent_noise.h"

namespace popm {

// One z, with the derivatives there of the classes' terms, by the cuts and by log s.
struct Node {
    double z, weight;
    const double* lines;
    Index cuts;

    double by_precision() const { return lines[kMaxLanes]; }
    double by_precision_twice() const { return lines[2 * kMaxLanes]; }
    double gradient(Index k) const { return lines[(3 + k) * kMaxLanes]; }
    double mixed(Index k) const { return gradient(cuts + k); }
    double diagonal(Index k) const { return gradient(2 * cuts + k); }
    double beside(Index k) const { return gradient(3 * cuts + k); }  // 0 for the last cut
};

class NoiseNodes {
  public:
    // `order` is that of the derivatives wanted, from 0 to 2.
    NoiseNodes(const NoisyRows&, int order);

    // Places a row's nodes, and gives its log likelihood. There are none if that is not finite.
    double place(Index row);

    const std::vector<Node>& nodes() const { return nodes_; }
    double step() const { return step_; }
    // The term of all classes together, which does not move with z, and is to be taken off.
    const Jet& whole() const { return whole_; }

  private:
    struct Peak {
        double z, height, width;
    };

    void read(Index row);
    void evaluate(double first, double step, int order, double* lines, double* heights);
    void find_peaks();
    void close_in(double z, double spacing, const double* around);
    void add_block(Index number, bool in_front);
    double spread();

    const NoisyRows& rows_;
    const int order_;
    const Index block_size_;
    const double widest_step_;
    std::vector<double> cuts_, observed_, log_observed_, scratch_;
    NoisyRow row_;
    Jet whole_{};
    double constant_ = 0, bound_ = 0, origin_ = 0, step_ = 1, top_ = 0;
    std::vector<Peak> peaks_;
    std::vector<double> scan_, run_, blocks_, z_, heights_;
    std::vector<Node> nodes_;
};

}  // namespace popm
