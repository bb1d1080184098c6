// Just enough of CUDA to build barrier-free kernels with a C++ compiler.
#include <cmath>
#include <cstring>

using std::isfinite;
using std::isnan;

#define __global__
#define __device__

struct Index {
    unsigned x;
};
static thread_local Index blockIdx, blockDim, threadIdx;

inline double __longlong_as_double(long long bits) {
    double value;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

inline unsigned long long atomicAdd(unsigned long long* cell, unsigned long long amount) {
    return (*cell += amount) - amount;
}

// Threads run last to first, so a kernel that counts on their natural order fails.
template <class Kernel>
void run_grid(unsigned blocks, unsigned block_threads, Kernel kernel) {
    blockDim.x = block_threads;
    for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
        for (threadIdx.x = block_threads; threadIdx.x-- > 0;) kernel();
    }
}
