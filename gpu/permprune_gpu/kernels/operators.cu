// What each operator of the table computes. permprune_cpu/operators.py is its twin.

constexpr double GPLEARN_THRESHOLD = 0.001;

__device__ inline double unary(const Node& node, double a) {
    switch (node.op) {
        case OP_NEG: return -a;
        case OP_INV: return 1.0 / a;
        case OP_ABS: return fabs(a);
        case OP_SQUARE: return a * a;
        case OP_CUBE: return a * a * a;
        case OP_SQRT: return sqrt(a);
        case OP_CBRT: return cbrt(a);
        case OP_EXP: return exp(a);
        case OP_LOG: return log(a);
        case OP_LOG2: return log2(a);
        case OP_LOG10: return log10(a);
        case OP_LOG1P: return log1p(a);
        case OP_FLOOR: return floor(a);
        case OP_CEIL: return ceil(a);
        case OP_SIN: return sin(a);
        case OP_COS: return cos(a);
        case OP_TAN: return tan(a);
        case OP_ASIN: return asin(a);
        case OP_ACOS: return acos(a);
        case OP_ATAN: return atan(a);
        case OP_SINH: return sinh(a);
        case OP_COSH: return cosh(a);
        case OP_TANH: return tanh(a);
        case OP_ASINH: return asinh(a);
        case OP_ACOSH: return acosh(a);
        case OP_ATANH: return atanh(a);
        case OP_SIGN: return a > 0 ? 1.0 : a < 0 ? -1.0 : a == 0 ? 0.0 : a;
        case OP_SIGMOID: return 1.0 / (1.0 + exp(-a));
        case OP_SQRT_ABS: return sqrt(fabs(a));
        case OP_LOG_ABS: return log(fabs(a));
        case OP_GPLEARN_INV: return fabs(a) > GPLEARN_THRESHOLD ? 1.0 / a : 0.0;
        case OP_GPLEARN_LOG: return fabs(a) > GPLEARN_THRESHOLD ? log(fabs(a)) : 0.0;
        case OP_PROTECTED_INV: return fabs(a) <= node.threshold ? node.value : 1.0 / a;
        case OP_PROTECTED_LOG: return fabs(a) <= node.threshold ? node.value : log(fabs(a));
        case OP_NOT: return a == 0;
        default: return not_a_number();
    }
}

__device__ inline double binary(const Node& node, double a, double b) {
    switch (node.op) {
        case OP_ADD: return a + b;
        case OP_SUB: return a - b;
        case OP_MUL: return a * b;
        case OP_DIV: return a / b;
        case OP_AQ: return a / sqrt(1.0 + b * b);
        case OP_POW: return pow(a, b);
        case OP_LOG_BASE: return log(a) / log(b);
        case OP_MAX: return a > b || isnan(a) ? a : b;
        case OP_MIN: return a < b || isnan(a) ? a : b;
        case OP_MAX_FIRST: return b > a ? b : a;
        case OP_MIN_FIRST: return b < a ? b : a;
        case OP_GPLEARN_DIV: return fabs(b) > GPLEARN_THRESHOLD ? a / b : 1.0;
        case OP_FINITE_DIV: return isfinite(a / b) ? a / b : 1.0;
        case OP_PROTECTED_DIV: return fabs(b) <= node.threshold ? node.value : a / b;
        case OP_LT: return a < b;
        case OP_LE: return a <= b;
        case OP_GT: return a > b;
        case OP_GE: return a >= b;
        case OP_EQ: return a == b;
        case OP_NE: return a != b;
        case OP_AND: return a != 0 && b != 0;
        case OP_OR: return a != 0 || b != 0;
        case OP_XOR: return (a != 0) != (b != 0);
        default: return not_a_number();
    }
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
    if (node.arity == 1) return unary(node, result);
    if (node.op == OP_IF_THEN_ELSE) return row.at(operands[result != 0 ? 1 : 2].child);
    if (node.op == OP_PIECEWISE) {
        for (int k = 0; k < node.arity; k += 2) {
            if (row.at(operands[k + 1].child) != 0) return row.at(operands[k].child);
        }
        return not_a_number();
    }
    for (int k = 1; k < node.arity; ++k) result = binary(node, result, row.at(operands[k].child));
    return result;
}
