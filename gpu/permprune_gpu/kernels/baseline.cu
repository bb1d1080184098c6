// The submitted trees, which every variant is held against.

struct Baseline {
    i64 loss;
    const double* outputs;  // these three have a vector for each tree
    double* losses;
    double* allowances;
    Summary* summaries;
};

DEVICE double tolerance_of(i64 loss, const Summary& summary, double original) {
    const double tolerance =
        summary.tolerance + RELATIVE_TOLERANCE * finite_or(fabs(original - summary.centre), 0.0);
    const double share = LOSS_OWN_TOLERANCE(loss), own = share * fabs(original);
    return choose((share > 0) & (own < tolerance), own, tolerance);
}

DEVICE double tolerance_at_centre(i64 loss, double centre, double spread, double median_loss) {
    const double usual = SPREAD_TOLERANCE * spread + RELATIVE_TOLERANCE * fabs(centre);
    if (!LOSS_POWER(loss) || !LOSS_IS_LINEAR(loss)) return usual;
    const double error = LOSS_POWER(loss) == 2 ? sqrt(median_loss) : median_loss;
    const double rounding = LEAST_SPREAD_TOLERANCE * spread + EPSILON * fabs(centre);
    return fmin(usual, fmax(ERROR_TOLERANCE * error, rounding));
}

DEVICE bool alike(double a, double b, double tolerance) {
    return matching(a, b) | (fabs(a - b) <= tolerance);
}

// A warp owns one block of one tree. The host adds the blocks.
KERNEL block_losses(i64 warp, Rows rows, i64 loss, const double* outputs, const i64* places,
                    double* sums) {
    const double* output = outputs + places[warp / rows.blocks] * rows.width;
    const double sum = sum_of_span(block_of(rows, warp % rows.blocks), [&](i64 row, Reals& lanes) {
        add_weighted(lanes, losses_of(loss, view(output + row), view(rows.target + row)), rows,
                     row);
    });
    ONE_LANE(0) sums[warp] = sum;
}

// Of the rows from this one on: the roots of the weighted losses, with the signs of the errors.
DEVICE Reals residuals_of(const Rows& rows, i64 loss, const double* outputs, i64 row) {
    Reals output, target, weight;
    EACH_LANE {
        const i64 own = smaller(row + lane, rows.count - 1);
        output[lane] = outputs[own];
        target[lane] = rows.target[own];
        weight[lane] = rows.weight[own];
    }
    Reals residuals = losses_of(loss, output, target);
    EACH_LANE {
        const double root = sqrt(residuals[lane] * weight[lane]);
        residuals[lane] = choose(output[lane] < target[lane], -root, root);
    }
    return residuals;
}

// A warp owns one block of one tree, and gives its three sums. The host adds the blocks.
KERNEL residual_sums(i64 warp, Rows rows, i64 loss, const double* outputs, const i64* places,
                     double* sums) {
    const double* output = outputs + places[warp / rows.blocks] * rows.width;
    const Span span = block_of(rows, warp % rows.blocks);
    Reals plain = filled(0), squares = filled(0), steps = filled(0);
    EACH_ROW(row, span) {
        const Reals own = residuals_of(rows, loss, output, row);
        const Reals next = residuals_of(rows, loss, output, row + 1);
        const double rows_left = rows.count - row;
        EACH_LANE {
            plain[lane] += choose(lane < rows_left, own[lane], 0.0);
            squares[lane] += choose(lane < rows_left, squared(own[lane]), 0.0);
            steps[lane] += squared(next[lane] - own[lane]);
        }
    }
    const double first = total(plain), second = total(squares), third = total(steps);
    ONE_LANE(0) sums[3 * warp] = first, sums[3 * warp + 1] = second, sums[3 * warp + 2] = third;
}

// What is no row, or is not finite, sorts to the end.
DEVICE void store_for_sorting(double* cells, View<double> values, const Rows& rows, i64 row) {
    const double rows_left = rows.count - row;
    EACH_LANE
        cells[row + lane] = choose(lane < rows_left, finite_or(values[lane], INFINITE), INFINITE);
}

DEVICE double finite_median(const double* sorted, i64 length) {
    i64 finite = 0;
    for (i64 stop = length; finite < stop;) {
        const i64 middle = (finite + stop) / 2;
        if (is_finite(sorted[middle]))
            finite = middle + 1;
        else
            stop = middle;
    }
    return finite ? 0.5 * sorted[(finite - 1) / 2] + 0.5 * sorted[finite / 2] : 0.0;
}

// A warp owns one span of one tree. `unsorted` gets its outputs and then its losses.
KERNEL submitted_losses(i64 warp, Rows rows, Baseline baseline, i64 trees, double* unsorted) {
    const i64 tree = warp % trees;
    const Span span = span_of(rows, warp / trees, rows.padded);
    EACH_ROW(row, span) {
        View<double> output = view(baseline.outputs + tree * rows.width + row);
        const Reals losses = losses_of(baseline.loss, output, view(rows.target + row));
        store(baseline.losses + tree * rows.padded + row, losses);
        store_for_sorting(unsorted + 2 * tree * rows.padded, output, rows, row);
        store_for_sorting(unsorted + (2 * tree + 1) * rows.padded, losses, rows, row);
    }
}

// A warp owns one span of one tree.
KERNEL deviations(i64 warp, Rows rows, Baseline baseline, i64 trees, const double* sorted,
                  double* unsorted) {
    const i64 tree = warp % trees;
    const double median = finite_median(sorted + 2 * tree * rows.padded, rows.count);
    const Span span = span_of(rows, warp / trees, rows.padded);
    EACH_ROW(row, span) {
        Reals gaps = view(baseline.outputs + tree * rows.width + row);
        EACH_LANE gaps[lane] = fabs(gaps[lane] - median);
        store_for_sorting(unsorted + tree * rows.padded, gaps, rows, row);
    }
}

// A warp owns one tree.
KERNEL summarise(i64 warp, Rows rows, Baseline baseline, double margin, const double* sorted,
                 const double* sorted_deviations) {
    const double* output = baseline.outputs + warp * rows.width;
    const double* losses = baseline.losses + warp * rows.padded;
    double* allowances = baseline.allowances + warp * rows.padded;
    const double median = finite_median(sorted + (2 * warp + 1) * rows.padded, rows.count);
    const double cap = LOSS_POWER(baseline.loss) == 2 ? ALLOWANCE_CAP * median : INFINITE;

    const double loss = sum_of_rows(
        rows, [&](i64 row, Reals& sums) { add_weighted(sums, view(losses + row), rows, row); });
    const double allowance = sum_of_rows(rows, [&](i64 row, Reals& sums) {
        Reals own = view(losses + row);
        EACH_LANE
            own[lane] =
                choose(margin == 0, 0.0, margin * fabs(choose(own[lane] > cap, cap, own[lane])));
        store(allowances + row, own);
        add_weighted(sums, own, rows, row);
    });
    double drift_slack = allowance / rows.count;
    if (LOSS_HAS_CLASSES(baseline.loss)) {
        const i64 counted = LOSS_OF_DRIFT(baseline.loss);
        const double errors = sum_of_rows(rows, [&](i64 row, Reals& sums) {
            add_weighted(sums, losses_of(counted, view(output + row), view(rows.target + row)), rows,
                         row);
        });
        drift_slack = margin * (errors / rows.count);
    }
    const auto count_finite = [&](i64 row, Reals& sums) {
        const double rows_left = row < rows.padded ? rows.count - row : LANES;
        EACH_LANE sums[lane] += is_finite(output[row + lane]) & (lane < rows_left) ? 1.0 : 0.0;
    };
    Summary summary;
    summary.mean_loss = loss / rows.count;
    summary.centre = finite_median(sorted + 2 * warp * rows.padded, rows.count);
    const double spread = finite_median(sorted_deviations + warp * rows.padded, rows.count);
    summary.tolerance = tolerance_at_centre(baseline.loss, summary.centre, spread, median);
    summary.budget = (loss + allowance) * (1 + 1e-9);  // beyond any doubt from rounding
    summary.drift_slack = drift_slack;
    summary.finite_rows = sum_of_rows(rows, count_finite);
    summary.finite_probes = sum_of_span(probes_of(rows), count_finite);
    ONE_LANE(0) baseline.summaries[warp] = summary;
}

// Whether outputs are within tolerance of the current tree's, on one warp of rows.
DEVICE bool all_alike(View<double> output, View<double> current, const Baseline& baseline,
                      const Rows& rows, i64 id, i64 row) {
    View<double> original = view(baseline.outputs + id * rows.width + row);
    const Summary summary = baseline.summaries[id];
    return !any([&](int lane) {
        return !alike(output[lane], current[lane],
                      tolerance_of(baseline.loss, summary, original[lane]));
    });
}
