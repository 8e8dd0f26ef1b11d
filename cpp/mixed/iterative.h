// log det S and its derivative by stochastic Lanczos quadrature (Ubaru, Chen and Saad 2017), in
// time and memory that grow with the couplings' entries.
//
// Scaled to a unit diagonal, S is I + E. The trace of E is 0, so log det(I + E) is the trace of
// g(E) = log(I + E) - E, which is far smaller and so less noisy to estimate. The estimate is the
// sum of z' g(E) z over probes z. Each column of S lies in one probe, with a random sign, so only
// pairs of columns in one probe add noise. The probes are fixed, and the derivative is that of
// the estimate itself.
//
// Different effects never share a probe. So the estimate, like the truth, is even in each column
// of Lambda, and an effect without variance leaves the estimate as if it were not there.
#pragma once

#include "schur.h"

namespace popm::mixed {

struct Probes {
    Index count;  // for each effect; the estimate is exact if it has no more levels than this
    std::uint64_t seed;
};

class IterativeBlock final : public SchurInverse {
  public:
    explicit IterativeBlock(const Pattern&);
    void use(const Probes&);

    double invert(const Team&, const Schur&, double* variances, double* coupled) override;
    double covariance(Index i, Index j) const override;
    bool has_converged() const { return converged_; }

    // One column's entries in a batch of probes: a cache line. Rounding to float is far below the
    // noise of the estimate.
    static constexpr Index kLanes = 16;
    struct alignas(64) Lanes {
        float at[kLanes];
    };

  private:
    // A batch's part of the derivative in E: X X' - z z', with `rank` columns of X and then z.
    struct Batch {
        Index rank;
        Buffer<Lanes> values;  // by column of S, rank + 1 each
        double entry(Index i, Index j) const;
    };
    // The Lanczos matrix of E, and what makes each stored vector of length 1.
    struct Tridiagonal {
        Vector diagonal, beside, scales;
    };

    bool is_of_largest(Index column) const { return levels_[effects_[column]] == most_levels_; }
    void scale(const Team&, const Schur&);
    double start(Index batch);
    void step(const Team&, Tridiagonal&);
    double run(const Team&, Index batch);
    void combine(const Team&, const Vector& coefficients, Index steps, Batch&) const;
    void find_variances(const Team&, const Tridiagonal&, Index batch);
    void couple(const Team&, const Batch&, bool is_first, double* coupled) const;

    const Pattern& pattern_;
    std::vector<Entry> effects_, ranks_, levels_;  // of each column, within it, and of each effect
    Entry most_levels_;
    Probes probes_{0, 0};
    std::vector<Entry> lanes_;  // each column's probe
    std::vector<float> signs_;

    // E = sum over the couplings of weight * v v', less `own_` on the diagonal.
    struct Item {
        Entry at;  // a column of S, or a coupling
        float value;
    };
    Buffer<Item> by_coupling_, by_column_;
    std::vector<float> weights_, own_;
    Vector scales_;  // 1 / sqrt of the diagonal of S

    std::vector<Buffer<Lanes>> basis_;
    Buffer<Lanes> along_;  // by coupling: weight * v' x
    std::vector<Batch> batches_;
    Vector variances_;  // the diagonal of inverse(I + E)
    bool converged_ = true;
};

}  // namespace popm::mixed
