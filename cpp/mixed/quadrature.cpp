// Adaptive Gauss-Hermite quadrature (Liu and Pierce 1994), for one grouping factor with one or two
// effects. A group's nodes are mode + R x, where R is upper triangular and R R' = inverse(H).
//
// The gradient is Laplace's with two changes. Slopes at the mode become means over the nodes. And
// as the nodes move with H, its inverse gives way to R (I - G) R', where the symmetric G has the
// upper triangle of the mean of R' (the slope of f) x'.
#include <array>
#include <cmath>

#include "marginal.h"

namespace popm::mixed {

template <Index width>
struct Group {
    using Point = std::array<double, width>;
    using Square = std::array<Point, width>;

    Index column, first, end;  // rows count from the run's first
    Square root;               // R
    double log_at_mode;
    // The mass of all nodes, and sums over them weighted by their masses.
    double mass;
    Point x;
    Square stretch;

    Point rooted(const double* v) const {
        Point out{};
        for (Index a = 0; a < width; ++a) {
            for (Index b = a; b < width; ++b) out[a] += root[a][b] * v[b];
        }
        return out;
    }

    // Twice the derivative of the group's loss in H.
    Square by_hessian(const Factor& factor) const {
        Square rest, out{};
        for (Index a = 0; a < width; ++a) {
            for (Index b = a; b < width; ++b) {
                double sum = 0.0;
                for (Index k = 0; k <= a; ++k) sum += root[k][a] * stretch[k][b];
                rest[a][b] = rest[b][a] = (a == b) - sum / mass;
            }
        }
        for (Index b = 0; b < width; ++b) {
            const Point part = rooted(rest[b].data());
            for (Index a = 0; a < width; ++a) {
                for (Index k = 0; k <= b; ++k) out[a][k] += part[a] * root[k][b];
            }
        }
        if constexpr (width == 2) {  // a floored pivot follows H only in part
            const double below = factor.entry(column, 1);
            const double lost = (1 - factor.floor_slope(column + 1)) * out[1][1];
            out[0][0] -= below * below * lost;
            out[0][1] = out[1][0] += below * lost;
            out[1][1] -= lost;
        }
        out[0][0] *= factor.floor_slope(column);
        return out;
    }
};

// Returns what quadrature adds to Laplace's loss, and leaves the means of u in `node_`.
template <Index width>
double Marginal::integrate(const Team& team, Family& family, const Rule& rule) {
    using Point = typename Group<width>::Point;
    std::vector<Group<width>> all_groups(pattern_.size / width);
    moments_.resize(pattern_.rows * width);
    Index longest = 0;
    for (const auto& run : pattern_.runs) longest = std::max(longest, run.end_row - run.first_row);
    const Index step = round_up(longest, 2 * kMaxLanes) + kMaxLanes;  // never a power of two
    double centre = 1.0;
    for (Index k = 0; k < rule.count; ++k) centre -= rule.weights[k];

    const auto task = [&](Index number, double* scratch, double* loss) {
        const Pattern::Run& run = pattern_.runs[number];
        const Index base = run.first_row, count = run.end_row - base;
        const double* a = factor_.rows() + base * width;
        const Lines at_mode = terms().from(base), by = gradient().from(base);
        // By row: R' a; the weighted sums of its slope times x; and the rest at the node in hand.
        const Lines reach{scratch, step}, moments{reach[width], step};
        double *shifts = moments[width], *masses = shifts + step;
        const Lines at{masses + step, step};
        Group<width>* const groups = &all_groups[run.first_column / width];
        Group<width>* const end = groups + (run.end_column - run.first_column) / width;

        Index row = 0;
        for (Group<width>* g = groups; g < end; ++g) {
            const Index j = run.first_column + (g - groups) * width;
            *g = {j, row, row, {}, 0.0, centre, {}, {}};
            for (Index k = 0; k < width; ++k)
                g->root[k][k] = 1 / std::sqrt(factor_.entry(j + k, 0));
            if constexpr (width == 2) g->root[0][1] = -factor_.entry(j, 1) * g->root[1][1];
            for (; row < count && pattern_.index[(base + row) * width] == j; g->end = ++row) {
                g->log_at_mode += at_mode[kValue][row];
                for (Index b = 0; b < width; ++b) {
                    reach[b][row] = moments[b][row] = 0.0;
                    for (Index k = 0; k <= b; ++k)
                        reach[b][row] += g->root[k][b] * a[row * width + k];
                }
            }
        }
        // Calls work(line of the gradient, the family's line that it sums).
        const auto each_slope = [&](auto work) {
            work(by[kByShift], kFirst);
            for (Index c = 0; c < partials_; ++c) work(by[kByPartials + c], partial_line(c, 0));
        };
        each_slope([&](double* sums, Index line) {
            for (Index i = 0; i < count; ++i) sums[i] = -centre * at_mode[line][i];
        });

        for (Index node = 0; node < rule.count; ++node) {
            Point x;
            double log_weight = std::log(rule.weights[node]);
            for (Index b = 0; b < width; ++b) {
                x[b] = rule.nodes[node * width + b];
                log_weight += x[b] * x[b] / 2;
            }
            for (Index i = 0; i < count; ++i) {
                double shift = shifts_[base + i];
                for (Index b = 0; b < width; ++b) shift -= x[b] * reach[b][i];
                shifts[i] = shift;
            }
            for (Index i = 0; i < count; i += family.batch()) {
                const Index some = std::min(family.batch(), count - i);
                family.along(base + i, some, shifts + i, 1, at.from(i));
            }
            for (Group<width>* g = groups; g < end; ++g) {
                Point slope = g->rooted(x.data());  // of f
                double rise = g->log_at_mode;
                for (Index b = 0; b < width; ++b) {
                    rise += slope[b] * (mode_[g->column + b] + slope[b] / 2);
                    slope[b] += mode_[g->column + b];
                }
                for (Index i = g->first; i < g->end; ++i) {
                    rise -= at[kValue][i];
                    for (Index b = 0; b < width; ++b) slope[b] += a[i * width + b] * at[kFirst][i];
                }
                const double mass = std::exp(log_weight - rise);
                g->mass += mass;
                for (Index b = 0; b < width; ++b) {
                    g->x[b] += mass * x[b];
                    for (Index k = 0; k < width; ++k) g->stretch[k][b] += mass * slope[k] * x[b];
                }
                // The masses go to the rows first, so that the sums are loops that vectorise.
                std::fill(masses + g->first, masses + g->end, mass);
            }
            each_slope([&](double* sums, Index line) {
                for (Index i = 0; i < count; ++i) sums[i] -= masses[i] * at[line][i];
            });
            for (Index b = 0; b < width; ++b) {
                for (Index i = 0; i < count; ++i) moments[b][i] += x[b] * masses[i] * at[kFirst][i];
            }
        }

        for (const Group<width>* g = groups; g < end; ++g) {
            const double inverse = 1.0 / g->mass;
            *loss -= std::log(g->mass);
            const Point offset = g->rooted(g->x.data());
            for (Index b = 0; b < width; ++b) {
                node_[g->column + b] = mode_[g->column + b] + offset[b] * inverse;
            }
            const auto by_hessian = g->by_hessian(factor_);
            for (Index i = g->first; i < g->end; ++i) {
                each_slope([&](double* sums, Index) { sums[i] *= inverse; });
                Point moment;
                for (Index b = 0; b < width; ++b) moment[b] = moments[b][i] * inverse;
                moment = g->rooted(moment.data());
                for (Index b = 0; b < width; ++b) {
                    double solution = 0.0;
                    for (Index k = 0; k < width; ++k)
                        solution += by_hessian[b][k] * a[i * width + k];
                    factor_.row_solutions()[(base + i) * width + b] = solution;
                    moments_[(base + i) * width + b] = moment[b];
                }
            }
        }
    };
    double loss = 0.0;
    const Index scratch = (2 * width + 2 + partial_line(partials_, 0)) * step;
    sum_tasks(team, pattern_.job(10.0 * rule.count, scratch), 1, &loss, task);
    return loss;
}

template double Marginal::integrate<1>(const Team&, Family&, const Rule&);
template double Marginal::integrate<2>(const Team&, Family&, const Rule&);

}  // namespace popm::mixed
