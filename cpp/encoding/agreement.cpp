#include "agreement.h"

#include <algorithm>
#include <cmath>

namespace popm {
namespace {

// Numbers the cells as they come, in a table that is hashed only if most cells cannot occur.
class CellNumbers {
  public:
    CellNumbers(Index possible, Index rows) : is_direct_(possible <= 8 * rows) {
        while ((Index{1} << bits_) < 2 * rows) ++bits_;
        numbers_.assign(is_direct_ ? possible : Index{1} << bits_, -1);
    }

    std::int32_t operator()(Index cell) {
        Index at = cell;
        if (!is_direct_) {
            at = static_cast<Index>(std::uint64_t(cell) * 0x9E3779B97F4A7C15u >> (64 - bits_));
            while (numbers_[at] >= 0 && cells_[numbers_[at]] != cell) {
                at = (at + 1) & ((Index{1} << bits_) - 1);
            }
        }
        if (numbers_[at] < 0) {
            numbers_[at] = static_cast<std::int32_t>(cells_.size());
            cells_.push_back(cell);
        }
        return numbers_[at];
    }

    Index count() const { return static_cast<Index>(cells_.size()); }

  private:
    const bool is_direct_;
    int bits_ = 1;
    std::vector<std::int32_t> numbers_;
    std::vector<Index> cells_;
};

// The statistic is the sum over levels of the products of two different rows' residuals, over the
// level's weight. The simulated targets give its mean, and the squares of the products its
// variance.
template <int N>
void test(const Residuals& r, const Cells& cells, double* out) {
    struct Level {
        double sums[N], squares[N], fourths[2], mass;
    };
    CellNumbers number(cells.first_size * cells.second_size, r.rows);
    std::vector<std::int32_t> codes(r.rows);
    for (Index i = 0; i < r.rows; ++i) {
        codes[i] =
            number(cells.first[i] * cells.second_size + (cells.second ? cells.second[i] : 0));
    }
    std::vector<Level> levels(number.count());
    for (Index i = 0; i < r.rows; ++i) {
        double x[N];
        std::copy_n(r.values + i * N, N, x);
        Level& level = levels[codes[i]];
        for (int k = 0; k < N; ++k) level.sums[k] += x[k];
        for (int k = 0; k < N; ++k) level.squares[k] += x[k] * x[k];
        for (int k = 0; k < 2; ++k) level.fourths[k] += (x[k] * x[k]) * (x[k] * x[k]);
        level.mass += r.weights[i];
    }
    double agreement[N] = {}, variance[2] = {};
    for (const Level& level : levels) {
        const double scale = 1 / std::max(level.mass, 1e-100);
        for (int k = 0; k < N; ++k) {
            agreement[k] += scale * (level.sums[k] * level.sums[k] - level.squares[k]);
        }
        for (int k = 0; k < 2; ++k) {
            const double products = level.squares[k] * level.squares[k] - level.fourths[k];
            variance[k] += 2 * scale * scale * std::max(products, 0.0);
        }
    }
    constexpr double kDraws = N / 2 - 1;
    for (int k = 0; k < 2; ++k) {
        double excess = agreement[k];
        for (int drawn = k + 2; drawn < N; drawn += 2) excess -= agreement[drawn] / kDraws;
        out[k] = excess / std::sqrt(variance[k] * (kDraws + 1) / kDraws + 1e-24);
    }
    out[2] = static_cast<double>(levels.size());
}

}  // namespace

void test_agreement(const Team& team, const Residuals& residuals, const std::vector<Cells>& tested,
                    double* out) {
    const Index tasks = static_cast<Index>(tested.size());
    run_tasks(team, Job{tasks, 6.0 * residuals.rows * tasks}, [&](Index task, double*) {
        (residuals.targets == 2 ? test<4> : test<8>)(residuals, tested[task], out + 3 * task);
    });
}

}  // namespace popm
