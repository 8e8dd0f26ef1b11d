// Adaptive Gauss-Hermite quadrature, for one scalar term. A group's nodes are mode + x / sqrt(H).
// The gradient is then Laplace's with two changes: slopes at the mode become means over the nodes,
// and the derivative through H is damped by as much as moving the nodes makes up for.
#include <cmath>

#include "passes.h"

namespace popm::mixed {

// Returns what quadrature adds to Laplace's loss, and leaves the means of u in `node_`.
double Marginal::integrate(const Team& team, const Rule& rule) {
    // The last three are sums over the nodes, weighted by their masses.
    struct Group {
        Index first, end;
        double deviation, log_at_mode;
        double mass, offset, stretch;
    };
    std::vector<Group> groups(pattern_.size);
    Index longest = 0;
    for (const auto& run : pattern_.runs) longest = std::max(longest, run.end_row - run.first_row);
    const double* a = factor_.rows();
    const double centre = rule.count % 2 ? rule.weights[rule.count / 2] : 0.0;

    const auto task = [&](Index number, double* scratch, double* loss) {
        const Pattern::Run& run = pattern_.runs[number];
        // By row of the run: terms at the node in hand, and the same kind of sums as the groups'.
        const Index base = run.first_row;
        double *log = scratch + kMassScratch, *s = log + longest, *u = s + longest;
        double *sum_s = u + longest, *sum_u = sum_s + longest, *sum_moment = sum_u + longest;
        for (Index j = run.first_column, i = base; j < run.end_column; ++j) {
            Group& group = groups[j];
            group = {i - base, 0, 1 / std::sqrt(factor_.pivot(j)), 0.0, centre, 0.0, 0.0};
            for (; i < run.end_row && pattern_.index[i] == j; ++i) {
                group.log_at_mode += rows_[i].log;
                sum_s[i - base] = centre * rows_[i].s;
                sum_u[i - base] = centre * rows_[i].u;
                sum_moment[i - base] = 0.0;
            }
            group.end = i - base;
        }
        for (Index k = 0; k < rule.count; ++k) {
            if (2 * k + 1 == rule.count) continue;  // the mode itself, which is counted above
            const double x = rule.nodes[k], log_weight = std::log(rule.weights[k]) + x * x / 2;
            for (Index j = run.first_column; j < run.end_column; ++j) {
                node_[j] = mode_[j] + x * groups[j].deviation;
            }
            each_mass(run, node_, 1, scratch, [&](Index first, Index count, const double* terms) {
                const double* weights = votes_.weights.data() + first;
                for (const auto& [term, to] : {std::pair{kLog, log}, {kS, s}, {kU, u}}) {
                    for (Index i = 0; i < count; ++i) {
                        to[first - base + i] = weights[i] * terms[term * kBlock + i];
                    }
                }
            });
            for (Index j = run.first_column; j < run.end_column; ++j) {
                Group& group = groups[j];
                const double offset = x * group.deviation;
                double rise = group.log_at_mode + offset * (mode_[j] + offset / 2);  // of f
                double slope = node_[j];
                for (Index i = group.first; i < group.end; ++i) {
                    rise -= log[i];
                    slope += a[base + i] * s[i];
                }
                const double mass = std::exp(log_weight - rise);
                group.mass += mass;
                group.offset += mass * offset;
                group.stretch += mass * offset * slope;
                for (Index i = group.first; i < group.end; ++i) {
                    sum_s[i] += mass * s[i];
                    sum_u[i] += mass * u[i];
                    sum_moment[i] += mass * offset * s[i];
                }
            }
        }
        for (Index j = run.first_column; j < run.end_column; ++j) {
            const Group& group = groups[j];
            const double inverse = 1.0 / group.mass;
            *loss -= std::log(group.mass);
            node_[j] = mode_[j] + group.offset * inverse;
            for (Index i = group.first; i < group.end; ++i) {
                Row& row = rows_[base + i];
                row.by_shift = -sum_s[i] * inverse;
                row.by_upper = -sum_u[i] * inverse;
                row.moment = sum_moment[i] * inverse;
                factor_.row_solutions()[base + i] *= 1.0 - group.stretch * inverse;
            }
        }
    };
    double loss = 0.0;
    sum_tasks(team, pattern_.job(10.0 * rule.count, kMassScratch + 6 * longest), 1, &loss, task);
    return loss;
}

}  // namespace popm::mixed
