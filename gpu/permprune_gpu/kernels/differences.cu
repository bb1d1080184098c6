// From a variant to the differences in loss that its test takes, and to its drift for the guard.

struct Tests {
    i64 count;
    i64 convention;
    i64 drops_hopeless;
    i64 width;   // differences in a test
    i64 stride;  // cells kept for them
    i64 flips;
    i64 least;
    const Variant* variants;
    const double* outputs;  // null if the variants are edits
    double* differences;
    double* drifts;  // each test's sum for each block, and then for the probes
    const i64* limits;  // counting may stop once it is past these
    Tally* tallies;
};

// A block adds its part of a tree's budget to `Tally.spent` as a whole number of these shares.
constexpr int BUDGET_SHARES = 1 << 16;

DEVICE void output_of(const Rows& rows, const Forest& forest, const Baseline& baseline,
                      const Slopes& slopes, const Tests& tests, const Variant& variant, i64 row,
                      Reals& output) {
    if (tests.outputs)
        return assign(output, view(tests.outputs + variant.place * rows.width + row));
    const Edit edit{variant.node, variant.source, variant.value};
    if (leap(rows, forest, baseline, slopes, edit, row, output)) return;
    if (!climb(forest, edit, row, false, output)) {
        assign(output, view(forest.outputs + forest.links[edit.node].tree * rows.width + row));
    }
}

// The loss against the submitted tree's output, where that is finite.
DEVICE void add_drift(Reals& sums, View<double> output, View<double> original, i64 loss,
                      const Rows& rows, i64 row) {
    Reals gaps = losses_of(LOSS_OF_DRIFT(loss), output, original);
    EACH_LANE {
        gaps[lane] = choose(is_finite(original[lane]),
                            choose(is_finite(output[lane]), gaps[lane], INFINITE), 0.0);
    }
    add_weighted(sums, gaps, rows, row);
}

DEVICE void store_differences(const Rows& rows, const Baseline& baseline, const Tests& tests,
                              i64 test, i64 row, View<double> after) {
    const i64 cell = tests.variants[test].id * rows.padded + row;
    View<double> before = view(baseline.losses + cell),
                 allowance = view(baseline.allowances + cell);
    View<double> weight = view(rows.weight + row);
    double* differences = tests.differences + test * tests.stride + row;
    if (tests.convention == CONVENTION_POOLED) {
        const i64 count = rows.count;
        EACH_LANE
            if (row + lane < count) differences[lane] = weight[lane] * before[lane];
        EACH_LANE
            if (row + lane < count) differences[count + lane] = -weight[lane] * after[lane];
        return;
    }
    EACH_LANE {
        const double rise =
            choose(matching(after[lane], before[lane]), 0.0, after[lane] - before[lane]);
        differences[lane] = (rise - allowance[lane]) * weight[lane];
    }
}

// A warp owns one block of one test. The last block's warp takes the probes too.
// No loss is negative, so a test is hopeless as soon as some of its rows have spent the budget.
KERNEL differences(i64 warp, Rows rows, Forest forest, Baseline baseline, Slopes slopes,
                   Tests tests) {
    const i64 test = warp % tests.count, block = warp / tests.count;
    const Variant& variant = tests.variants[test];
    if (variant.id < 0) return;
    const Summary& summary = baseline.summaries[variant.id];
    const double* originals = baseline.outputs + variant.id * rows.width;
    const bool may_drop = tests.drops_hopeless && is_finite(summary.budget);
    const bool has_guard = rows.width > rows.padded;
    int* shares_spent = &tests.tallies[test].spent;
    const int shares_left = BUDGET_SHARES - peek(shares_spent);
    if (shares_left < 0) return;
    const double budget_left = summary.budget * ((shares_left + 1.0) / BUDGET_SHARES);

    const Span span = block_of(rows, block);
    Reals output, spent = filled(0), drift = filled(0);
    EACH_ROW(row, span) {
        View<double> original = view(originals + row);
        output_of(rows, forest, baseline, slopes, tests, variant, row, output);
        if (tests.convention != CONVENTION_STANDARD) {  // the Rockett rules take this as no change
            EACH_LANE {
                const double tolerance = tolerance_of(baseline.loss, summary, original[lane]);
                output[lane] = choose(alike(output[lane], original[lane], tolerance),
                                      original[lane], output[lane]);
            }
        }
        const Reals after = losses_of(baseline.loss, output, view(rows.target + row));
        if (may_drop) {
            add_weighted(spent, after, rows, row);
            if (!(total(spent) <= budget_left)) return poke(shares_spent, BUDGET_SHARES + 1);
        }
        store_differences(rows, baseline, tests, test, row, after);
        if (has_guard) add_drift(drift, output, original, baseline.loss, rows, row);
    }
    if (may_drop && summary.budget > 0)
        add_to(shares_spent, total(spent) / summary.budget * BUDGET_SHARES);
    if (!has_guard) return;

    double* drifts = tests.drifts + test * (rows.blocks + 1);
    const double on_block = total(drift);
    ONE_LANE(0) drifts[block] = on_block;
    if (block < rows.blocks - 1) return;
    const double on_probes = sum_of_span(probes_of(rows), [&](i64 row, Reals& sums) {
        output_of(rows, forest, baseline, slopes, tests, variant, row, output);
        add_drift(sums, output, view(originals + row), baseline.loss, rows, row);
    });
    ONE_LANE(0) drifts[rows.blocks] = on_probes;
}

// Where rows flip together in groups, a test's cells are their sums. A lane owns one cell.
KERNEL cell_sums(i64 warp, Tests by_row, Tests tests, const i64* members, const i64* offsets) {
    const i64 test = warp % tests.count, first = warp / tests.count * LANES;
    if (tests.variants[test].id < 0 || tests.tallies[test].spent > BUDGET_SHARES) return;
    const double* differences = by_row.differences + test * by_row.stride;
    SHARED_OUT(cell, first, smaller(first + LANES, tests.width)) {
        double sum = 0;
        for (i64 at = offsets[cell]; at < offsets[cell + 1]; ++at) sum += differences[members[at]];
        tests.differences[test * tests.stride + cell] = sum;
    }
}

// Whether the variant strays much further from its submitted tree on the probes than on the rows.
DEVICE bool is_guarded(const Rows& rows, const Baseline& baseline, const Tests& tests, i64 test) {
    if (rows.width == rows.padded) return false;
    const Summary& summary = baseline.summaries[tests.variants[test].id];
    const double* drifts = tests.drifts + test * (rows.blocks + 1);
    double on_rows = 0;
    for (i64 block = 0; block < rows.blocks; ++block) on_rows += drifts[block];
    const double limit =
        DRIFT_FACTOR * (on_rows / fmax(summary.finite_rows, 1.0)) + summary.drift_slack;
    return !(is_finite(limit) && drifts[rows.blocks] / fmax(summary.finite_probes, 1.0) <= limit);
}
