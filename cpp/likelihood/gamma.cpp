#include "gamma.h"

#include <algorithm>
#include <cmath>

#if defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wunused-function"  // simd/math.h has more than is needed here
#endif
#define POPM_LANES 1
#include "../kernels/gamma.h"

namespace popm {
namespace {

double shortfall(Positive a) { return std::min(a.log - kLogLeastShare, 0.0); }

}  // namespace

Jet count_term(Positive a, double y) {
    const Taylor term = count_taylor(std::max(a.value, kLeastShare), y);
    const double bend = term.first + term.second;
    return {term.value + shortfall(a), term.first, term.first, bend, bend, bend};
}

Jet share_term(Positive given, Positive s, double y) {
    const double a = std::max(given.value, kLeastShare), log_y = std::log(y);
    double excess;
    const Taylor term = share_taylor(a, s.value * y, s.log + log_y, excess);
    const double bend = term.first + term.second;
    return {term.value + shortfall(given) - log_y - kHalfLog2Pi,
            term.first,
            term.first + excess,
            bend,
            bend + a,
            bend + a + excess};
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
    const double aa = by_aa / total - by_a * by_a, az = by_az / total - by_a * by_z;
    const double zz = by_zz / total - by_z * by_z;
    const Jet lead = share_term(given, s, limit);  // the factor before the sum, times a / limit
    return {lead.value + std::log(limit) - given.log + std::log(total),
            lead.p - 1 + by_a,
            lead.s - 1 + by_a + by_z,
            lead.pp + aa,
            lead.ps + aa + az,
            lead.ss + aa + 2 * az + zz};
}

}  // namespace popm
