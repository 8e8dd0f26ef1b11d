#include "threads.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

#include "helper.h"

namespace popm {
namespace {

// The work that repays a thread. Starting one takes 30-60 microseconds.
constexpr double kNanosecondsForNew = 100e3, kNanosecondsForWaiting = 20e3;
constexpr auto kPollInterval = std::chrono::milliseconds(50);

Index threads_for(const Team& team, const Job& job, double nanoseconds_each) {
    const double useful = std::min(job.nanoseconds / nanoseconds_each, double(job.tasks));
    return static_cast<Index>(std::max(1.0, std::min(useful, double(team.threads))));
}

}  // namespace

Runs::Runs(Index all, Index unit, Index most)
    : rows(all),
      length(std::max(unit, round_up((all + most - 1) / most, unit))),
      count((all + length - 1) / length) {}

Index most_tasks(Index size) { return std::clamp<Index>((Index{1} << 19) / (size + 1), 16, 256); }

void run_tasks(const Team& team, const Job& job, const std::function<void(Index, double*)>& work) {
    const Index most = threads_for(team, job, kNanosecondsForWaiting);
    const Index least = threads_for(team, job, kNanosecondsForNew);
    // Allocated up front, so that helpers have nothing to throw.
    const AlignedRows scratch(most, job.scratch);
    std::atomic<Index> next{0}, seats{1};
    const std::function<void()> help = [&] {
        double* own = scratch[seats++];
        for (Index task = next++; task < job.tasks; task = next++) work(task, own);
    };
    // Taken for the length of the call, since a signal handler run by the poll may call again.
    thread_local std::vector<Helper> kept;
    std::vector<Helper> helpers = std::exchange(kept, {});
    helpers.resize(std::max(helpers.size(), static_cast<std::size_t>(most - 1)));
    std::exception_ptr failure;
    try {
        for (Index t = 1; t < most; ++t) {
            if (!helpers[t - 1].offer(help) && t < least) helpers[t - 1].start(help);
        }
        auto polled = std::chrono::steady_clock::now();
        for (Index task = next++; task < job.tasks; task = next++) {
            work(task, scratch[0]);
            if (team.poll && std::chrono::steady_clock::now() - polled > kPollInterval) {
                team.poll();
                polled = std::chrono::steady_clock::now();
            }
        }
    } catch (const std::system_error& error) {
        failure = std::make_exception_ptr(std::runtime_error(
            std::string("could not start a thread (") + error.what() + "); lower n_threads"));
    } catch (...) {
        failure = std::current_exception();
    }
    next = job.tasks;
    for (Helper& helper : helpers) helper.finish();
    kept = std::move(helpers);
    if (failure) std::rethrow_exception(failure);
}

void sum_tasks(const Team& team, const Job& job, Index size, double* out,
               const std::function<void(Index, double*, double*)>& work) {
    const AlignedRows sums(job.tasks, size);
    run_tasks(team, job, [&](Index task, double* scratch) {
        std::fill_n(sums[task], size, 0.0);
        work(task, scratch, sums[task]);
    });
    std::fill_n(out, size, 0.0);
    for (Index task = 0; task < job.tasks; ++task) {
        const double* part = sums[task];
        for (Index i = 0; i < size; ++i) out[i] += part[i];
    }
}

}  // namespace popm
