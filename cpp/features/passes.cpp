#include "passes.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "../runtime/dispatch.h"

namespace popm {
namespace {

Index triangle(Index n) { return n * (n + 1) / 2; }

// Calls visit(first row, rows, first column, columns) over one run of rows.
template <class Visit>
void each_tile(const Features& features, const Runs& runs, Index run, bool lower, double* scratch,
               Visit visit) {
    for (Index first = runs.begin(run); first < runs.end(run); first += features.block_rows()) {
        const Index count = std::min(features.block_rows(), runs.end(run) - first);
        const Index width = lower ? first + count : features.width();
        features.load(first, count, scratch);
        for (Index begin = 0; begin < width; begin += features.tile_width()) {
            const Index columns = std::min(features.tile_width(), width - begin);
            visit(first, count, begin, columns);
        }
    }
}

Job job_for(const Features& features, const Runs& runs, Index scores) {
    const double each = features.nanoseconds_each() + 0.1 * scores;
    return {runs.count, each * features.rows() * features.width(),
            features.scratch(features.tile_width())};
}

// Runs so short that threads finish together.
Runs short_runs(const Features& features) {
    const Index by_size = features.rows() * features.width() >> 16;
    return Runs(features.rows(), features.block_rows(), std::max<Index>(by_size, 16));
}

}  // namespace

template <class T>
void tabulate(const Team& team, const Features& features, Layout layout, T* out) {
    if (layout == Layout::symmetric && features.is_cheaply_symmetric()) layout = Layout::full;
    const Runs runs = short_runs(features);
    const Index width = features.width();
    const bool lower = layout != Layout::full;
    const auto line = [&](Index row) {
        return out + (layout == Layout::packed ? triangle(row) : row * width);
    };
    const auto write = [&](double* scratch, Index first, Index rows, Index begin, Index columns) {
        if constexpr (std::is_same_v<T, double>) {
            // With no copy between, the stores wait for memory while the exps are worked out.
            const Index shared = lower ? std::clamp<Index>(first - begin, 0, columns) : columns;
            const Index direct = shared / features.table().panel * features.table().panel;
            double* lines[kMostKernelRows] = {};
            for (Index i = 0; i < rows; ++i) lines[i] = line(first + i) + begin;
            if (direct) features.write_tile(rows, begin, direct, scratch, lines);
            begin += direct, columns -= direct;
        }
        const Matrix tile = features.tile(first, rows, begin, columns, scratch);
        for (Index i = 0; i < rows; ++i) {
            const Index count = lower ? std::min(columns, first + i + 1 - begin) : columns;
            const double* from = static_cast<const double*>(tile.data) + i * tile.row_step;
            T* to = line(first + i) + begin;
            for (Index j = 0; j < count; ++j) to[j] = static_cast<T>(from[j]);
        }
    };
    // Threads that meet on a new page each clear one, so each has a stretch of runs to itself.
    const Runs stretches(runs.count, 1, team.threads);
    Job job = job_for(features, runs, 0);
    job.tasks = stretches.count * stretches.length;
    run_tasks(team, job, [&](Index task, double* scratch) {
        const Index run = stretches.begin(task % stretches.count) + task / stretches.count;
        if (run >= runs.count) return;
        // The longest rows of a triangle go first, so that threads finish together.
        each_tile(features, runs, lower ? runs.count - 1 - run : run, lower, scratch,
                  [&](auto... place) { write(scratch, place...); });
    });
    if (layout != Layout::symmetric) return;
    constexpr Index kSquare = 32;
    run_tasks(team, {runs.count, 0.5 * width * width}, [&](Index run, double*) {
        for (Index corner = runs.begin(run); corner < width; corner += kSquare) {
            const Index end = std::min(corner + kSquare, width);
            for (Index i = runs.begin(run); i < runs.end(run); ++i) {
                for (Index j = std::max(corner, i + 1); j < end; ++j) {
                    out[i * width + j] = out[j * width + i];
                }
            }
        }
    });
}

template void tabulate(const Team&, const Features&, Layout, double*);
template void tabulate(const Team&, const Features&, Layout, float*);

void multiply(const Team& team, const Features& features, Index scores, const double* coef,
              double* out) {
    const Runs runs = short_runs(features);
    run_tasks(team, job_for(features, runs, scores), [&](Index run, double* scratch) {
        for (Index j = 0; j < scores; ++j) {
            double* score = out + j * features.rows();
            std::fill(score + runs.begin(run), score + runs.end(run), 0.0);
        }
        each_tile(features, runs, run, false, scratch, [&](Index i, Index n, Index c, Index m) {
            const Matrix tile = features.tile(i, n, c, m, scratch);
            features.table().forward(tile, features.shift(), scores, coef + c, features.width(),
                                     out + i, features.rows());
        });
    });
}

void multiply_transposed(const Team& team, const Features& features, Index scores,
                         const double* values, double* out) {
    const Index size = scores * features.width();
    const Runs runs(features.rows(), std::max<Index>(features.block_rows(), 96), most_tasks(size));
    const auto work = [&](Index run, double* scratch, double* sums) {
        each_tile(features, runs, run, false, scratch, [&](Index i, Index n, Index c, Index m) {
            const Matrix tile = features.tile(i, n, c, m, scratch);
            features.table().backward(tile, features.shift(), scores, values + i, features.rows(),
                                      sums + c, features.width());
        });
    };
    sum_tasks(team, job_for(features, runs, scores), size, out, work);
}

void round_trip(const Team& team, const Matrix& F, Index count, const double* vectors,
                double* out) {
    constexpr Index kRows = 4;
    const KernelTable& table = active_table();
    const Runs runs(F.rows, 8 * kRows, 16);
    const Job job{runs.count, (0.25 + 0.1 * count) * F.rows * F.cols, count * kRows};
    sum_tasks(team, job, count * F.cols, out, [&](Index run, double* products, double* sums) {
        for (Index first = runs.begin(run); first < runs.end(run); first += kRows) {
            const Matrix rows = row_range(F, first, std::min(kRows, runs.end(run) - first));
            std::fill_n(products, count * kRows, 0.0);
            table.forward(rows, nullptr, count, vectors, F.cols, products, kRows);
            table.backward(rows, nullptr, count, products, kRows, sums, F.cols);
        }
    });
}

void multiply_packed(const Team& team, const double* K, Index n, Index scores,
                     const double* vectors, double* out) {
    const KernelTable& table = active_table();
    const Index tasks = std::clamp<Index>(n / 256, 1, 32);
    // Square roots cut a triangle into strips of equal area.
    const auto edge = [&](Index task) { return Index(n * std::sqrt(double(task) / tasks)); };
    const Job job{tasks, (0.3 + 0.1 * scores) * triangle(n)};
    sum_tasks(team, job, scores * n, out, [&](Index task, double*, double* sums) {
        table.symmetric(K, edge(task), edge(task + 1), scores, vectors, sums, n);
    });
}

void column_moments(const Team& team, const Matrix& X, const double* shift, const double* weights,
                    double* out) {
    const KernelTable& table = active_table();
    const Runs runs(X.rows, 1024, most_tasks(2 * X.cols));
    const Job job{runs.count, 0.4 * X.rows * X.cols};
    sum_tasks(team, job, 2 * X.cols, out, [&](Index run, double*, double* sums) {
        const Index first = runs.begin(run);
        table.moments(row_range(X, first, runs.end(run) - first), shift,
                      weights ? weights + first : nullptr, sums, sums + X.cols);
    });
}

Standardised standardise_columns(const ColumnSums& sums, double* mean, double* scale) {
    constexpr double kMostCancelled = 1e3;  // three digits of the variance
    constexpr double kLargest = 1e290;      // leaves a square room to be summed and weighted
    constexpr double kRounding = 4e-16;     // a smaller deviation, relative to the mean, is none
    Standardised found;
    for (Index c = sums.size - 1; c >= 0; --c) {
        const double offset = sums.first[c] / sums.weight, square = sums.second[c] / sums.weight;
        const double variance = square - offset * offset;
        const double deviation = std::sqrt(std::max(variance, 0.0));
        mean[c] = sums.guess[c] + offset;
        scale[c] = deviation > kRounding * std::abs(mean[c]) ? 1 / deviation : 0.0;
        if (!(square <= kMostCancelled * variance)) found.settled = false;
        if (!(square < kLargest) || (square < 1 / kLargest && offset != 0)) found.extreme = c;
    }
    return found;
}

}  // namespace popm
