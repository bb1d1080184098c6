// What a warp of 32 lanes is on the host: an array, in loops that the compiler vectorises.
// permprune_gpu/kernels/lanes_cuda.h defines the same names for a GPU, and says what they do.

#include <math.h>
#include <string.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#define DEVICE static inline __attribute__((always_inline))
#define OUT_OF_LINE static __attribute__((noinline))
#define KERNEL DEVICE void

#define NOT_A_NUMBER __builtin_nan("")
#define INFINITE __builtin_inf()

// glibc has vector forms of these, but only tells the compiler so under -ffast-math.
#if defined(__GLIBC__) && defined(__x86_64__) && !defined(__clang__)
#define VECTORISED(name, ...) \
    extern "C" double name(__VA_ARGS__) noexcept __attribute__((simd("notinbranch")));
VECTORISED(sin, double)
VECTORISED(cos, double)
VECTORISED(exp, double)
VECTORISED(log, double)
VECTORISED(pow, double, double)
#if __GLIBC_PREREQ(2, 35)
VECTORISED(tan, double)
VECTORISED(asin, double)
VECTORISED(acos, double)
VECTORISED(atan, double)
VECTORISED(sinh, double)
VECTORISED(cosh, double)
VECTORISED(tanh, double)
VECTORISED(asinh, double)
VECTORISED(acosh, double)
VECTORISED(atanh, double)
VECTORISED(log2, double)
VECTORISED(log10, double)
VECTORISED(log1p, double)
VECTORISED(expm1, double)
VECTORISED(cbrt, double)
VECTORISED(erf, double)
VECTORISED(erfc, double)
#endif

// These forms take ten times as long for a lane that overflows or is undefined, as is common in
// evolved formulas, so such a lane gives them a harmless operand. The compiler would undo a `?:`.
DEVICE double kept_if(bool is_usual, double a, double harmless) {
    long long bits, other;
    memcpy(&bits, &a, 8), memcpy(&other, &harmless, 8);
    bits = other ^ ((bits ^ other) & -(long long)is_usual);
    memcpy(&a, &bits, 8);
    return a;
}

DEVICE double quick_exp(double a) {
    const bool is_usual = fabs(a) < 746;
    const double usual = exp(kept_if(is_usual, a, 0)), limit = a < 0 ? 0 : a * INFINITE;
    return is_usual ? usual : limit;
}
#define exp quick_exp

DEVICE double quick_log(double a) {
    const bool is_usual = (a > 0) & (a < INFINITE);
    const double usual = log(kept_if(is_usual, a, 1));
    const double limit = a == 0 ? -INFINITE : a > 0 ? INFINITE : NOT_A_NUMBER;
    return is_usual ? usual : limit;
}
#define log quick_log

DEVICE double quick_tanh(double a) {
    const double rise = expm1(2 * kept_if(fabs(a) < 20, fabs(a), 20));  // tanh(20) rounds to 1
    const double usual = copysign(rise / (rise + 2), a);
    return a == a ? usual : a;
}
#define tanh quick_tanh
#endif

#define FIRST_CELLS(cell, count) _Pragma("omp simd") for (int cell = 0; cell < (count); ++cell)
#define EACH_LANE FIRST_CELLS(lane, LANES)
#define EACH_SET _Pragma("GCC unroll 4") for (int set = 0; set < FLIP_SETS; ++set)
#define SHARED_OUT(index, first, stop) for (i64 index = (first); index < (stop); ++index)
#define ONE_LANE(key)

template <class T>
struct alignas(64) Lanes {
    T cells[LANES];
    T& operator[](int lane) { return cells[lane]; }
    const T& operator[](int lane) const { return cells[lane]; }
};

template <class T>
using View = const Lanes<T>&;

template <class T>
DEVICE View<T> view(const T* cells) {
    return *reinterpret_cast<const Lanes<T>*>(cells);
}

DEVICE void synchronise() {}

template <class Test>
DEVICE bool any(Test test) {
    i64 found = 0;
#pragma omp simd reduction(| : found)
    for (int lane = 0; lane < LANES; ++lane) found |= test(lane) ? 1 : 0;
    return found;
}

template <class T, class Join>
DEVICE T halved(const Lanes<T>& lanes, Join join) {
    T sixteen[16], eight[8], four[4];
    FIRST_CELLS(lane, 16) sixteen[lane] = join(lanes[lane], lanes[lane + 16]);
    FIRST_CELLS(lane, 8) eight[lane] = join(sixteen[lane], sixteen[lane + 8]);
    FIRST_CELLS(lane, 4) four[lane] = join(eight[lane], eight[lane + 4]);
    return join(join(four[0], four[2]), join(four[1], four[3]));
}

template <class Size, class Put>
DEVICE int laid_out(i64 first, i64 stop, Size size, Put put) {
    int sum = 0;
    for (i64 index = first; index < stop; ++index) {
        const int own = size(index);
        put(index, sum);
        sum += own;
    }
    return sum;
}

// A table is as large as one instruction can look up in.
#if defined(__AVX512F__)
constexpr int LOOKUP_BITS = 5, FLIP_SETS = 4;

DEVICE void add_entries(Lanes<int>& sums, const int* table, View<unsigned> bits, int shift) {
    const __m512i low = _mm512_load_si512(table), high = _mm512_load_si512(table + 16);
    for (int lane = 0; lane < LANES; lane += 16) {
        const __m512i index =
            _mm512_srlv_epi32(_mm512_load_si512(&bits[lane]), _mm512_set1_epi32(shift));
        const __m512i entries = _mm512_permutex2var_epi32(low, index, high);
        _mm512_store_si512(&sums[lane], _mm512_add_epi32(_mm512_load_si512(&sums[lane]), entries));
    }
}

DEVICE bool any_reaches(const Lanes<int> (&sums)[FLIP_SETS], int threshold) {
    __m512i largest = _mm512_load_si512(&sums[0][0]);
    EACH_SET for (int lane = 0; lane < LANES; lane += 16)
        largest = _mm512_max_epi32(largest, _mm512_load_si512(&sums[set][lane]));
    return _mm512_cmpge_epi32_mask(largest, _mm512_set1_epi32(threshold));
}
#elif defined(__AVX2__)
constexpr int LOOKUP_BITS = 3, FLIP_SETS = 2;

DEVICE void add_entries(Lanes<int>& sums, const int* table, View<unsigned> bits, int shift) {
    for (int lane = 0; lane < LANES; lane += 8) {
        __m256i& own = *reinterpret_cast<__m256i*>(&sums[lane]);
        const __m256i index = _mm256_srlv_epi32(*reinterpret_cast<const __m256i*>(&bits[lane]),
                                                _mm256_set1_epi32(shift));
        own = _mm256_add_epi32(
            own, _mm256_permutevar8x32_epi32(*reinterpret_cast<const __m256i*>(table), index));
    }
}

DEVICE bool any_reaches(const Lanes<int> (&sums)[FLIP_SETS], int threshold) {
    __m256i largest = *reinterpret_cast<const __m256i*>(&sums[0][0]);
    EACH_SET for (int lane = 0; lane < LANES; lane += 8)
        largest = _mm256_max_epi32(largest, *reinterpret_cast<const __m256i*>(&sums[set][lane]));
    return _mm256_movemask_epi8(_mm256_cmpgt_epi32(largest, _mm256_set1_epi32(threshold - 1)));
}
#else
constexpr int LOOKUP_BITS = 5, FLIP_SETS = 1;

DEVICE void add_entries(Lanes<int>& sums, const int* table, View<unsigned> bits, int shift) {
    for (int lane = 0; lane < LANES; ++lane) sums[lane] += table[(bits[lane] >> shift) % LANES];
}

DEVICE bool any_reaches(const Lanes<int> (&sums)[FLIP_SETS], int threshold) {
    return any([&](int lane) { return sums[0][lane] >= threshold; });
}
#endif

template <class T>
DEVICE T peek(const T* cell) {
    return __atomic_load_n(cell, __ATOMIC_RELAXED);
}

template <class T>
DEVICE void poke(T* cell, int value) {
    __atomic_store_n(cell, (T)value, __ATOMIC_RELAXED);
}

DEVICE int add_to(int* cell, int amount) {
    return __atomic_add_fetch(cell, amount, __ATOMIC_RELAXED);
}

DEVICE i64 bits_of(double value) {
    i64 bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

DEVICE double through_float32(double value) { return (float)value; }

#define ENTRY(name)                                                                     \
    EXPORTED i64 launch_##name(const name##_arguments* arguments, i64 first, i64 warps, \
                               i64 threads) {                                           \
        const name##_arguments given = *arguments;                                      \
        return run_warps(first, warps, threads, [&given](i64 from, i64 to) {            \
            for (i64 warp = from; warp < to; ++warp) run_##name(warp, given);           \
        });                                                                             \
    }
