// Hashed n-grams of text in any script. Stored models depend on every detail of the hashing.
#pragma once

#include <cstdint>

#include "../runtime/threads.h"

namespace popm {

// Words and pairs of words fall in the lower half of the buckets, and runs of 3 to 5 characters in
// the upper half.
constexpr std::uint32_t kBuckets = 1u << 22;

// Text i is the code points from starts[i] to starts[i + 1], with single spaces between words.
struct Texts {
    Index count;
    const std::uint32_t* points;
    const std::uint64_t* starts;
};

// Each text's distinct buckets, in the order in which they first occur, and their counts.
struct Bags {
    std::vector<std::uint64_t> starts;
    std::vector<std::int32_t> buckets;
    std::vector<float> counts;
};

Bags count_ngrams(const Team&, const Texts&);

// A sparse matrix by rows.
struct SparseRows {
    Index rows, columns;
    const std::uint64_t* starts;
    const std::int32_t* places;
    const float* values;
};

// out = X X' v, for v of rows x width.
void gram_times(const Team&, const SparseRows& X, const float* v, Index width, float* out);

}  // namespace popm
