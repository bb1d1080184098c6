// What each operator of the table computes. permprune_cpu/operators.py is its twin.

constexpr double GPLEARN_THRESHOLD = 0.001;

__device__ inline double floored_mod(double a, double b) {
    const double remainder = fmod(a, b);
    if (remainder == 0) return copysign(0.0, b);
    return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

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
        case OP_LOG2_ABS: return log2(fabs(a));
        case OP_LOG10_ABS: return log10(fabs(a));
        case OP_LOG1P_ABS: return log1p(fabs(a));
        case OP_SAFE_LOG: return a > 0 ? log(a) : not_a_number();
        case OP_SAFE_LOG2: return a > 0 ? log2(a) : not_a_number();
        case OP_SAFE_LOG10: return a > 0 ? log10(a) : not_a_number();
        case OP_SAFE_LOG1P: return a > -1 ? log1p(a) : not_a_number();
        case OP_GAMMA: a = tgamma(a); return isfinite(a) ? a : not_a_number();
        case OP_ERF: return erf(a);
        case OP_ERFC: return erfc(a);
        case OP_ATANH_CLIP: return atanh(floored_mod(a + 1.0, 2.0) - 1.0);
        case OP_ROUND: return rint(a);
        case OP_RELU: return a > 0 ? a : 0.0;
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
        case OP_POW_ABS: return pow(fabs(a), b);
        case OP_SAFE_POW: return a == 0 && b < 0 ? not_a_number() : pow(a, b);
        case OP_MOD: return floored_mod(a, b);
        case OP_COND: return a > 0 ? b : 0.0;
        case OP_BOTH_POSITIVE: return a > 0 && b > 0;
        case OP_EITHER_POSITIVE: return a > 0 || b > 0;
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
    for (int k = 1; k < node.arity; ++k) result = binary(node, result, row.at(operands[k].child));
    return result;
}
