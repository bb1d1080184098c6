// A thread owns one line. `moments` holds every line's sum, and then every sum of squares.
KERNEL integers(i64 threads, i64 width, const double* differences, double* matrix,
                double* moments) {
    THREAD(line);
    const double* cells = differences + line * width;
    double largest = 0;
    bool finite = true;
    for (i64 row = 0; row < width; ++row) {
        finite = finite && isfinite(cells[row]);
        largest = fmax(largest, fabs(cells[row]));
    }
    // max|d| * width is built from its exponents, as the product itself could overflow.
    int exponent, extra;
    const double fraction = frexp(frexp(finite ? largest : 0.0, &exponent) * width, &extra);
    const int shift = EXACT_BITS - exponent - extra + (fraction == 0.5);
    double sum = 0, squares = 0;
    for (i64 row = 0; row < width; ++row) {
        const double whole = finite ? rint(ldexp(cells[row], shift)) : 0.0;
        matrix[line * width + row] = whole;
        sum += whole;
        squares += whole * whole;
    }
    moments[line] = finite ? sum : not_a_number();
    moments[threads + line] = squares;
}

// A thread owns one cell.
KERNEL take_lines(i64 threads, i64 width, const double* matrix, const i64* lines, double* results) {
    THREAD(cell);
    results[cell] = matrix[lines[cell / width] * width + cell % width];
}

// The product has a line per flip and a cell per test. A thread owns `stride` flips of one test,
// so neighbours read neighbouring cells.
KERNEL count_reached(i64 threads, i64 tests, i64 flips, i64 stride, const double* product,
                     double least, u64* counts) {
    THREAD(share);
    const i64 test = share % tests, first = share / tests * stride;
    u64 reached = 0;
    for (i64 flip = first; flip < first + stride && flip < flips; ++flip) {
        reached += product[flip * tests + test] >= least;
    }
    atomicAdd(counts + test, reached);
}

// A thread owns one family, and walks it from the largest p-value down.
KERNEL adjust(i64 threads, const double* p, const i64* order, const i64* families,
              const double* factors, double* q) {
    THREAD(family);
    const i64 first = families[family], size = families[family + 1] - first;
    double least = 1;
    for (i64 rank = size; rank > 0; --rank) {
        const i64 test = order[first + rank - 1];
        least = fmin(least, p[test] * ((double)size / rank) * factors[family]);
        q[test] = least;
    }
}
