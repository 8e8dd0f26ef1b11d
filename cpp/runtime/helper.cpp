#include "helper.h"

#include <atomic>
#include <chrono>
#include <thread>

#if defined(_WIN32)
#include <process.h>
#else
#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#endif

namespace popm {
namespace {

using Clock = std::chrono::steady_clock;
// Longer than the Python between two calls of a fit, and too short for other code to notice.
constexpr auto kLinger = std::chrono::milliseconds(2);

// numpy and scipy may each bring a BLAS.
std::atomic<Helper::SetThreads> setters[4];

// In a virtual machine, Linux takes a CPU that has slept for a busy one, and queues a new thread
// behind its parent for milliseconds. Barring the parent's CPU for an instant moves it.
void send_to_another_cpu([[maybe_unused]] std::thread& thread) {
#if defined(__linux__) && defined(__GLIBC__)
    cpu_set_t allowed;
    const int here = sched_getcpu();
    if (here < 0 || here >= CPU_SETSIZE || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    cpu_set_t others = allowed;
    CPU_CLR(static_cast<std::size_t>(here), &others);
    if (CPU_COUNT(&others) == 0) return;
    pthread_setaffinity_np(thread.native_handle(), sizeof others, &others);
    pthread_setaffinity_np(thread.native_handle(), sizeof allowed, &allowed);
#endif
}

}  // namespace

// All that the two threads share. Whoever moves `state` on owns `work` until it moves again.
struct Helper::Desk {
    enum State { idle, offered, working, gone };
    std::atomic<State> state{offered};
    const std::function<void()>* work = nullptr;
    const int process = getpid();

    bool change(State from, State to) {
        return state == from && state.compare_exchange_strong(from, to);
    }

    void serve() {
        for (const SetThreads set_threads : setters) {
            if (set_threads) set_threads(1);
        }
        for (auto since = Clock::now();; std::this_thread::yield()) {
            if (change(offered, working)) {
                (*work)();
                state = idle;
                since = Clock::now();
            } else if (Clock::now() - since > kLinger && change(idle, gone)) {
                return;
            }
        }
    }
};

void Helper::limit_with(SetThreads setter) {
    for (auto& slot : setters) {
        SetThreads held = nullptr;
        if (slot.compare_exchange_strong(held, setter) || held == setter) return;
    }
}

bool Helper::offer(const std::function<void()>& work) {
    if (!desk_ || desk_->process != getpid()) return false;
    desk_->work = &work;
    return desk_->change(Desk::idle, Desk::offered);
}

void Helper::start(const std::function<void()>& work) {
    const auto desk = std::make_shared<Desk>();
    desk->work = &work;
    std::thread thread([desk] { desk->serve(); });
    send_to_another_cpu(thread);
    thread.detach();
    desk_ = desk;
}

void Helper::finish() {
    if (!desk_ || desk_->change(Desk::offered, Desk::idle)) return;
    for (const auto since = Clock::now(); desk_->state == Desk::working;) {
        if (Clock::now() - since < kLinger) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(std::chrono::microseconds(100));
        }
    }
}

}  // namespace popm
