// The sequential and the adjacent likelihood of one vector of rows, for kernels/linear.h.
#pragma once

#include "../likelihood/linear.h"
#include "log_mass.h"

namespace popm {
namespace {

// Each has a line for every cut, kLine apart. Derivatives are by the steps, as linear.h has them.
struct StepLines {
    static constexpr Index kLine = LinearPass::kLine;

    Index count;
    const double* cuts;
    double* by_step;
    double *own, *pair;  // the information of a step with itself, and with the first step
    // Adjacent steps j < k have the information pair[k] - before[j] * after[k].
    double *before, *after;
};

// A row meets each cut that it reaches, and stops there with the chance F(cut). `mass(c)` is each
// row's weight in class c. With labels no row both stops and goes on, so one tail serves.
template <class Link, class Mass>
POPM_INLINE Vec sequential_rows(const StepLines& at, Index i, bool are_labels, Mass mass) {
    const Vec zero = splat(0.0);
    Vec value = zero, slope = zero, bend = zero, beyond = mass(at.count);
    for (Index k = at.count - 1, line = k * at.kLine + i; k >= 0; --k, line -= at.kLine) {
        const Vec cut = load(at.cuts + line), here = mass(k);
        for (int side = 0; side < (are_labels ? 1 : 2); ++side) {
            const Mask goes_on = (are_labels ? beyond : splat(side)) != 0.0;
            const Vec weight = goes_on ? beyond : here;
            const Series tail = series<Link>(goes_on ? -cut : cut, goes_on);
            value += weight * tail.d[0];
            slope += (goes_on ? -weight : weight) * tail.d[1];
            bend -= weight * tail.d[2];
        }
        beyond += here;
        store(at.by_step + line, slope), store(at.own + line, bend), store(at.pair + line, bend);
    }
    return value;
}

// A cut is the log ratio of two neighbouring shares. That is an exponential family, so between
// cuts j <= k the information is the total, times the share up to j, times the share above k.
template <class Mass>
POPM_INLINE Vec adjacent_rows(const StepLines& at, Index i, Mass mass) {
    const Index end = at.count * at.kLine + i;
    const Vec zero = splat(0.0);
    Vec log = zero, top = zero;  // of a share over the last class's
    for (Index line = end - at.kLine; line >= 0; line -= at.kLine) {
        store(at.own + line, log += load(at.cuts + line));
        top = larger(top, log);
    }
    Vec sum = zero, weight = zero, value = zero;
    for (Index k = 0, line = i; line < end; ++k, line += at.kLine) {
        const Vec own = load(at.own + line) - top, term = exp_one(own), here = mass(k);
        value += here * own;
        store(at.own + line, term);
        store(at.pair + line, sum += term);
        store(at.by_step + line, weight += here);
    }
    Vec above = exp_one(-top), beyond = mass(at.count);
    const Vec inverse = 1.0 / (sum += above), total = weight + beyond;
    value -= beyond * top + total * log_of(larger(splat(1.0), sum));
    Vec before = zero;
    for (Index line = i; line < end; line += at.kLine) {
        store(at.before + line, before);
        before += load(at.pair + line) * inverse;
    }
    Vec slope = zero, own = zero, after = zero;
    for (Index k = at.count - 1, line = end - at.kLine; k >= 0; --k, line -= at.kLine) {
        const Vec lower = load(at.pair + line) * inverse, upper = above * inverse;
        above += load(at.own + line);
        store(at.by_step + line, slope += load(at.by_step + line) * upper - beyond * lower);
        beyond += mass(k);
        store(at.own + line, own += lower * (total * upper + 2.0 * after));
        store(at.after + line, after += total * upper);
        store(at.pair + line, own + load(at.before + line) * after);
    }
    return value;
}

}  // namespace
}  // namespace popm
