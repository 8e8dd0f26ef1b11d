// Several systems side by side, so that each index that is read serves all of them.
#pragma once

namespace popm {

template <class T, int N>
struct alignas(N * sizeof(float)) Lanes {
    T v[N];
    T& operator[](int k) { return v[k]; }
    T operator[](int k) const { return v[k]; }
};

// to += scale * x. Left to itself, the compiler vectorises the loop around this one, and gathers.
template <int N>
inline void add_lanes(Lanes<float, N>& to, const Lanes<float, N>& x, float scale = 1) {
#if defined(__GNUC__)
    typedef float Four __attribute__((vector_size(16), may_alias));
    for (int k = 0; k < N / 4; ++k) {
        reinterpret_cast<Four*>(to.v)[k] += scale * reinterpret_cast<const Four*>(x.v)[k];
    }
#else
    for (int k = 0; k < N; ++k) to[k] += scale * x[k];
#endif
}

}  // namespace popm
