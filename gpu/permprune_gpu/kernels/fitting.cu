// Fitting constants: each tree's residuals and derivatives, and sums of their products.

// A tree's vectors are the root of each row's loss, the residual, and then the derivative by each
// free constant. The last two kinds are weighted so that least squares on them lowers the loss.
struct Fits {
    i64 size;
    i64 loss;
    i64 keeps_nodes;  // whether `values` and `slopes` hold all rows, or only those in hand
    const Node* nodes;
    const i64* offsets;
    const i64* ids;
    const i64* children;
    const i64* first_child;
    const i64* places;  // of each node among its tree's free constants, or -1
    const i64* firsts;  // each tree's first vector
    const double* targets;
    const double* root_weights;
    const double* floors;
    double* values;
    double* slopes;
    double* vectors;
};

// Where a node's lanes lie in `values` and `slopes`.
struct Scratch {
    i64 first, stride;
};

DEVICE View<double> node_values(const Rows& rows, const Fits& fits, Scratch scratch, i64 node,
                                i64 row) {
    const Node& own = fits.nodes[node];
    if (own.op == OP_VARIABLE) return view(rows.columns + own.column * rows.width + row);
    return view(fits.values + scratch.first + node * scratch.stride);
}

// Stores the root of the loss and the residual, and gives the weight of the derivatives.
DEVICE Reals weigh(const Rows& rows, const Fits& fits, i64 tree, i64 row, View<double> output) {
    const i64 id = fits.ids[tree];
    View<double> target = view(fits.targets + id * rows.width + row);
    View<double> weight = view(fits.root_weights + id * rows.width + row);
    const double floor = fits.floors[id];
    Reals loss, gap, scale = filled(1);
    EACH_LANE loss[lane] = gap[lane] = target[lane] - output[lane];
    if (fits.loss == LOSS_ABSOLUTE) {
        EACH_LANE {
            loss[lane] = sqrt(fabs(gap[lane]));
            scale[lane] = 1.0 / sqrt(choose(fabs(gap[lane]) > floor, fabs(gap[lane]), floor));
            gap[lane] *= scale[lane];
        }
    } else if (fits.loss == LOSS_LOG) {
        EACH_LANE {
            const double y = target[lane], logit = output[lane], p = 1.0 / (1.0 + exp(-logit));
            loss[lane] = sqrt(y * softplus(-logit) + (1.0 - y) * softplus(logit));
            scale[lane] = sqrt(choose(p * (1.0 - p) > floor, p * (1.0 - p), floor));
            gap[lane] = (y - p) / scale[lane];
        }
    }
    double* vectors = fits.vectors + fits.firsts[tree] * rows.width + row;
    EACH_LANE {
        vectors[lane] = choose(weight[lane] > 0, weight[lane] * loss[lane], 0.0);
        vectors[rows.width + lane] = choose(weight[lane] > 0, weight[lane] * gap[lane], 0.0);
        scale[lane] = finite_or(weight[lane] * scale[lane], 0.0);
    }
    return scale;
}

// Hands a node's slope on to those of its operands that need one.
DEVICE void pass_down(const Rows& rows, const Fits& fits, Scratch scratch, i64 at, i64 row) {
    const Node& node = fits.nodes[at];
    const i64* children = fits.children + fits.first_child[at];
    const auto operand = [&](int slot) -> View<double> {
        return node_values(rows, fits, scratch, children[smaller(slot, node.arity - 1)], row);
    };
    View<double> slope = view(fits.slopes + scratch.first + at * scratch.stride);
    for (int slot = 0; slot < node.arity; ++slot) {
        const i64 child = children[slot];
        if (!fits.keeps_nodes && !fits.nodes[child].arity && fits.places[child] < 0) continue;
        double* own = fits.slopes + scratch.first + child * scratch.stride;
        if (node.arity > 2 && IS_VARIADIC(node.op)) {  // it selects one of its operands
            View<double> selected = node_values(rows, fits, scratch, at, row), one = operand(slot);
            EACH_LANE own[lane] = choose(one[lane] == selected[lane], slope[lane], 0.0);
        } else {
            int taken = 0;
            const auto next = [&]() -> View<double> { return operand(taken++); };
            const Reals partial = node.op == OP_OWN ? call_definition(node, next, slot)
                                                    : partial_of(node, slot, operand(0), operand(1),
                                                                 operand(2), operand(3));
            EACH_LANE own[lane] = finite_or(slope[lane] * partial[lane], 0.0);
        }
    }
}

// A group owns one span of one chosen tree. `constants` has `columns` for each of those.
KERNEL linearise(i64 group, Rows rows, Fits fits, i64 count, const i64* chosen, i64 columns,
                 const double* constants) {
    const i64 tree = chosen[group % count], first = fits.offsets[tree];
    const i64 root = fits.offsets[tree + 1] - 1;
    const Span span = span_of(rows, group / count, rows.padded);
    Reals value;
    EACH_ROW(row, span) {
        const Scratch scratch = fits.keeps_nodes
                                    ? Scratch{row, rows.width}
                                    : Scratch{group / count * fits.size * LANES, LANES};
        for (i64 at = first; at <= root; ++at) {
            const Node& node = fits.nodes[at];
            double* cells = fits.values + scratch.first + at * scratch.stride;
            if (node.arity) {
                const i64* child = fits.children + fits.first_child[at];
                const auto next = [&]() -> View<double> {
                    return node_values(rows, fits, scratch, *child++, row);
                };
                compute(node, next, value);
                store(cells, value);
            } else if (node.op == OP_CONSTANT && (fits.keeps_nodes || row == span.first)) {
                const i64 place = fits.places[at];
                store(cells,
                      filled(place < 0 ? node.value : constants[group % count * columns + place]));
            }
        }
        View<double> output = node_values(rows, fits, scratch, root, row);
        store(fits.slopes + scratch.first + root * scratch.stride,
              weigh(rows, fits, tree, row, output));
        for (i64 at = root; at >= first; --at) {
            if (fits.nodes[at].arity) {
                pass_down(rows, fits, scratch, at, row);
            } else if (fits.places[at] >= 0) {
                store(fits.vectors + (fits.firsts[tree] + 2 + fits.places[at]) * rows.width + row,
                      view(fits.slopes + scratch.first + at * scratch.stride));
            }
        }
    }
}

// A group owns one vector of one chosen tree, and multiplies it by itself and the earlier ones.
KERNEL gram(i64 group, Rows rows, Fits fits, const i64* chosen, i64 order, double* matrices) {
    const i64 tree = chosen[group / order], own = group % order;
    if (own >= fits.firsts[tree + 1] - fits.firsts[tree]) return;
    const double* vectors = fits.vectors + fits.firsts[tree] * rows.width;
    double* matrix = matrices + group / order * order * order;
    for (i64 other = own > 0; other <= own; ++other) {
        const double sum = sum_of_rows(rows, [&](i64 row, Reals& sums) {
            View<double> a = view(vectors + own * rows.width + row);
            View<double> b = view(vectors + other * rows.width + row);
            EACH_LANE sums[lane] += a[lane] * b[lane];
        });
        ONE_LANE(0) matrix[own * order + other] = matrix[other * order + own] = sum;
    }
}

// A row on which the node has no effect plays no part, even if it is NaN.
DEVICE double effect_of(double slope, double value) {
    return choose(slope != 0, slope * value, 0.0);
}

// A group owns one node and one stand-in for it: another node, or else a vector of the bank.
// The stand-in's effect is multiplied by itself, the node's slope, the node's own effect, and then
// the tree's vectors from the residual on.
KERNEL stand_ins(i64 group, Rows rows, Fits fits, const i64* trees, const i64* nodes,
                 const i64* sources, const double* bank, i64 columns, double* products) {
    const i64 tree = trees[group], node = nodes[group], source = sources[group];
    const double* slopes = fits.slopes + node * rows.width;
    const auto sum_with = [&](i64 column, auto other) {
        const double sum = sum_of_rows(rows, [&](i64 row, Reals& sums) {
            View<double> values = source < 0
                                      ? view(bank + (-1 - source) * rows.width + row)
                                      : node_values(rows, fits, {row, rows.width}, source, row);
            View<double> own = node_values(rows, fits, {row, rows.width}, node, row);
            EACH_LANE {
                const double slope = slopes[row + lane], effect = effect_of(slope, values[lane]);
                sums[lane] += effect * other(row + lane, effect, effect_of(slope, own[lane]));
            }
        });
        ONE_LANE(0) products[group * columns + column] = sum;
    };
    sum_with(0, [](i64, double effect, double) { return effect; });
    sum_with(1, [&](i64 cell, double, double) { return slopes[cell]; });
    sum_with(2, [](i64, double, double own_effect) { return own_effect; });
    const i64 stop = smaller(fits.firsts[tree + 1], fits.firsts[tree] + columns - 2);
    for (i64 vector = fits.firsts[tree] + 1; vector < stop; ++vector) {
        const double* cells = fits.vectors + vector * rows.width;
        sum_with(2 + vector - fits.firsts[tree],
                 [=](i64 cell, double, double) { return cells[cell]; });
    }
}
