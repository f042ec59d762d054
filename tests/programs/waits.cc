// The waits of the C++ standard library. See waits.h.
#include "waits.h"

#include <condition_variable>
#include <cstdlib>
#include <future>
#include <latch>
#include <mutex>
#include <optional>
#include <shared_mutex>

static std::timed_mutex mutexes[SLOTS];
static std::shared_mutex shared_mutexes[SLOTS];
static std::once_flag onces[SLOTS];
static std::shared_future<int> futures[SLOTS];
static std::optional<std::latch> latches[SLOTS];
static std::condition_variable conditions[SLOTS];

template <int slot> KEEP static void initialise(int wanted, void (*body)()) {
    if (slot == wanted) {
        static int value = (body(), 0);
    } else if constexpr (slot > 0) {
        initialise<slot - 1>(wanted, body);
    }
}

extern "C" {
HOLD(cxx_mutex) { mutexes[slot].lock(), rest(); }
WAIT(cxx_mutex) { mutexes[slot].lock(), abort(); }
TIMED(cxx_mutex) { (void)mutexes[slot].try_lock_for(std::chrono::minutes(10)), abort(); }
HOLD(cxx_shared_mutex) { shared_mutexes[slot].lock(), rest(); }
WAIT(cxx_shared_mutex) { shared_mutexes[slot].lock_shared(), abort(); }
HOLD(cxx_once) { std::call_once(onces[slot], rest), abort(); }
WAIT(cxx_once) { std::call_once(onces[slot], abort), abort(); }
HOLD(cxx_static) { initialise<SLOTS>(slot, rest), abort(); }
WAIT(cxx_static) { initialise<SLOTS>(slot, abort), abort(); }
HOLD(cxx_future) {
    std::promise<int> promise;
    futures[slot] = promise.get_future(), rest();
}
WAIT(cxx_future) { futures[slot].get(), abort(); }
HOLD(cxx_latch) { latches[slot].emplace(1), rest(); }
WAIT(cxx_latch) { latches[slot]->wait(), abort(); }
IDLE(cxx_condition) {
    std::mutex queue;
    std::unique_lock lock(queue);
    conditions[slot].wait(lock, [] { return false; });
}
}
