// Just enough of CUDA to run kernels on the CPU: a warp is 32 real threads, which meet at a barrier
// for every shuffle. Lanes that reach different meeting places are reported.
#include <math.h>

#include <algorithm>
#include <atomic>
#include <barrier>
#include <bit>
#include <cstring>
#include <thread>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __noinline__

struct Index {
    unsigned x;
};
static thread_local Index blockIdx, blockDim, threadIdx;

struct Warp {
    std::barrier<> barrier{32};
    // Two sets take turns, so that one barrier is enough for each meeting.
    long long offers[2][32];
    int places[2][32];
    std::atomic<bool> has_diverged{false};
};
static thread_local Warp* warp;
static thread_local int meetings;
struct Diverged {};

// Gives what each lane brought.
inline const long long* meet(long long offer, int place) {
    const int set = meetings++ % 2, lane = threadIdx.x % 32;
    warp->offers[set][lane] = offer;
    warp->places[set][lane] = place;
    warp->barrier.arrive_and_wait();
    for (int other : warp->places[set]) {
        if (other != place) throw Diverged{};
    }
    return warp->offers[set];
}

template <class T>
T __shfl_sync(unsigned, T value, int source, int place = __builtin_LINE()) {
    long long bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    std::memcpy(&value, meet(bits, place) + source, sizeof value);
    return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
    return __shfl_sync(mask, value, (threadIdx.x % 32) ^ distance, -distance);
}

inline bool __any_sync(unsigned, bool own, int place = __builtin_LINE()) {
    const long long* all = meet(own, place);
    return std::find(all, all + 32, 1) != all + 32;
}

inline void __syncwarp(int place = __builtin_LINE()) { meet(0, place); }

inline int atomicAdd(int* cell, int amount) { return std::atomic_ref(*cell).fetch_add(amount); }

inline double __longlong_as_double(long long bits) { return std::bit_cast<double>(bits); }

inline long long __double_as_longlong(double value) { return std::bit_cast<long long>(value); }

// As under -ftz=true, which CuPy always adds.
inline float __double2float_rn(double value) {
    return fpclassify((float)value) == FP_SUBNORMAL ? copysignf(0, value) : (float)value;
}

// Larger than any kernel's arguments. Such a struct is passed in memory, so the rest is ignored.
struct Arguments {
    long long words[64];
};

// Warps run last to first, so a kernel that counts on their natural order fails.
extern "C" bool run_grid(void (*kernel)(long long, Arguments), unsigned blocks,
                         unsigned block_threads, long long groups, const Arguments* arguments) {
    Warp shared;
    std::vector<std::jthread> lanes;
    for (unsigned lane = 0; lane < 32; ++lane) {
        lanes.emplace_back([&, lane] {
            warp = &shared;
            blockDim.x = block_threads;
            try {
                for (unsigned first = blocks * block_threads; first > 0; first -= 32) {
                    blockIdx.x = (first - 32) / block_threads;
                    threadIdx.x = (first - 32) % block_threads + lane;
                    kernel(groups, *arguments);
                    meet(0, 0);
                }
            } catch (const Diverged&) {
                shared.has_diverged = true;
            }
        });
    }
    lanes.clear();
    return !shared.has_diverged;
}
