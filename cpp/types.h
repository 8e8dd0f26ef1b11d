// Plain data shared by the drivers and the per-instruction-set kernels.
// No functions here: the linker could hand an AVX copy of one to a baseline caller.
#pragma once

#include <cstddef>
#include <cstdint>

namespace popm {

using Index = std::ptrdiff_t;
static_assert(sizeof(Index) == 8, "popm needs a 64-bit processor");

// Doubles in the widest vector of any instruction set.
constexpr Index kMaxLanes = 8;
// From this many features, |x|^2 + |z|^2 - 2 x.z is quicker than direct differences.
constexpr Index kExpandFrom = 16;
// While gamma |x|^2 is at most this for both points, an RBF value from x.z keeps 13 digits.
constexpr double kNearOrigin = 11.0;
// The most rows in a Gram tile.
constexpr Index kMostKernelRows = 48;

// A read-only float64 or float32 matrix. Steps count elements.
struct Matrix {
    const void* data;
    Index rows, cols, row_step, col_step;
    bool single;
    bool continues = false;  // more rows follow in memory, and will be wanted next
};

enum class Profile { rbf, laplacian, matern32, matern52, polynomial };

struct Kernel {
    Profile profile;
    double gamma, coef0;
    int degree;
};

// Points for a Gram tile, with their squared norms. Rows are stored one after another;
// centres in panels of `KernelTable::panel` points, feature by feature.
struct Points {
    const double* values;
    const double* norms;
    Index count, features;
};

// A position in the list of kernels/links.h; see link_named. The logit has fast cases of its own.
enum class Link : int { logit };

// Each row's class, by its cuts. The end classes have an infinite one. `width` keeps the digits of
// a narrow class; null means upper - lower.
struct Intervals {
    const double *lower, *upper, *width;
    Index count;
};

// log(F(upper) - F(lower)) and its derivatives, by a shift of both cuts (S) and by the upper cut
// alone (U). Those by the lower cut would cancel against the upper's in a narrow class.
enum Term { kLog, kS, kU, kSS, kSU, kUU, kSSS, kSSU, kSUU, kUUU };
constexpr Index kTerms[] = {1, 3, 6, 10};  // how many there are, up to each order

// One row of counts, or of shares if `log_observed` is not null, which is Dirichlet around the
// mean shares at `cuts` less sd times the noise. A share of 0 stands for any under `zero_below`.
struct NoisyRow {
    Link link;
    Index classes;
    const double *cuts, *observed, *log_observed;
    double sd, precision, log_precision, zero_below;
};

enum class LossKind { cumulative, threshold_log, threshold_absolute, softmax };

// Either one label a row or a row of shares. Null weights mean 1.
struct Targets {
    const std::int32_t* labels;
    const double* shares;
    const double* weights;
    Index rows, classes, row_step, col_step;
};

// Thresholds between ordered classes. Class c spans edges[c] to edges[c + 1]; the outer two
// edges stand for infinity. widths[c] is kept apart so that a narrow class keeps its digits.
struct Edges {
    const double* edges;
    const double* widths;
    const double* exp_neg_edges;
    Index classes;
};

struct Loss {
    LossKind kind;
    Link link;
    Targets targets;
    Edges edges;            // cumulative loss
    const double* offsets;  // the other losses: one per latent score
    double smoothing;       // threshold_absolute
};

// Running sums of a loss. Each entry is kMaxLanes partial sums, added up once per task.
struct LossSums {
    double* value;
    double* misfit;     // grows if shares are negative, not numbers, or do not sum to 1
    double* d_edges;    // by edge for the cumulative loss, otherwise by offset
    double* per_class;  // logit: class mass; other links: derivative by class width
};

// `count` rows from `first`. Latent score j of row i is at [j * step + i].
struct LossBlock {
    Index first, count, step;
    const double* latent;
    double* d_latent;
};

constexpr Index kSplineSpan = 4;  // coefficients that shape one interval of a cubic spline

// `count` cubic splines on the same even knots, each with intervals + kSplineSpan - 1 coefficients.
struct Curves {
    const double* coefficients;
    double origin, inverse_step;
    Index intervals, count;
};

enum class Elementary { exp, exp2, expm1, log1p, log };

struct LinearPass;  // likelihood/linear.h

// C += A B in float32, or only its lower triangle and a little more. B and C are by rows. Rows and
// columns are worked in whole multiples of these, so the arrays must have room for that.
constexpr Index kRoughRows = 8, kRoughColumns = 48;
struct RoughProduct {
    const float *A, *B;
    float* C;
    Index rows, columns, inner;
    Index a_row, a_inner, b_step, c_step;
    bool lower = false;
};

// All that one instruction set provides.
struct KernelTable {
    const char* name;
    Index panel;
    // k(row i, centre j) goes to lines[i][j] or, if that is null, to tile[i * step + j].
    // Whole panels are written, and `tile` is worked in either way.
    void (*gram)(const Kernel&, const Points& rows, const Points& centres, double* tile, Index step,
                 double* const* lines);
    // out[j * out_step + i] += sum over c of (X[i, c] - shift[c]) * in[j * in_step + c]
    void (*forward)(const Matrix& X, const double* shift, Index scores, const double* in,
                    Index in_step, double* out, Index out_step);
    // out[j * out_step + c] += sum over i of (X[i, c] - shift[c]) * in[j * in_step + i]
    void (*backward)(const Matrix& X, const double* shift, Index scores, const double* in,
                     Index in_step, double* out, Index out_step);
    // out += K in, for rows [begin, end) of K's packed lower triangle and their mirror image.
    void (*symmetric)(const double* K, Index begin, Index end, Index scores, const double* in,
                      double* out, Index step);
    void (*rough_product)(const RoughProduct&);
    // Weighted sums of X - shift and of its square, by column. Null weights mean 1.
    void (*moments)(const Matrix& X, const double* shift, const double* weights, double* first,
                    double* second);
    // The name of a link, or null past the last.
    const char* (*link_name)(Link);
    // F(z), 1 - F(z), the density and its derivative, as four rows of `out`.
    void (*tails)(Link, const double* z, Index count, double* out, Index step);
    // The likelihood: out[term * step + i], up to an order from 0 to 3. A class without room gets
    // minus infinity, and derivatives of 0.
    void (*log_mass)(Link, const Intervals&, int order, double* out, Index step);
    // Any loss and its gradient. `scratch` holds kMaxLanes doubles per class.
    void (*loss)(const Loss&, const LossBlock&, const LossSums&, double* scratch);
    // Adds rows [begin, end) to the pass's sums; of its matrices, to the lower triangles.
    void (*linear_rows)(const LinearPass&, Index begin, Index end, double* scratch, double* sums);
    void (*elementary)(Elementary, const double* in, double* out, Index count);
    // Curve k at latent[i], and its slope, go to [k * step + i].
    void (*curve_cuts)(const Curves&, const double* latent, Index count, Index step, double* values,
                       double* slopes);
    // Adds the log loss at each threshold, and its derivatives by each interval's coefficients.
    void (*curve_loss)(const Curves&, const Targets&, const LossBlock&, double* value,
                       double* d_pieces);
    // The classes' terms at kMaxLanes values of the noise, as lines of that length in the order of
    // `dirichlet_rows`, with derivatives up to `order`. `scratch` holds 5 (classes + 1) lines.
    void (*noisy_row)(const NoisyRow&, const double* noise, int order, double* scratch,
                      double* out);
};

}  // namespace popm
