#include "crossed.h"

#include <algorithm>

#include "lanes.h"

namespace popm {
namespace {

// Rows that are summed in single precision before the sums move to double.
constexpr Index kRun = 1 << 16;

// Runs of rows come in pairs, for two threads to share, and are longer than the sums they fill.
Runs runs_of(const CrossedSystem& s) {
    const Index shortest = std::max(s.size, kRun / 8);
    const Index pairs = std::min(s.rows / (2 * kRun) + 1, s.rows / (2 * shortest));
    return Runs(s.rows, 1, std::max<Index>(2 * pairs, 1));
}

#define POPM_EACH_LANE for (int k = 0; k < N; ++k)

template <int N>
class Solver {
    using Wide = Lanes<double, N>;
    using Narrow = Lanes<float, N>;
    using Vector = std::vector<Wide>;

  public:
    Solver(const Team& team, const CrossedSystem& system, Index first)
        : team_(team),
          s_(system),
          runs_(runs_of(system)),
          first_(first),
          count_(std::min<Index>(N, system.columns - first)),
          penalty_(gathered(s_.penalty, s_.size, 1.0)),
          inverse_(gathered(s_.inverse, s_.covariates, 0.0)),
          keeps_(s_.fold_count),
          source_(s_.size),
          sums_(runs_.count * s_.size),
          image_(s_.size),
          scale_(s_.size) {
        const Vector keeps = gathered(s_.keeps, s_.fold_count, 0.0);
        for (Index f = 0; f < s_.fold_count; ++f) keeps_[f] = narrowed(keeps[f]);
        precondition();
    }

    void solve(const double* right, double tolerance, int most_steps, double* solution) {
        Vector u = gathered(solution, s_.size, 0.0), residual = gathered(right, s_.size, 0.0);
        Wide goal = scaled_squares(residual);
        POPM_EACH_LANE goal[k] *= tolerance * tolerance;
        const auto is_zero = [](const Wide& x) { return std::count(x.v, x.v + N, 0.0) == N; };
        if (!std::all_of(u.begin(), u.end(), is_zero)) multiply(u);
        Vector direction(s_.size);
        for (Index l = 0; l < s_.size; ++l) {
            POPM_EACH_LANE residual[l][k] -= image_[l][k];
            POPM_EACH_LANE direction[l][k] = residual[l][k] * scale_[l][k];
        }
        Wide size = scaled_squares(residual);
        for (int step = 0; step < most_steps; ++step) {
            // The two columns of one fit stop by themselves, so no other fit's rows inform them.
            Wide moves{};
            POPM_EACH_LANE moves[k] = size[k] > goal[k] || size[k ^ 1] > goal[k ^ 1];
            if (is_zero(moves)) break;
            size = advance(size, moves, u, residual, direction);
        }
        for (Index l = 0; l < s_.size; ++l) {
            std::copy_n(u[l].v, count_, solution + l * s_.columns + first_);
        }
    }

  private:
    static Narrow narrowed(const Wide& x) {
        Narrow y;
        POPM_EACH_LANE y[k] = static_cast<float>(x[k]);
        return y;
    }

    Vector gathered(const double* matrix, Index rows, double padding) const {
        Vector out(rows);
        for (Index i = 0; i < rows; ++i) {
            POPM_EACH_LANE out[i][k] = k < count_ ? matrix[i * s_.columns + first_ + k] : padding;
        }
        return out;
    }

    Wide scaled_squares(const Vector& x) const {
        Wide sum{};
        for (Index l = 0; l < s_.size; ++l) {
            POPM_EACH_LANE sum[k] += x[l][k] * x[l][k] * scale_[l][k];
        }
        return sum;
    }

    // Adds Z'W times a value of each row to `out`. The value is 1, or else the row of Z source_.
    template <bool kOnes>
    void add_rows(Vector& out) {
        run_tasks(team_, Job{runs_.count, 4.0 * s_.rows * s_.terms}, [&](Index run, double*) {
            const Index terms = s_.terms;
            const Narrow* const source = source_.data();
            Narrow* const sums = sums_.data() + run * s_.size;
            std::fill_n(sums, s_.size, Narrow{});
            for (Index i = runs_.begin(run), end = runs_.end(run); i < end; ++i) {
                const std::int32_t* levels = s_.levels + i * terms;
                Narrow value;
                POPM_EACH_LANE value[k] = kOnes;
                for (Index t = 0; !kOnes && t < terms; ++t) add_lanes(value, source[levels[t]]);
                const float weight = static_cast<float>(s_.weights[i]);
                const Narrow keep = keeps_[s_.folds[i]];
                POPM_EACH_LANE value[k] *= weight * keep[k];
                for (Index t = 0; t < terms; ++t) add_lanes(sums[levels[t]], value);
            }
        });
        for (Index run = 0; run < runs_.count; ++run) {
            const Narrow* const sums = sums_.data() + run * s_.size;
            for (Index l = 0; l < s_.size; ++l) POPM_EACH_LANE out[l][k] += sums[l][k];
        }
    }

    // scale_ is one over the matrix's diagonal.
    void precondition() {
        add_rows<true>(scale_);
        for (Index l = 0; l < s_.size; ++l) {
            const double* cross = s_.cross + l * s_.covariates;
            Wide left = scale_[l];
            for (Index j = 0; j < s_.covariates; ++j) {
                POPM_EACH_LANE left[k] -= cross[j] * cross[j] * inverse_[j][k];
            }
            POPM_EACH_LANE scale_[l][k] = 1 / (std::max(left[k], 0.0) + penalty_[l][k]);
        }
    }

    // image_ is the matrix times v.
    void multiply(const Vector& v) {
        const Index covariates = s_.covariates;
        Vector slopes(covariates);
        for (Index l = 0; l < s_.size; ++l) {
            const Wide value = v[l];
            const double* cross = s_.cross + l * covariates;
            for (Index j = 0; j < covariates; ++j)
                POPM_EACH_LANE slopes[j][k] += cross[j] * value[k];
            source_[l] = narrowed(value);
        }
        for (Index j = 0; j < covariates; ++j) POPM_EACH_LANE slopes[j][k] *= inverse_[j][k];
        for (Index l = 0; l < s_.size; ++l) {
            const double* cross = s_.cross + l * covariates;
            Wide sum;
            POPM_EACH_LANE sum[k] = penalty_[l][k] * v[l][k];
            for (Index j = 0; j < covariates; ++j) POPM_EACH_LANE sum[k] -= cross[j] * slopes[j][k];
            image_[l] = sum;
        }
        add_rows<false>(image_);
    }

    // One step, from the residual's squared size in the preconditioner's norm to the next one's.
    Wide advance(const Wide& size, const Wide& moves, Vector& u, Vector& residual,
                 Vector& direction) {
        multiply(direction);
        Wide curvature{}, length, kept;
        for (Index l = 0; l < s_.size; ++l) {
            POPM_EACH_LANE curvature[k] += direction[l][k] * image_[l][k];
        }
        POPM_EACH_LANE length[k] = curvature[k] > 0 ? moves[k] * size[k] / curvature[k] : 0.0;
        for (Index l = 0; l < s_.size; ++l) {
            POPM_EACH_LANE u[l][k] += length[k] * direction[l][k];
            POPM_EACH_LANE residual[l][k] -= length[k] * image_[l][k];
        }
        const Wide next = scaled_squares(residual);
        POPM_EACH_LANE kept[k] = moves[k] * next[k] / (size[k] + 1e-300);
        for (Index l = 0; l < s_.size; ++l) {
            POPM_EACH_LANE direction[l][k] =
                residual[l][k] * scale_[l][k] + kept[k] * direction[l][k];
        }
        return next;
    }

    const Team& team_;
    const CrossedSystem s_;
    const Runs runs_;
    const Index first_, count_;
    const Vector penalty_, inverse_;
    std::vector<Narrow> keeps_, source_, sums_;
    Vector image_, scale_;
};

#undef POPM_EACH_LANE

}  // namespace

void solve_crossed(const Team& team, const CrossedSystem& system, const double* right,
                   double tolerance, int most_steps, double* solution) {
    const Index tasks = (system.columns + 7) / 8;
    const double a_step = 2.0 * (system.rows * system.terms + system.size * system.covariates);
    const auto solve = [&](const Team& crew, Index first) {
        if (system.columns - first > 4) {
            Solver<8>(crew, system, first).solve(right, tolerance, most_steps, solution);
        } else {
            Solver<4>(crew, system, first).solve(right, tolerance, most_steps, solution);
        }
    };
    // Threads share the sets of columns, or else the rows of the one set.
    if (tasks == 1) return solve(team, 0);
    run_tasks(team, Job{tasks, 10 * a_step * tasks},
              [&](Index task, double*) { solve(Team{}, 8 * task); });
}

}  // namespace popm
