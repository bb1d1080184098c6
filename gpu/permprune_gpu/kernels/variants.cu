// The outputs of edited formulas. An edit's values go up its path to the root in registers.

struct Edit {
    int node, source;
    double value;
};

DEVICE void replacement_of(const Forest& forest, const Edit& edit, i64 row, Reals& value) {
    if (edit.source != NO_SOURCE) return assign(value, values_of(forest, edit.source, row));
    const double constant = edit.value;
    EACH_LANE value[lane] = constant;
}

// Gives false, and no output, on finding that the edit changes no bit of the tree's. It looks for
// that at the edit's own node, and at each step if `watching`.
DEVICE bool climb(const Forest& forest, const Edit& edit, i64 row, bool watching, Reals& value) {
    replacement_of(forest, edit, row, value);
    for (int at = edit.node;;) {
        if ((watching || at == edit.node) && same_bits(value, values_of(forest, at, row)))
            return false;
        const int parent = forest.links[at].parent;
        if (parent < 0) return true;
        recompute(forest, parent, at, row, value);
        at = parent;
    }
}

// A group owns one span of one tree, and makes some turns of that tree's edits in place.
// `hoisted_by` has, for each node, the edit that hoists it. From then on, the nodes between are
// gone.
KERNEL in_turn(i64 group, Rows rows, Forest forest, i64 trees, const i64* offsets, i64 first_turn,
               i64 turns, const Variant* edits, const int* hoisted_by, double* outputs) {
    const i64 first = offsets[group % trees] + first_turn;
    const i64 stop = smaller(first + turns, offsets[group % trees + 1]);
    const Span span = span_of(rows, group / trees, rows.width);
    Reals value;
    EACH_ROW(row, span) {
        for (i64 turn = first; turn < stop; ++turn) {
            int at = edits[turn].node;
            const int root = forest.offsets[forest.links[at].tree + 1] - 1;
            replacement_of(forest, {at, edits[turn].source, edits[turn].value}, row, value);
            while (!same_bits(value, values_of(forest, at, row))) {
                store(cells_of(forest.links[at], row), value);
                if (at == root) break;
                if (hoisted_by[at] <= turn) {
                    at = edits[hoisted_by[at]].node;
                } else {
                    recompute(forest, forest.links[at].parent, at, row, value);
                    at = forest.links[at].parent;
                }
            }
            store(outputs + turn * rows.width + row, values_of(forest, root, row));
        }
    }
}

// A group owns one span of one variant, whose `node` is the position of its current tree.
KERNEL differing(i64 group, Rows rows, Baseline baseline, const double* current, i64 count,
                 const Variant* variants, const double* outputs, u8* differs) {
    const Variant& variant = variants[group % count];
    const Span span = span_of(rows, group / count, rows.width);
    EACH_ROW(row, span) {
        View<double> output = view(outputs + variant.place * rows.width + row);
        View<double> now = view(current + variant.node * rows.width + row);
        if (!all_alike(output, now, baseline, rows, variant.id, row))
            return poke(differs + group % count, 1);
    }
}
