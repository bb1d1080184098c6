// Where the path to the root only scales and shifts, an edit moves the output by its own change
// times the path's slope. That rules most edits out without the walk, which in a deep tree is long.
// It rounds otherwise than the walk does, so it rules out only what no rounding could overturn.

// For each inner node on an affine path: the root's slope by it, and then the magnitudes on its
// path, each as it reaches the root. Rounding errors are a small share of those.
struct Slopes {
    i64 least_reach;  // a tree whose affine paths are all shorter has none
    double* cells;
};

constexpr double ROUNDING = 0x1p-48;  // 32 times the error of one operation
constexpr double TINY = 1e-200;       // below it, underflow could spoil the bound

DEVICE bool has_slopes(const Forest& forest, const Slopes& slopes, int node) {
    const Link& link = forest.links[node];
    return forest.reaches[link.tree] > slopes.least_reach && link.is_affine && link.first >= 0;
}

DEVICE double* slopes_of(const Slopes& slopes, const Rows& rows, const Link& link, i64 row) {
    return slopes.cells + 2 * link.place * rows.width + row;
}

// A warp owns one span of one tree, and works from the root down.
KERNEL path_slopes(i64 warp, Rows rows, Forest forest, Slopes slopes) {
    const i64 tree = warp % forest.trees;
    const Span span = span_of(rows, warp / forest.trees, rows.width);
    if (forest.reaches[tree] <= slopes.least_reach) return;
    for (int at = forest.offsets[tree + 1] - 1; at >= forest.offsets[tree]; --at) {
        if (!has_slopes(forest, slopes, at)) continue;
        const int parent = forest.links[at].parent;
        EACH_ROW(row, span) {
            Reals slope = filled(1), magnitude = filled(0);
            if (parent >= 0) {
                const int first = forest.links[parent].first;
                slope = slope_of(forest.nodes[parent], at != first, values_of(forest, first, row),
                                 values_of(forest, parent - 1, row));
                const double* above = slopes_of(slopes, rows, forest.links[parent], row);
                EACH_LANE
                    slope[lane] =
                        choose(fabs(slope[lane]) >= TINY, slope[lane] * above[lane], NOT_A_NUMBER);
                assign(magnitude, view(above + rows.width));
            }
            View<double> value = values_of(forest, at, row);
            EACH_LANE {
                slope[lane] = choose(fabs(slope[lane]) >= TINY, slope[lane], NOT_A_NUMBER);
                magnitude[lane] += fabs(slope[lane]) * (fabs(value[lane]) + TINY);
            }
            double* own = slopes_of(slopes, rows, forest.links[at], row);
            store(own, slope);
            store(own + rows.width, magnitude);
        }
    }
}

// How far an edit moves the output, and the most by which the walk could differ from that.
// The edit is walked only up to where its path becomes affine.
DEVICE void estimate_shift(const Rows& rows, const Forest& forest, const Slopes& slopes,
                           const Edit& edit, i64 row, Reals& shift, Reals& error) {
    replacement_of(forest, edit, row, shift);
    int at = edit.node;
    for (; !forest.links[at].is_affine; at = forest.links[at].parent)
        recompute(forest, forest.links[at].parent, at, row, shift);
    const double* slope = slopes_of(slopes, rows, forest.links[at], row);
    const double steps = forest.links[at].depth + 1;
    View<double> old = values_of(forest, at, row);
    EACH_LANE {
        shift[lane] = slope[lane] * (shift[lane] - old[lane]);
        error[lane] = ROUNDING * (slope[rows.width + lane] + steps * fabs(shift[lane]));
    }
}

// Walking every edit up a sum of thousands of terms takes quadratic time. There, a test takes the
// estimate instead, wherever the doubt in the loss is this small beside the mean allowance.
constexpr int LEAPT_PATH = 128;  // levels
constexpr double LEAP_ERROR = 1e-6;

// Gives whether it could set the edit's output without the walk.
DEVICE bool leap(const Rows& rows, const Forest& forest, const Baseline& baseline,
                 const Slopes& slopes, const Edit& edit, i64 row, Reals& output) {
    const Link& link = forest.links[edit.node];
    if (link.depth <= LEAPT_PATH || !slopes.cells) return false;
    if (forest.reaches[link.tree] <= slopes.least_reach) return false;
    if (!LOSS_POWER(baseline.loss) || !LOSS_IS_LINEAR(baseline.loss)) return false;
    const Summary& summary = baseline.summaries[forest.ids[link.tree]];
    if (!(summary.drift_slack > 0)) return false;
    const double loss_per_output = LOSS_POWER(baseline.loss) == 2 ? 2 * sqrt(summary.mean_loss) : 1;
    const double most_error = LEAP_ERROR * summary.drift_slack / loss_per_output;
    Reals error;
    estimate_shift(rows, forest, slopes, edit, row, output, error);
    View<double> current = view(forest.outputs + link.tree * rows.width + row);
    EACH_LANE output[lane] += current[lane];
    return !any([&](int lane) { return !(error[lane] <= most_error); });
}

// A row whose estimate is not finite shows nothing.
DEVICE int estimated_state(const Rows& rows, const Forest& forest, const Baseline& baseline,
                           const Slopes& slopes, const Edit& edit) {
    const i64 tree = forest.links[edit.node].tree, id = forest.ids[tree];
    const Summary& summary = baseline.summaries[id];
    const bool has_classes = LOSS_HAS_CLASSES(baseline.loss);
    bool differs = false;
    Reals least_spent = filled(0), shift, error, best;
    for (i64 row = 0; row < rows.padded; row += LANES) {
        View<double> target = view(rows.target + row);
        View<double> current = view(forest.outputs + tree * rows.width + row);
        View<double> original = view(baseline.outputs + id * rows.width + row);
        estimate_shift(rows, forest, slopes, edit, row, shift, error);
        EACH_LANE {
            // Of the outputs that the walk could give, the one with the least loss.
            const double low = current[lane] + shift[lane] - error[lane];
            const double high = current[lane] + shift[lane] + error[lane];
            const double y = target[lane], ideal = has_classes ? log(y / (1.0 - y)) : y;
            best[lane] = choose(is_finite(high - low),
                                ideal < low    ? low
                                : ideal > high ? high
                                               : ideal,
                                ideal);
        }
        differs = differs || any([&](int lane) {
                      return fabs(shift[lane]) - error[lane] >
                             2 * tolerance_of(baseline.loss, summary, original[lane]);
                  });
        add_weighted(least_spent, losses_of(baseline.loss, best, target), rows, row);
        if (differs && total(least_spent) > summary.budget) return STATE_HOPELESS;
    }
    return differs ? STATE_DIFFERS : STATE_IDENTICAL;
}

// A warp owns one node's proposals.
KERNEL estimate(i64 warp, Rows rows, Forest forest, Baseline baseline, Slopes slopes,
                Suggestion* suggestions) {
    if (is_absent(forest, warp)) return;
    if (forest.reaches[forest.links[warp].tree] <= slopes.least_reach) return;
    for (int kind = 0; kind < KINDS; ++kind) {
        u8* state = suggestions[warp].states + kind;
        const Edit edit = edit_of(suggestions[warp], warp, kind);
        if (peek(state) == STATE_ABSENT) continue;
        poke(state, estimated_state(rows, forest, baseline, slopes, edit));
    }
}
