// The same words as permprune_core/splitmix.py.
__device__ inline u64 draw(u64 state, i64 index) {
    u64 word = state + (u64)(index + 1) * 0x9E3779B97F4A7C15ULL;
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ULL;
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBULL;
    return word ^ (word >> 31);
}

// A thread owns one relabelling, and bisects for a number that exactly half of its keys lie below.
// There is one, because a generator's words are all different.
KERNEL balanced_cutoffs(i64 threads, i64 width, u64 key, i64 first, u64* cutoffs) {
    THREAD(line);
    const u64 state = draw(key, first + line);
    u64 cutoff = 0;
    for (u64 bit = 1ULL << 63; bit; bit >>= 1) {
        i64 below = 0;
        for (i64 member = 0; member < width; ++member) below += draw(state, member) < (cutoff | bit);
        if (below <= width / 2) cutoff |= bit;
        if (below == width / 2) break;
    }
    cutoffs[line] = cutoff;
}

// A thread owns one cell.
KERNEL flip_matrix(i64 threads, i64 width, u64 key, i64 first, i64 scheme, const u64* cutoffs,
                   double* matrix) {
    THREAD(cell);
    const i64 line = cell / width, row = cell % width;
    const u64 state = draw(key, first + line);
    if (scheme == SCHEME_BALANCED) {
        matrix[cell] = (draw(state, row) < cutoffs[line]) != (row < width / 2);
    } else {
        const u64 word = scheme == SCHEME_ENUMERATED ? (u64)(first + line) : draw(state, row / 64);
        matrix[cell] = (word >> (row % 64)) & 1;
    }
}
