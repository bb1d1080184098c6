// What could stand in for a subtree, and whether that would change the tree's output.
//
// A node's Suggestion holds up to three proposals, one of each kind: to hoist the node into its
// parent's place, to replace it by its closest descendant, and to replace it by its mean.

DEVICE Edit edit_of(const Suggestion& suggestion, int node, int kind) {
    if (kind == KIND_CHILD) return {suggestion.parent, node, 0.0};
    return {node, kind == KIND_CLOSEST ? suggestion.closest : NO_SOURCE, suggestion.mean};
}

DEVICE double mean_of(const Rows& rows, const Forest& forest, int node) {
    const double first = *cells_of(forest.links[node], 0);
    bool steady = true;
    for (i64 row = 0; steady && row < rows.padded; row += LANES) {
        View<double> values = values_of(forest, node, row);
        steady = !any([&](int lane) { return values[lane] != first; });
    }
    if (steady) return first;
    return sum_of_rows(rows,
                       [&](i64 row, Reals& sums) {
                           add_weighted(sums, values_of(forest, node, row), rows, row);
                       }) /
           rows.count;
}

// The constant that could replace a node, or NaN.
DEVICE double constant_for(const Rows& rows, const Forest& forest, int node) {
    const int type = forest.nodes[node].type;
    const double mean = type <= BOOLEAN ? mean_of(rows, forest, node) : NOT_A_NUMBER;
    if (!is_finite(mean)) return NOT_A_NUMBER;
    return type == BOOLEAN ? (mean > 0.5) : mean + 0.0;  // no -0.0 in the text
}

// A warp owns one node. The Rockett rules propose nothing else, and test whatever they propose.
KERNEL suggest_means(i64 warp, Rows rows, Forest forest, Suggestion* suggestions) {
    const bool is_constant = forest.nodes[warp].op == OP_CONSTANT;
    const double constant = is_constant ? NOT_A_NUMBER : constant_for(rows, forest, warp);
    ONE_LANE(0) {
        Suggestion& own = suggestions[warp];
        own.mean = constant;
        own.states[KIND_CHILD] = own.states[KIND_CLOSEST] = STATE_ABSENT;
        own.states[KIND_MEAN] = is_finite(constant) ? STATE_DIFFERS : STATE_ABSENT;
    }
}

// The sum of squared differences on the rows before `stop`. Partial sums only grow, so it gives up
// with one that is past `bound`.
DEVICE double distance(const Rows& rows, const Link& one, const Link& other, i64 stop,
                       double bound) {
    double sum = 0;
    for (i64 first = 0; first < stop && sum <= bound; first += BLOCK_ROWS) {
        Reals squares = filled(0);
        for (i64 row = first; row < smaller(first + BLOCK_ROWS, stop); row += LANES) {
            if (row % (4 * LANES) == LANES && !(sum + total(squares) <= bound)) break;
            View<double> a = view(cells_of(one, row)), b = view(cells_of(other, row));
            const double rows_left = rows.count - row;
            EACH_LANE {
                const double gap = a[lane] - b[lane];
                squares[lane] +=
                    choose(matching(a[lane], b[lane]) | (lane >= rows_left), 0.0, gap * gap);
            }
        }
        sum += total(squares);
    }
    return sum;
}

// Ties go to the smaller, and then to the earlier.
DEVICE bool is_closer(const Forest& forest, const Nearest& one, const Nearest& other) {
    if (one.distance != other.distance || other.source == NO_SOURCE)
        return one.distance < other.distance;
    const int size = forest.nodes[one.source].size, other_size = forest.nodes[other.source].size;
    return size < other_size || (size == other_size && one.source < other.source);
}

// The best of `best` and one share of the node's descendants, judged on the rows before `stop`.
DEVICE Nearest nearest(const Rows& rows, const Forest& forest, int node, i64 share, i64 shares,
                       i64 stop, Nearest best) {
    const Link& link = forest.links[node];
    const i64 measured = best.source;
    for (int source = node - 1; source > node - forest.nodes[node].size;) {
        const int levels = forest.links[source].depth - link.depth;
        const bool is_ours = levels > 1 && (source & (shares - 1)) == share && source != measured;
        if (is_ours && forest.nodes[source].type == forest.nodes[node].type &&
            is_closer(forest, {0.0, source}, best)) {
            const Nearest next{distance(rows, link, forest.links[source], stop, best.distance),
                               source};
            if (is_closer(forest, next, best)) best = next;
        }
        source -= levels == HOIST_LEVELS ? forest.nodes[source].size : 1;
    }
    return best;
}

// A warp owns one share of one node's descendants. `shares` is a power of two.
KERNEL closest(i64 warp, Rows rows, Forest forest, i64 shares, Nearest* results) {
    const int node = warp % forest.size;
    const i64 share = warp / forest.size;
    if (is_absent(forest, node)) return;
    const Nearest none{INFINITE, NO_SOURCE};
    Nearest best = nearest(rows, forest, node, share, shares, LANES, none);
    if (rows.padded > LANES && best.source != NO_SOURCE) {
        // The closest on the first rows sets a bound that most others soon pass.
        const Link& likely = forest.links[best.source];
        best.distance = distance(rows, forest.links[node], likely, rows.padded, INFINITE);
        best = nearest(rows, forest, node, share, shares, rows.padded,
                       is_finite(best.distance) ? best : none);
    }
    ONE_LANE(0) results[warp] = best;
}

DEVICE bool equal_subtrees(const Node* nodes, int one, int other) {
    for (int back = 0; back < nodes[one].size; ++back) {
        const Node &a = nodes[one - back], &b = nodes[other - back];
        if (a.size != b.size || a.op != b.op || a.column != b.column) return false;
        if (a.value != b.value || a.threshold != b.threshold) return false;
    }
    return true;
}

// Whether `test` holds for any of the subtrees that could be hoisted into the node's place.
template <class Test>
DEVICE bool any_source(const Forest& forest, int node, int closest, Test test) {
    for (int child = forest.links[node].first; child >= 0; child = forest.links[child].next) {
        if (forest.nodes[child].type == forest.nodes[node].type && test(child)) return true;
    }
    return closest != NO_SOURCE && test(closest);
}

// A warp owns one node, and lists the edits that replace it. Of those that would put equal
// subtrees there, the earliest hoist stays. Each counts as identical until it is seen to differ.
KERNEL suggest(i64 warp, Rows rows, Forest forest, i64 shares, const Nearest* nearest_by_share,
               Suggestion* suggestions) {
    if (is_absent(forest, warp)) return;
    const Node* nodes = forest.nodes;
    const int node = warp, type = nodes[node].type;
    Nearest best{INFINITE, NO_SOURCE};
    for (i64 share = 0; share < shares; ++share) {
        const Nearest& next = nearest_by_share[share * forest.size + node];
        if (next.source != NO_SOURCE && is_closer(forest, next, best)) best = next;
    }
    const int closest = best.source;
    const double constant = nodes[node].arity ? constant_for(rows, forest, node) : NOT_A_NUMBER;

    const auto is_new = [&](int source) {
        return nodes[source].type == type && !any_source(forest, node, closest, [&](int other) {
                   return other < source && equal_subtrees(nodes, source, other);
               });
    };
    const auto is_that_constant = [&](int source) {
        return nodes[source].op == OP_CONSTANT && nodes[source].value == constant;
    };
    ONE_LANE(0) {
        Suggestion& own = suggestions[node];
        own.mean = constant;
        own.closest = closest;
        own.parent = forest.links[node].parent;
        const bool has_mean =
            is_finite(constant) && !any_source(forest, node, closest, is_that_constant);
        own.states[KIND_MEAN] = has_mean ? STATE_IDENTICAL : STATE_ABSENT;
        own.states[KIND_CLOSEST] =
            closest != NO_SOURCE && is_new(closest) ? STATE_IDENTICAL : STATE_ABSENT;
        if (own.parent < 0) own.states[KIND_CHILD] = STATE_ABSENT;
        for (int child = forest.links[node].first; child >= 0; child = forest.links[child].next) {
            suggestions[child].states[KIND_CHILD] = is_new(child) ? STATE_IDENTICAL : STATE_ABSENT;
        }
    }
}

// What one span of rows shows of an edit. It stops at the first warp of rows that differs.
DEVICE int state_on(Span span, const Rows& rows, const Forest& forest, const Baseline& baseline,
                    const Edit& edit) {
    const i64 tree = forest.links[edit.node].tree, id = forest.ids[tree];
    Reals output;
    EACH_ROW(row, span) {
        if (!climb(forest, edit, row, row > 0, output)) continue;
        if (all_alike(output, view(forest.outputs + tree * rows.width + row), baseline, rows, id,
                      row))
            continue;
        if (row >= rows.padded) return STATE_DIFFERS;
        Reals spent = filled(0);
        add_weighted(spent, losses_of(baseline.loss, output, view(rows.target + row)), rows, row);
        return total(spent) <= baseline.summaries[id].budget ? STATE_DIFFERS : STATE_HOPELESS;
    }
    return STATE_IDENTICAL;
}

// A warp owns one block of one node's proposals. The first block's warp takes the probes too.
KERNEL screen(i64 warp, Rows rows, Forest forest, Baseline baseline, Suggestion* suggestions) {
    const int node = warp % forest.size;
    const i64 block = warp / forest.size;
    if (is_absent(forest, node)) return;
    for (int kind = 0; kind < KINDS; ++kind) {
        u8* state = suggestions[node].states + kind;
        const Edit edit = edit_of(suggestions[node], node, kind);
        for (int part = 0; part < (block ? 1 : 2) && peek(state) == STATE_IDENTICAL; ++part) {
            const Span span = part ? probes_of(rows) : block_of(rows, block);
            const int seen = state_on(span, rows, forest, baseline, edit);
            if (seen != STATE_IDENTICAL) poke(state, seen);
            synchronise();
        }
    }
}
