#include "ngrams.h"

#include <algorithm>

#include "lanes.h"

namespace popm {
namespace {

using Hash = std::uint64_t;

Hash extended(Hash hash, Hash value) {
    hash = (hash ^ value) * 0x9E3779B97F4A7C15u;
    return hash ^ (hash >> 29);
}

// Whether a character is a word by itself: a mark, a symbol, or one of the scripts of East Asia,
// which have a syllable a character. Any other character beyond ASCII is taken for a letter.
bool stands_alone(std::uint32_t c) {
    if (c < 0x80) return !((c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || c == '\'');
    return c < 0xC0 || (c >= 0x2000 && c < 0xA000) || (c >= 0xAC00 && c < 0xD7B0) || c >= 0x1F000;
}

// Counts one text's buckets, in a table of open addresses that is cleared by its own list.
class Counter {
  public:
    explicit Counter(Bags& bags) : bags_(bags) {}

    void count(const std::uint32_t* text, Index length) {
        first_ = bags_.buckets.size();
        // A character starts at most five n-grams, and a word's padding three more.
        const std::size_t most = std::min<std::size_t>(8 * length + 8, kBuckets);
        for (mask_ = 63; mask_ < 2 * most;) mask_ = 2 * mask_ + 1;
        if (table_.size() <= mask_) table_.assign(mask_ + 1, 0);
        add_words(text, length);
        for (Index start = 0, end; start < length; start = end + 1) {
            end = std::find(text + start, text + length, ' ') - text;
            add_characters(text + start, end - start);
        }
        for (const std::size_t slot : filled_) table_[slot] = 0;
        filled_.clear();
        bags_.starts.push_back(static_cast<std::uint64_t>(bags_.buckets.size()));
    }

  private:
    void add(Hash hash, std::uint32_t half) {
        const auto bucket = static_cast<std::int32_t>(half + (extended(hash, 0) >> 43));
        std::size_t slot = bucket & mask_;
        while (table_[slot] && bags_.buckets[first_ + table_[slot] - 1] != bucket) {
            slot = (slot + 1) & mask_;
        }
        if (!table_[slot]) {
            filled_.push_back(slot);
            table_[slot] = static_cast<std::uint32_t>(filled_.size());
            bags_.buckets.push_back(bucket);
            bags_.counts.push_back(0);
        }
        bags_.counts[first_ + table_[slot] - 1] += 1;
    }

    void add_words(const std::uint32_t* text, Index length) {
        Hash before = 1;
        for (Index at = 0; at < length;) {
            if (text[at] == ' ') {
                ++at;
                continue;
            }
            const bool is_whole = stands_alone(text[at]);
            Hash word = extended(2, text[at++]);
            while (!is_whole && at < length && !stands_alone(text[at])) {
                word = extended(word, text[at++]);
            }
            add(word, 0);
            add(extended(extended(before, 3), word), 0);
            before = word;
        }
    }

    // Of one word with a space at each end.
    void add_characters(const std::uint32_t* word, Index length) {
        for (Index start = -1; start < length - 1; ++start) {
            Hash hash = 4;
            for (Index at = start; at < start + 5 && at <= length; ++at) {
                hash = extended(hash, at < 0 || at == length ? ' ' : word[at]);
                if (at >= start + 2) add(hash, kBuckets / 2);
            }
        }
    }

    Bags& bags_;
    std::vector<std::uint32_t> table_;
    std::vector<std::size_t> filled_;
    std::size_t first_ = 0, mask_ = 0;
};

constexpr int kSystems = 8;

using Eight = Lanes<float, kSystems>;

}  // namespace

Bags count_ngrams(const Team& team, const Texts& texts) {
    const Runs runs(texts.count, 64, 256);
    std::vector<Bags> parts(runs.count);
    run_tasks(team, Job{runs.count, 30.0 * texts.starts[texts.count]}, [&](Index run, double*) {
        Counter counter(parts[run]);
        for (Index i = runs.begin(run); i < runs.end(run); ++i) {
            counter.count(texts.points + texts.starts[i], texts.starts[i + 1] - texts.starts[i]);
        }
    });
    Bags all{{0}, {}, {}};
    std::size_t size = 0;
    for (const Bags& part : parts) size += part.buckets.size();
    all.buckets.reserve(size), all.counts.reserve(size);
    for (Bags& part : parts) {
        const std::uint64_t before = all.starts.back();
        for (const std::uint64_t end : part.starts) all.starts.push_back(before + end);
        all.buckets.insert(all.buckets.end(), part.buckets.begin(), part.buckets.end());
        all.counts.insert(all.counts.end(), part.counts.begin(), part.counts.end());
        part = {};
    }
    return all;
}

void gram_times(const Team& team, const SparseRows& X, const float* v, Index width, float* out) {
    const Index tasks = (width + kSystems - 1) / kSystems;
    run_tasks(team, Job{tasks, 4.0 * X.starts[X.rows] * tasks}, [&](Index task, double*) {
        const Index first = task * kSystems, count = std::min<Index>(kSystems, width - first);
        std::vector<Eight> sums(X.columns);
        Eight* const middle = sums.data();
        const std::int32_t* const places = X.places;
        const float* const values = X.values;
        for (Index i = 0; i < X.rows; ++i) {
            Eight given{};
            std::copy_n(v + i * width + first, count, given.v);
            const Eight row = given;
            for (auto j = X.starts[i], end = X.starts[i + 1]; j < end; ++j) {
                add_lanes(middle[places[j]], row, values[j]);
            }
        }
        for (Index i = 0; i < X.rows; ++i) {
            Eight even{}, odd{};  // two sums, so that neither waits for the other
            auto j = X.starts[i];
            for (const auto end = X.starts[i + 1]; j + 1 < end; j += 2) {
                add_lanes(even, middle[places[j]], values[j]);
                add_lanes(odd, middle[places[j + 1]], values[j + 1]);
            }
            if (j < X.starts[i + 1]) add_lanes(even, middle[places[j]], values[j]);
            Eight row{};
            add_lanes(row, even), add_lanes(row, odd);
            std::copy_n(row.v, count, out + i * width + first);
        }
    });
}

}  // namespace popm
