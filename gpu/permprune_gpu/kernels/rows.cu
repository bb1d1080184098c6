// Every kernel is written for a warp of 32 lanes, which strides over the data rows. Outside
// EACH_LANE, all lanes hold the same values and take the same branches. No result depends on how
// warps are scheduled: what they share are whole numbers, and hints that work can stop.

typedef Lanes<double> Reals;

// A vector of `width` cells has the data rows, copies of the first up to a whole number of warps,
// and then any probes.
struct Rows {
    i64 count;
    i64 padded;
    i64 width;
    i64 blocks;
    i64 span;  // the rows for one warp, in kernels that add nothing up
    const double* columns;
    const double* target;
    const double* weight;  // 0 for the copies, and 1 for the probes
};

struct Span {
    i64 first, stop;
};

#define EACH_ROW(row, span) for (i64 row = (span).first; row < (span).stop; row += LANES)

DEVICE i64 smaller(i64 a, i64 b) { return a < b ? a : b; }

DEVICE Span block_of(const Rows& rows, i64 block) {
    return {block * BLOCK_ROWS, smaller((block + 1) * BLOCK_ROWS, rows.padded)};
}

DEVICE Span span_of(const Rows& rows, i64 number, i64 stop) {
    return {number * rows.span, smaller((number + 1) * rows.span, stop)};
}

DEVICE Span probes_of(const Rows& rows) { return {rows.padded, rows.width}; }

DEVICE Reals filled(double value) {
    Reals lanes;
    EACH_LANE lanes[lane] = value;
    return lanes;
}

DEVICE void assign(Reals& lanes, View<double> values) {
    EACH_LANE lanes[lane] = values[lane];
}

DEVICE void store(double* cells, View<double> values) {
    EACH_LANE cells[lane] = values[lane];
}

template <class T>
DEVICE T total(const Lanes<T>& lanes) {
    return halved(lanes, [](T a, T b) { return a + b; });
}

// `add(row, sums)` adds one warp of rows to the lanes' sums.
template <class Add>
DEVICE double sum_of_span(Span span, Add add) {
    Reals sums = filled(0);
    EACH_ROW(row, span) add(row, sums);
    return total(sums);
}

template <class Add>
DEVICE double sum_of_rows(const Rows& rows, Add add) {
    double sum = 0;
    for (i64 block = 0; block < rows.blocks; ++block)
        sum += sum_of_span(block_of(rows, block), add);
    return sum;
}

DEVICE double choose(bool first, double a, double b) { return first ? a : b; }

DEVICE bool is_finite(double value) { return fabs(value) < INFINITE; }

DEVICE bool matching(double a, double b) { return (a == b) | ((a != a) & (b != b)); }

DEVICE bool same_bits(View<double> a, View<double> b) {
    return !any([&](int lane) { return bits_of(a[lane]) != bits_of(b[lane]); });
}

// A row without weight plays no part, even if it is NaN.
DEVICE void add_weighted(Reals& sums, View<double> values, const Rows& rows, i64 row) {
    View<double> weight = view(rows.weight + row);
    EACH_LANE sums[lane] += choose(weight[lane] > 0, values[lane] * weight[lane], 0.0);
}
