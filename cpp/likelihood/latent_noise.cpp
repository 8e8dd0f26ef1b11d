#include "latent_noise.h"

#include <algorithm>
#include <cmath>

#include "noise_nodes.h"

namespace popm {
namespace {

constexpr double kNoisyClassTime = 600.0;  // nanoseconds, roughly
// Below this step, the target says far more of z than its prior does.
constexpr double kSharp = 0.25;

// Calls work(nodes, row, scratch) for each row.
template <class Work>
void by_row(const Team& team, const NoisyRows& given, int order, Index scratch, Work work) {
    const Index rows = given.cuts.rows;
    const Runs runs(rows, 32, std::max<Index>(rows >> 10, 16));
    const Job job{runs.count, kNoisyClassTime * given.targets.classes * rows, scratch};
    run_tasks(team, job, [&](Index run, double* own) {
        NoiseNodes nodes(given, order);
        for (Index row = runs.begin(run); row < runs.end(run); ++row) work(nodes, row, own);
    });
}

// The derivatives of an integral's logarithm are the mean of the integrand's, plus for the second
// the covariance of the first (Louis 1982). At a fixed z those two cancel where the peak is sharp.
// So `sharp` holds the mean of the moved cuts fixed instead, and a shift then meets the prior
// alone.
struct Derivatives {
    Index cuts;
    double sd;
    bool sharp;

    void gradient_at(const Node& node, double* out) const {
        double shift = 0.0;
        for (Index k = 0; k < cuts; ++k) shift += node.gradient(k);
        const double common = sharp ? (shift + node.z / sd) / cuts : 0.0;
        for (Index k = 0; k < cuts; ++k) out[k] = node.gradient(k) - common;
        out[cuts] = sharp ? (node.z * node.z - 1) / sd : -node.z * shift;
        out[cuts + 1] = node.by_precision();
    }

    // Adds to the lower triangle. `sums` has room for a number a cut.
    void add_hessian(const Node& node, double* sums, double* out) const {
        const double weight = node.weight;
        const Index size = cuts + 2;
        double *by_sd = out + cuts * size, *by_precision = by_sd + size;
        double total = 0.0, mixed = 0.0;
        for (Index k = 0; k < cuts; ++k) {
            sums[k] = node.diagonal(k) + node.beside(k) + (k ? node.beside(k - 1) : 0.0);
            total += sums[k];
            mixed += node.mixed(k);
            out[k * size + k] += weight * node.diagonal(k);
            if (k) out[k * size + k - 1] += weight * node.beside(k - 1);
            by_precision[k] += weight * node.mixed(k);
        }
        by_precision[cuts + 1] += weight * node.by_precision_twice();
        if (!sharp) {
            for (Index k = 0; k < cuts; ++k) by_sd[k] -= weight * node.z * sums[k];
            by_sd[cuts] += weight * node.z * node.z * total;
            by_precision[cuts] -= weight * node.z * mixed;
            return;
        }
        const double prior = 1 / (sd * sd), part = weight / cuts, common = (total - prior) / cuts;
        for (Index k = 0; k < cuts; ++k) {
            for (Index j = 0; j <= k; ++j) out[k * size + j] += part * (common - sums[k] - sums[j]);
            by_sd[k] += part * 2 * node.z * prior;
            by_precision[k] -= part * mixed;
        }
        by_sd[cuts] += weight * (1 - 3 * node.z * node.z) * prior;
    }

    void hessian(const std::vector<Node>& nodes, const double* mean, double* own,
                 double* matrix) const {
        const Index size = cuts + 2;
        std::fill_n(matrix, size * size, 0.0);
        for (const Node& node : nodes) {
            add_hessian(node, own, matrix);
            gradient_at(node, own);
            for (Index k = 0; k < size; ++k) {
                own[k] -= mean[k];
                for (Index l = 0; l <= k; ++l)
                    matrix[k * size + l] += node.weight * own[k] * own[l];
            }
        }
        for (Index k = 0; k < size; ++k) {
            for (Index l = 0; l < k; ++l) matrix[l * size + k] = matrix[k * size + l];
        }
    }
};

}  // namespace

void noise_likelihood(const Team& team, const NoisyRows& rows, double* value, double* gradient,
                      double* hessian) {
    const Index size = rows.cuts.cols + 2;
    by_row(team, rows, hessian ? 2 : 1, size, [&](NoiseNodes& rule, Index row, double* own) {
        value[row] = rule.place(row);
        const Derivatives of{rows.cuts.cols, rows.sd[row], rule.step() < kSharp};
        double* mean = gradient + row * size;
        std::fill_n(mean, size, 0.0);
        for (const Node& node : rule.nodes()) {
            of.gradient_at(node, own);
            for (Index k = 0; k < size; ++k) mean[k] += node.weight * own[k];
        }
        double* matrix = hessian ? hessian + row * size * size : nullptr;
        if (matrix) of.hessian(rule.nodes(), mean, own, matrix);
        if (rule.nodes().empty()) return;
        mean[size - 1] -= rule.whole().s;
        if (matrix) matrix[size * size - 1] -= rule.whole().ss;
    });
}

std::vector<NoisePosterior> noise_posterior(const Team& team, const NoisyRows& rows) {
    std::vector<NoisePosterior> all(rows.cuts.rows);
    by_row(team, rows, 0, 0, [&](NoiseNodes& rule, Index row, double*) {
        rule.place(row);
        all[row].step = rule.step();
        for (const Node& node : rule.nodes()) {
            all[row].z.push_back(node.z);
            all[row].weights.push_back(node.weight);
        }
    });
    return all;
}

}  // namespace popm
