#include "noise_nodes.h"

#include <algorithm>
#include <cmath>

#include "../runtime/dispatch.h"

namespace popm {
namespace {

constexpr double kTwoPiSquared = 19.739208802178716;
// Nodes are evaluated in blocks of this many.
constexpr Index kNodes = kMaxLanes;
// Nodes spread down to exp(-kDepth) of the highest. The rule's error may be exp(-kAccuracy).
constexpr double kDepth = 22.0, kAccuracy = 20.0, kNegligible = 1e-14;
// The step, in deviations of the narrowest peak.
constexpr double kStep = 0.7;
// The step on the latent scale. A link's nearest singularity sets it: the logit's is furthest.
constexpr double kLogitStep = 0.6, kOtherStep = 0.25;
// The first scan covers this many deviations of the noise, this many of those steps apart. It is
// widened until no further peak could reach exp(-kHidden) of the highest.
constexpr double kReach = 9.0, kScanSteps = 3.0, kHidden = 14.0;
// A parabola describes a peak once the scan's spacing is within this many of its deviations.
constexpr double kResolved = 6.0;
// These limits are met only beyond a deviation of 25 on the latent scale, as on a wild trial step.
constexpr double kLeastStep = 0.01, kMostScanned = 256;
constexpr std::size_t kMostNodes = 8192;

}  // namespace

NoiseNodes::NoiseNodes(const NoisyRows& rows, int order)
    : rows_(rows),
      order_(order),
      block_size_(kNodes * (order ? 3 + (order < 2 ? 1 : 4) * rows.cuts.cols : 1)),
      widest_step_(rows.link == Link::logit ? kLogitStep : kOtherStep),
      cuts_(rows.cuts.cols),
      observed_(rows.targets.classes),
      log_observed_(rows.targets.classes),
      scratch_(5 * kNodes * (rows.targets.classes + 1)),
      row_{rows.link,
           rows.targets.classes,
           cuts_.data(),
           observed_.data(),
           rows.family.counts ? nullptr : log_observed_.data(),
           0.0,
           std::exp(rows.family.log_precision),
           rows.family.log_precision,
           rows.family.zero_below} {}

// `bound_` is a value that the sum of the classes' terms cannot pass, whatever z is.
void NoiseNodes::read(Index row) {
    const Matrix& cuts = rows_.cuts;
    const Targets& targets = rows_.targets;
    const Positive s{row_.precision, row_.log_precision};
    const bool counts = rows_.family.counts, independent = std::isinf(s.value);
    row_.sd = rows_.sd[row];
    for (Index k = 0; k < cuts.cols; ++k) {
        cuts_[k] = static_cast<const double*>(cuts.data)[row * cuts.row_step + k * cuts.col_step];
    }
    double total = 0.0, logs = 0.0, positive = 0.0;
    for (Index c = 0; c < targets.classes; ++c) {
        const double y = observed_[c] =
            targets.shares[row * targets.row_step + c * targets.col_step];
        if (y == 0.0) continue;
        total += y;
        positive += 1;
        log_observed_[c] = !counts || independent ? std::log(y) : 0.0;
        logs += (counts ? y : 1.0) * log_observed_[c];
    }
    whole_ = {};
    constant_ = bound_ = 0.0;
    if (total == 0.0) return;
    if (counts) {
        if (!independent) whole_ = count_term(s, total);
        bound_ = independent ? logs - total * std::log(total) : whole_.value;
        constant_ = -whole_.value;
    } else {
        whole_ = share_term(s, s, 1.0);
        bound_ = positive / 2 * (s.log - std::log(positive));
        constant_ = -whole_.value - logs - positive * kHalfLog2Pi;
    }
}

// A block of evenly spaced z: the kernel's lines, and the log of the integrand.
void NoiseNodes::evaluate(double first, double step, int order, double* lines, double* heights) {
    double z[kNodes];
    for (int j = 0; j < kNodes; ++j) z[j] = first + j * step;
    active_table().noisy_row(row_, z, order, scratch_.data(), lines);
    for (int j = 0; j < kNodes; ++j) heights[j] = lines[j] - z[j] * z[j] / 2;
}

// Narrows down on the peak between z's two neighbours. `around` is the three heights.
void NoiseNodes::close_in(double z, double spacing, const double* around) {
    const double bend = 2 * around[1] - around[0] - around[2];
    if (bend > kResolved * kResolved && spacing > 1e-12) {
        const double finer = 2 * spacing / (kNodes + 1);
        double heights[kNodes + 2] = {around[0]};
        heights[kNodes + 1] = around[2];
        evaluate(z - spacing + finer, finer, 0, heights + 1, heights + 1);
        const double* best = std::max_element(heights + 1, heights + kNodes + 1);
        return close_in(z - spacing + (best - heights) * finer, finer, best - 1);
    }
    const double slope = (around[2] - around[0]) / 2, offset = slope / bend;
    if (!(bend > 0 && std::abs(offset) < 2)) return;
    const double height = around[1] + offset * slope / 2;
    peaks_.push_back({z + offset * spacing, height, spacing / std::sqrt(bend)});
    top_ = std::max(top_, height);
}

void NoiseNodes::find_peaks() {
    for (double reach = kReach; reach < 1e9; reach *= 2) {
        const double wanted = 2 * reach * std::abs(row_.sd) / (kScanSteps * widest_step_) + 1;
        const auto count = kNodes * static_cast<Index>(std::min(kMostScanned, wanted / kNodes + 1));
        const double spacing = 2 * reach / (count - 1);
        scan_.resize(count);
        for (Index j = 0; j < count; j += kNodes) {
            evaluate(j * spacing - reach, spacing, 0, &scan_[j], &scan_[j]);
        }
        peaks_.clear();
        top_ = -HUGE_VAL;
        if (!std::isfinite(scan_[count / 2])) return;
        for (Index j = 1; j + 1 < count; ++j) {
            if (scan_[j] > scan_[j - 1] && scan_[j] >= scan_[j + 1]) {
                close_in(j * spacing - reach, spacing, &scan_[j - 1]);
            }
        }
        if (bound_ - reach * reach / 2 < top_ - kHidden) return;
    }
}

// Adds a block of nodes, and their heights at one end of `run_`.
void NoiseNodes::add_block(Index number, bool in_front) {
    const double first = origin_ + number * kNodes * step_;
    double heights[kNodes];
    blocks_.resize(blocks_.size() + block_size_);
    evaluate(first, step_, order_, &blocks_[blocks_.size() - block_size_], heights);
    for (int j = 0; j < kNodes; ++j) {
        z_.push_back(first + j * step_);
        heights_.push_back(heights[j]);
        top_ = std::max(top_, heights[j]);
    }
    run_.insert(in_front ? run_.begin() : run_.end(), heights, heights + kNodes);
}

// Spreads nodes from every peak. It gives the square of the step over that of the widest that would
// do, as judged from a normal curve, whose error is exp(-2 pi^2 / its second difference in logs).
double NoiseNodes::spread() {
    blocks_.clear();
    z_.clear();
    heights_.clear();
    top_ = -HUGE_VAL;
    origin_ = peaks_[0].z - (kNodes - 1) * step_ / 2;
    const auto counts = [&](double height) {
        return height > top_ - kDepth && z_.size() < kMostNodes;
    };
    double coarseness = 0.0;
    Index unused = -(Index{1} << 62);
    for (const Peak& peak : peaks_) {
        Index low = static_cast<Index>((peak.z - origin_) / (kNodes * step_)), high = low;
        if (low < unused) continue;
        run_.clear();
        add_block(low, false);
        while (counts(run_.front()) && low > unused) add_block(--low, true);
        while (counts(run_.back())) add_block(++high, false);
        unused = high + 1;
        for (std::size_t j = 1; j + 1 < run_.size(); ++j) {
            const double bend = std::abs(2 * run_[j] - run_[j - 1] - run_[j + 1]);
            coarseness = std::max(coarseness, bend * (kAccuracy + run_[j] - top_));
        }
    }
    return coarseness / kTwoPiSquared;
}

double NoiseNodes::place(Index row) {
    read(row);
    find_peaks();
    const auto is_low = [&](const Peak& peak) { return peak.height < top_ - kDepth; };
    peaks_.erase(std::remove_if(peaks_.begin(), peaks_.end(), is_low), peaks_.end());
    nodes_.clear();
    if (peaks_.empty()) return -HUGE_VAL;
    step_ = std::max(widest_step_ / std::abs(row_.sd), kLeastStep);
    for (const Peak& peak : peaks_) step_ = std::min(step_, kStep * peak.width);
    for (double coarseness; (coarseness = spread()) > 1 && 2 * z_.size() < kMostNodes;) {
        step_ *= std::max(0.9 / std::sqrt(coarseness), 0.5);
    }
    const auto count = static_cast<Index>(z_.size());
    double *weights = heights_.data(), total = 0.0;
    for (Index j = 0; j < count; ++j) weights[j] -= top_;
    active_table().elementary(Elementary::exp, weights, weights, count);
    for (Index j = 0; j < count; ++j) total += weights[j];
    for (Index j = 0; j < count; ++j) {
        if (weights[j] < kNegligible) continue;
        const double* lines = &blocks_[j / kNodes * block_size_ + j % kNodes];
        nodes_.push_back({z_[j], weights[j] * (1 / total), lines, rows_.cuts.cols});
    }
    return (top_ + constant_) + std::log(total * step_) - kHalfLog2Pi;
}

}  // namespace popm
