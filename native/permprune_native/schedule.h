// Shares a launch's warps among threads. No thread outlives its launch, so a fork is safe.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <thread>
#include <vector>

#define EXPORTED extern "C" __attribute__((visibility("default")))

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::microseconds;

constexpr Microseconds ALONE{30};            // the caller first learns the pace by itself
constexpr Microseconds WORTH_A_THREAD{120};  // a few times what starting one costs
constexpr Microseconds PAUSE_AFTER{50'000};
constexpr Microseconds SHORT_CHUNK{8};
constexpr i64 LARGEST_CHUNK = 128;

// Runs warps from `first` on until it is time to pause. Gives the first that has not run.
static i64 run_warps(i64 first, i64 warps, i64 threads,
                      const std::function<void(i64, i64)>& run) {
    std::atomic<i64> next{first};
    const auto work_until = [&](Clock::time_point deadline) {
        auto now = Clock::now();
        for (i64 chunk = 1, from; (from = next.fetch_add(chunk)) < warps;) {
            run(from, std::min(from + chunk, warps));
            const auto before = now;
            if ((now = Clock::now()) > deadline) return;
            chunk =
                now - before < SHORT_CHUNK ? std::min(2 * chunk, LARGEST_CHUNK) : (chunk + 1) / 2;
        }
    };
    const auto start = Clock::now();
    work_until(start + ALONE);
    if (next >= warps) return warps;

    const i64 done = next - first, left = warps - next;
    const i64 worth = (Clock::now() - start) * left / done / WORTH_A_THREAD;
    std::vector<std::thread> helpers;
    try {
        while ((i64)helpers.size() + 1 < std::min({threads, worth, left})) {
            helpers.emplace_back(work_until, start + PAUSE_AFTER);
        }
    } catch (const std::exception&) {  // the threads that there are will do the work
    }
    work_until(start + PAUSE_AFTER);
    for (std::thread& helper : helpers) helper.join();
    return std::min<i64>(next, warps);
}

// The most that this processor can run, by its place in libraries.INSTRUCTION_SETS.
EXPORTED int best_instruction_set() {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2")) return 0;
    const bool has_avx512 =
        __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    return has_avx512 ? 2 : 1;
#else
    return 0;
#endif
}
