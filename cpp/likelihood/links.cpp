#include "links.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "../runtime/dispatch.h"

namespace popm {
namespace {

constexpr Index kBlock = 256;                       // rows whose terms stay in the nearest cache
constexpr double kTailTime = 2.0, kMassTime = 8.0;  // nanoseconds, roughly

// Calls work(first, count, scratch) on blocks of rows.
template <class Work>
void by_block(const Team& team, Index rows, double nanoseconds_a_row, Index scratch, Work work) {
    const Runs runs(rows, kBlock, std::max<Index>(rows >> 18, 16));
    run_tasks(team, {runs.count, nanoseconds_a_row * rows, scratch}, [&](Index run, double* own) {
        for (Index first = runs.begin(run); first < runs.end(run); first += kBlock) {
            work(first, std::min(kBlock, runs.end(run) - first), own);
        }
    });
}

}  // namespace

std::vector<std::string> link_names() {
    std::vector<std::string> names;
    while (const char* name = active_table().link_name(static_cast<Link>(names.size()))) {
        names.push_back(name);
    }
    return names;
}

Link link_named(const std::string& name) {
    for (int at = 0; const char* own = active_table().link_name(static_cast<Link>(at)); ++at) {
        if (name == own) return static_cast<Link>(at);
    }
    throw std::invalid_argument("unknown name '" + name + "'");
}

void tails(const Team& team, Link link, const double* z, Index count, double* out) {
    const KernelTable& table = active_table();
    by_block(team, count, kTailTime, 0, [&](Index first, Index some, double*) {
        table.tails(link, z + first, some, out + first, count);
    });
}

void log_mass(const Team& team, Link link, const Intervals& all, int order, double* out) {
    const KernelTable& table = active_table();
    by_block(team, all.count, kMassTime, 0, [&](Index first, Index some, double*) {
        const double* width = all.width ? all.width + first : nullptr;
        table.log_mass(link, {all.lower + first, all.upper + first, width, some}, order,
                       out + first, all.count);
    });
}

void row_likelihood(const Team& team, Link link, const Matrix& cuts, const Targets& targets,
                    double* out) {
    const KernelTable& table = active_table();
    const Index rows = cuts.rows, count = cuts.cols, rounds = targets.labels ? 1 : count + 1;
    double *gradient = out + rows, *diagonal = gradient + count * rows;
    double* beside = diagonal + count * rows;
    const auto cut = [&](Index row, Index k) {
        return static_cast<const double*>(cuts.data)[row * cuts.row_step + k * cuts.col_step];
    };
    const auto of_block = [&](Index first, Index some, double* scratch) {
        double *lower = scratch, *upper = lower + kBlock, *terms = upper + kBlock;
        for (Index line = 0; line < 3 * count; ++line)
            std::fill_n(out + line * rows + first, some, 0.0);
        for (Index round = 0; round < rounds; ++round) {
            for (Index i = 0, row = first; i < some; ++i, ++row) {
                const Index c = targets.labels ? targets.labels[row] : round;
                lower[i] = c > 0 ? cut(row, c - 1) : -HUGE_VAL;
                upper[i] = c < count ? cut(row, c) : HUGE_VAL;
            }
            table.log_mass(link, {lower, upper, nullptr, some}, 2, terms, kBlock);
            for (Index i = 0, row = first; i < some; ++i, ++row) {
                const Index c = targets.labels ? targets.labels[row] : round;
                double mass = targets.weights ? targets.weights[row] : 1.0;
                if (targets.shares)
                    mass *= targets.shares[row * targets.row_step + c * targets.col_step];
                if (mass == 0.0) continue;
                const auto term = [&](Term which) { return mass * terms[which * kBlock + i]; };
                const Index above = c * rows + row, below = above - rows;
                out[row] += term(kLog);
                if (c < count) {
                    gradient[above] += term(kU);
                    diagonal[above] += term(kUU);
                }
                if (c > 0) {
                    gradient[below] += term(kS) - term(kU);
                    diagonal[below] += term(kSS) - 2 * term(kSU) + term(kUU);
                    if (c < count) beside[below] = term(kSU) - term(kUU);
                }
            }
        }
        for (Index row = first; row < first + some; ++row) {
            if (out[row] != -HUGE_VAL) continue;
            for (Index line = 1; line < 3 * count; ++line) out[line * rows + row] = 0.0;
        }
    };
    by_block(team, rows, 2 * kMassTime * rounds, (2 + kTerms[2]) * kBlock, of_block);
}

}  // namespace popm
