// Adaptive Gauss-Hermite quadrature, for one scalar term. A group's nodes are mode + x / sqrt(H).
// The gradient is then Laplace's with two changes: slopes at the mode become means over the nodes,
// and the derivative through H is damped by as much as moving the nodes makes up for.
#include <cmath>

#include "../runtime/dispatch.h"
#include "marginal.h"

namespace popm::mixed {

// Returns what quadrature adds to Laplace's loss, and leaves the means of u in `node_`.
double Marginal::integrate(const Team& team, const Rule& rule) {
    // The last three are sums over the nodes, weighted by their masses.
    struct Group {
        Index first, end;
        double deviation, log_at_mode, last;  // `last` is the mass at the node in hand
        double mass, offset, stretch;
    };
    std::vector<Group> groups(pattern_.size);
    Index longest = 0;
    for (const auto& run : pattern_.runs) longest = std::max(longest, run.end_row - run.first_row);
    const Index step = round_up(longest, 2 * kMaxLanes) + kMaxLanes;  // never a power of two
    const double* a = factor_.rows();
    const double centre = rule.count % 2 ? rule.weights[rule.count / 2] : 0.0;

    const auto task = [&](Index number, double* scratch, double* loss) {
        const Pattern::Run& run = pattern_.runs[number];
        // By row of the run: cuts and terms at the node in hand, and sums like the groups'.
        const Index base = run.first_row;
        const Index count = run.end_row - base;
        double *lower = scratch, *upper = lower + step, *terms = upper + step;
        const double *log = terms + kLog * step, *s = terms + kS * step, *u = terms + kU * step;
        double *sum_s = terms + kTerms[1] * step, *sum_u = sum_s + step, *sum_moment = sum_u + step;
        double *lower_at_mode = sum_moment + step, *upper_at_mode = lower_at_mode + step;
        double* reach = upper_at_mode + step;  // how far one deviation shifts the cuts
        const double* weights = votes_.weights.data() + base;
        for (Index j = run.first_column, i = base; j < run.end_column; ++j) {
            Group& group = groups[j];
            group = {i - base, 0, 1 / std::sqrt(factor_.pivot(j)), 0.0, 0.0, centre, 0.0, 0.0};
            for (; i < run.end_row && pattern_.index[i] == j; ++i) {
                group.log_at_mode += rows_[i].log;
                lower_at_mode[i - base] = rows_[i].lower - a[i] * mode_[j];
                upper_at_mode[i - base] = rows_[i].upper - a[i] * mode_[j];
                reach[i - base] = a[i] * group.deviation;
            }
            group.end = i - base;
        }
        std::fill(sum_s, lower_at_mode, 0.0);
        for (Index k = 0; k < rule.count; ++k) {
            if (2 * k + 1 == rule.count) continue;  // the mode itself, which is counted above
            const double x = rule.nodes[k], log_weight = std::log(rule.weights[k]) + x * x / 2;
            for (Index i = 0; i < count; ++i) lower[i] = lower_at_mode[i] - x * reach[i];
            for (Index i = 0; i < count; ++i) upper[i] = upper_at_mode[i] - x * reach[i];
            active_table().log_mass(link_, {lower, upper, nullptr, count}, 1, terms, step);
            for (Index j = run.first_column; j < run.end_column; ++j) {
                Group& group = groups[j];
                const double offset = x * group.deviation;
                double rise = group.log_at_mode + offset * (mode_[j] + offset / 2);  // of f
                double slope = mode_[j] + offset;
                for (Index i = group.first; i < group.end; ++i) {
                    rise -= weights[i] * log[i];
                    slope += weights[i] * a[base + i] * s[i];
                }
                const double mass = std::exp(log_weight - rise);
                group.mass += mass;
                group.offset += mass * offset;
                group.stretch += mass * offset * slope;
                group.last = mass;
            }
            // The masses go to the rows first, so that the sums are one loop that vectorises.
            double* masses = lower;
            for (Index i = 0; i < count; ++i) masses[i] = groups[pattern_.index[base + i]].last;
            for (Index i = 0; i < count; ++i) sum_u[i] += masses[i] * u[i];
            for (Index i = 0; i < count; ++i) {
                sum_s[i] += masses[i] * s[i];
                sum_moment[i] += masses[i] * s[i] * x;
            }
        }
        for (Index j = run.first_column; j < run.end_column; ++j) {
            const Group& group = groups[j];
            const double inverse = 1.0 / group.mass;
            *loss -= std::log(group.mass);
            node_[j] = mode_[j] + group.offset * inverse;
            for (Index i = group.first; i < group.end; ++i) {
                Row& row = rows_[base + i];
                row.by_shift = -(centre * row.s + weights[i] * sum_s[i]) * inverse;
                row.by_upper = -(centre * row.u + weights[i] * sum_u[i]) * inverse;
                row.moment = weights[i] * sum_moment[i] * group.deviation * inverse;
                factor_.row_solutions()[base + i] *= 1.0 - group.stretch * inverse;
            }
        }
    };
    double loss = 0.0;
    sum_tasks(team, pattern_.job(10.0 * rule.count, (8 + kTerms[1]) * step), 1, &loss, task);
    return loss;
}

}  // namespace popm::mixed
