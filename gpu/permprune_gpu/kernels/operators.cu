// The operator table's C expressions, applied to nodes.

#define NOT_A_NUMBER not_a_number()
__device__ inline double choose(bool which, double a, double b) { return which ? a : b; }
__device__ inline double finite_or(double a, double b) { return isfinite(a) ? a : b; }
__device__ inline double power(double a, double b) { return pow(a, b); }

__device__ inline double floored_mod(double a, double b) {
    const double remainder = fmod(a, b);
    if (remainder == 0) return copysign(0.0, b);
    return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

__device__ inline double apply(const Node& node, double a, double b = 0, double c = 0, double d = 0) {
    switch (node.op) { OPERATOR_CASES }
    return NOT_A_NUMBER;
}

// One row's view of the stored node values, with one node's value overridden.
struct RowView {
    const double* values;  // already offset to the row
    i64 width;
    i64 overridden;
    double replacement;

    __device__ double at(i64 node) const {
        return node == overridden ? replacement : values[node * width];
    }
};

__device__ inline double compute(const Node* nodes, const Link* links, i64 at, RowView row) {
    const Node& node = nodes[at];
    const Link* operands = links + links[at].first_child;
    double result = row.at(operands[0].child);
    if (node.arity == 1) return apply(node, result);
    if (node.op == OP_IF_THEN_ELSE) return row.at(operands[result != 0 ? 1 : 2].child);
    if (node.op == OP_IF_LE) {
        return row.at(operands[result <= row.at(operands[1].child) ? 2 : 3].child);
    }
    if (node.op == OP_MULADD || node.op == OP_CLAMP) {
        const double a = result, b = row.at(operands[1].child), c = row.at(operands[2].child);
        return node.op == OP_MULADD ? a * b + c : a > c ? c : a < b ? b : a;
    }
    if (node.op == OP_PIECEWISE) {
        for (int k = 0; k < node.arity; k += 2) {
            if (row.at(operands[k + 1].child) != 0) return row.at(operands[k].child);
        }
        return not_a_number();
    }
    for (int k = 1; k < node.arity; ++k) result = apply(node, result, row.at(operands[k].child));
    return result;
}
