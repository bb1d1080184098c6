// Where the path to the root only scales and shifts, an edit moves the output by its own change
// times the path's slope. That rules most edits out without the walk, which in a deep tree is long.
// It rounds otherwise than the walk does, so it decides only what no rounding could overturn.

// For each node that has a place: the root's slope by it, and then the magnitudes on its path,
// each as it reaches the root. Rounding errors are a small share of those.
struct Slopes {
    const int* places;  // -1 for a node whose path is not affine, and for a leaf
    double* cells;
};

constexpr double ROUNDING = 0x1p-48;  // 32 times the error of one operation
constexpr double TINY = 1e-200;       // below it, underflow could spoil the bound

DEVICE double* slopes_of(const Slopes& slopes, const Rows& rows, int node, i64 row) {
    return slopes.cells + 2 * slopes.places[node] * rows.padded + row;
}

// A group owns one span of one tree, and works from the root down.
KERNEL path_slopes(i64 group, Rows rows, Forest forest, Slopes slopes) {
    const i64 tree = group % forest.trees;
    const Span span = span_of(rows, group / forest.trees, rows.padded);
    for (int at = forest.offsets[tree + 1] - 1; at >= forest.offsets[tree]; --at) {
        if (slopes.places[at] < 0) continue;
        const int parent = forest.links[at].parent;
        EACH_ROW(row, span) {
            Reals slope = filled(1), magnitude = filled(0);
            if (parent >= 0) {
                const int first = forest.links[parent].first;
                slope = slope_of(forest.nodes[parent], at != first, values_of(forest, first, row),
                                 values_of(forest, parent - 1, row));
                const double* above = slopes_of(slopes, rows, parent, row);
                EACH_LANE
                    slope[lane] =
                        choose(fabs(slope[lane]) >= TINY, slope[lane] * above[lane], NOT_A_NUMBER);
                assign(magnitude, view(above + rows.padded));
            }
            View<double> value = values_of(forest, at, row);
            EACH_LANE {
                slope[lane] = choose(fabs(slope[lane]) >= TINY, slope[lane], NOT_A_NUMBER);
                magnitude[lane] += fabs(slope[lane]) * (fabs(value[lane]) + TINY);
            }
            store(slopes_of(slopes, rows, at, row), slope);
            store(slopes_of(slopes, rows, at, row) + rows.padded, magnitude);
        }
    }
}

// A row whose estimate is not finite shows nothing.
DEVICE int estimated_state(const Rows& rows, const Forest& forest, const Baseline& baseline,
                           const Slopes& slopes, const Edit& edit) {
    const i64 tree = forest.links[edit.node].tree, id = forest.ids[tree];
    const Summary& summary = baseline.summaries[id];
    const double steps = forest.links[edit.node].depth + 1;
    const bool has_classes = is_class_loss(baseline.loss);
    bool differs = false;
    Reals least_spent = filled(0), shift, error, best;
    for (i64 row = 0; row < rows.padded; row += LANES) {
        const double* slope = slopes_of(slopes, rows, edit.node, row);
        View<double> old = values_of(forest, edit.node, row), target = view(rows.target + row);
        View<double> current = view(forest.outputs + tree * rows.width + row);
        View<double> original = view(baseline.outputs + id * rows.width + row);
        replacement_of(forest, edit, row, shift);
        EACH_LANE {
            shift[lane] = slope[lane] * (shift[lane] - old[lane]);
            error[lane] = ROUNDING * (slope[rows.padded + lane] + steps * fabs(shift[lane]));
            // Of the outputs that the walk could give, the one with the least loss.
            const double low = current[lane] + shift[lane] - error[lane];
            const double high = current[lane] + shift[lane] + error[lane];
            const double ideal =
                has_classes ? (target[lane] > 0 ? INFINITE : -INFINITE) : target[lane];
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

// A group owns one node's proposals.
KERNEL estimate(i64 group, Rows rows, Forest forest, Baseline baseline, Slopes slopes,
                Suggestion* suggestions) {
    for (int kind = 0; kind < KINDS; ++kind) {
        u8* state = suggestions[group].states + kind;
        const Edit edit = edit_of(suggestions[group], group, kind);
        if (peek(state) == STATE_ABSENT || slopes.places[edit.node] < 0) continue;
        poke(state, estimated_state(rows, forest, baseline, slopes, edit));
    }
}
