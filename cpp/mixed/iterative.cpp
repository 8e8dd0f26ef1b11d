#include "iterative.h"

#include <cmath>

namespace popm::mixed {
namespace {

using Lanes = IterativeBlock::Lanes;
constexpr Index kLanes = IterativeBlock::kLanes;

// The residual of inverse(I + E) z at which Lanczos stops, and the trace of the derivative that may
// be left out. Each eigenvector has a weight of about 1 in the probes, and either limit moves an
// estimate by under a thousandth of its standard error.
constexpr double kResidual = 0.01, kLeftOut = 0.01;
constexpr Index kMostGradients = 400;
// Integrals over s > 0 use the trapezoid rule in log s, which is then exact to rounding.
constexpr double kLogReach = 30.0, kLogStep = 0.5;
constexpr Index kColumnsInTask = 256;
constexpr Index kAhead = 12;  // entries, over which a load from memory is hidden

inline void add_scaled(Lanes& sum, float factor, const Lanes& x) {
    for (Index k = 0; k < kLanes; ++k) sum.at[k] += factor * x.at[k];
}

inline void add_product(Lanes& sum, const Lanes& x, const Lanes& y) {
    for (Index k = 0; k < kLanes; ++k) sum.at[k] += x.at[k] * y.at[k];
}

inline float total(const Lanes& x) {
    float part[4];
    for (Index k = 0; k < 4; ++k) part[k] = (x.at[k] + x.at[k + 4]) + (x.at[k + 8] + x.at[k + 12]);
    return (part[0] + part[2]) + (part[1] + part[3]);
}

inline void fetch([[maybe_unused]] const Lanes* x) {
#if defined(__GNUC__)
    __builtin_prefetch(x);
#endif
}

// The output function of SplitMix64 (Steele, Lea and Flood 2014).
std::uint64_t mix(std::uint64_t key, std::uint64_t number) {
    std::uint64_t x = key + (number + 1) * 0x9E3779B97F4A7C15;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
    return x ^ (x >> 31);
}

// Sums work(column, sums) over the columns of S, in float only within a few of them.
template <class Work>
double sum_columns(const Team& team, Index columns, double nanoseconds, Work work) {
    const Runs runs(columns, kColumnsInTask, columns / kColumnsInTask + 1);
    double sum = 0.0;
    sum_tasks(team, {runs.count, nanoseconds}, 1, &sum, [&](Index task, double*, double* out) {
        Lanes sums{};
        for (Index c = runs.begin(task); c < runs.end(task); ++c) work(c, sums);
        *out = total(sums);
    });
    return sum;
}

// inverse(shift I + T) e1, for the tridiagonal T.
Vector solve_first(const Vector& diagonal, const Vector& beside, double shift) {
    const Index n = diagonal.size();
    Vector y(n);  // the pivots, at first
    for (Index i = n - 1; i >= 0; --i) {
        y[i] = shift + diagonal[i] - (i + 1 < n ? beside[i] * beside[i] / y[i + 1] : 0.0);
    }
    for (Index i = 0; i < n; ++i) y[i] = (i ? -beside[i - 1] * y[i - 1] : 1.0) / y[i];
    return y;
}

// For the tridiagonal T, returns the first entry of log(I + T) - T, and sets `slopes` to the
// derivative in T of the first entry of log(I + T). With y = inverse((1 + s) I + T) e1, the latter
// is the integral over s of y y', and the logarithm that of 1 / (1 + s) - y[0].
double log_with_slopes(const Vector& diagonal, const Vector& beside, Vector& slopes) {
    const Index n = diagonal.size();
    slopes.assign(n * n, 0.0);
    double value = -diagonal[0];
    for (double log_s = -kLogReach; log_s <= kLogReach; log_s += kLogStep) {
        const double s = std::exp(log_s), weight = kLogStep * s;
        const Vector y = solve_first(diagonal, beside, 1 + s);
        value += weight * (1 / (1 + s) - y[0]);
        for (Index i = 0; i < n; ++i) {
            for (Index j = 0; j < n; ++j) slopes[i * n + j] += weight * y[i] * y[j];
        }
    }
    return value;
}

// Columns of Cholesky's factor with pivoting, one after another, until the trace left is `limit`.
Vector leading_factor(Vector matrix, Index n, double limit) {
    Vector factor;
    for (Index rank = 0; rank < n; ++rank) {
        Index best = 0;
        double trace = 0.0;
        for (Index i = 0; i < n; ++i) {
            trace += matrix[i * n + i];
            if (matrix[i * n + i] > matrix[best * n + best]) best = i;
        }
        if (rank > 0 && trace <= limit) break;
        const double root = std::sqrt(matrix[best * n + best]);
        for (Index i = 0; i < n; ++i) factor.push_back(matrix[best * n + i] / root);
        const double* column = &factor[rank * n];
        for (Index i = 0; i < n; ++i) {
            for (Index j = 0; j < n; ++j) matrix[i * n + j] -= column[i] * column[j];
        }
    }
    return factor;
}

}  // namespace

IterativeBlock::IterativeBlock(const Pattern& p)
    : pattern_(p),
      effects_(p.tail_size()),
      ranks_(p.tail_size()),
      levels_(p.width - p.heads),
      lanes_(p.tail_size()),
      signs_(p.tail_size()),
      by_coupling_(p.users.size() + kAhead),
      by_column_(p.users.size() + kAhead),
      weights_(p.couplings.size()),
      own_(p.tail_size()),
      scales_(p.tail_size()),
      along_(p.couplings.size()),
      variances_(p.tail_size()) {
    for (Index i = 0; i < p.rows; ++i) {
        for (Index k = p.heads; k < p.width; ++k) {
            effects_[p.index[i * p.width + k] - p.sparse] = Entry(k - p.heads);
        }
    }
    for (Index c = 0; c < p.tail_size(); ++c) ranks_[c] = levels_[effects_[c]]++;
    most_levels_ = *std::max_element(levels_.begin(), levels_.end());
    for (const Pattern::Coupling& c : p.couplings) {
        for (Index e = c.tail; e < c.end; ++e) {
            by_coupling_[c.before + e - c.tail].at = Entry(p.index[e] - p.sparse);
        }
    }
    for (std::size_t u = 0; u < p.users.size(); ++u) by_column_[u].at = p.users[u].coupling;
}

// Levels are dealt to their effect's probes in rounds, each of which starts at a random one.
void IterativeBlock::use(const Probes& probes) {
    if (probes.count == probes_.count && probes.seed == probes_.seed) return;
    std::vector<Index> firsts{0};
    for (Index levels : levels_) firsts.push_back(firsts.back() + std::min(levels, probes.count));
    for (Index c = 0; c < pattern_.tail_size(); ++c) {
        const Index effect = effects_[c], count = firsts[effect + 1] - firsts[effect];
        const std::uint64_t key = mix(probes.seed, effect);
        const auto turn = static_cast<Index>(mix(key, 2 * (ranks_[c] / count)) % count);
        lanes_[c] = Entry(firsts[effect] + (ranks_[c] + turn) % count);
        signs_[c] = mix(key, 2 * Index{ranks_[c]} + 1) & 1 ? 1.0f : -1.0f;
    }
    batches_.resize((firsts.back() + kLanes - 1) / kLanes);
    probes_ = probes;
}

double IterativeBlock::invert(const Team& team, const Schur& S, double* variances,
                              double* coupled) {
    const Pattern& p = pattern_;
    converged_ = true;
    scale(team, S);
    double log_det = 0.0;
    for (Index batch = 0; batch < static_cast<Index>(batches_.size()); ++batch) {
        log_det += run(team, batch);
        if (std::isnan(log_det)) return log_det;
        couple(team, batches_[batch], batch == 0, coupled);
    }
    // The diagonal also scales E, which gives its derivative: inverse(S) S has a diagonal of 1.
    const Runs runs(p.tail_size(), kColumnsInTask, 256);
    double of_diagonal = 0.0;
    const auto task = [&](Index number, double*, double* sum) {
        for (Index c = runs.begin(number); c < runs.end(number); ++c) {
            double rest = 0.0;
            for (Index u = p.first_user[c]; u < p.first_user[c + 1]; ++u) {
                const auto [coupling, entry] = p.users[u];
                rest += double{weights_[coupling]} * by_column_[u].value * coupled[entry];
            }
            variances[c] = (1 - rest / scales_[c]) / S.diagonal[c];
            if (is_of_largest(c)) variances_[c] = variances[c] * S.diagonal[c];
            *sum += std::log(S.diagonal[c]);
        }
    };
    sum_tasks(team, {runs.count, 4.0 * p.users.size()}, 1, &of_diagonal, task);
    return log_det + of_diagonal;
}

double IterativeBlock::Batch::entry(Index i, Index j) const {
    const Lanes *x = &values[i * (rank + 1)], *y = &values[j * (rank + 1)];
    Lanes sum{}, probe{};
    for (Index r = 0; r < rank; ++r) add_product(sum, x[r], y[r]);
    add_product(probe, x[rank], y[rank]);
    return total(sum) - total(probe);
}

double IterativeBlock::covariance(Index i, Index j) const {
    if (i == j) return variances_[i] * scales_[i] * scales_[i];
    double sum = 0.0;
    for (const Batch& batch : batches_) sum += batch.entry(i, j);
    return sum * scales_[i] * scales_[j];
}

// Sets E from S.
void IterativeBlock::scale(const Team& team, const Schur& S) {
    const Pattern& p = pattern_;
    for (Index c = 0; c < p.tail_size(); ++c) scales_[c] = 1 / std::sqrt(S.diagonal[c]);
    run_tasks(team, {kCouplingTasks, 2.0 * p.users.size()}, [&](Index task, double*) {
        p.each_coupling(task, kCouplingTasks, [&](Index k, const Pattern::Coupling& c) {
            weights_[k] = static_cast<float>(S.weights[c.element]);
            Item* item = &by_coupling_[c.before];
            for (Index e = c.tail; e < c.end; ++e, ++item) {
                item->value = static_cast<float>(S.values[e] * scales_[item->at]);
            }
        });
    });
    sum_columns(team, p.tail_size(), 4.0 * p.users.size(), [&](Index c, Lanes&) {
        double own = 0.0;
        for (Index u = p.first_user[c]; u < p.first_user[c + 1]; ++u) {
            const auto [coupling, entry] = p.users[u];
            const double value = by_column_[u].value =
                static_cast<float>(S.values[entry] * scales_[c]);
            own += weights_[coupling] * value * value;
        }
        own_[c] = static_cast<float>(own);
    });
}

// Makes a batch's probes the first vector of the basis, and returns their squared length.
double IterativeBlock::start(Index batch) {
    if (basis_.empty()) basis_.emplace_back();
    basis_[0].assign(pattern_.tail_size(), Lanes{});
    double columns = 0.0;
    for (Index c = 0; c < pattern_.tail_size(); ++c) {
        if (lanes_[c] / kLanes == batch) basis_[0][c].at[lanes_[c] % kLanes] = signs_[c], ++columns;
    }
    return columns;
}

// One step of Lanczos's recurrence. The probes of a batch count as one long vector.
void IterativeBlock::step(const Team& team, Tridiagonal& T) {
    const Pattern& p = pattern_;
    const Index j = T.diagonal.size(), m = p.tail_size();
    if (static_cast<Index>(basis_.size()) == j + 1) basis_.emplace_back(m);
    const Lanes *x = basis_[j].data(), *before = basis_[j ? j - 1 : 0].data();
    Lanes* next = basis_[j + 1].data();
    const auto unit = static_cast<float>(T.scales[j]);
    const auto back = static_cast<float>(j ? T.beside[j - 1] * T.scales[j - 1] : 0.0);
    const auto weighted_sum = [](const Item* item, const Item* end, const Lanes* from) {
        Lanes sum{};
        for (; item < end; ++item) {
            fetch(from + item[kAhead].at);
            add_scaled(sum, item->value, from[item->at]);
        }
        return sum;
    };
    const double work = 3.0 * p.users.size();
    run_tasks(team, {kCouplingTasks, work}, [&](Index task, double*) {
        p.each_coupling(task, kCouplingTasks, [&](Index k, const Pattern::Coupling& c) {
            const Item* first = &by_coupling_[c.before];
            Lanes sum{};
            add_scaled(sum, unit * weights_[k], weighted_sum(first, first + (c.end - c.tail), x));
            along_[k] = sum;
        });
    });
    const double alpha = T.scales[j] * sum_columns(team, m, work, [&](Index c, Lanes& sums) {
                             Lanes sum =
                                 weighted_sum(&by_column_[p.first_user[c]],
                                              &by_column_[p.first_user[c + 1]], along_.data());
                             add_scaled(sum, -unit * own_[c], x[c]);
                             add_scaled(sum, -back, before[c]);
                             add_product(sums, sum, x[c]);
                             next[c] = sum;
                         });
    const auto along = static_cast<float>(alpha * T.scales[j]);
    const double square = sum_columns(team, m, 5.0 * m, [&](Index c, Lanes& sums) {
        Lanes rest = next[c];
        add_scaled(rest, -along, x[c]);
        add_product(sums, rest, rest);
        next[c] = rest;
    });
    T.diagonal.push_back(alpha);
    T.beside.push_back(std::sqrt(square));
    T.scales.push_back(1 / T.beside.back());
}

// Returns a batch's part of the trace, and sets its part of the derivative.
double IterativeBlock::run(const Team& team, Index batch) {
    const double square = start(batch), length = std::sqrt(square);
    Tridiagonal T{{}, {}, {1 / length}};
    double residual = length, pivot = 1.0;
    Index steps = 0;
    for (; residual > kResidual && steps < kMostGradients; ++steps) {
        step(team, T);
        pivot = 1 + T.diagonal[steps] - (steps ? std::pow(T.beside[steps - 1], 2) / pivot : 0.0);
        if (!(pivot > 0.0)) return std::nan("");
        residual *= T.beside[steps] / pivot;
        if (team.poll) team.poll();
    }
    converged_ = converged_ && residual <= kResidual;
    Vector slopes;
    const double value = log_with_slopes(T.diagonal, T.beside, slopes);
    Vector factor = leading_factor(std::move(slopes), steps, kLeftOut / square);
    for (std::size_t e = 0; e < factor.size(); ++e) factor[e] *= length * T.scales[e % steps];
    combine(team, factor, steps, batches_[batch]);
    find_variances(team, T, batch);
    return square * value;
}

// Each column of X is the basis times `steps` of the coefficients.
void IterativeBlock::combine(const Team& team, const Vector& coefficients, Index steps,
                             Batch& batch) const {
    const Index m = pattern_.tail_size(), rank = batch.rank = coefficients.size() / steps;
    const std::vector<float> factors(coefficients.begin(), coefficients.end());
    batch.values.resize(m * (rank + 1));
    sum_columns(team, m, 2.0 * m * rank * steps, [&](Index c, Lanes&) {
        for (Index r = 0; r < rank; ++r) {
            Lanes sum{};
            for (Index j = 0; j < steps; ++j) add_scaled(sum, factors[r * steps + j], basis_[j][c]);
            batch.values[c * (rank + 1) + r] = sum;
        }
        batch.values[c * (rank + 1) + rank] = basis_[0][c];
    });
}

// A column's own entry of (inverse(I + E) + E) z (Bekas, Kokiopoulou and Saad 2007). For the
// smaller factors this is less noisy than the derivative, which takes in the largest one's probes.
void IterativeBlock::find_variances(const Team& team, const Tridiagonal& T, Index batch) {
    Vector y = solve_first(T.diagonal, T.beside, 1.0);
    y.resize(y.size() + 1);
    y[0] += T.diagonal[0];
    y[1] += T.beside[0];
    if (T.beside.back() == 0.0) y.pop_back();
    for (std::size_t j = 0; j < y.size(); ++j) y[j] *= T.scales[j] / T.scales[0];
    sum_columns(team, pattern_.tail_size(), 2.0 * pattern_.tail_size() * y.size(),
                [&](Index c, Lanes&) {
                    if (lanes_[c] / kLanes != batch || is_of_largest(c)) return;
                    double sum = 0.0;
                    for (std::size_t j = 0; j < y.size(); ++j)
                        sum += y[j] * basis_[j][c].at[lanes_[c] % kLanes];
                    variances_[c] = signs_[c] * sum;
                });
}

// Adds a batch's part of `coupled`.
void IterativeBlock::couple(const Team& team, const Batch& batch, bool is_first,
                            double* coupled) const {
    const Pattern& p = pattern_;
    const Index lines = batch.rank + 1;
    std::vector<float> diagonal(p.tail_size());
    sum_columns(team, p.tail_size(), 3.0 * p.tail_size() * lines,
                [&](Index c, Lanes&) { diagonal[c] = static_cast<float>(batch.entry(c, c)); });
    run_tasks(team, {kCouplingTasks, 4.0 * p.users.size() * lines}, [&](Index task, double*) {
        std::vector<Lanes> sums(lines);
        p.each_coupling(task, kCouplingTasks, [&](Index, const Pattern::Coupling& c) {
            const Item* items = &by_coupling_[c.before];
            const Index count = c.end - c.tail;
            for (Index r = 0; r < lines; ++r) {
                const Lanes* x = &batch.values[r];
                Lanes sum{};
                const float sign = r < batch.rank ? 1.0f : -1.0f;
                for (Index k = 0; k < count; ++k) {
                    fetch(x + items[k + kAhead].at * lines);
                    add_scaled(sum, sign * items[k].value, x[items[k].at * lines]);
                }
                sums[r] = sum;
            }
            for (Index k = 0; k < count; ++k) {
                const auto [at, value] = items[k];
                Lanes sum{};
                for (Index r = 0; r < lines; ++r)
                    add_product(sum, sums[r], batch.values[at * lines + r]);
                const double part = (total(sum) - value * diagonal[at]) * scales_[at];
                coupled[c.tail + k] = is_first ? part : coupled[c.tail + k] + part;
            }
        });
    });
}

}  // namespace popm::mixed
