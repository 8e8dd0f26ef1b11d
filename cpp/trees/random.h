// SplitMix64 (Steele, Lea and Flood 2014). The standard distributions differ between libraries.
#pragma once

#include "../types.h"

namespace popm::trees {

class Random {
  public:
    explicit Random(std::uint64_t seed) : state_(seed) {}
    std::uint64_t bits() {
        std::uint64_t z = state_ += 0x9E3779B97F4A7C15;
        z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
        z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
        return z ^ (z >> 31);
    }
    // From 0 to count - 1, for a count under 2^32.
    Index below(Index count) { return Index((bits() >> 32) * std::uint64_t(count) >> 32); }
    // Strictly between 0 and 1.
    double uniform() { return (double(bits() >> 12) + 0.5) * 0x1p-52; }

  private:
    std::uint64_t state_;
};

}  // namespace popm::trees
