#include "growing.h"

#include <algorithm>

namespace popm::trees {
namespace {

// Copies each row to `lower` or `upper`, without a branch. `lower` may be `rows` itself.
Index divide(const Sample& sample, const Cut& cut, const Row* rows, Index count, Row* lower,
             Row* upper) {
    const Byte* ranges = sample.ranges.data() + cut.offer;
    const Index width = sample.width, last = cut.range;
    Index below = 0;
    for (Index i = 0; i < count; ++i) {
        const Row row = rows[i];
        lower[below] = row;
        upper[i - below] = row;
        below += ranges[row * width] <= last;
    }
    return below;
}

}  // namespace

// Puts the leaf's lower side first, and returns where the upper starts. Each keeps its order.
Index Grower::partition(const Team& team, const Sample& sample, const Leaf& leaf) {
    Row* rows = &rows_[leaf.begin];
    const Index count = leaf.end - leaf.begin;
    if (team.threads == 1 || count <= kRowsInTask) {
        const Index below = divide(sample, leaf.cut, rows, count, rows, upper_.data());
        std::copy_n(upper_.data(), count - below, rows + below);
        return leaf.begin + below;
    }
    lower_.resize(rows_.size());
    const Runs runs(count, kRowsInTask / 2, kMostTasks);
    Index below[kMostTasks + 1] = {};
    run_tasks(team, {runs.count, 2.0 * double(count)}, [&](Index run, double*) {
        const Index at = runs.begin(run);
        below[run + 1] =
            divide(sample, leaf.cut, rows + at, runs.end(run) - at, &lower_[at], &upper_[at]);
    });
    for (Index run = 0; run < runs.count; ++run) below[run + 1] += below[run];
    run_tasks(team, {runs.count, 0.5 * double(count)}, [&](Index run, double*) {
        const Index at = runs.begin(run), own = below[run + 1] - below[run];
        std::copy_n(&lower_[at], own, rows + below[run]);
        std::copy_n(&upper_[at], runs.end(run) - at - own,
                    rows + below[runs.count] + at - below[run]);
    });
    return leaf.begin + below[runs.count];
}

std::vector<Split> Grower::grow(const Team& team, const Sample& sample, const Penalties& penalties,
                                Index most_leaves, double* gains) {
    if (sample.offers.empty()) return {};
    const Index size = sample.width * kRanges;
    histograms_.resize(most_leaves * size);
    rows_.resize(sample.rows);
    upper_.resize(sample.rows);
    for (Index i = 0; i < sample.rows; ++i) rows_[i] = Row(i);
    const auto fill = [&](const Leaf& leaf) {
        fill_histogram(team, sample, rows_.data() + leaf.begin, leaf.end - leaf.begin,
                       leaf.histogram);
    };
    std::vector<Split> splits;
    Leaf leaves[kMostLeaves];
    leaves[0] = {0, sample.rows, histograms_.data(), {}};
    fill(leaves[0]);

    leaves[0].cut = best_cut(sample, leaves[0].histogram, penalties);
    for (Index count = 1; count < most_leaves; ++count) {
        Index best = 0;
        for (Index at = 1; at < count; ++at) {
            if (leaves[at].cut.gain > leaves[best].cut.gain) best = at;
        }
        Leaf &lower = leaves[best], &upper = leaves[count];
        if (!(lower.cut.gain > 0)) break;
        const Offer& offer = sample.offers[lower.cut.offer];
        splits.push_back(
            {std::int32_t(best), std::int32_t(offer.feature), offer.cuts[lower.cut.range]});
        gains[lower.cut.offer] += lower.cut.gain;
        if (count + 1 == most_leaves) break;

        upper = {partition(team, sample, lower), lower.end, &histograms_[count * size], {}};
        lower.end = upper.begin;
        // Only the smaller side is summed. The larger is what that leaves of the parent.
        const bool lower_is_smaller = lower.end - lower.begin < upper.end - upper.begin;
        if (lower_is_smaller) std::swap(lower.histogram, upper.histogram);
        fill(lower_is_smaller ? lower : upper);
        const Quad* part = (lower_is_smaller ? lower : upper).histogram;
        Quad* rest = (lower_is_smaller ? upper : lower).histogram;
        for (Index i = 0; i < size; ++i) rest[i] = rest[i] - part[i];
        lower.cut = best_cut(sample, lower.histogram, penalties);
        upper.cut = best_cut(sample, upper.histogram, penalties);
    }
    return splits;
}

}  // namespace popm::trees
