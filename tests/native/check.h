// A check of the kernels against plain long-double loops. It needs no Python, so it also runs
// on emulated processors and under ThreadSanitizer. tools/builds.py compiles it.
#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "features/passes.h"
#include "likelihood/likelihood.h"
#include "likelihood/links.h"

namespace check {

using namespace popm;
using Real = long double;
using Values = std::vector<double>;
using Truth = std::vector<Real>;

// Around each vector width, register block and tile, and enough for several tasks.
constexpr Index kRagged[] = {0, 1, 2, 3, 5, 7, 8, 9, 23, 25, 49, 241, 600};

Values uniform(Index count, double low, double high);

// An output that shows any element left unwritten.
inline Values unwritten(Index count) { return Values(count, NAN); }

// Runs `compute` on each instruction set. Its result must have the same bits on 1 and 3 threads,
// and be within tolerance * (1 + |truth|) of the truth.
void expect(const std::string& what, const Truth& truth, double tolerance,
            const std::function<Values(const Team&)>& compute);

void expect_true(const std::string& what, bool holds);

enum class Storage { rows, columns, single_rows, single_columns };
constexpr Storage kStorages[] = {Storage::rows, Storage::columns, Storage::single_rows,
                                 Storage::single_columns};

// A random matrix, with no slack after it, so that AddressSanitizer sees any read beyond.
class Table {
  public:
    Table(Index row_count, Index col_count, Storage storage = Storage::rows);
    Matrix view() const;
    Real operator()(Index i, Index c) const { return doubles_[i * row_step_ + c * col_step_]; }
    const Index rows, cols;

  private:
    bool single_;
    Index row_step_, col_step_;
    Values doubles_;
    std::vector<float> floats_;
};

void features();
void losses();
void cuts();
void linear();

}  // namespace check
