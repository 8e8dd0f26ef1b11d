// Terms of the Dirichlet likelihoods, each with two derivatives. They are written on Stirling's
// remainder, since differences of log gamma lose all their digits as the precision grows.
#pragma once

namespace popm {

constexpr double kHalfLog2Pi = 0.9189385332046727;

// A positive number and its logarithm, which holds where the number has underflowed.
struct Positive {
    double value, log;
};

// A function of a = s p, and its derivatives by log p (p) and by log s (s).
struct Jet {
    double value, p, s, pp, ps, ss;
};

// log Gamma(a + y) - log Gamma(a) - (y log y - y), for y > 0.
Jet count_term(Positive a, double y);

// (a - 1) log y - log Gamma(a) + a log s - s y, for y > 0. Over a row's classes, the last two add
// up to s log s - s, so the Dirichlet's own term is minus this one at p = y = 1.
Jet share_term(Positive a, Positive s, double y);

// What stands for `share_term` when a share is only known to be under `limit`: the log of the
// chance that a Gamma(a) variate is under s * limit.
Jet zero_term(Positive a, Positive s, double limit);

}  // namespace popm
