// Every kernel runs on a flat grid and takes its number of threads first. None uses a barrier,
// shared memory or a floating-point atomic, so no result depends on how threads are scheduled.
// A matrix has one line per node, tree or edit, and `width` cells per line, one per data row.

typedef long long i64;
typedef unsigned long long u64;

#define KERNEL extern "C" __global__ void

// Declares the thread's number, and retires the spare threads of the last block.
#define THREAD(name)                                            \
    const i64 name = (i64)blockIdx.x * blockDim.x + threadIdx.x; \
    if (name >= threads) return

// NVRTC has no <math.h>, and so no NAN or INFINITY.
__device__ inline double not_a_number() { return __longlong_as_double(0x7ff8000000000000LL); }
__device__ inline double infinity() { return __longlong_as_double(0x7ff0000000000000LL); }

__device__ inline bool matching(double a, double b) { return a == b || (isnan(a) && isnan(b)); }

// Operand k of node i is links[links[i].first_child + k].child.
struct Link {
    int parent;
    int first_child;
    int child;
};
