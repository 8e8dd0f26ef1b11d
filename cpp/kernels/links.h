// The links. Each is defined here once, as a distribution F with density f, and listed in `Links`.
#pragma once

#include "../simd/math.h"

namespace popm {
namespace {

// Cuts are held within this, so that their squares and cubes stay finite.
constexpr double kFarthest = 1e100;

// Each to full relative accuracy, until it underflows.
struct Tails {
    Vec below, above, density;  // F, 1 - F and f
    Vec score;                  // (log f)'
};

// The lower tail on the log scale, which never underflows. With the hazard h = f / F:
struct LogTail {
    Vec log, hazard;  // log F, and h
    Vec slope, bend;  // (log h)' and (log h)'', in forms that do not cancel far out
    Vec twist;        // (log f)'''
};

// A link has a `name`, `tails(z)` and `log_tail(z, mirrored)`. In the lanes that are `mirrored`,
// the log tail is that of 1 - F(-z), which a symmetric link need not tell apart.

struct Logit {
    static constexpr const char* name = "logit";

    POPM_INLINE static Tails tails(Vec z) {
        const Vec e = exp_one(-absolute(z)), large = 1.0 / (1.0 + e), small = e * large;
        const Vec below = z < 0.0 ? small : large, above = z < 0.0 ? large : small;
        return {below, above, small * large, above - below};
    }
    POPM_INLINE static LogTail log_tail(Vec z, Mask) {
        const Vec e = exp_one(-absolute(z));
        const OnePlus parts = one_plus(e);
        const Vec large = parts.inverse, small = e * large, density = small * large;
        const Vec below = z < 0.0 ? small : large, above = z < 0.0 ? large : small;
        return {smaller(splat(0.0), z) - parts.log, above, -below, -density,
                2.0 * density * (below - above)};
    }
};

struct Probit {
    static constexpr const char* name = "probit";
    static constexpr double kPeak = 0.3989422804014327;  // f(0)

    // F(-x) exp(x^2 / 2) for x >= 0. A Chebyshev fit in (x - 6) / (x + 6), within 2e-17.
    POPM_INLINE static Vec scaled_tail(Vec x) {
        constexpr double kFit[] = {
            -3.5173672005807794e-10, -3.598055928284078e-10,  4.73212836422108e-09,
            2.823687632755685e-09,   -4.12024911586682e-08,   6.857032127724948e-09,
            3.0725847286869484e-07,  -4.2953206751525913e-07, -1.7972050955476617e-06,
            6.796718120536676e-06,   1.0744071201663291e-06,  -6.475226018183409e-05,
            0.00018136076845269597,  3.28701108552927e-05,    -0.0021316052740906525,
            0.010029820622450487,    -0.030985315500705154,   0.07517191567093073,
            -0.15268023206489273,    0.2679742458415463,      -0.4139035857755802,
            0.568968891814786,       -0.7010090295908656,     0.7773517718933621};
        const Vec inverse = 1.0 / (x + 6.0);
        return polynomial(kFit, (x - 6.0) * inverse) * inverse;
    }
    POPM_INLINE static Tails tails(Vec z) {
        const Vec x = smaller(splat(kFarthest), absolute(z)), bell = exp_one(-0.5 * x * x);
        const Vec small = scaled_tail(x) * bell;
        return {z < 0.0 ? small : 1.0 - small, z < 0.0 ? 1.0 - small : small, kPeak * bell,
                z < 0.0 ? x : -x};
    }
    POPM_INLINE static LogTail log_tail(Vec z, Mask) {
        const Vec x = absolute(z), exponent = -0.5 * x * x, scaled = scaled_tail(x);
        const Vec bell = z < 0.0 ? splat(1.0) : exp_one(exponent);  // on the left it cancels
        const Vec tail = z < 0.0 ? scaled : 1.0 - scaled * bell, hazard = kPeak * bell / tail;
        const Vec log = z < 0.0 ? exponent : splat(0.0);
        Vec slope = -z - hazard, bend = -1.0 - hazard * slope;
        // Far left both cancel. Laplace's continued fraction has converged there by 20 terms.
        if (const Mask far = z < -8.0; any(far)) {
            const Vec depth = larger(x, splat(8.0));
            Vec second = splat(0.0);
            for (int k = 20; k > 1; --k) second = static_cast<double>(k) / (depth + second);
            const Vec first = 1.0 / (depth + second);
            slope = far ? -first : slope;
            bend = far ? first * (first - second) : bend;
        }
        return {log + log_of(tail, z < 0.0 ? tail - 1.0 : -scaled * bell), hazard, slope, bend,
                splat(0.0)};
    }
};

// F(z) = 1 - exp(-exp(z)). Its lower tail falls slowly, and its upper one fast.
struct Cloglog {
    static constexpr const char* name = "cloglog";
    static constexpr double kCertain = 7.0;  // from here 1 - F underflows

    POPM_INLINE static Tails tails(Vec z) {
        const Vec e = exp_one(smaller(splat(kCertain), z));
        const Decay tail = decay(e);
        return {tail.gone, tail.left, e * tail.left, 1.0 - e};
    }
    POPM_INLINE static LogTail log_tail(Vec z, Mask mirrored) {
        // Below kStraight, log F = z. Below kBend the fast tail's log follows its tangent, so that
        // a wild trial step has a finite loss, and the cube of its slope is finite too.
        constexpr double kStraight = -700.0, kBend = -200.0;
        const Vec within = mirrored ? larger(splat(kBend), z) : clamped(z, kStraight, kCertain);
        const Vec e = exp_one(mirrored ? -within : within),
                  beyond = smaller(splat(0.0), z - within);
        const Decay tail = decay(mirrored ? splat(1.0) : e);
        const Vec hazard = e * tail.left / tail.gone, square = e * e;
        // 1 - e - hazard cancels for small e, where Bernoulli's series is within 1e-14.
        const Vec series =
            -0.5 * e - square * (1.0 / 12 - square * (1.0 / 720 - square * (1.0 / 30240)));
        const Vec slope = e < 1.0 / 16 ? series : 1.0 - e - hazard;
        return {mirrored ? e * (beyond - 1.0) : log_of(tail.gone, -tail.left) + beyond,
                mirrored ? e : hazard, mirrored ? splat(-1.0) : slope,
                mirrored ? splat(0.0) : -e - hazard * slope, mirrored ? e : -e};
    }
};

// F(z) = exp(-exp(-z)): the mirror image of the cloglog.
struct Loglog {
    static constexpr const char* name = "loglog";

    POPM_INLINE static Tails tails(Vec z) {
        const Tails image = Cloglog::tails(-z);
        return {image.above, image.below, image.density, -image.score};
    }
    POPM_INLINE static LogTail log_tail(Vec z, Mask mirrored) {
        return Cloglog::log_tail(z, mirrored == 0);
    }
};

struct Cauchit {
    static constexpr const char* name = "cauchit";
    static constexpr double kPeak = 0.3183098861837907;  // 1 / pi

    POPM_INLINE static Tails tails(Vec cut) {
        // atan(y) / (pi y) in y^2, for |y| up to tan(pi / 8). A Chebyshev fit, within 1e-18.
        constexpr double kFit[] = {
            -0.005667156235060788, 0.012084285694305641, -0.016027061272756212,
            0.018611154904484895,  -0.02120882934464231, 0.024484540304014393,
            -0.028937223261853978, 0.03536776396507295,  -0.04547284086280619,
            0.06366197723656981,   -0.10610329539459622, kPeak};
        const Vec z = clamped(cut, -kFarthest, kFarthest), x = absolute(z), one = splat(1.0);
        // The angle of x, measured from the nearest of 0, pi / 4 and pi / 2.
        const Mask inner = x<0.41421356237309503, outer = x> 2.414213562373095;
        const Vec y = (inner ? -x : outer ? one : 1.0 - x) / (inner ? one : outer ? x : 1.0 + x);
        const Vec base = inner ? splat(0.5) : outer ? splat(0.0) : splat(0.25);
        const Vec small = base + y * polynomial(kFit, y * y), inverse = 1.0 / (1.0 + z * z);
        return {z < 0.0 ? small : 1.0 - small, z < 0.0 ? 1.0 - small : small, kPeak * inverse,
                -2.0 * z * inverse};
    }
    POPM_INLINE static LogTail log_tail(Vec z, Mask) {
        const Tails at = tails(z);
        const Vec hazard = at.density / at.below, slope = at.score - hazard;
        const Vec inverse = at.density * (1.0 / kPeak), square = at.score * at.score;
        return {log_of(at.below, -at.above), hazard, slope, square - 2.0 * inverse - hazard * slope,
                at.score * (2.0 * square - 6.0 * inverse)};
    }
};

template <class... Each>
struct LinkList {
    // Calls work(the link's struct).
    template <class Work>
    static void with(Link link, Work work) {
        int position = 0;
        ((position++ == static_cast<int>(link) ? work(Each{}) : void()), ...);
    }
};

using Links = LinkList<Logit, Probit, Cloglog, Loglog, Cauchit>;

const char* link_name(Link link) {
    const char* name = nullptr;
    Links::with(link, [&](auto own) { name = own.name; });
    return name;
}

void tails(Link link, const double* z, Index count, double* out, Index step) {
    Links::with(link, [&](auto own) {
        for (Index i = 0; i < count; i += kLanes) {
            const Index some = least(kLanes, count - i);
            const Vec cut = load_some(z + i, some), zero = splat(0.0);
            const Tails at = own.tails(cut);
            const Vec rows[] = {cut == -HUGE_VAL ? zero : at.below,
                                cut == HUGE_VAL ? zero : at.above,
                                absolute(cut) == HUGE_VAL ? zero : at.density,
                                absolute(cut) == HUGE_VAL ? zero : at.density * at.score};
            POPM_UNROLL
            for (Index row = 0; row < 4; ++row) store_some(out + row * step + i, rows[row], some);
        }
    });
}

}  // namespace
}  // namespace popm
