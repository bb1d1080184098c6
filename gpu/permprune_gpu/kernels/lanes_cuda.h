// A warp of 32 lanes on a GPU, where each lane is a thread.
// permprune_native/lanes_host.h defines the same names for the host.

#define DEVICE __device__ __forceinline__
#define OUT_OF_LINE __device__ __noinline__
#define KERNEL DEVICE void

// NVRTC has no <math.h>.
#define NOT_A_NUMBER __longlong_as_double(0x7ff8000000000000LL)
#define INFINITE __longlong_as_double(0x7ff0000000000000LL)

constexpr unsigned WARP = 0xffffffffu;
constexpr int LOOKUP_BITS = 5;
constexpr int FLIP_SETS = 4;

DEVICE int own_lane() { return threadIdx.x % LANES; }

// Runs the next statement for every lane. It may not leave early, or call a function of the warp.
#define EACH_LANE for (int lane = own_lane(), once = 1; once; once = 0)
// Runs the next statement for a few neighbouring cells, which the host takes in one instruction.
#define FIRST_CELLS(cell, count) for (int cell = 0; cell < (count); ++cell)
// Runs the next statement for every index, in no order.
#define SHARED_OUT(index, first, stop) \
    for (i64 index = (first) + own_lane(); index < (stop); index += LANES)
// Runs the next statement once. Whoever passes one key runs it in the order of the calls.
#define ONE_LANE(key) if ((key) % LANES == own_lane())

template <class T>
struct Lanes {
    T cell;
    DEVICE T& operator[](int) { return cell; }
    DEVICE T operator[](int) const { return cell; }
};

// Lanes that are only read.
template <class T>
using View = Lanes<T>;

template <class T>
DEVICE View<T> view(const T* cells) {
    return {cells[own_lane()]};
}

// After this, each lane sees what the others have stored.
DEVICE void synchronise() { __syncwarp(); }

template <class Test>
DEVICE bool any(Test test) {
    return __any_sync(WARP, test(own_lane()));
}

template <class T, class Join>
DEVICE T halved(const Lanes<T>& lanes, Join join) {
    T value = lanes.cell;
    for (int half = LANES / 2; half; half /= 2)
        value = join(value, __shfl_xor_sync(WARP, value, half));
    return value;
}

// Lays the indices' sizes end to end. `put(index, place)` runs once for each, in no order, and the
// sum of the sizes is given. Afterwards each lane sees what the others have stored.
template <class Size, class Put>
DEVICE int laid_out(i64 first, i64 stop, Size size, Put put) {
    int sum = 0;
    for (; first < stop; first += LANES) {
        const int lane = own_lane(), own = first + lane < stop ? size(first + lane) : 0;
        int end = own;
        for (int reach = 1; reach < LANES; reach *= 2) {
            const int earlier = __shfl_sync(WARP, end, (lane - reach) & (LANES - 1));
            if (lane >= reach) end += earlier;
        }
        if (first + lane < stop) put(first + lane, sum + end - own);
        sum += __shfl_sync(WARP, end, LANES - 1);
    }
    synchronise();
    return sum;
}

// Adds to each lane the table's entry for the lowest LOOKUP_BITS of its `bits >> shift`.
DEVICE void add_entries(Lanes<int>& sums, const int* table, View<unsigned> bits, int shift) {
    sums.cell += __shfl_sync(WARP, table[own_lane()], (bits.cell >> shift) % LANES);
}

DEVICE bool any_reaches(const Lanes<int> (&sums)[FLIP_SETS], int threshold) {
    int largest = sums[0].cell;
    for (int set = 1; set < FLIP_SETS; ++set) largest = sums[set].cell > largest ? sums[set].cell : largest;
    return __any_sync(WARP, largest >= threshold);
}

// For cells that other warps may be changing. All lanes get the same answer.
template <class T>
DEVICE T peek(const T* cell) {
    return __shfl_sync(WARP, (int)*(const volatile T*)cell, 0);
}

template <class T>
DEVICE void poke(T* cell, int value) {
    ONE_LANE(0) *(volatile T*)cell = value;
}

DEVICE int add_to(int* cell, int amount) {
    int sum = 0;
    ONE_LANE(0) sum = atomicAdd(cell, amount) + amount;
    return __shfl_sync(WARP, sum, 0);
}

DEVICE i64 bits_of(double value) { return __double_as_longlong(value); }

// CuPy compiles with -ftz=true, so this gives 0 for what would be subnormal.
DEVICE double through_float32(double value) { return __double2float_rn(value); }

#define ENTRY(name)                                                               \
    extern "C" __global__ void launch_##name(i64 warps, name##_arguments given) { \
        const i64 warp = ((i64)blockIdx.x * blockDim.x + threadIdx.x) / LANES;    \
        if (warp < warps) run_##name(warp, given);                                \
    }

#define EACH_SET _Pragma("unroll") for (int set = 0; set < FLIP_SETS; ++set)
