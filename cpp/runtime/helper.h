// A thread that takes work from one caller, and ends by itself after a moment without any.
//
// A fit makes hundreds of short calls, and starting a thread for each would cost more than it
// gains. A lasting pool would hang after fork(). Here the caller only ever waits for work that a
// helper has begun, so one that is late, or was lost in a fork, holds nothing up.
#pragma once

#include <functional>
#include <memory>

namespace popm {

class Helper {
  public:
    // Where a BLAS keeps a thread limit for each thread, new helpers call its setter with 1.
    using SetThreads = void (*)(int);
    static void limit_with(SetThreads);

    // `work` must not throw, and must last until finish(). False if no thread is there to take it.
    bool offer(const std::function<void()>& work);
    // Starts a thread, and offers it `work`. Throws std::system_error if that is refused.
    void start(const std::function<void()>& work);
    // Takes the offer back or, if the work has begun, waits for its end.
    void finish();

  private:
    struct Desk;
    std::shared_ptr<Desk> desk_;
};

}  // namespace popm
