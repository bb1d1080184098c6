// Decision trees. A row reaches a node exactly when its leaf lies in that node's slice.

struct Routes {
    const Split* nodes;
    const double* shares;
    i64 classes;  // 0 without shares
    int* leaves;  // `width` for each tree
};

// What a node gives as a leaf: its value or, if there are shares, the true class's share.
DEVICE double as_leaf(const Routes& routes, i64 node, double target) {
    const double value = routes.nodes[node].value;
    return routes.classes ? routes.shares[(i64)value * routes.classes + (i64)target] : value;
}

// The nearest float32, also where that is subnormal and a GPU would make it 0.
DEVICE double rounded_to_float32(double x) {
    return fabs(x) < 0x1p-126 ? rint(x * 0x1p149) * 0x1p-149 : through_float32(x);
}

DEVICE i64 branch_taken(const Split* nodes, i64 at, double x) {
    const Split& node = nodes[at];
    if (node.op == OP_SPLIT_FLOAT32) x = rounded_to_float32(x);
    i64 matched = -1, missing = -1, child = at - 1;
    for (int slot = node.arity - 1; slot >= 0;
         --slot) {  // backwards, so that the first match stays
        const double condition = nodes[child].branch;
        if (node.op == OP_SPLIT_CATEGORY ? x == condition : x <= condition) matched = child;
        if (slot == node.missing) missing = child;
        child -= nodes[child].size;
    }
    return matched < 0 ? missing : matched;
}

// A warp owns one span of one tree. Its rows part ways, so each lane goes alone.
KERNEL route(i64 warp, Rows rows, Routes routes, i64 trees, const i64* roots, double* outputs) {
    const i64 tree = warp % trees;
    const Span span = span_of(rows, warp / trees, rows.width);
    SHARED_OUT(row, span.first, span.stop) {
        i64 at = roots[tree];
        while (routes.nodes[at].arity) {
            at = branch_taken(routes.nodes, at,
                              rows.columns[routes.nodes[at].column * rows.width + row]);
        }
        routes.leaves[tree * rows.width + row] = at;
        outputs[tree * rows.width + row] = as_leaf(routes, at, rows.target[row]);
    }
}

// A warp owns one span of one wanted edit. Unless `swallowed_by` is null, it has for each leaf the
// edit that replaces it, and the edits before the wanted one count too.
KERNEL collapse(i64 warp, Rows rows, Routes routes, const i64* collapsed, i64 count,
                const i64* wanted, const i64* trees, const i64* swallowed_by, double* outputs) {
    const i64 place = warp % count, edit = wanted[place], node = collapsed[edit];
    const Span span = span_of(rows, warp / count, rows.width);
    SHARED_OUT(row, span.first, span.stop) {
        i64 end = routes.leaves[trees[place] * rows.width + row];
        if (swallowed_by && swallowed_by[end] < edit) end = collapsed[swallowed_by[end]];
        if (node - routes.nodes[node].size < end && end < node) end = node;
        outputs[place * rows.width + row] = as_leaf(routes, end, rows.target[row]);
    }
}

// A warp owns one node.
KERNEL leaf_losses(i64 warp, Rows rows, Routes routes, i64 loss, const i64* trees,
                   double* totals) {
    const int last = warp, first = last - routes.nodes[last].size + 1;
    const int* leaves = routes.leaves + trees[warp] * rows.width;
    const double sum = sum_of_rows(rows, [&](i64 row, Reals& sums) {
        const auto reaches = [&](int lane) {
            return (first <= leaves[row + lane]) & (leaves[row + lane] <= last);
        };
        if (!any(reaches)) return;
        Reals output;
        EACH_LANE output[lane] = as_leaf(routes, warp, rows.target[row + lane]);
        Reals losses = losses_of(loss, output, view(rows.target + row));
        EACH_LANE losses[lane] = choose(reaches(lane), losses[lane], 0.0);
        add_weighted(sums, losses, rows, row);
    });
    ONE_LANE(0) totals[warp] = sum;
}

// A warp owns one tree, and each lane some of its leaves. The totals start as zeros.
KERNEL class_counts(i64 warp, Rows rows, Routes routes, i64 classes, const double* weight,
                    double* totals) {
    for (i64 row = 0; row < rows.count; ++row) {
        const i64 leaf = routes.leaves[warp * rows.width + row];
        ONE_LANE(leaf) totals[leaf * classes + (i64)rows.target[row]] += weight[row];
    }
}
