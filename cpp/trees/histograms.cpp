#include "histograms.h"

#include <algorithm>

namespace popm::trees {
namespace {

void add_rows(const Sample& sample, const Row* rows, Index count, Quad* out) {
    const Index width = sample.width;
    const Quad* gradients = sample.gradients.data();
    const Byte* ranges = sample.ranges.data();
    std::fill_n(out, width * kRanges, Quad{});
    vectorised([=] {
        for (Index i = 0; i < count; ++i) {
            const Quad gradient = gradients[rows[i]];
            const Byte* own = ranges + rows[i] * width;
            Quad* bins = out;
            for (const Byte* end = own + width; own < end; own += 4, bins += 4 * kRanges) {
                const Index a = own[0], b = own[1], c = own[2], d = own[3];
                bins[a] += gradient;
                bins[b + kRanges] += gradient;
                bins[c + 2 * kRanges] += gradient;
                bins[d + 3 * kRanges] += gradient;
            }
        }
    });
}

}  // namespace

void fill_histogram(const Team& team, const Sample& sample, const Row* rows, Index count,
                    Quad* out) {
    if (count <= kRowsInTask) return add_rows(sample, rows, count, out);
    const Runs runs(count, 1, std::min(kMostTasks, count / kRowsInTask + 1));
    const Index size = sample.width * kRanges;
    std::vector<Quad> parts(runs.count * size);
    run_tasks(team, {runs.count, 0.5 * double(count * sample.width)}, [&](Index run, double*) {
        add_rows(sample, rows + runs.begin(run), runs.end(run) - runs.begin(run),
                 &parts[run * size]);
    });
    std::copy_n(parts.begin(), size, out);
    for (Index run = 1; run < runs.count; ++run) {
        for (Index i = 0; i < size; ++i) out[i] += parts[run * size + i];
    }
}

}  // namespace popm::trees
