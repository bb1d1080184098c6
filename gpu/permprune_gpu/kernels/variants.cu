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

// A warp owns one span of one variant, whose `node` is the position of its current tree.
KERNEL differing(i64 warp, Rows rows, Baseline baseline, const double* current, i64 count,
                 const Variant* variants, const double* outputs, u8* differs) {
    const Variant& variant = variants[warp % count];
    const Span span = span_of(rows, warp / count, rows.width);
    EACH_ROW(row, span) {
        View<double> output = view(outputs + variant.place * rows.width + row);
        View<double> now = view(current + variant.node * rows.width + row);
        if (!all_alike(output, now, baseline, rows, variant.id, row))
            return poke(differs + warp % count, 1);
    }
}
