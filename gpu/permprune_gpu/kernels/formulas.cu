// Evaluating formulas.

// A batch. Only inner nodes have values of their own: a variable's are its column.
// A tree may have no nodes, and the last may end before `size`.
struct Forest {
    i64 trees;
    i64 size;
    const Node* nodes;
    const i64* offsets;
    const i64* ids;
    Link* links;
    int* reaches;     // the length of each tree's longest affine path
    double* outputs;  // a vector for each tree
};

// Where a forest's nodes keep their values.
struct Cells {
    const i64* first_places;  // each tree's first vector in `values`
    double* values;
    double* constants;
};

DEVICE bool is_absent(const Forest& forest, int node) { return node >= forest.offsets[forest.trees]; }

DEVICE double* cells_of(const Link& link, i64 row) {
    return (double*)link.cells + (row & link.row_mask);
}

DEVICE View<double> values_of(const Forest& forest, int node, i64 row) {
    return view(cells_of(forest.links[node], row));
}

DEVICE void place_cells(const Rows& rows, const Forest& forest, const Cells& cells, i64 tree) {
    const auto is_inner = [&](i64 at) -> int { return forest.nodes[at].arity > 0; };
    laid_out(forest.offsets[tree], forest.offsets[tree + 1], is_inner, [&](i64 at, int place) {
        const Node& node = forest.nodes[at];
        Link& link = forest.links[at];
        link.place = cells.first_places[tree] + place;
        link.row_mask = node.op == OP_CONSTANT ? 0 : -1;  // every row finds the same 32 copies
        link.cells = (i64)(node.op == OP_CONSTANT   ? cells.constants + at * LANES
                           : node.op == OP_VARIABLE ? rows.columns + node.column * rows.width
                                                    : cells.values + link.place * rows.width);
        if (node.op == OP_CONSTANT) {
            for (int copy = 0; copy < LANES; ++copy) cells.constants[at * LANES + copy] = node.value;
        }
    });
}

DEVICE void link_tree(const Forest& forest, i64 tree) {
    const i64 first = forest.offsets[tree], root = forest.offsets[tree + 1] - 1;
    SHARED_OUT(at, first, root + 1) {
        Link& link = forest.links[at];
        link.tree = tree;
        int later = -1;
        for (int child = at - 1; child > at - forest.nodes[at].size;
             child -= forest.nodes[child].size) {
            forest.links[child].parent = at;
            forest.links[child].next = later;
            later = child;
        }
        link.first = later;
        if (at == root) link.parent = link.next = -1;
    }
    synchronise();
    ONE_LANE(0) {
        int reach = 0;
        for (i64 at = root; at >= first; --at) {
            Link& link = forest.links[at];
            link.depth = 0;
            link.is_affine = 1;
            if (at == root) continue;
            const Link& above = forest.links[link.parent];
            const Node& parent = forest.nodes[link.parent];
            link.depth = above.depth + 1;
            link.is_affine = above.is_affine && IS_AFFINE(parent.op, parent.arity, at != above.first);
            if (link.is_affine && link.depth > reach) reach = link.depth;
        }
        forest.reaches[tree] = reach;
    }
}

// A warp owns one tree.
KERNEL link_nodes(i64 warp, Rows rows, Forest forest, Cells cells) {
    place_cells(rows, forest, cells, warp);
    link_tree(forest, warp);
}

// A node's value from those stored for its operands, but with `value` for the operand `changed`.
DEVICE void recompute(const Forest& forest, int node, int changed, i64 row, Reals& value) {
    int child = forest.links[node].first;
    const auto next = [&]() -> View<double> {
        const int operand = child;
        child = forest.links[operand].next;
        return operand == changed ? value : values_of(forest, operand, row);
    };
    compute(forest.nodes[node], next, value);
}

// A warp owns one span of one tree, and stores the values of `count` of its nodes from `first` on.
KERNEL forward(i64 warp, Rows rows, Forest forest, i64 first, i64 count) {
    const i64 tree = warp % forest.trees, root = forest.offsets[tree + 1] - 1;
    const i64 start = forest.offsets[tree] + first, stop = smaller(start + count, root + 1);
    const Span span = span_of(rows, warp / forest.trees, rows.width);
    Reals value;
    for (i64 at = start; at < stop; ++at) {
        if (!forest.nodes[at].arity) continue;
        EACH_ROW(row, span) {
            recompute(forest, at, -1, row, value);
            store(cells_of(forest.links[at], row), value);
        }
    }
    if (start > root || stop <= root) return;
    EACH_ROW(row, span)
        store(forest.outputs + tree * rows.width + row, values_of(forest, root, row));
}

// Whether a product such as `0.5 * x` starts here, which is frequent enough to be one step.
DEVICE bool is_a_weighted_variable(const Node* nodes, i64 at, i64 stop) {
    return nodes[at].op == OP_CONSTANT && at + 2 < stop && nodes[at + 1].op == OP_VARIABLE &&
           nodes[at + 2].op == OP_MUL && nodes[at + 2].arity == 2;
}

// A warp owns one span of one tree, and keeps only a stack, which STACK_HEIGHT must hold.
KERNEL roots(i64 warp, Rows rows, i64 stop, i64 trees, const Node* nodes, const i64* offsets,
             double* outputs) {
    const i64 tree = warp % trees;
    const Span span = span_of(rows, warp / trees, stop);
    Reals stack[STACK_HEIGHT];
    EACH_ROW(row, span) {
        int height = 0;
        for (i64 at = offsets[tree]; at < offsets[tree + 1]; ++at, ++height) {
            const Node& node = nodes[at];
            int operand = height -= node.arity;
            if (is_a_weighted_variable(nodes, at, offsets[tree + 1])) {
                const double weight = node.value;
                View<double> values = view(rows.columns + nodes[at + 1].column * rows.width + row);
                EACH_LANE stack[height][lane] = weight * values[lane];
                at += 2;
            } else if (node.op == OP_CONSTANT) {
                const double constant = node.value;
                EACH_LANE stack[height][lane] = constant;
            } else if (node.op == OP_VARIABLE) {
                assign(stack[height], view(rows.columns + node.column * rows.width + row));
            } else {
                compute(node, [&]() -> View<double> { return stack[operand++]; }, stack[height]);
            }
        }
        store(outputs + tree * rows.width + row, stack[0]);
    }
}

// A warp owns one of some nodes, and copies its values.
KERNEL gather(i64 warp, Rows rows, Forest forest, const i64* nodes, double* values) {
    for (i64 row = 0; row < rows.padded; row += LANES) {
        store(values + warp * rows.width + row, values_of(forest, nodes[warp], row));
    }
}
