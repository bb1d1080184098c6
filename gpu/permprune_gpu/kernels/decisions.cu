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

// In the rounds, a forest has only the trees' shapes and values. A node's origin is its place in
// `Routes`, so the rows are sent down once.
struct Collapsing {
    const double* prices;  // by id: the training loss that a split must save, or null
    i64 finds_identical;
    Subtree* subtrees;
    int* leaves;  // the forest's leaf that now stands for each node of `Routes`
    Suggestion* suggestions;
};

DEVICE Subtree subtree_of(const Routes& routes, const Forest& forest, const Collapsing& own, int at,
                          double price) {
    const Node& node = forest.nodes[at];
    if (!node.arity) return {node.value, node.value, 0.0};
    Subtree whole{INFINITE, -INFINITE, routes.nodes[node.origin].gain - price};
    for (int child = forest.links[at].first; child >= 0; child = forest.links[child].next) {
        const Subtree& part = own.subtrees[child];
        whole = {fmin(whole.least, part.least), fmax(whole.greatest, part.greatest),
                 whole.excess + part.excess};
    }
    return whole;
}

// A split that the training rows defend is hopeless.
DEVICE int state_as_leaf(const Node& node, const Subtree& subtree, const Collapsing& own) {
    if (!node.arity) return STATE_ABSENT;
    const double rounding = LEAF_ROUNDING * fabs(node.value);
    const bool has_equal_leaves =
        subtree.greatest - node.value <= rounding && node.value - subtree.least <= rounding;
    if (own.finds_identical && has_equal_leaves) return STATE_IDENTICAL;
    return own.prices && subtree.excess > 0 ? STATE_HOPELESS : STATE_DIFFERS;
}

// A warp owns one tree. It copies it to `nodes`, and suggests that each split become a leaf.
KERNEL suggest_leaves(i64 warp, Routes routes, Forest forest, Homes homes, Collapsing own,
                      Node* nodes) {
    fetch_tree(forest, homes, nullptr, nodes, warp);
    const i64 first = forest.offsets[warp], stop = forest.offsets[warp + 1];
    const double price = own.prices ? own.prices[forest.ids[warp]] : 0.0;
    ONE_LANE(0) {
        for (i64 at = first; at < stop; ++at)
            own.subtrees[at] = subtree_of(routes, forest, own, at, price);
    }
    synchronise();
    SHARED_OUT(at, first, stop) {
        const Node& node = nodes[at];
        Suggestion& suggestion = own.suggestions[at];
        suggestion.mean = node.value;
        suggestion.states[KIND_CHILD] = suggestion.states[KIND_CLOSEST] = STATE_ABSENT;
        suggestion.states[KIND_MEAN] = state_as_leaf(node, own.subtrees[at], own);
        if (node.arity) continue;
        for (int back = 0; back < routes.nodes[node.origin].size; ++back)
            own.leaves[node.origin - back] = at;
    }
}

// A warp owns one test. The training rows' veto takes the place of the guard.
KERNEL place_collapses(i64 warp, Round round, Collapsing own, i64 first_test) {
    Variant& variant = round.variants[first_test + warp];
    ONE_LANE(0) {
        variant.place = warp;
        if (variant.id >= 0 && own.suggestions[variant.node].states[KIND_MEAN] == STATE_HOPELESS) {
            variant.id = -1;
            round.tallies[first_test + warp].outcome = OUTCOME_GUARDED;
        }
    }
}

// A warp owns one span of one test. If `in_turn`, the edits before the test's own count too.
KERNEL collapse(i64 warp, Rows rows, Routes routes, Forest forest, Round round, Collapsing own,
                i64 first_test, i64 count, i64 in_turn, double* outputs) {
    const Variant& variant = round.variants[first_test + warp % count];
    if (variant.id < 0) return;
    const int node = variant.node, tree = forest.links[node].tree;
    const Members members = members_of(forest, round, tree);
    const Span span = span_of(rows, warp / count, rows.width);
    SHARED_OUT(row, span.first, span.stop) {
        int end = own.leaves[routes.leaves[tree * rows.width + row]];
        if (start_of(forest, node) <= end && end < node)
            end = node;
        else if (in_turn && round.marks[end] < round.marks[node - 1])
            end = members.proposals[members.order[round.marks[end]]].node;
        const int origin = forest.nodes[end].origin;
        outputs[variant.place * rows.width + row] = as_leaf(routes, origin, rows.target[row]);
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
