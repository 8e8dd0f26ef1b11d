// The two kinds of pass over the rows that Marginal's files share.
#pragma once

#include <algorithm>

#include "../runtime/dispatch.h"
#include "marginal.h"

namespace popm::mixed {

// Rows whose cuts and ten terms fill the level 1 cache. A power of two would alias there.
constexpr Index kBlock = 200;
constexpr Index kMassScratch = (2 + kTerms[3]) * kBlock;

template <class Work>
void Marginal::each_mass(const Pattern::Run& run, int order, double* scratch, Work work) {
    double *lower = scratch, *upper = lower + kBlock, *terms = upper + kBlock;
    const double* a = factor_.rows();
    for (Index first = run.first_row; first < run.end_row; first += kBlock) {
        const Index count = std::min(kBlock, run.end_row - first);
        pattern_.with_shape([&](auto width, auto) {
            for (Index i = 0; i < count; ++i) {
                const Index at = (first + i) * width;
                double shift = 0.0;
                for (Index k = 0; k < width; ++k)
                    shift += a[at + k] * mode_[pattern_.index[at + k]];
                lower[i] = rows_[first + i].lower - shift;
                upper[i] = rows_[first + i].upper - shift;
            }
        });
        active_table().log_mass(link_, {lower, upper, nullptr, count}, order, terms, kBlock);
        work(first, count, terms);
    }
}

template <class Work>
double Marginal::transposed_product(const Team& team, double nanoseconds_a_row, Vector& out,
                                    Work work) {
    const Pattern& p = pattern_;
    const Index m = p.tail_size(), sparse = p.sparse;
    const Entry* index = p.index.data();
    const double* a = factor_.rows();
    double* heads_out = out.data();
    Vector total(m + 1);
    const auto task = [&](Index number, double* scratch, double* sums) {
        const Pattern::Run& run = p.runs[number];
        std::fill(heads_out + run.first_column, heads_out + run.end_column, 0.0);
        p.with_shape([&](auto width, auto heads) {
            sums[m] = work(run, scratch, width, [=](Index i, double r) {
                const Index at = i * width;
                for (Index e = at; e < at + heads; ++e) heads_out[index[e]] += a[e] * r;
                for (Index e = at + heads; e < at + width; ++e) sums[index[e] - sparse] += a[e] * r;
            });
        });
    };
    sum_tasks(team, p.job(nanoseconds_a_row, kMassScratch), m + 1, total.data(), task);
    std::copy_n(total.begin(), m, out.begin() + sparse);
    return total[m];
}

}  // namespace popm::mixed
