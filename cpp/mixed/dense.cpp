// The sweep operator, by blocks. With pivot block P = L L' and panel C, whose own rows count as
// -I, one sweep zeroes the panel and subtracts V V', for V = C inverse(L)'. It costs what a
// Cholesky factor and its inverse cost together, in one array, and every step divides evenly.
#include "dense.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace popm::mixed {
namespace {

// Wider pivots spend more in the slower dtrsm; narrower strips make dgemm repack V more often.
constexpr Index kPivot = 64, kStrip = 3 * kPivot;
constexpr double kNanosecondsPerProduct = 0.05;

}  // namespace

DenseBlocks::DenseBlocks(const Blas& blas, const std::vector<Index>& bounds) : blas_(blas) {
    Index values = 0, work = 0;
    for (std::size_t b = 1; b < bounds.size(); ++b) {
        const Index size = bounds[b] - bounds[b - 1], pivot = std::min(size, kPivot);
        blocks_.push_back({bounds[b - 1], size, nullptr, nullptr, nullptr});
        values += size * size;
        work += (size + pivot) * pivot;
    }
    entries_ = static_cast<double>(values);
    values_.reset(new double[static_cast<std::size_t>(values)]);
    work_.reset(new double[static_cast<std::size_t>(work)]);
    values = work = 0;
    for (Block& block : blocks_) {
        const Index pivot = std::min(block.size, kPivot);
        block.values = values_.get() + values;
        block.panel = work_.get() + work;
        block.corner = block.panel + block.size * pivot;
        work += (block.size + pivot) * pivot;
        for (Index i = 0; i < block.size; ++i, values += block.size) {
            offsets_.push_back(values - block.first);
            firsts_.push_back(block.first);
        }
    }
    std::stable_sort(blocks_.begin(), blocks_.end(),
                     [](const Block& a, const Block& b) { return a.size > b.size; });
    for (Index b = 0; b < static_cast<Index>(blocks_.size()); ++b) {
        const Runs runs(blocks_[b].size, kStrip, blocks_[b].size);
        for (Index run = runs.count - 1; run >= 0; --run) {
            strips_.push_back({b, runs.begin(run), runs.end(run)});
        }
    }
}

double DenseBlocks::invert(const Team& team, const Schur& S, double* variances, double* coupled) {
    const Pattern& p = S.pattern;
    assemble(team, S);
    const double log_det = sweep(team);
    for (Index c = 0; c < p.tail_size(); ++c) variances[c] = covariance(c, c);
    const Entry* index = p.index.data();
    run_tasks(team, {kCouplingTasks, 10.0 * p.users.size()}, [&](Index task, double*) {
        p.each_coupling(task, kCouplingTasks, [&](Index, const Pattern::Coupling& c) {
            for (Index b = c.tail; b < c.end; ++b) {
                const Index row = offsets_[index[b] - p.sparse] - p.sparse;
                const double own = S.values[b];
                double sum = 0.0;
                for (Index a = c.tail; a < b; ++a) {
                    const double negated = values_[row + index[a]];
                    sum -= negated * S.values[a];
                    coupled[a] -= negated * own;
                }
                coupled[b] = sum;
            }
        });
    });
    return log_det;
}

// Each row of S is summed by one task, and stays in the level 1 cache meanwhile.
void DenseBlocks::assemble(const Team& team, const Schur& S) {
    const Pattern& p = S.pattern;
    const Runs runs(p.tail_size(), 16, 256);
    const Entry* index = p.index.data();
    double* out = values_.get();
    run_tasks(team, {runs.count, 10.0 * p.users.size()}, [&](Index task, double*) {
        for (Index c = runs.begin(task); c < runs.end(task); ++c) {
            const Index row = offsets_[c], shifted = row - p.sparse;
            std::fill(out + (row + firsts_[c]), out + (row + c), 0.0);
            out[row + c] = S.diagonal[c];
            for (Index u = p.first_user[c]; u < p.first_user[c + 1]; ++u) {
                const auto [coupling, entry] = p.users[u];
                const double scaled = S.weights[p.couplings[coupling].element] * S.values[entry];
                for (Index e = p.couplings[coupling].tail; e < entry; ++e) {
                    out[shifted + index[e]] += scaled * S.values[e];
                }
            }
        }
    });
}

double DenseBlocks::factor_corner(const Block& block, Index pivot) const {
    const Index width = std::min(kPivot, block.size - pivot);
    for (Index i = 0; i < width; ++i) {
        double* row = block.values + (pivot + i) * block.size + pivot;
        std::copy_n(row, i + 1, block.corner + i * width);
        std::fill_n(row, i + 1, 0.0);
    }
    char upper = 'U';
    int n = static_cast<int>(width), info = 0;
    blas_.dpotrf(&upper, &n, block.corner, &n, &info);
    double log_det = info == 0 ? 0.0 : std::numeric_limits<double>::quiet_NaN();
    for (Index i = 0; i < width; ++i) log_det += 2 * std::log(block.corner[i * width + i]);
    return log_det;
}

void DenseBlocks::take_panel(const Strip& strip, Index pivot) const {
    const Block& block = blocks_[strip.block];
    const Index width = std::min(kPivot, block.size - pivot);
    for (Index k = 0; k < width; ++k) {  // above the pivot, the panel is stored as its mirror image
        double* row = block.values + (pivot + k) * block.size;
        for (Index i = strip.begin; i < std::min(strip.end, pivot); ++i) {
            block.panel[i * width + k] = row[i];
            row[i] = 0.0;
        }
    }
    for (Index i = std::max(strip.begin, pivot); i < strip.end; ++i) {
        double* to = block.panel + i * width;
        if (i < pivot + width) {
            std::fill_n(to, width, 0.0);
            to[i - pivot] = -1.0;
        } else {
            std::copy_n(block.values + i * block.size + pivot, width, to);
            std::fill_n(block.values + i * block.size + pivot, width, 0.0);
        }
    }
    char left = 'L', upper = 'U', transposed = 'T', plain = 'N';
    int m = static_cast<int>(width), n = static_cast<int>(strip.end - strip.begin);
    double one = 1.0;
    blas_.dtrsm(&left, &upper, &transposed, &plain, &m, &n, &one, block.corner, &m,
                block.panel + strip.begin * width, &m);
}

void DenseBlocks::update(const Strip& strip, Index pivot) const {
    const Block& block = blocks_[strip.block];
    int k = static_cast<int>(std::min(kPivot, block.size - pivot));
    int m = static_cast<int>(strip.begin), n = static_cast<int>(strip.end - strip.begin);
    int step = static_cast<int>(block.size);
    double* own = block.panel + strip.begin * k;
    double* rows = block.values + strip.begin * block.size;
    char upper = 'U', transposed = 'T', plain = 'N';
    double minus = -1.0, one = 1.0;
    blas_.dgemm(&transposed, &plain, &m, &n, &k, &minus, block.panel, &k, own, &k, &one, rows,
                &step);
    blas_.dsyrk(&upper, &transposed, &n, &k, &minus, own, &k, &one, rows + strip.begin, &step);
}

double DenseBlocks::sweep(const Team& team) {
    double log_det = 0.0;
    Index blocks = static_cast<Index>(blocks_.size()), strips = static_cast<Index>(strips_.size());
    for (Index pivot = 0; blocks > 0 && pivot < blocks_[0].size; pivot += kPivot) {
        while (blocks_[blocks - 1].size <= pivot) --blocks;
        while (strips_[strips - 1].block >= blocks) --strips;
        const double work = kNanosecondsPerProduct * kPivot * entries_ / 2;
        double part = 0.0;
        sum_tasks(team, {blocks, work}, 1, &part,
                  [&](Index b, double*, double* sum) { *sum = factor_corner(blocks_[b], pivot); });
        log_det += part;
        if (!std::isfinite(log_det)) return std::numeric_limits<double>::quiet_NaN();
        run_tasks(team, {strips, work}, [&](Index s, double*) { take_panel(strips_[s], pivot); });
        run_tasks(team, {strips, work}, [&](Index s, double*) { update(strips_[s], pivot); });
        if (team.poll && blocks_[0].size > 2048) team.poll();
    }
    return log_det;
}

void DenseBlocks::solve(const Team& team, const double* x, double* out) const {
    const Job job{static_cast<Index>(blocks_.size()), 0.2 * entries_};
    run_tasks(team, job, [&](Index b, double*) {
        const Block& block = blocks_[b];
        char upper = 'U';
        int n = static_cast<int>(block.size), step = 1;
        double minus = -1.0, zero = 0.0;
        blas_.dsymv(&upper, &n, &minus, block.values, &n, const_cast<double*>(x) + block.first,
                    &step, &zero, out + block.first, &step);
    });
}

}  // namespace popm::mixed
