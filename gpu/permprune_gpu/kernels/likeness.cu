__device__ inline bool within_tolerance(double a, double b, double original, double spread) {
    const double magnitude = isfinite(original) ? fabs(original) : 0.0;
    return matching(a, b) || fabs(a - b) <= SPREAD_TOLERANCE * spread + RELATIVE_TOLERANCE * magnitude;
}

// A thread owns one cell.
KERNEL deviations(i64 threads, i64 width, const double* outputs, const double* medians,
                  double* results) {
    THREAD(cell);
    results[cell] = fabs(outputs[cell] - medians[cell / width]);
}

// A thread owns one variant. Most differ on their first row, and stop there.
KERNEL same(i64 threads, i64 width, const double* variants, const i64* trees, const double* current,
            const i64* ids, const double* originals, const double* spreads, bool* results) {
    THREAD(line);
    const i64 tree = trees[line], id = ids[tree];
    bool close = true;
    for (i64 row = 0; close && row < width; ++row) {
        close = within_tolerance(variants[line * width + row], current[tree * width + row],
                                 originals[id * width + row], spreads[id]);
    }
    results[line] = close;
}

// A thread owns one cell.
KERNEL snap(i64 threads, i64 width, const double* variants, const i64* ids, const double* originals,
            const double* spreads, double* results) {
    THREAD(cell);
    const i64 id = ids[cell / width];
    const double variant = variants[cell], original = originals[id * width + cell % width];
    results[cell] = within_tolerance(variant, original, original, spreads[id]) ? original : variant;
}

// A thread owns one variant.
KERNEL drifts(i64 threads, i64 width, i64 loss, const double* variants, const i64* ids,
              const double* originals, const double* weight, double* results) {
    THREAD(line);
    double total = 0;
    i64 counted = 0;
    for (i64 row = 0; row < width; ++row) {
        const double variant = variants[line * width + row];
        const double original = originals[ids[line] * width + row];
        if (!isfinite(original)) continue;
        total += (isfinite(variant) ? loss_between(variant, original, loss) : infinity()) * weight[row];
        ++counted;
    }
    results[line] = counted ? total / counted : 0.0;
}
