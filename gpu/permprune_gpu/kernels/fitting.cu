// Fitting constants: each tree's residuals and derivatives, and sums of their products.

// A tree's vectors are the root of each row's loss, the residual, and then the derivative by each
// free constant. The last two kinds are weighted so that least squares on them lowers the loss.
struct Fits {
    i64 loss;
    const Node* nodes;
    const i64* offsets;
    const i64* ids;
    const i64* children;
    const i64* first_child;
    const i64* places;  // of each node among its tree's free constants, or -1
    const i64* recurs;  // whether a later node shares this node's place; null if none does
    const i64* firsts;  // the vectors of the trees before each
    const double* targets;
    const double* root_weights;
    const double* floors;
};

// One tree's linearisation. A node has lanes in `values` and `slopes`, for the rows in hand.
struct Linearisation {
    i64 first;  // the tree's first node
    const double* constants;
    double* values;
    double* slopes;
    double* vectors;
};

DEVICE double* value_cells(const Linearisation& own, i64 node) {
    return own.values + (node - own.first) * LANES;
}

DEVICE double* slope_cells(const Linearisation& own, i64 node) {
    return own.slopes + (node - own.first) * LANES;
}

DEVICE View<double> column_of(const Rows& rows, i64 column, i64 row) {
    return view(rows.columns + column * rows.width + row);
}

DEVICE View<double> node_values(const Rows& rows, const Fits& fits, const Linearisation& own,
                                i64 node, i64 row) {
    if (fits.nodes[node].op == OP_VARIABLE) return column_of(rows, fits.nodes[node].column, row);
    return view(value_cells(own, node));
}

DEVICE double number_of(const Fits& fits, const Linearisation& own, i64 node) {
    return fits.places[node] < 0 ? fits.nodes[node].value : own.constants[fits.places[node]];
}

DEVICE double* derivative_cells(const Rows& rows, const Fits& fits, const Linearisation& own,
                                i64 node, i64 row) {
    return own.vectors + (2 + fits.places[node]) * rows.width + row;
}

// A product's `column` leads from a column to its logarithm. A negative value gives its sign to
// the product if its exponent is nearest an odd number. The first power keeps all but the factor.
DEVICE void compute_product(const Rows& rows, const Fits& fits, const Linearisation& own, i64 at,
                            i64 row) {
    const Node& product = fits.nodes[at];
    Reals sums = filled(0), signs = filled(1);
    for (i64 power = at - product.arity; power < at; ++power) {
        const double exponent = number_of(fits, own, power), whole = rint(exponent);
        View<double> logs = column_of(rows, fits.nodes[power].column + product.column, row);
        EACH_LANE sums[lane] += exponent * logs[lane];
        if (whole - 2 * floor(whole / 2) != 1) continue;
        View<double> values = column_of(rows, fits.nodes[power].column, row);
        EACH_LANE signs[lane] = choose(values[lane] < 0, -signs[lane], signs[lane]);
    }
    const double factor = number_of(fits, own, at);
    double *powers = value_cells(own, at - product.arity), *cells = value_cells(own, at);
    EACH_LANE powers[lane] = signs[lane] * exp(sums[lane]);
    EACH_LANE cells[lane] = factor * powers[lane];
}

DEVICE void derive_product(const Rows& rows, const Fits& fits, const Linearisation& own, i64 at,
                           i64 row) {
    const Node& product = fits.nodes[at];
    const double factor = number_of(fits, own, at);
    View<double> slope = view(slope_cells(own, at));
    View<double> powers = view(value_cells(own, at - product.arity));
    Reals by_factor;
    EACH_LANE by_factor[lane] = finite_or(slope[lane] * powers[lane], 0.0);
    if (fits.places[at] >= 0) store(derivative_cells(rows, fits, own, at, row), by_factor);
    for (i64 power = at - product.arity; power < at; ++power) {
        if (fits.places[power] < 0) continue;
        View<double> logs = column_of(rows, fits.nodes[power].column + product.column, row);
        double* cells = derivative_cells(rows, fits, own, power, row);
        EACH_LANE cells[lane] = by_factor[lane] * factor * logs[lane];
    }
}

#define WORKING(code, statements)                                                 \
    case code:                                                                    \
        EACH_LANE {                                                               \
            const double a = output[lane], b = target[lane];                      \
            double root, residual, scale = 1;                                     \
            statements;                                                           \
            roots[lane] = root, residuals[lane] = residual, scales[lane] = scale; \
        }                                                                         \
        break;

// Stores the root of the loss and the residual, and gives the weight of the derivatives.
DEVICE Reals weigh(const Rows& rows, const Fits& fits, i64 tree, i64 row, View<double> output,
                   double* vectors) {
    const i64 id = fits.ids[tree];
    View<double> target = view(fits.targets + id * rows.width + row);
    View<double> weight = view(fits.root_weights + id * rows.width + row);
    const double least = fits.floors[id];
    Reals roots = filled(NOT_A_NUMBER), residuals = roots, scales = roots;
    switch (fits.loss) { WORKING_CASES }
    double* second = vectors + rows.width;
    EACH_LANE {
        vectors[lane] = choose(weight[lane] > 0, weight[lane] * roots[lane], 0.0);
        second[lane] = choose(weight[lane] > 0, weight[lane] * residuals[lane], 0.0);
        scales[lane] = finite_or(weight[lane] * scales[lane], 0.0);
    }
    return scales;
}

// The derivative by one operand, of a node that folds three or more into the value `whole`.
template <class Operand>
DEVICE Reals partial_of_many(const Node& node, int slot, View<double> whole, Operand& operand) {
    if (node.op == OP_ADD || node.op == OP_SUB) return filled(node.op == OP_SUB && slot ? -1 : 1);
    View<double> one = operand(slot);
    Reals partial = filled(1);
    if (node.op == OP_DIV && slot) {
        EACH_LANE partial[lane] = -whole[lane] / one[lane];
    } else if (node.op == OP_MUL || node.op == OP_DIV) {
        for (int other = 0; other < node.arity; ++other) {
            if (other == slot) continue;
            View<double> factor = operand(other);
            EACH_LANE partial[lane] *= factor[lane];
        }
        if (node.op == OP_DIV) EACH_LANE partial[lane] = 1.0 / partial[lane];
    } else {  // it selects one of its operands
        EACH_LANE partial[lane] = one[lane] == whole[lane] ? 1.0 : 0.0;
    }
    return partial;
}

// Hands a node's slope on to those of its operands that need one.
DEVICE void pass_down(const Rows& rows, const Fits& fits, const Linearisation& own, i64 at,
                      i64 row) {
    const Node& node = fits.nodes[at];
    const i64* children = fits.children + fits.first_child[at];
    const auto operand = [&](int slot) -> View<double> {
        return node_values(rows, fits, own, children[smaller(slot, node.arity - 1)], row);
    };
    View<double> slope = view(slope_cells(own, at));
    if (node.op == OP_PIECEWISE) {  // the first case that holds takes it all
        Reals left = slope;
        for (int slot = 0; slot < node.arity; slot += 2) {
            View<double> holds = operand(slot + 1);
            double* cells = slope_cells(own, children[slot]);
            EACH_LANE cells[lane] = choose(holds[lane] != 0, left[lane], 0.0);
            EACH_LANE left[lane] = choose(holds[lane] != 0, 0.0, left[lane]);
            store(slope_cells(own, children[slot + 1]), filled(0));
        }
        return;
    }
    for (int slot = 0; slot < node.arity; ++slot) {
        const i64 child = children[slot];
        if (!fits.nodes[child].arity && fits.places[child] < 0) continue;
        double* cells = slope_cells(own, child);
        if (node.arity > 2 && IS_VARIADIC(node.op)) {
            View<double> whole = node_values(rows, fits, own, at, row);
            const Reals partial = partial_of_many(node, slot, whole, operand);
            EACH_LANE cells[lane] = finite_or(slope[lane] * partial[lane], 0.0);
        } else if (node.op == OP_ADD) {  // this and the next are too quick to be worth a call
            store(cells, slope);
        } else if (node.op == OP_MUL) {
            View<double> other = operand(1 - slot);
            EACH_LANE cells[lane] = finite_or(slope[lane] * other[lane], 0.0);
        } else if (node.op == OP_EXP || node.op == OP_TANH) {  // their values give their slopes
            View<double> value = node_values(rows, fits, own, at, row);
            const bool is_exp = node.op == OP_EXP;
            EACH_LANE {
                const double partial = choose(is_exp, value[lane], 1 - value[lane] * value[lane]);
                cells[lane] = finite_or(slope[lane] * partial, 0.0);
            }
        } else {
            int taken = 0;
            const auto next = [&]() -> View<double> { return operand(taken++); };
            const Reals partial = node.op == OP_OWN ? call_definition(node, next, slot)
                                                    : partial_of(node, slot, operand(0), operand(1),
                                                                 operand(2), operand(3));
            EACH_LANE cells[lane] = finite_or(slope[lane] * partial[lane], 0.0);
        }
    }
}

// Fills a span of a tree's vectors: the leading ones, and if `derives` the others.
OUT_OF_LINE void linearise_span(const Rows& rows, const Fits& fits, const Linearisation& own,
                                i64 tree, Span span, bool derives) {
    const i64 root = fits.offsets[tree + 1] - 1;
    Reals value;
    EACH_ROW(row, span) {
        for (i64 at = own.first; at <= root; ++at) {
            const Node& node = fits.nodes[at];
            if (!node.arity) {
                const bool is_number = node.op == OP_CONSTANT || node.op == OP_PRODUCT;
                if (is_number && row == span.first)
                    store(value_cells(own, at), filled(number_of(fits, own, at)));
            } else if (node.op == OP_PRODUCT) {
                compute_product(rows, fits, own, at, row);
            } else {
                const i64* child = fits.children + fits.first_child[at];
                const auto next = [&]() -> View<double> {
                    return node_values(rows, fits, own, *child++, row);
                };
                compute(node, next, value);
                store(value_cells(own, at), value);
            }
        }
        View<double> output = node_values(rows, fits, own, root, row);
        store(slope_cells(own, root), weigh(rows, fits, tree, row, output, own.vectors + row));
        for (i64 at = root; derives && at >= own.first; --at) {
            const Node& node = fits.nodes[at];
            if (!node.arity) {
                if (fits.places[at] < 0) continue;
                double* cells = derivative_cells(rows, fits, own, at, row);
                View<double> slope = view(slope_cells(own, at));
                if (fits.recurs && fits.recurs[at]) {
                    EACH_LANE cells[lane] += slope[lane];
                } else {
                    store(cells, slope);
                }
            } else if (node.op == OP_PRODUCT) {
                derive_product(rows, fits, own, at, row);
                at -= node.arity;
            } else {
                pass_down(rows, fits, own, at, row);
            }
        }
    }
}

DEVICE double inner_product(const Rows& rows, const double* vectors, i64 one, i64 other) {
    return sum_of_rows(rows, [&](i64 row, Reals& sums) {
        View<double> a = view(vectors + one * rows.width + row);
        View<double> b = view(vectors + other * rows.width + row);
        EACH_LANE sums[lane] += a[lane] * b[lane];
    });
}

// Multiplies one vector by itself and the earlier ones, but for the very first.
DEVICE void fill_gram(const Rows& rows, const double* vectors, i64 own, i64 order, double* matrix) {
    for (i64 other = own > 0; other <= own; ++other) {
        const double sum = inner_product(rows, vectors, own, other);
        ONE_LANE(0) matrix[own * order + other] = matrix[other * order + own] = sum;
    }
}

// A warp owns one span of one chosen tree. `constants` has `columns` for each of those.
// `values` and `slopes` have `size` nodes for each span.
KERNEL linearise(i64 warp, Rows rows, Fits fits, i64 count, const i64* chosen, i64 columns,
                 const double* constants, i64 size, double* values, double* slopes,
                 double* vectors) {
    const i64 tree = chosen[warp % count], first = fits.offsets[tree];
    const i64 scratch = (warp / count * size + first) * LANES;
    const Linearisation own{first, constants + warp % count * columns, values + scratch,
                            slopes + scratch, vectors + fits.firsts[tree] * rows.width};
    linearise_span(rows, fits, own, tree, span_of(rows, warp / count, rows.padded), true);
}

// A warp owns one vector of one chosen tree.
KERNEL gram(i64 warp, Rows rows, Fits fits, const i64* chosen, const double* vectors, i64 order,
            double* matrices) {
    const i64 tree = chosen[warp / order], own = warp % order;
    if (own >= fits.firsts[tree + 1] - fits.firsts[tree]) return;
    fill_gram(rows, vectors + fits.firsts[tree] * rows.width, own, order,
              matrices + warp / order * order * order);
}

// A warp owns one of the `count` vectors in `outputs`. The vectors of regression `r` begin at
// `firsts[r]`, and are as `FitSteps.regress` says. They are 0 beyond the data rows.
KERNEL regress(i64 warp, Rows rows, i64 count, const double* outputs, const i64* places,
               i64 regressions, const i64* firsts, const double* vectors, double* shares) {
    const double* own = outputs + places[warp] * rows.width;
    const auto product = [&](i64 vector, bool is_squared) {
        return sum_of_rows(rows, [&](i64 row, Reals& sums) {
            View<double> a = view(own + row), b = view(vectors + vector * rows.width + row);
            EACH_LANE sums[lane] += choose(is_squared, a[lane] * a[lane], a[lane]) * b[lane];
        });
    };
    for (i64 r = 0; r < regressions; ++r) {
        const double whole = product(firsts[r], true), along = product(firsts[r] + 1, false);
        double left = whole;
        for (i64 vector = firsts[r] + 2; vector < firsts[r + 1]; ++vector) {
            const double known = product(vector, false);
            left -= known * known;
        }
        const double share = choose(left > LEAST_NEW * whole, along * along / left, 0.0);
        ONE_LANE(0) shares[r * count + warp] = finite_or(share, 0.0);
    }
}
