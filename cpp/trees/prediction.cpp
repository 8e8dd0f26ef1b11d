#include "prediction.h"

#include <algorithm>

#include "../runtime/dispatch.h"
#include "quad.h"

namespace popm::trees {
namespace {

#if defined(__GNUC__)
typedef std::int8_t Narrow __attribute__((vector_size(16)));
typedef std::int8_t Wide __attribute__((vector_size(32)));

// Every split is tried on every row. That takes no branch, and a vector holds 16 or 32 rows.
template <class Vector, Index Vectors>
void try_splits(const Byte* block, Index rows, const Split* splits, Index count, Byte* out) {
    for (Index first = 0; first < rows; first += Vectors * sizeof(Vector)) {
        Vector leaves[Vectors] = {};
        for (Index s = 0; s < count; ++s) {
            const Byte* column = block + splits[s].feature * kBlock + first;
            // Flipping the top bits lets a signed comparison order unsigned bytes.
            const auto from = std::int8_t(splits[s].leaf), cut = std::int8_t(splits[s].cut ^ 128);
            const auto change = std::int8_t(from ^ (s + 1));
            for (Index v = 0; v < Vectors; ++v) {
                Vector bins;
                std::memcpy(&bins, column + v * sizeof bins, sizeof bins);
                leaves[v] ^= (leaves[v] == from) & ((bins ^ std::int8_t(128)) > cut) & change;
            }
        }
        std::memcpy(out + first, leaves, sizeof leaves);
    }
}
#endif

}  // namespace

bool uses_avx2() { return std::strncmp(active_table().name, "avx", 3) == 0; }

void find_leaves(const Byte* block, Index rows, const Split* splits, Index count, Byte* leaves) {
#if defined(__GNUC__) && defined(__x86_64__)
    if (rows > 64 && uses_avx2()) {
        return with_avx2([&] { try_splits<Wide, 8>(block, rows, splits, count, leaves); });
    }
#endif
#if defined(__GNUC__)
    if (rows > 2) return try_splits<Narrow, 4>(block, rows, splits, count, leaves);
#endif
    for (Index i = 0; i < rows; ++i) {
        Index leaf = 0;
        for (Index s = 0; s < count; ++s) {
            if (leaf == splits[s].leaf && block[splits[s].feature * kBlock + i] > splits[s].cut) {
                leaf = s + 1;
            }
        }
        leaves[i] = Byte(leaf);
    }
}

void predict(const Team& team, const Forest& forest, const Matrix& X, double* out) {
    const Index scores = forest.scores, quads = quads_for(scores);
    // In doubles: a block's sums, a copy of a tree's values, and the block's bins.
    const Index sums_size = 2 * kBlock * quads, copy_size = 2 * kMostLeaves * quads;
    const double each = 10.0 * double(X.cols) + double(forest.trees * (2 + quads));
    const Job job{blocks_for(X.rows), each * double(X.rows),
                  sums_size + copy_size + forest.binning.features * kBlock / 8};
    run_tasks(team, job, [&](Index block, double* scratch) {
        Quad* sums = reinterpret_cast<Quad*>(scratch);
        float* copy = reinterpret_cast<float*>(scratch + sums_size);
        Byte* bins = reinterpret_cast<Byte*>(scratch + sums_size + copy_size);
        const Index rows = std::min(kBlock, X.rows - block * kBlock);
        bin_block(X, forest.binning, block, bins);
        std::fill_n(sums, kBlock * quads, Quad{});
        Byte leaves[kBlock];
        for (Index tree = 0, first = 0; tree < forest.trees; ++tree) {
            const Index size = forest.sizes[tree];
            find_leaves(bins, rows, forest.splits + first - tree, size, leaves);
            const float* values = forest.values + first * scores;
            first += size + 1;
            // A leaf's last quad reads on into the next leaf, but must not pass the array's end.
            if ((forest.leaves - first) * scores < 3) {
                std::fill_n(copy, 2 * copy_size, 0.0f);
                std::copy_n(values, (size + 1) * scores, copy);
                values = copy;
            }
            for (Index q = 0; q < quads; ++q) {
                Quad* own = sums + q * kBlock;
                for (Index i = 0; i < rows; ++i)
                    own[i] += load(values + leaves[i] * scores + 4 * q);
            }
        }
        for (Index k = 0; k < scores; ++k) {
            double* line = out + k * X.rows + block * kBlock;
            for (Index i = 0; i < rows; ++i) line[i] = sums[k / 4 * kBlock + i][k % 4];
        }
    });
}

}  // namespace popm::trees
