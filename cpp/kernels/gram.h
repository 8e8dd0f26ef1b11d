// One tile of a Gram matrix: distances, then the profile while they are still in cache.
#pragma once

#include "../simd/math.h"

namespace popm {
namespace {

constexpr int kPanelVectors = 3;
constexpr Index kPanel = kPanelVectors * kLanes;
// Rows worked on at once: as many as the registers hold, which are 32 at eight lanes, else 16.
constexpr int kProductRows = kLanes == 8 ? 8 : 4, kDifferenceRows = kLanes == 8 ? 6 : 3;
// The expansion is accepted while it cancels at most 7 bits.
constexpr double kMostCancellation = 128.0;

enum class Summand { product, square, absolute };

using PanelRow = Vec[kPanelVectors];

template <Summand term, int R>
POPM_INLINE void accumulate(const double* rows, const double* panel, Index features,
                            PanelRow (&sums)[R]) {
    for (Index f = 0; f < features; ++f, panel += kPanel) {
        POPM_UNROLL
        for (int r = 0; r < R; ++r) {
            const Vec x = splat(rows[r * features + f]);
            POPM_UNROLL
            for (int v = 0; v < kPanelVectors; ++v) {
                const Vec z = load(panel + v * kLanes);
                if constexpr (term == Summand::product) sums[r][v] += x * z;
                if constexpr (term == Summand::square) sums[r][v] += (x - z) * (x - z);
                if constexpr (term == Summand::absolute) sums[r][v] += absolute(x - z);
            }
        }
    }
}

POPM_INLINE Vec integer_power(Vec base, int degree) {
    Vec result = splat(1.0);
    for (; degree > 1; degree >>= 1, base *= base) {
        if (degree & 1) result *= base;
    }
    return result * base;
}

// Turns N distances (or products) into kernel values.
template <Profile profile, int N>
POPM_INLINE void apply_profile(const Kernel& kernel, const double* values, double* out) {
    constexpr bool matern = profile == Profile::matern32 || profile == Profile::matern52;
    Vec r[N], e[N];
    POPM_UNROLL
    for (int v = 0; v < N; ++v) {
        const Vec value = load(values + v * kLanes);
        if constexpr (profile == Profile::polynomial) {
            e[v] = integer_power(value * kernel.gamma + kernel.coef0, kernel.degree);
        } else if constexpr (matern) {
            const double scale = (profile == Profile::matern32 ? 6.0 : 10.0) * kernel.gamma;
            r[v] = smaller(root(value * scale), splat(1e3));  // the cap avoids inf * 0
            e[v] = r[v] * -kLog2E;
        } else {
            e[v] = value * (-kLog2E * kernel.gamma);
        }
    }
    // Base 2 is quicker, and its one extra rounding is less than the distance has already.
    if constexpr (profile != Profile::polynomial) exp2_all(e);
    POPM_UNROLL
    for (int v = 0; v < N; ++v) {
        if constexpr (profile == Profile::matern32) e[v] *= 1.0 + r[v];
        if constexpr (profile == Profile::matern52) e[v] *= 1.0 + r[v] + r[v] * r[v] * (1.0 / 3);
        store(out + v * kLanes, e[v]);
    }
}

template <Summand term, int R>
POPM_INLINE void direct_rows(const double* rows, const double* panel, Index features, double* out,
                             Index step) {
    PanelRow sums[R] = {};
    accumulate<term>(rows, panel, features, sums);
    POPM_UNROLL
    for (int r = 0; r < R; ++r) {
        POPM_UNROLL
        for (int v = 0; v < kPanelVectors; ++v) store(out + r * step + v * kLanes, sums[r][v]);
    }
}

// Rows from `first` on, against one panel.
template <Summand term>
POPM_INLINE void direct(const Points& rows, Index first, const double* panel, double* out,
                        Index step) {
    constexpr int R = term == Summand::product ? kProductRows : kDifferenceRows;
    const Index p = rows.features;
    Index i = first;
    for (; i + R <= rows.count; i += R) {
        direct_rows<term, R>(rows.values + i * p, panel, p, out + i * step, step);
    }
    for (; i < rows.count; ++i) {
        direct_rows<term, 1>(rows.values + i * p, panel, p, out + i * step, step);
    }
}

// Squared distances by expansion, until digits would be lost. Returns the rows done.
POPM_INLINE Index expanded(const Points& rows, const double* panel, const double* panel_norms,
                           double* out, Index step) {
    constexpr int R = kProductRows;
    const Vec largest_centre = larger(
        load(panel_norms), larger(load(panel_norms + kLanes), load(panel_norms + 2 * kLanes)));
    Index i = 0;
    for (; i + R <= rows.count; i += R) {
        PanelRow sums[R] = {};
        accumulate<Summand::product>(rows.values + i * rows.features, panel, rows.features, sums);
        // One test serves the block: its least distance against its largest norms, lane by lane.
        Vec nearest = splat(INFINITY), largest = splat(0.0);
        POPM_UNROLL
        for (int r = 0; r < R; ++r) {
            const Vec row_norm = splat(rows.norms[i + r]);
            largest = larger(largest, row_norm);
            POPM_UNROLL
            for (int v = 0; v < kPanelVectors; ++v) {
                const Vec distance = (load(panel_norms + v * kLanes) + row_norm) - 2.0 * sums[r][v];
                nearest = smaller(nearest, distance);
                store(out + (i + r) * step + v * kLanes, distance);
            }
        }
        const Vec norms = largest + largest_centre;
        // Norms that overflow fail too, as infinity or NaN.
        if (!(total(larger(splat(0.0), 4 * norms - 4 * kMostCancellation * nearest)) == 0.0)) break;
    }
    return i;
}

// Fills a tile with sums of the term. Returns its width, in whole panels.
template <Summand term>
POPM_OUT_OF_LINE Index distances(const Points& rows, const Points& centres, double* tile,
                                 Index step) {
    const bool expand = term == Summand::square && rows.features >= kExpandFrom;
    Index width = 0;
    for (; width < centres.count; width += kPanel) {
        const double* panel = centres.values + width * rows.features;
        const Index done =
            expand ? expanded(rows, panel, centres.norms + width, tile + width, step) : 0;
        direct<term>(rows, done, panel, tile + width, step);
    }
    return width;
}

template <Profile profile>
void gram_of(const Kernel& given, const Points& rows, const Points& centres, double* tile,
             Index step, double* const* lines) {
    constexpr Summand term = profile == Profile::polynomial  ? Summand::product
                             : profile == Profile::laplacian ? Summand::absolute
                                                             : Summand::square;
    const Kernel kernel = given;  // a copy cannot alias the output
    const Index width = distances<term>(rows, centres, tile, step);
    for (Index i = 0; i < rows.count; ++i) {
        const double* values = tile + i * step;
        double* out = lines ? lines[i] : tile + i * step;
        Index j = 0;
        for (; j + 2 * kPanel <= width; j += 2 * kPanel) {
            if (lines && i + 1 < rows.count) {  // the output is far larger than the cache
                for (Index at = 0; at < 2 * kPanel; at += 8)
                    prefetch<true>(lines[i + 1], 8 * (j + at));
            }
            apply_profile<profile, 2 * kPanelVectors>(kernel, values + j, out + j);
        }
        if (j < width) apply_profile<profile, kPanelVectors>(kernel, values + j, out + j);
    }
}

// RBF values of R rows against the centres from `begin` to `end`, from x.z - (|x|^2 + |z|^2) / 2.
template <int R>
POPM_OUT_OF_LINE void expanded_rbf(double gamma, const Points& rows, Index first,
                                   const Points& given_centres, Index begin, Index end,
                                   double* const* lines) {
    const Points centres = given_centres;  // copies cannot alias the output
    const double* values = rows.values + first * centres.features;
    double *out[R], norms[R];
    for (int r = 0; r < R; ++r) out[r] = lines[first + r], norms[r] = -0.5 * rows.norms[first + r];
    // Points that only rounding parts are the same point, whose value is exactly 1.
    const double rounding = -sqrt(double(centres.features)) * 0x1p-52 * kNearOrigin / gamma;
    const double factor = 2 * kLog2E * gamma;
    for (Index column = begin; column < end; column += kPanel) {
        PanelRow sums[R];
        POPM_UNROLL
        for (int v = 0; v < kPanelVectors; ++v) {
            const Vec own = -0.5 * load(centres.norms + column + v * kLanes);
            POPM_UNROLL
            for (int r = 0; r < R; ++r) sums[r][v] = own + norms[r];
        }
        accumulate<Summand::product>(values, centres.values + column * centres.features,
                                     centres.features, sums);
        POPM_UNROLL
        for (int r = 0; r < R; ++r) {
            POPM_UNROLL
            for (Vec& sum : sums[r]) sum = (sum < rounding ? sum : splat(0.0)) * factor;
            exp2_all<true>(sums[r]);
            POPM_UNROLL
            for (int v = 0; v < kPanelVectors; ++v) {
                store(out[r] + column + v * kLanes, sums[r][v]);
                if (v * kLanes % 8 == 0) prefetch<true>(out[r] + column + v * kLanes, 384);
            }
        }
    }
}

// An RBF value needs only its exponent's absolute error to be small. So where all points are near
// the origin, the expansion serves however much it cancels.
void rbf(const Kernel& kernel, const Points& rows, const Points& centres, double* tile, Index step,
         double* const* lines) {
    constexpr int R = kLanes == 8 ? 6 : 4;
    constexpr Index kNearbyValues = 8192;
    Mask far = {};
    for (Index j = 0; j < centres.count; j += kLanes) {
        far |= kernel.gamma * load(centres.norms + j) > kNearOrigin;
    }
    if (any(far)) return gram_of<Profile::rbf>(kernel, rows, centres, tile, step, lines);
    double* out[kMostKernelRows];
    for (Index i = 0; i < rows.count; ++i) out[i] = lines ? lines[i] : tile + i * step;
    // Memory keeps up best with long stretches of a few rows, while their centres stay in cache.
    const Index stretch = (kNearbyValues / (kPanel * rows.features + 1) + 1) * kPanel;
    for (Index begin = 0; begin < centres.count; begin += stretch) {
        const Index end = least(begin + stretch, centres.count);
        Index i = 0;
        for (; i + R <= rows.count; i += R) {
            expanded_rbf<R>(kernel.gamma, rows, i, centres, begin, end, out);
        }
        for (; i < rows.count; ++i)
            expanded_rbf<1>(kernel.gamma, rows, i, centres, begin, end, out);
    }
    // Far rows are done again one by one, so that no row's values depend on its neighbours.
    for (Index i = 0; i < rows.count; ++i) {
        if (kernel.gamma * rows.norms[i] <= kNearOrigin) continue;
        const Points row{rows.values + i * rows.features, rows.norms + i, 1, rows.features};
        gram_of<Profile::rbf>(kernel, row, centres, tile + i * step, step,
                              lines ? lines + i : nullptr);
    }
}

void gram(const Kernel& kernel, const Points& rows, const Points& centres, double* tile, Index step,
          double* const* lines) {
    const auto run = [&](auto of_profile) { of_profile(kernel, rows, centres, tile, step, lines); };
    switch (kernel.profile) {
        case Profile::rbf: return run(rbf);
        case Profile::laplacian: return run(gram_of<Profile::laplacian>);
        case Profile::matern32: return run(gram_of<Profile::matern32>);
        case Profile::matern52: return run(gram_of<Profile::matern52>);
        case Profile::polynomial: return run(gram_of<Profile::polynomial>);
    }
}

}  // namespace
}  // namespace popm
