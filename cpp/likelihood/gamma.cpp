#include "gamma.h"

#include <cmath>

namespace popm {
namespace {

constexpr double kHalfLog2Pi = 0.9189385332046727;
// From here on, six terms of Stirling's series leave an error under 1e-15.
constexpr int kAsymptotic = 10;

// r(a) = log Gamma(a) - (a - 1/2) log a + a - log(2 pi) / 2, then a r'(a) and a^2 r''(a).
struct Remainder {
    double value, first, second;
};

Remainder by_series(double a) {
    constexpr double kSeries[] = {1.0 / 12,    -1.0 / 360, 1.0 / 1260,
                                  -1.0 / 1680, 1.0 / 1188, -691.0 / 360360};
    Remainder sum{};
    double power = 1.0 / a, order = 1.0;
    const double square = power * power;
    for (const double coefficient : kSeries) {
        const double term = coefficient * power;
        sum.value += term;
        sum.first -= order * term;
        sum.second += order * (order + 1) * term;
        power *= square;
        order += 2;
    }
    return sum;
}

Remainder stirling(Positive given) {
    const double a = given.value, b = a + kAsymptotic;
    if (a >= kAsymptotic) return by_series(a);
    double product = 1.0, inverses = 0.0, squares = 0.0;
    for (int j = 1; j < kAsymptotic; ++j) {
        const double inverse = 1.0 / (a + j);
        product *= a + j;
        inverses += inverse;
        squares += inverse * inverse;
    }
    const Remainder far = by_series(b);
    const double log_b = std::log(b);
    return {far.value + (b - 0.5) * log_b - kAsymptotic - std::log(product) - (a + 0.5) * given.log,
            a * ((far.first - 0.5) / b + log_b - given.log - inverses) - 0.5,
            a * a * ((far.second + b + 0.5) / (b * b) + squares) - a + 0.5};
}

}  // namespace

Jet count_term(Positive given, double y) {
    const double a = given.value, b = a + y, part = a / b, rest = y / b;
    // log(b / a) and log(b / y), each from whichever ratio is at most 1.
    const double log_ratio = std::log(y) - given.log;
    const double over_a = y < a ? std::log1p(y / a) : std::log1p(a / y) + log_ratio;
    const double over_y = y < a ? over_a - log_ratio : std::log1p(a / y);
    const Remainder low = stirling(given), high = stirling({b, given.log + over_a});
    const double shared = a * over_a + part * high.first - low.first;
    const double first = shared + rest / 2;
    const double second = shared - (a + part / 2) * rest + part * part * high.second - low.second;
    const double value = (a - 0.5) * over_a + y * over_y + high.value - low.value;
    return {value, first, first, second, second, second};
}

Jet share_term(Positive given, Positive s, double y) {
    const double a = given.value, log_y = std::log(y), miss = log_y - (given.log - s.log);
    const double misfit = miss < 1.0 ? a * (miss - std::expm1(miss)) : a * (miss + 1) - s.value * y;
    const Remainder r = stirling(given);
    const double first = 0.5 - r.first, second = -r.first - r.second;
    return {misfit + given.log / 2 - r.value - log_y - kHalfLog2Pi,
            a * miss + first,
            misfit + first,
            a * (miss - 1) + second,
            a * miss + second,
            misfit + second};
}

Jet zero_term(Positive given, Positive s, double limit) {
    const double a = given.value, z = s.value * limit;
    if (z > a + 9 * std::sqrt(a) + 40) return {};  // the chance is within 1e-17 of 1
    // The chance is z^a exp(-z) / a! times the sum over m of z^m / ((a + 1) ... (a + m)). By log a,
    // term m's logarithm has slope -fall and curvature -bend; by log z it has slope m.
    double term = 1.0, fall = 0.0, bend = 0.0, total = 1.0;
    double by_a = 0.0, by_z = 0.0, by_aa = 0.0, by_az = 0.0, by_zz = 0.0;
    for (double m = 1; term > 1e-18 * total; ++m) {
        const double inverse = 1.0 / (a + m);
        term *= z * inverse;
        fall += a * inverse;
        bend += a * m * inverse * inverse;
        total += term;
        by_a -= term * fall;
        by_z += term * m;
        by_aa += term * (fall * fall - bend);
        by_az -= term * fall * m;
        by_zz += term * m * m;
    }
    by_a /= total;
    by_z /= total;
    const Remainder r = stirling(given);
    const double lead = a * (s.log + std::log(limit) - given.log);
    const double p = lead - 0.5 - r.first + by_a;
    const double pp = lead - a - r.first - r.second + by_aa / total - by_a * by_a;
    const double pz = a + by_az / total - by_a * by_z, zz = by_zz / total - by_z * by_z - z;
    return {lead + a - z - given.log / 2 - kHalfLog2Pi - r.value + std::log(total),
            p,
            p + a - z + by_z,
            pp,
            pp + pz,
            pp + 2 * pz + zz};
}

}  // namespace popm
