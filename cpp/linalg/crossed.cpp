#include "crossed.h"

#include <algorithm>

namespace popm {
namespace {

// Two columns are solved side by side, which every processor's vectors can hold.
struct Pair {
    double a, b;
};

Pair operator+(Pair x, Pair y) { return {x.a + y.a, x.b + y.b}; }
Pair operator-(Pair x, Pair y) { return {x.a - y.a, x.b - y.b}; }
Pair operator*(Pair x, Pair y) { return {x.a * y.a, x.b * y.b}; }
Pair operator/(Pair x, Pair y) { return {x.a / y.a, x.b / y.b}; }
Pair operator*(double x, Pair y) { return {x * y.a, x * y.b}; }
void operator+=(Pair& x, Pair y) { x = x + y; }
void operator-=(Pair& x, Pair y) { x = x - y; }

constexpr Pair kZero{0.0, 0.0}, kOne{1.0, 1.0}, kTiny{1e-300, 1e-300};
constexpr Index kVectors = 6;  // of the system's size, in a task's scratch

Pair dot(const Pair* a, const Pair* b, Index size) {
    Pair sum = kZero;
    for (Index i = 0; i < size; ++i) sum += a[i] * b[i];
    return sum;
}

class PairSolver {
  public:
    PairSolver(const CrossedSystem& system, Index pair, double* scratch)
        : s_(system), pair_(pair), memory_(reinterpret_cast<Pair*>(scratch)) {
        for (Index l = 0; l < s_.size; ++l) penalty_[l] = at(s_.penalty, l);
        precondition();
    }

    void solve(const double* right, double tolerance, int most_steps, double* solution) {
        Pair goal = kZero;
        bool from_zero = true;
        for (Index l = 0; l < s_.size; ++l) {
            u_[l] = at(solution, l);
            from_zero &= u_[l].a == 0 && u_[l].b == 0;
            goal += tolerance * tolerance * at(right, l) * at(right, l) * scale_[l];
            image_[l] = kZero;
        }
        if (!from_zero) multiply(u_);
        for (Index l = 0; l < s_.size; ++l) {
            residual_[l] = at(right, l) - image_[l];
            direction_[l] = residual_[l] * scale_[l];
        }
        Pair size = dot(residual_, direction_, s_.size);
        for (int step = 0; step < most_steps && (size.a > goal.a || size.b > goal.b); ++step) {
            size = advance(size);
        }
        for (Index l = 0; l < s_.size; ++l) {
            double* out = solution + l * s_.columns + 2 * pair_;
            out[0] = u_[l].a, out[1] = u_[l].b;
        }
    }

  private:
    Pair at(const double* matrix, Index row) const {
        const double* values = matrix + row * s_.columns + 2 * pair_;
        return {values[0], values[1]};
    }

    // scale_ is one over the matrix's diagonal.
    void precondition() {
        for (Index l = 0; l < s_.size; ++l) scale_[l] = kZero;
        for (Index i = 0; i < s_.rows; ++i) {
            for (Index t = 0; t < s_.terms; ++t)
                scale_[s_.levels[i * s_.terms + t]] += s_.weights[i] * kOne;
        }
        for (Index l = 0; l < s_.size; ++l) {
            const double* cross = s_.cross + l * s_.covariates;
            Pair left = scale_[l];
            for (Index j = 0; j < s_.covariates; ++j)
                left -= cross[j] * cross[j] * at(s_.inverse, j);
            scale_[l] = kOne / (Pair{std::max(left.a, 0.0), std::max(left.b, 0.0)} + penalty_[l]);
        }
    }

    // image_ is the matrix times v.
    void multiply(const Pair* v) {
        const Index terms = s_.terms, covariates = s_.covariates;
        for (Index j = 0; j < covariates; ++j) slopes_[j] = kZero;
        for (Index l = 0; l < s_.size; ++l) {
            const Pair value = v[l];
            const double* cross = s_.cross + l * covariates;
            for (Index j = 0; j < covariates; ++j) slopes_[j] += cross[j] * value;
        }
        for (Index j = 0; j < covariates; ++j) slopes_[j] = slopes_[j] * at(s_.inverse, j);
        for (Index l = 0; l < s_.size; ++l) {
            const double* cross = s_.cross + l * covariates;
            Pair sum = penalty_[l] * v[l];
            for (Index j = 0; j < covariates; ++j) sum -= cross[j] * slopes_[j];
            image_[l] = sum;
        }
        for (Index i = 0; i < s_.rows; ++i) {
            const std::int32_t* levels = s_.levels + i * terms;
            Pair sum = kZero;
            for (Index t = 0; t < terms; ++t) sum += v[levels[t]];
            sum = s_.weights[i] * sum;
            for (Index t = 0; t < terms; ++t) image_[levels[t]] += sum;
        }
    }

    // One step, from the residual's squared size in the preconditioner's norm to the next one's.
    Pair advance(Pair size) {
        multiply(direction_);
        const Pair length = size / (dot(direction_, image_, s_.size) + kTiny);
        Pair next = kZero;
        for (Index l = 0; l < s_.size; ++l) {
            u_[l] += length * direction_[l];
            residual_[l] -= length * image_[l];
            next += residual_[l] * residual_[l] * scale_[l];
        }
        const Pair kept = next / (size + kTiny);
        for (Index l = 0; l < s_.size; ++l) {
            direction_[l] = residual_[l] * scale_[l] + kept * direction_[l];
        }
        return next;
    }

    const CrossedSystem s_;
    const Index pair_;
    Pair* const memory_;
    Pair *const u_ = memory_, *const residual_ = u_ + s_.size,
                *const direction_ = residual_ + s_.size;
    Pair *const image_ = direction_ + s_.size, *const scale_ = image_ + s_.size;
    Pair *const penalty_ = scale_ + s_.size, *const slopes_ = penalty_ + s_.size;
};

}  // namespace

void solve_crossed(const Team& team, const CrossedSystem& system, const double* right,
                   double tolerance, int most_steps, double* solution) {
    const Index pairs = system.columns / 2;
    const double a_step = 2.0 * (system.rows * system.terms + system.size * system.covariates);
    const Job job{pairs, 10 * a_step * pairs, 2 * (kVectors * system.size + system.covariates)};
    run_tasks(team, job, [&](Index pair, double* scratch) {
        PairSolver(system, pair, scratch).solve(right, tolerance, most_steps, solution);
    });
}

}  // namespace popm
