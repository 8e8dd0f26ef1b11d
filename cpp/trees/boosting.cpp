#include "boosting.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <exception>

namespace popm::trees {
namespace {

double knob(const char* name, double usual) {
    const char* given = std::getenv(name);
    return given ? std::atof(given) : usual;
}

// Odds stay between this and its inverse, so that no product of shares is a slow subnormal.
constexpr float kLeastOdds = 1e-12f;
constexpr Index kBlocksInTask = 32, kMostTasks = 256;

struct Derivatives {
    Quad gradient, hessian;
};

inline Derivatives derivatives(Quad odds, Quad above, float weight) {
    const Quad below = four(1) / (four(1) + odds), share = odds * below;
    return {(share - above) * four(weight), share * below * four(weight)};
}

inline float total(Quad quad) { return (quad[0] + quad[1]) + (quad[2] + quad[3]); }

// Calls `loop` with the number of quads a row, as a constant if it is small.
template <class Loop>
void by_width(Index quads, const Loop& loop) {
    vectorised([&] {
        if (quads == 1) return loop(std::integral_constant<Index, 1>{});
        if (quads == 2) return loop(std::integral_constant<Index, 2>{});
        loop(quads);
    });
}

struct BlockRows {
    const Quad *odds, *above;
    const float* weights;
    Index quads;
};

// `count` of `rows`, at random and in order: Knuth's Algorithm S, without a branch.
void choose(const Byte* rows, Index all, Index count, std::uint64_t state, Byte* out) {
    for (Index i = 0, taken = 0; i < all; ++i) {
        state = state * 6364136223846793005 + 1;
        out[taken] = rows[i];
        taken += Index((state >> 32) * std::uint64_t(all - i) >> 32) < count - taken;
    }
}

template <class Width>
void project(BlockRows block, Width quads, const Byte* rows, Index count, const Quad* directions, Quad* out, double* sums) {
    Quad squares{};
    float hessian = 0;
    for (Index i = 0; i < count; ++i) {
        const Index row = rows[i];
        Quad level{}, one{}, other{}, h{};
        for (Index q = 0; q < quads; ++q) {
            const auto d = derivatives(block.odds[row * quads + q], block.above[row * quads + q], 1);
            level += d.gradient;
            one += d.gradient * directions[3 * q + 1];
            other += d.gradient * directions[3 * q + 2];
            h += d.hessian * directions[3 * q];
        }
        const Quad gradient = pair_sums(pair_sums(level, one), pair_sums(other, h)) * four(block.weights[row]);
        out[i] = gradient;
        squares += gradient * gradient;
        hessian += gradient[kHessian];
    }
    for (Index k = 0; k < 3; ++k) sums[k] += squares[k];
    sums[kHessian] += hessian;
}

void copy_ranges(const Byte* block, const std::vector<Offer>& offers, const Byte* rows, Index count, Index width, Byte* out) {
    const Index last = static_cast<Index>(offers.size()) - 1;
    for (Index at = 0; at < width; at += 4, out += 4) {
        const Byte *bins[4], *range_of[4];
        for (Index j = 0; j < 4; ++j) {
            const Offer& offer = offers[std::min(at + j, last)];
            bins[j] = block + offer.feature * kBlock, range_of[j] = offer.range_of;
        }
        for (Index i = 0; i < count; ++i) {
            const Index row = rows[i];
            for (Index j = 0; j < 4; ++j) out[i * width + j] = range_of[j][bins[j][row]];
        }
    }
}

template <class Width>
void add_to_leaves(BlockRows block, Width quads, const Byte* rows, Index count, const Byte* leaves, Quad* sums) {
    for (Index i = 0; i < count; ++i) {
        const Index row = rows[i];
        const float weight = block.weights[row];
        Quad* own = sums + 2 * quads * leaves[row];
        for (Index q = 0; q < quads; ++q) {
            const auto d = derivatives(block.odds[row * quads + q], block.above[row * quads + q], weight);
            own[q] += d.gradient;
            own[quads + q] += d.hessian;
        }
    }
}

template <class Width>
void multiply(const Quad* factors, Width quads, const Byte* leaves, Index count, Quad* odds) {
    for (Index row = 0; row < count; ++row) {
        const Quad* factor = factors + leaves[row] * quads;
        for (Index q = 0; q < quads; ++q, ++odds) {
            *odds = lesser(greater(*odds * factor[q], four(kLeastOdds)), four(1 / kLeastOdds));
        }
    }
}

Runs block_runs(Index rows) { return Runs(blocks_for(rows), kBlocksInTask, kMostTasks); }

}  // namespace

Training::Training(const Team& team, const Matrix& X, const Binning& cuts, const float* shares,
                   const float* row_weights, const std::int8_t* feature_signs, Index count)
    : rows(X.rows),
      features(cuts.features),
      thresholds(count),
      quads(quads_for(count)),
      bins(blocks_for(rows) * features * kBlock),
      signs(feature_signs, feature_signs + X.cols),
      above(rows * quads),
      weights(row_weights, row_weights + rows) {
    signs.resize(features);
    for (Index f = 0; f < features; ++f) edges.push_back(cuts.count(f));
    bin_rows(team, X, cuts, bins.data());
    for (Index row = 0; row < rows; ++row) {
        // Spare lanes keep even odds against a share of a half, and so have no gradient.
        above[(row + 1) * quads - 1] = four(0.5f);
        std::memcpy(&above[row * quads], shares + row * count, count * sizeof(float));
    }
}

Bag::Bag(const Training& data, const Settings& settings, const Byte* roles, const double* start,
         std::uint64_t seed)
    : intercepts(start, start + data.thresholds),
      data_(data),
      settings_(settings),
      random_(Random(seed).bits()),
      odds_(data.rows * data.quads),
      order_(blocks_for(data.rows) * kBlock),
      trained_(1),
      held_(1),
      leaves_(order_.size()),
      merits_(data.features, -1) {
    std::fill_n(odds_.begin(), data.quads, four(1));
    for (Index k = 0; k < data.thresholds; ++k) {
        const double odds = std::clamp<double>(std::exp(start[k]), kLeastOdds, 1 / kLeastOdds);
        odds_[k / 4][k % 4] = float(odds);
        hessians_.push_back(odds / ((1 + odds) * (1 + odds)));
    }
    for (Index i = data.quads; i < data.rows * data.quads; ++i) odds_[i] = odds_[i - data.quads];
    for (Index first = 0; first < data.rows; first += kBlock) {
        Index placed = 0;
        for (const Byte role : {0, 1}) {
            const Index before = placed;
            for (Index i = 0; i < std::min(kBlock, data.rows - first); ++i) {
                if (roles[first + i] == role) order_[first + placed++] = Byte(i);
            }
            auto& counts = role == 0 ? trained_ : held_;
            counts.push_back(counts.back() + placed - before);
        }
    }
}

Job Bag::job(const Runs& runs, double nanoseconds_a_quad, Index scratch) const {
    return {runs.count, nanoseconds_a_quad * double(data_.rows * data_.quads), scratch};
}

// Features that have lately gained more are offered more often (Efraimidis and Spirakis 2006).
void Bag::offer_features() {
    std::vector<std::pair<double, Index>> keys;
    double mean = 1e-300;
    for (const double merit : merits_) mean += std::max(merit, 0.0) / double(data_.features);
    const double power = knob("POWER", 0.5), floor = knob("FLOOR", 0.05);
    for (Index f = 0; f < data_.features; ++f) {
        const double weight = merits_[f] < 0 ? 1e3 : std::pow(merits_[f] / mean + floor, power);
        if (data_.edges[f]) keys.emplace_back(-std::log(random_.uniform()) / weight, f);
    }
    const Index count = std::min<Index>(settings_.features, keys.size());
    std::partial_sort(keys.begin(), keys.begin() + count, keys.end());
    sample_.offers.resize(count);
    sample_.width = round_up(count, 4);
    const Index most = Index(knob("RANGES", kRanges));
    for (Index at = 0; at < count; ++at) {
        Offer& offer = sample_.offers[at];
        offer.feature = keys[at].second;
        offer.sign = data_.signs[offer.feature];
        // Evenly spaced edges from a random start, or all if there are few.
        const Index edges = data_.edges[offer.feature], cuts = std::min(edges, most - 1);
        const Index start = random_.below(edges);
        offer.ranges = cuts + 1;
        for (Index r = 0, bin = 0; r <= cuts; ++r) {
            offer.cuts[r] = Byte(r < cuts ? (r * edges + start) / cuts : edges);
            for (; bin <= offer.cuts[r]; ++bin) offer.range_of[bin] = Byte(r);
        }
    }
}

// For each threshold, its part in the level and in two random smooth contrasts. Under the mean
// Hessian they are orthogonal and equally long, so one Hessian serves all three.
std::vector<Quad> Bag::draw_directions() {
    const Index count = data_.thresholds;
    const Index contrasts = settings_.deviation > 0 ? std::min<Index>(2, count - 1) : 0;
    std::vector<double> directions(3 * count);
    std::fill_n(directions.begin(), count, 1.0);
    const auto product = [&](const double* a, const double* b) {
        double sum = 0;
        for (Index k = 0; k < count; ++k) sum += hessians_[k] * a[k] * b[k];
        return sum;
    };
    const double length = product(&directions[0], &directions[0]);
    for (Index c = 1; c <= contrasts; ++c) {
        double* own = &directions[c * count];
        for (Index k = 1; k < count; ++k) own[k] = own[k - 1] + random_.uniform() - 0.5;
        for (const double* other = &directions[0]; other < own; other += count) {
            const double shared = product(own, other) / length;
            for (Index k = 0; k < count; ++k) own[k] -= shared * other[k];
        }
        const double scale = std::sqrt(length / (product(own, own) + 1e-12 * length));
        for (Index k = 0; k < count; ++k) own[k] *= scale;
    }
    std::vector<Quad> by_quad(3 * data_.quads);
    for (Index k = 0; k < count; ++k) {
        for (Index d = 0; d < 3; ++d) by_quad[k / 4 * 3 + d][k % 4] = float(directions[d * count + k]);
    }
    return by_quad;
}

// Fills the sample. Returns the mean squares of its gradients, and sets its mean Hessian.
Quad Bag::draw_sample(const Team& team, double* hessian) {
    const std::vector<Quad> directions = draw_directions();
    const double phase = random_.uniform();
    const std::uint64_t seed = random_.bits();
    sampled_.clear();
    for (const Index rows : trained_) sampled_.push_back(Index(double(rows) * settings_.rows + phase));
    const Index quads = data_.quads, width = sample_.width;
    sample_.rows = sampled_.back();
    sample_.gradients.resize(sample_.rows);
    sample_.ranges.resize(sample_.rows * width);
    const Runs runs = block_runs(data_.rows);
    double sums[4];
    sum_tasks(team, job(runs, 8), 4, sums, [&](Index run, double*, double* out) {
        Random random(Random(seed + run).bits());
        for (Index block = runs.begin(run); block < runs.end(run); ++block) {
            const Index first = block * kBlock, at = sampled_[block], trained = trained_[block + 1] - trained_[block];
            const Index count = std::min(trained, sampled_[block + 1] - at);
            for (const Offer& offer : sample_.offers) {
                for (Index i = 0; i < kBlock; i += 64) prefetch(data_.block(block) + offer.feature * kBlock + i);
            }
            Byte rows[kBlock];
            choose(&order_[first], trained, count, random.bits(), rows);
            const BlockRows own{&odds_[first * quads], &data_.above[first * quads], &data_.weights[first], quads};
            by_width(quads, [&](auto fixed) {
                project(own, fixed, rows, count, directions.data(), sample_.gradients.data() + at, out);
            });
            copy_ranges(data_.block(block), sample_.offers, rows, count, width, sample_.ranges.data() + at * width);
        }
    });
    const double rows = double(std::max<Index>(sample_.rows, 1));
    *hessian = sums[kHessian] / rows + 1e-20;
    return Quad{float(sums[0] / rows), float(sums[1] / rows), float(sums[2] / rows), 0};
}

// Finds every row's leaf, and sums the training rows' derivatives as LeafSums wants them.
std::vector<double> Bag::sum_leaves(const Team& team, const std::vector<Split>& splits) {
    const Index quads = data_.quads, size = 2 * quads * static_cast<Index>(splits.size() + 1);
    std::vector<double> sums(4 * size);
    const Runs runs = block_runs(data_.rows);
    const auto work = [&](Index run, double* scratch, double* out) {
        Quad* parts = reinterpret_cast<Quad*>(scratch);
        std::fill_n(parts, size, Quad{});
        for (Index block = runs.begin(run); block < runs.end(run); ++block) {
            const Index first = block * kBlock, count = trained_[block + 1] - trained_[block];
            Byte* leaves = &leaves_[first];
            find_leaves(data_.block(block), std::min(kBlock, data_.rows - first), splits.data(),
                        splits.size(), leaves);
            const BlockRows own{&odds_[first * quads], &data_.above[first * quads], &data_.weights[first], quads};
            by_width(quads, [&](auto fixed) { add_to_leaves(own, fixed, &order_[first], count, leaves, parts); });
        }
        for (Index i = 0; i < 4 * size; ++i) out[i] = parts[i / 4][i % 4];
    };
    sum_tasks(team, job(runs, 4, 2 * size), 4 * size, sums.data(), work);
    return sums;
}

void Bag::move_odds(const Team& team, const std::vector<float>& values) {
    const Index quads = data_.quads, count = data_.thresholds, leaves = values.size() / count;
    std::vector<Quad> factors(leaves * quads, four(1));
    for (Index leaf = 0; leaf < leaves; ++leaf) {
        for (Index k = 0; k < count; ++k) {
            factors[leaf * quads + k / 4][k % 4] = std::exp(values[leaf * count + k]);
        }
    }
    const Runs runs(data_.rows, kBlocksInTask * kBlock, kMostTasks);
    run_tasks(team, job(runs, 1), [&](Index run, double*) {
        const Index first = runs.begin(run);
        by_width(quads, [&](auto fixed) {
            multiply(factors.data(), fixed, &leaves_[first], runs.end(run) - first, &odds_[first * quads]);
        });
    });
}

void Bag::add_tree(const Team& team) {
    const Index count = data_.thresholds;
    offer_features();
    double hessian;
    const Quad squares = draw_sample(team, &hessian);
    const double noise = squares[kLevel] / hessian;
    const double shift = settings_.ridge * hessian * std::pow(noise + 1e-6, knob("NP", 0.5));
    const double contrast = settings_.deviation > 0 ? shift / settings_.deviation : 1e30;
    const Penalties penalties{float(shift), float(contrast), float(std::min(knob("LEAST", 5), settings_.ridge / 8) * hessian),
                              float(settings_.least_gain * noise), float(settings_.tried)};
    std::vector<double> gains(sample_.offers.size());
    const std::vector<Split> splits =
        grower_.grow(team, sample_, penalties, settings_.leaves, random_, gains.data());
    for (std::size_t at = 0; at < gains.size(); ++at) {
        double& merit = merits_[sample_.offers[at].feature];
        const double gain = gains[at] / (noise + 1e-30);
        merit = merit < 0 ? gain : merit + knob("EMA", 0.2) * (gain - merit);
    }

    const std::vector<double> by_leaf = sum_leaves(team, splits);
    const LeafSums sums{by_leaf.data(), static_cast<Index>(splits.size() + 1), count, 4 * data_.quads};
    const double heavier = knob("LEAF", 1);
    const Ridges ridges{shift * heavier, settings_.deviation * double(count) / shift / heavier * knob("DEVL", 1)};
    std::vector<float> values = leaf_values(sums, ridges, settings_.rate);
    make_monotone(splits, data_.signs.data(), sums, ridges, values);
    grown.sizes.push_back(std::int32_t(splits.size()));
    grown.splits.insert(grown.splits.end(), splits.begin(), splits.end());
    const bool is_single = settings_.deviation == 0;
    for (std::size_t i = 0; i < values.size(); i += is_single ? count : 1) grown.values.push_back(values[i]);
    for (Index k = 0; k < count; ++k) {
        double pull = 0;
        hessians_[k] = 1e-6 * hessian;
        for (Index leaf = 0; leaf < sums.leaves; ++leaf) {
            pull -= settings_.rate * sums.gradients(leaf)[k] + sums.hessians(leaf)[k] * values[leaf * count + k];
            hessians_[k] += sums.hessians(leaf)[k];
        }
        if (!is_single) continue;
        // A single score cannot move the thresholds apart, so each takes a Newton step of its own.
        const float step = float(std::clamp(pull / (hessians_[k] + hessian), -1.0, 1.0));
        intercepts[k] += step;
        for (Index leaf = 0; leaf < sums.leaves; ++leaf) values[leaf * count + k] += step;
    }
    move_odds(team, values);
}

double Bag::held_out_loss(const Team& team) const {
    const Runs runs = block_runs(data_.rows);
    const Index quads = data_.quads;
    double loss;
    sum_tasks(team, job(runs, 1), 1, &loss, [&](Index run, double*, double* out) {
        for (Index block = runs.begin(run); block < runs.end(run); ++block) {
            const Byte* order = &order_[block * kBlock] + trained_[block + 1] - trained_[block];
            for (Index i = 0; i < held_[block + 1] - held_[block]; ++i) {
                const Index row = block * kBlock + order[i];
                Quad squares{};
                for (Index at = row * quads; at < (row + 1) * quads; ++at) {
                    const Quad error = derivatives(odds_[at], data_.above[at], 1).gradient;
                    squares += error * error;
                }
                *out += data_.weights[row] * total(squares);
            }
        }
    });
    return loss;
}

std::vector<double> boost(const Team& team, std::vector<Bag>& bags, Index rounds) {
    // Whole bags go to threads, which then need not wait for each other. Spare threads help them.
    const int count = static_cast<int>(bags.size());
    const Team helpers{std::max(1, team.threads / count), nullptr};
    std::vector<double> losses(count);
    std::vector<std::exception_ptr> failures(count);
    run_tasks(team, {count, 1e5 * double(count * rounds)}, [&](Index at, double*) {
        try {
            for (Index round = 0; round < rounds; ++round) bags[at].add_tree(helpers);
            losses[at] = bags[at].held_out_loss(helpers);
        } catch (...) {
            failures[at] = std::current_exception();
        }
    });
    for (const auto& failure : failures) {
        if (failure) std::rethrow_exception(failure);
    }
    return losses;
}

}  // namespace popm::trees
