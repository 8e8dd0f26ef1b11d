#include "boosting.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <mutex>
#include <utility>

namespace popm::trees {
namespace {

constexpr Index kBlocksInTask = 32, kMostBlockTasks = 256;
// The fewest rows in a leaf, counted by their Hessians. A light ridge allows fewer.
constexpr double kLeastRows = 5;

Runs block_runs(Index rows) { return Runs(blocks_for(rows), kBlocksInTask, kMostBlockTasks); }

}  // namespace

Training::Training(const Team& team, const Matrix& X, const Binning& binning, const float* shares,
                   const float* row_weights, Index count)
    : rows(X.rows),
      features(binning.features),
      thresholds(count),
      quads(quads_for(count)),
      bins(blocks_for(rows) * features * kBlock),
      // Spare lanes keep even odds against a share of a half, and so have no gradient.
      above(rows * quads, four(0.5f)),
      weights(row_weights, row_weights + rows) {
    bin_rows(team, X, binning, bins.data());
    for (Index row = 0; row < rows; ++row) {
        std::memcpy(&above[row * quads], shares + row * count, count * sizeof(float));
    }
}

Bag::Bag(const Training& data, const Growth& growth, Offers offers, const Byte* roles,
         const double* start, std::uint64_t seed)
    : intercepts(start, start + data.thresholds),
      data_(data),
      growth_(growth),
      offers_(std::move(offers)),
      random_(Random(seed).bits()),
      odds_(data.rows * data.quads, four(1)),
      order_(blocks_for(data.rows) * kBlock),
      trained_(blocks_for(data.rows) + 1),
      held_(trained_.size()),
      leaves_(order_.size()),
      hessians_(data.thresholds) {
    for (Index k = 0; k < data.thresholds; ++k) {
        const double odds = std::clamp<double>(std::exp(start[k]), kLeastOdds, 1 / kLeastOdds);
        odds_[k / 4][k % 4] = float(odds);
        hessians_[k] = odds / ((1 + odds) * (1 + odds));
    }
    for (Index i = data.quads; i < data.rows * data.quads; ++i) odds_[i] = odds_[i - data.quads];
    for (Index block = 0, first = 0; first < data.rows; ++block, first += kBlock) {
        Index placed = 0;
        for (const int role : {0, 1}) {
            const Index before = placed;
            for (Index i = 0; i < std::min(kBlock, data.rows - first); ++i) {
                if (roles[first + i] == role) order_[first + placed++] = Byte(i);
            }
            std::vector<Index>& counts = role == 0 ? trained_ : held_;
            counts[block + 1] = counts[block] + placed - before;
        }
    }
}

BlockRows Bag::rows_of(Index block, const Byte* chosen, Index count) const {
    const Index first = block * kBlock, quads = data_.quads;
    return {&odds_[first * quads],
            &data_.above[first * quads],
            &data_.weights[first],
            quads,
            chosen,
            count};
}

Job Bag::job(const Runs& runs, double nanoseconds_a_quad, Index scratch) const {
    return {runs.count, nanoseconds_a_quad * double(data_.rows * data_.quads), scratch};
}

// Each block gives a run of its training rows from a random start, which touches little memory.
Bag::Scale Bag::draw_sample(const Team& team) {
    sample_.offers = offers_.draw(growth_.features, random_);
    const Index contrasts = growth_.deviation > 0 ? std::min<Index>(2, data_.thresholds - 1) : 0;
    const std::vector<Quad> directions = draw_directions(hessians_, contrasts, random_);
    const double phase = double(random_.below(1024)) / 1024;
    const auto sampled_before = [&](Index block) {
        return Index(double(trained_[block]) * growth_.rows + phase);
    };
    sample_.rows = sampled_before(blocks_for(data_.rows));
    sample_.width = round_up(sample_.offers.size(), 4);
    sample_.gradients.resize(sample_.rows);
    sample_.ranges.resize(sample_.rows * sample_.width);
    const Runs runs = block_runs(data_.rows);
    const std::uint64_t seed = random_.bits();
    double sums[2];
    sum_tasks(team, job(runs, 4), 2, sums, [&](Index run, double*, double* out) {
        Random random(Random(seed + run).bits());
        for (Index block = runs.begin(run); block < runs.end(run); ++block) {
            const Byte *bins = data_.block(block), *order = &order_[block * kBlock];
            for (const Offer& offer : sample_.offers) {
                for (Index i = 0; i < kBlock; i += 64) prefetch(bins + offer.feature * kBlock + i);
            }
            const Index at = sampled_before(block), trained = trained_[block + 1] - trained_[block];
            const Index count = std::min(trained, sampled_before(block + 1) - at);
            const Index from = random.below(trained), last = std::min(count, trained - from);
            Byte chosen[kBlock];
            std::copy_n(order + from, last, std::copy_n(order, count - last, chosen));
            const BlockRows rows = rows_of(block, chosen, count);
            project(rows, directions.data(), sample_.gradients.data() + at, out);
            copy_ranges(rows, bins, sample_, sample_.ranges.data() + at * sample_.width);
        }
    });
    const double hessian = sums[1] + 1e-20;
    return {hessian / double(std::max<Index>(sample_.rows, 1)), sums[0] / hessian + 1e-12};
}

// Finds every row's leaf, and sums all the training rows' derivatives as LeafSums wants them.
std::vector<double> Bag::sum_leaves(const Team& team, const std::vector<Split>& splits) {
    const Index size = 2 * data_.quads * static_cast<Index>(splits.size() + 1);
    const Runs runs = block_runs(data_.rows);
    const auto add_run = [&](Index run, double* scratch, double* out) {
        Quad* parts = reinterpret_cast<Quad*>(scratch);
        std::fill_n(parts, size, Quad{});
        for (Index block = runs.begin(run); block < runs.end(run); ++block) {
            const Index first = block * kBlock, trained = trained_[block + 1] - trained_[block];
            find_leaves(data_.block(block), std::min(kBlock, data_.rows - first), splits.data(),
                        splits.size(), &leaves_[first]);
            add_to_leaves(rows_of(block, &order_[first], trained), &leaves_[first], parts);
        }
        for (Index i = 0; i < 4 * size; ++i) out[i] = parts[i / 4][i % 4];
    };
    std::vector<double> sums(4 * size);
    sum_tasks(team, job(runs, 4, 2 * size), 4 * size, sums.data(), add_run);
    return sums;
}

// One score cannot move the thresholds apart, so each takes what is left of its own Newton step.
// That is added to `values`.
void Bag::move_intercepts(const LeafSums& sums, double ridge, std::vector<float>& values) {
    for (Index k = 0; k < sums.thresholds; ++k) {
        double pull = 0;
        for (Index leaf = 0; leaf < sums.leaves; ++leaf) {
            pull -= growth_.rate * sums.gradients(leaf)[k];
            pull -= sums.hessians(leaf)[k] * values[leaf * sums.thresholds + k];
        }
        const float step = float(std::clamp(pull / (hessians_[k] + ridge), -1.0, 1.0));
        intercepts[k] += step;
        for (Index leaf = 0; leaf < sums.leaves; ++leaf) values[leaf * sums.thresholds + k] += step;
    }
}

void Bag::move_odds(const Team& team, const std::vector<float>& values) {
    const Index quads = data_.quads, count = data_.thresholds, leaves = values.size() / count;
    std::vector<Quad> factors(leaves * quads, four(1));
    for (Index leaf = 0; leaf < leaves; ++leaf) {
        for (Index k = 0; k < count; ++k) {
            factors[leaf * quads + k / 4][k % 4] = std::exp(values[leaf * count + k]);
        }
    }
    const Runs runs(data_.rows, kBlocksInTask * kBlock, kMostBlockTasks);
    run_tasks(team, job(runs, 1), [&](Index run, double*) {
        const Index first = runs.begin(run);
        multiply_odds(factors.data(), quads, &leaves_[first], runs.end(run) - first,
                      &odds_[first * quads]);
    });
}

void Bag::add_tree(const Team& team) {
    const Index count = data_.thresholds;
    const auto [hessian, noise] = draw_sample(team);
    // Shares are far less noisy than labels, and need less holding back.
    const double ridge = growth_.ridge * hessian * std::sqrt(noise);
    const Penalties penalties{float(ridge), float(ridge / std::max(growth_.deviation, 1e-9)),
                              float(std::min(kLeastRows, growth_.ridge / 8) * hessian)};
    std::vector<double> gains(sample_.offers.size());
    const std::vector<Split> splits =
        grower_.grow(team, sample_, penalties, growth_.leaves, gains.data());
    for (std::size_t at = 0; at < gains.size(); ++at) {
        offers_.credit(sample_.offers[at].feature, gains[at] / noise);
    }

    const std::vector<double> by_leaf = sum_leaves(team, splits);
    const LeafSums sums{by_leaf.data(), static_cast<Index>(splits.size() + 1), count,
                        4 * data_.quads};
    for (Index k = 0; k < count; ++k) {
        hessians_[k] = 1e-6 * hessian;
        for (Index leaf = 0; leaf < sums.leaves; ++leaf) hessians_[k] += sums.hessians(leaf)[k];
    }
    const Ridges ridges{ridge, growth_.deviation * double(count) / ridge};
    std::vector<float> values = leaf_values(sums, ridges, growth_.rate);
    make_monotone(splits, offers_.signs(), sums, ridges, values);

    grown.sizes.push_back(std::int32_t(splits.size()));
    for (const Split& split : splits) grown.splits.push_back(split);
    const bool is_single = growth_.deviation == 0;
    for (std::size_t i = 0; i < values.size(); i += is_single ? count : 1) {
        grown.values.push_back(values[i]);
    }
    if (is_single) move_intercepts(sums, hessian, values);
    move_odds(team, values);
}

double Bag::held_out_loss(const Team& team) const {
    const Runs runs = block_runs(data_.rows);
    double loss;
    sum_tasks(team, job(runs, 1), 1, &loss, [&](Index run, double*, double* out) {
        for (Index block = runs.begin(run); block < runs.end(run); ++block) {
            const Byte* held = &order_[block * kBlock] + trained_[block + 1] - trained_[block];
            *out += squared_error(rows_of(block, held, held_[block + 1] - held_[block]));
        }
    });
    return loss;
}

std::vector<double> boost(const Team& team, std::vector<Bag>& bags, Index rounds) {
    // Whole bags go to threads, which then need not wait for each other. Spare threads help them.
    const int count = static_cast<int>(bags.size());
    const Team leaders{std::min(team.threads, count), team.poll};
    const Team helpers{std::max(1, team.threads / count), nullptr};
    std::vector<double> losses(count);
    // Bags differ in cost. So a turn takes the free bag with most rounds left, and does half of
    // them: guided self-scheduling (Polychronopoulos and Kuck 1987). A busy bag has none left.
    std::vector<Index> left(count, rounds);
    std::mutex mutex;
    std::exception_ptr failure;
    const auto take_turn = [&](Index, double*) {
        std::unique_lock lock(mutex);
        const Index at = std::max_element(left.begin(), left.end()) - left.begin();
        if (left[at] == 0 || failure) return;
        const Index own = std::exchange(left[at], 0), later = leaders.threads > 1 ? own / 2 : 0;
        lock.unlock();
        try {
            for (Index round = later; round < own; ++round) bags[at].add_tree(helpers);
            if (later == 0) losses[at] = bags[at].held_out_loss(helpers);
            lock.lock();
            left[at] = later;
        } catch (...) {
            lock.lock();
            failure = std::current_exception();
        }
    };
    // A thread that finds no free bag uses up the turns, so some rounds may need another call.
    while (*std::max_element(left.begin(), left.end()) > 0) {
        run_tasks(leaders, {count * rounds, 1e5 * double(count * rounds)}, take_turn);
        if (failure) std::rethrow_exception(failure);
    }
    return losses;
}

}  // namespace popm::trees
