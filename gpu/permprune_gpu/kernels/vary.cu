// A thread owns one row of one edit, and carries its value up to the root in a register.
KERNEL vary(i64 threads, i64 width, const Node* nodes, const Link* links, const i64* targets,
            const i64* sources, const double* constants, const double* values, double* outputs) {
    THREAD(cell);
    const i64 edit = cell / width, row = cell % width, source = sources[edit];
    double value = source == NO_SOURCE ? constants[edit] : values[source * width + row];
    for (i64 at = targets[edit]; links[at].parent >= 0; at = links[at].parent) {
        value = compute(nodes, links, links[at].parent, RowView{values + row, width, at, value});
    }
    outputs[cell] = value;
}

// A thread owns one row of one tree, and makes that tree's edits in turn on a scratch copy of the
// values. takers[node] is the edit that hoists the node: from then on, its value goes straight there.
KERNEL vary_cumulative(i64 threads, i64 width, const Node* nodes, const Link* links,
                       const i64* targets, const i64* sources, const double* constants,
                       const i64* offsets, const i64* takers, double* scratch, double* outputs) {
    THREAD(cell);
    const i64 tree = cell / width, row = cell % width;
    for (i64 edit = offsets[tree]; edit < offsets[tree + 1]; ++edit) {
        const i64 source = sources[edit];
        double value = source == NO_SOURCE ? constants[edit] : scratch[source * width + row];
        i64 at = targets[edit];
        while (links[at].parent >= 0) {
            scratch[at * width + row] = value;
            if (takers[at] <= edit) {
                at = targets[takers[at]];
            } else {
                const RowView view{scratch + row, width, at, value};
                at = links[at].parent;
                value = compute(nodes, links, at, view);
            }
        }
        outputs[edit * width + row] = value;
    }
}
