// A warp's work on short lists, such as one tree's nodes or proposals.

template <class Test>
DEVICE int count_of(i64 first, i64 stop, Test test) {
    return laid_out(first, stop, [&](i64 index) -> int { return test(index); }, [](i64, int) {});
}

// The first index that passes the test, or else `stop`.
template <class Test>
DEVICE i64 first_of(i64 first, i64 stop, Test test) {
    while (first < stop && !test(first)) ++first;
    return first;
}

template <class T>
DEVICE void fill(T* cells, i64 first, i64 stop, int value) {
    synchronise();  // other lanes may still be reading them
    SHARED_OUT(index, first, stop) cells[index] = value;
    synchronise();
}

DEVICE bool any_set(const u8* flags, i64 first, i64 stop) {
    for (; first + LANES <= stop; first += LANES) {
        if (any([&](int lane) { return flags[first + lane] != 0; })) return true;
    }
    return first_of(first, stop, [&](i64 index) { return flags[index] != 0; }) < stop;
}

// A bitonic sort in which every exchange puts the earlier item first, so that it takes any count.
template <class Before>
DEVICE void sort(int* items, int count, Before before) {
    synchronise();
    for (int run = 1; run < count; run *= 2) {
        for (int gap = run; gap; gap /= 2) {
            SHARED_OUT(one, 0, count) {
                const int other = gap == run ? one ^ (2 * run - 1) : one ^ gap;
                if (one < other && other < count && before(items[other], items[one])) {
                    const int item = items[one];
                    items[one] = items[other];
                    items[other] = item;
                }
            }
            synchronise();
        }
    }
}
