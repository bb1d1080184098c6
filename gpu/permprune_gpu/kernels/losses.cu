// A thread owns one cell.

__device__ inline double loss_between(double output, double target, i64 loss) {
    if (loss == LOSS_SQUARED) return (output - target) * (output - target);
    if (loss == LOSS_ABSOLUTE) return fabs(output - target);
    if (loss == LOSS_MISMATCH) return output != target;
    if (loss == LOSS_SURPRISE) return -log(fmax(output, LEAST_SHARE));
    if (isnan(output)) return output;
    if (loss == LOSS_ZERO_ONE) return (output > 0) != (target > 0);
    const double wrongness = target > 0 ? -output : output;
    return fmax(wrongness, 0.0) + log1p(exp(-fabs(wrongness)));
}

KERNEL losses(i64 threads, i64 width, i64 loss, const double* outputs, const double* target,
              double* results) {
    THREAD(cell);
    results[cell] = loss_between(outputs[cell], target[cell % width], loss);
}

KERNEL allowances(i64 threads, i64 width, double margin, i64 capped, const double* losses,
                  const double* medians, double* results) {
    THREAD(cell);
    const double cap = ALLOWANCE_CAP * medians[cell / width];
    results[cell] = margin * fabs(capped && losses[cell] > cap ? cap : losses[cell]);
}

KERNEL differences(i64 threads, i64 width, const double* weight, const double* before,
                   const double* allowance, const double* after, const i64* ids, double* results) {
    THREAD(cell);
    const i64 row = cell % width, original = ids[cell / width] * width + row;
    const double rise = matching(after[cell], before[original]) ? 0.0 : after[cell] - before[original];
    results[cell] = (rise - allowance[original]) * weight[row];
}

KERNEL pooled(i64 threads, i64 width, const double* weight, const double* before,
              const double* after, const i64* ids, double* results) {
    THREAD(cell);
    const i64 line = cell / width, row = cell % width;
    results[2 * line * width + row] = weight[row] * before[ids[line] * width + row];
    results[(2 * line + 1) * width + row] = -weight[row] * after[cell];
}
