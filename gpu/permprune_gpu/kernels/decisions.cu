// What a node gives as a leaf: its value or, if there are shares, the true class's share.
__device__ inline double leaf_output(const Decision& node, const double* shares, i64 classes,
                                     double target) {
    return classes ? shares[(i64)node.value * classes + (i64)target] : node.value;
}

__device__ inline bool reaches(const Decision* nodes, i64 node, i64 leaf) {
    return node - nodes[node].size < leaf && leaf <= node;
}

// A thread owns one row of one tree.
KERNEL route(i64 threads, i64 width, const Decision* nodes, const double* shares, i64 classes,
             const double* target, const Link* links, const i64* offsets, const double* columns,
             i64* leaves, double* outputs) {
    THREAD(cell);
    const i64 row = cell % width;
    i64 at = offsets[cell / width + 1] - 1;
    while (nodes[at].arity) {
        const Decision& node = nodes[at];
        const Link* branches = links + links[at].first_child;
        double x = columns[node.column * width + row];
        if (node.op == OP_SPLIT_FLOAT32) x = (float)x;
        int branch = node.missing;
        for (int slot = node.arity - 1; slot >= 0; --slot) {  // backwards: the first match stays
            const double condition = nodes[branches[slot].child].branch;
            if (node.op == OP_SPLIT_CATEGORY ? x == condition : x <= condition) branch = slot;
        }
        at = branches[branch].child;
    }
    leaves[cell] = at;
    outputs[cell] = leaf_output(nodes[at], shares, classes, target[row]);
}

// A thread owns one row of one wanted edit. coverers[leaf] is the edit that swallows the leaf.
KERNEL collapse(i64 threads, i64 width, const Decision* nodes, const double* shares, i64 classes,
                const double* target, const i64* collapsed, const i64* wanted, const i64* trees,
                const i64* coverers, i64 cumulative, const i64* leaves, double* outputs) {
    THREAD(cell);
    const i64 line = cell / width, row = cell % width, edit = wanted[line];
    i64 end = leaves[trees[line] * width + row];
    if (cumulative) {
        if (coverers[end] <= edit) end = collapsed[coverers[end]];
    } else if (reaches(nodes, collapsed[edit], end)) {
        end = collapsed[edit];
    }
    outputs[cell] = leaf_output(nodes[end], shares, classes, target[row]);
}

// A thread owns one node. Neighbours share a tree, so they read the same leaves.
KERNEL leaf_losses(i64 threads, i64 width, const Decision* nodes, const double* shares, i64 classes,
                   const double* target, i64 loss, const double* weight, const i64* trees,
                   const i64* leaves, double* totals) {
    THREAD(node);
    double total = 0;
    for (i64 row = 0; row < width; ++row) {
        if (!reaches(nodes, node, leaves[trees[node] * width + row])) continue;
        const double output = leaf_output(nodes[node], shares, classes, target[row]);
        total += weight[row] * loss_between(output, target[row], loss);
    }
    totals[node] = total;
}

// A thread owns one node and its line of totals, which starts as zeros.
KERNEL class_counts(i64 threads, i64 width, const Decision* nodes, const double* target,
                    i64 classes, const double* weight, const i64* trees, const i64* leaves,
                    double* totals) {
    THREAD(node);
    if (nodes[node].arity) return;
    for (i64 row = 0; row < width; ++row) {
        if (leaves[trees[node] * width + row] != node) continue;
        totals[node * classes + (i64)target[row]] += weight[row];
    }
}
