// A thread owns one row of one tree. Neighbours share the tree, so they branch alike.
KERNEL forward(i64 threads, i64 width, const Node* nodes, const Link* links, const i64* offsets,
               const double* columns, double* values, double* outputs) {
    THREAD(cell);
    const i64 tree = cell / width, row = cell % width;
    double value = 0;
    for (i64 at = offsets[tree]; at < offsets[tree + 1]; ++at) {
        if (nodes[at].op == OP_CONSTANT) {
            value = nodes[at].value;
        } else if (nodes[at].op == OP_VARIABLE) {
            value = columns[nodes[at].column * width + row];
        } else {
            // The last operand was computed just now, and is still in a register.
            value = compute(nodes, links, at, RowView{values + row, width, at - 1, value});
        }
        values[at * width + row] = value;
    }
    outputs[cell] = value;
}
