// Applies the C expressions of the tables of operators and losses, whose cases are generated.

DEVICE double finite_or(double a, double b) { return choose(is_finite(a), a, b); }

DEVICE double power(double a, double b) { return choose(b == 2, a * a, pow(a, b)); }

DEVICE double floored_mod(double a, double b) {
    const double remainder = fmod(a, b);
    if (remainder == 0) return copysign(0.0, b);
    return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

#define OPERANDS                                                                      \
    [[maybe_unused]] const double a = first[lane], b = second[lane], c = third[lane], \
                                  d = fourth[lane]

// The `switch` stands outside the loop over the lanes.
#define CASE(code, expression)           \
    case code:                           \
        EACH_LANE {                      \
            OPERANDS;                    \
            result[lane] = (expression); \
        }                                \
        break;

OUT_OF_LINE Reals apply(const Node& node, View<double> first, View<double> second,
                        View<double> third, View<double> fourth) {
    const double threshold = node.threshold, fallback = node.value;
    const bool is_power = node.op == OP_POW || node.op == OP_SAFE_POW || node.op == OP_POW_ABS;
    const bool is_square = is_power && !any([&](int lane) { return second[lane] != 2; });
    Reals result;
    switch (is_square ? (int)OP_SQUARE : node.op) {
        OPERATOR_CASES
        default: result = filled(NOT_A_NUMBER);
    }
    return result;
}

// The derivative by operand 0 or 1, or NaN unless the operator is affine in that operand.
DEVICE Reals slope_of(const Node& node, int operand, View<double> first, View<double> second) {
    const double threshold = node.threshold;
    View<double> third = second, fourth = second;
    Reals result;
    switch (2 * node.op + operand) {
        SLOPE_CASES
        default: result = filled(NOT_A_NUMBER);
    }
    return result;
}

// The derivative by one operand.
OUT_OF_LINE Reals partial_of(const Node& node, int operand, View<double> first, View<double> second,
                             View<double> third, View<double> fourth) {
    const double threshold = node.threshold;
    Reals result;
    switch (4 * node.op + operand) {
        PARTIAL_CASES
        default: result = filled(0);
    }
    return result;
}

struct Parameters {
    Reals each[MOST_PARAMETERS];
};

constexpr int VALUE_ONLY = -1;

// The value of an operator that is defined by a formula, or else its derivative by one parameter.
// Its body is stored after the batch's nodes, and ends `origin` nodes after the call.
OUT_OF_LINE Reals through_body(const Node& call, const Parameters& parameters, int by) {
    const Node* root = &call + call.origin;
    Reals values[DEFINITION_HEIGHT], slopes[DEFINITION_HEIGHT];
    int height = 0;
    for (const Node* node = root + 1 - root->size; node <= root; ++node, ++height) {
        height -= node->arity;
        const auto operand = [&](int slot) -> View<double> {
            return values[height + smaller(slot, node->arity - 1)];
        };
        if (by != VALUE_ONLY) {
            Reals slope = filled(node->op == OP_VARIABLE && node->column == by);
            for (int slot = 0; slot < node->arity; ++slot) {
                View<double> inner = slopes[height + slot];
                const Reals own =
                    partial_of(*node, slot, operand(0), operand(1), operand(2), operand(3));
                EACH_LANE
                    slope[lane] +=
                        choose((inner[lane] != 0) & (own[lane] != 0), inner[lane] * own[lane], 0.0);
            }
            slopes[height] = slope;
        }
        values[height] = node->arity ? apply(*node, operand(0), operand(1), operand(2), operand(3))
                         : node->op == OP_VARIABLE ? parameters.each[node->column]
                                                   : filled(node->value);
    }
    return by == VALUE_ONLY ? values[0] : slopes[0];
}

template <class Next>
DEVICE Reals call_definition(const Node& call, Next next, int by) {
    Parameters parameters;
    for (int slot = 0; slot < call.arity; ++slot) assign(parameters.each[slot], next());
    return through_body(call, parameters, by);
}

// A node of three or more operands, the first two of which have been taken.
template <class Next>
DEVICE Reals apply_to_many(const Node& node, View<double> a, View<double> b, Next& next) {
    if (!IS_VARIADIC(node.op)) {
        View<double> c = next();
        return apply(node, a, b, c, node.arity == 4 ? next() : c);
    }
    Reals result = apply(node, a, b, b, b), condition = b;
    for (int taken = 2; taken < node.arity; ++taken) {
        View<double> operand = next();
        if (node.op != OP_PIECEWISE) {
            result = apply(node, result, operand, operand, operand);
            continue;
        }
        View<double> own_condition = next();
        ++taken;
        EACH_LANE {
            const bool is_open = condition[lane] == 0;
            result[lane] =
                choose(is_open & (own_condition[lane] != 0), operand[lane], result[lane]);
            condition[lane] = choose(is_open, own_condition[lane], condition[lane]);
        }
    }
    return result;
}

// `next()` gives the operands in turn. `result` may be one of them.
template <class Next>
DEVICE void compute(const Node& node, Next next, Reals& result) {
    if (node.op == OP_OWN) return assign(result, call_definition(node, next, VALUE_ONLY));
    const double threshold = node.threshold, fallback = node.value;
    View<double> first = next();
    View<double> second = node.arity > 1 ? next() : first;
    if (node.arity > 2) return assign(result, apply_to_many(node, first, second, next));
    View<double> third = second, fourth = second;
    switch (node.op) {
        ARITHMETIC_CASES  // too quick to be worth a call
        default: assign(result, apply(node, first, second, second, second));
    }
}

DEVICE double softplus(double a) { return choose(a > 0, a, 0.0) + log1p(exp(-fabs(a))); }

DEVICE double squared(double a) { return a * a; }

// Infinite if their signs differ.
DEVICE double log_ratio(double a, double b) {
    return choose(a == b, 0.0, log(choose(a / b < 0, 0.0, a / b)));
}

DEVICE double x_log_x(double x) { return x * log(choose(x > 0, x, 1.0)); }

// The log loss of logit `a`, less the least that the proportion `b` allows.
DEVICE double binomial_loss(double a, double b) {
    const double wrongness = choose(b > 0.5, -a, a), minority = choose(b > 0.5, 1.0 - b, b);
    if (!(minority > 0)) return softplus(wrongness);
    const double least = minority * wrongness - x_log_x(minority) - x_log_x(1.0 - minority);
    const double loss = softplus(wrongness) - least;
    return choose(loss < 0, 0.0, loss);
}

// It does not cancel where `a` is near `b`, and is infinite if their signs differ.
DEVICE double poisson_deviance(double a, double b) {
    if (b == 0) return 2.0 * fabs(a);
    const double excess = (a - b) / b;
    return 2.0 * (fabs(b) * (excess - (excess > -0.5 ? log1p(excess) : log_ratio(a, b))));
}

// The loss of output `a` against target `b`.
OUT_OF_LINE Reals other_losses(i64 loss, View<double> first, View<double> second) {
    View<double> third = second, fourth = second;
    Reals result;
    switch (loss) {
        LOSS_CASES
        default: result = first;
    }
    return result;
}

DEVICE Reals losses_of(i64 loss, View<double> output, View<double> target) {
    if (loss != LOSS_SQUARED) return other_losses(loss, output, target);
    Reals result;  // the usual loss is too quick to be worth a call
    EACH_LANE result[lane] = (output[lane] - target[lane]) * (output[lane] - target[lane]);
    return result;
}
