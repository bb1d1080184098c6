// A thread owns one line, and adds its cells in order. Exceptions say so.

__device__ inline double weighted_mean(const double* line, const double* weight, i64 width) {
    double total = 0;
    for (i64 row = 0; row < width; ++row) total += weight[row] > 0 ? line[row] * weight[row] : 0.0;
    return total / width;
}

KERNEL sums(i64 threads, i64 width, const double* matrix, double* totals) {
    THREAD(line);
    double total = 0;
    for (i64 row = 0; row < width; ++row) total += matrix[line * width + row];
    totals[line] = total;
}

KERNEL averages(i64 threads, i64 width, const double* matrix, const double* weight,
                double* results) {
    THREAD(line);
    results[line] = weighted_mean(matrix + line * width, weight, width);
}

// A thread owns one cell. What is not finite then sorts to the end of its line.
KERNEL finite_or_infinity(i64 threads, const double* matrix, double* results) {
    THREAD(cell);
    results[cell] = isfinite(matrix[cell]) ? matrix[cell] : infinity();
}

KERNEL sorted_medians(i64 threads, i64 width, const double* ordered, double* medians) {
    THREAD(line);
    const double* cells = ordered + line * width;
    i64 count = width;
    while (count > 0 && !isfinite(cells[count - 1])) --count;
    medians[line] = count ? 0.5 * cells[(count - 1) / 2] + 0.5 * cells[count / 2] : 0.0;
}
