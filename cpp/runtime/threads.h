// Runs numbered tasks on the calling thread and its helpers.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "../types.h"

namespace popm {

struct Team {
    int threads = 1;
    // Called now and then on the calling thread. It may throw, which abandons the work.
    std::function<void()> poll;
};

// A job cut into tasks. The cut depends on sizes alone, never on the number of threads.
struct Job {
    Index tasks;
    double nanoseconds;  // a rough total, to tell whether threads would pay
    Index scratch = 0;   // doubles that each thread needs
};

// `rows` cut into at most `most` runs, each but the last a multiple of `unit`.
struct Runs {
    Runs(Index rows, Index unit, Index most);
    Index begin(Index run) const { return run * length; }
    Index end(Index run) const { return (run + 1) * length < rows ? (run + 1) * length : rows; }
    Index rows, length, count;
};

void run_tasks(const Team&, const Job&, const std::function<void(Index task, double* scratch)>&);

// Each task adds to `size` zeros of its own, and these are summed into `out` in task order.
// So the result has the same bits on any number of threads.
void sum_tasks(const Team&, const Job&, Index size, double* out,
               const std::function<void(Index task, double* scratch, double* sums)>&);

// How many tasks may hold `size` sums each before the sums themselves cost too much.
Index most_tasks(Index size);

inline Index round_up(Index value, Index unit) { return (value + unit - 1) / unit * unit; }

// Uninitialised rows of doubles, each on cache lines of its own.
class AlignedRows {
  public:
    AlignedRows() = default;
    AlignedRows(Index count, Index size)
        : step_(round_up(size, kLine) + kLine),
          memory_(new double[static_cast<std::size_t>(count * step_ + kLine)]) {}
    double* operator[](Index row) const {
        const auto address = reinterpret_cast<std::uintptr_t>(memory_.get()) / sizeof(double);
        return memory_.get() + (kLine - static_cast<Index>(address % kLine)) + row * step_;
    }

  private:
    static constexpr Index kLine = 8;
    Index step_ = 0;
    std::unique_ptr<double[]> memory_;
};

}  // namespace popm
