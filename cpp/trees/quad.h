// Four floats, which every processor adds at once, and a way to compile a loop for AVX2 too.
#pragma once

#include <cstring>

#include "../types.h"

namespace popm::trees {

#if defined(__GNUC__)
typedef float Quad __attribute__((vector_size(16)));
inline Quad lesser(Quad a, Quad b) { return a < b ? a : b; }
inline Quad greater(Quad a, Quad b) { return a > b ? a : b; }
inline void prefetch(const void* address) { __builtin_prefetch(address); }
#else
inline void prefetch(const void*) {}
struct Quad {
    float lanes[4];
    float& operator[](Index i) { return lanes[i]; }
    float operator[](Index i) const { return lanes[i]; }
};
template <class Function>
Quad by_lane(Quad a, Quad b, Function f) {
    return {f(a[0], b[0]), f(a[1], b[1]), f(a[2], b[2]), f(a[3], b[3])};
}
// clang-format off
inline Quad operator+(Quad a, Quad b) { return by_lane(a, b, [](float x, float y) { return x + y; }); }
inline Quad operator-(Quad a, Quad b) { return by_lane(a, b, [](float x, float y) { return x - y; }); }
inline Quad operator*(Quad a, Quad b) { return by_lane(a, b, [](float x, float y) { return x * y; }); }
inline Quad operator/(Quad a, Quad b) { return by_lane(a, b, [](float x, float y) { return x / y; }); }
inline Quad lesser(Quad a, Quad b) { return by_lane(a, b, [](float x, float y) { return x < y ? x : y; }); }
inline Quad greater(Quad a, Quad b) { return by_lane(a, b, [](float x, float y) { return x > y ? x : y; }); }
// clang-format on
inline Quad& operator+=(Quad& a, Quad b) { return a = a + b; }
#endif

inline Quad four(float value) { return Quad{value, value, value, value}; }

inline Quad load(const float* values) {
    Quad quad;
    std::memcpy(&quad, values, sizeof quad);
    return quad;
}

// The sums of neighbours: a's two, then b's two.
inline Quad pair_sums(Quad a, Quad b) {
    return Quad{a[0], a[2], b[0], b[2]} + Quad{a[1], a[3], b[1], b[3]};
}

inline Index quads_for(Index floats) { return (floats + 3) / 4; }

bool uses_avx2();

// Runs `loop`, compiled for AVX2 where that is in use. It is inlined whole, so no AVX copy of a
// shared function reaches the linker. Without fused multiply-adds, both copies round alike.
#if defined(__GNUC__) && defined(__x86_64__)
template <class Loop>
__attribute__((target("avx2"), flatten)) void with_avx2(const Loop& loop) {
    loop();
}
template <class Loop>
void vectorised(const Loop& loop) {
    uses_avx2() ? with_avx2(loop) : loop();
}
#else
template <class Loop>
void vectorised(const Loop& loop) {
    loop();
}
#endif

}  // namespace popm::trees
