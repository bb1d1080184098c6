// Which of a family's accepted edits can be made together.

constexpr int NO_TURN = 0x7fffffff;

DEVICE int start_of(const Forest& forest, int node) { return node + 1 - forest.nodes[node].size; }

DEVICE int prefix_position(const Forest& forest, int node) {
    return start_of(forest, node) + forest.links[node].depth;
}

DEVICE int nodes_saved(const Forest& forest, const Proposal& edit) {
    const int kept = edit.source == NO_SOURCE ? 1 : forest.nodes[edit.source].size;
    return forest.nodes[edit.node].size - kept;
}

// By nodes saved, p-value, place, and source, with a constant last.
DEVICE bool is_better(const Forest& forest, const Proposal& a, const Proposal& b) {
    const int saved = nodes_saved(forest, a), other_saved = nodes_saved(forest, b);
    if (saved != other_saved) return saved > other_saved;
    if (!matching(a.p, b.p)) return a.p < b.p;
    if (a.node != b.node) return prefix_position(forest, a.node) < prefix_position(forest, b.node);
    if (a.source == NO_SOURCE || b.source == NO_SOURCE) return a.source != NO_SOURCE;
    return prefix_position(forest, a.source) < prefix_position(forest, b.source);
}

// The nodes of a subtree that lie before and after a part of it, which may be empty.
struct Surroundings {
    Span before, after;
};

DEVICE Surroundings around(const Forest& forest, int node, int part) {
    const int first = start_of(forest, node);
    if (part == NO_SOURCE) return {{first, first}, {first, node + 1}};
    return {{first, start_of(forest, part)}, {part + 1, node + 1}};
}

DEVICE void flag(u8* flags, const Surroundings& nodes) {
    fill(flags, nodes.before.first, nodes.before.stop, 1);
    fill(flags, nodes.after.first, nodes.after.stop, 1);
}

// Going from the best edit to the worst, takes each whose nodes no edit has claimed yet. An edit
// claims its whole subtree, except that an identical hoist leaves its source's free.
DEVICE int take_compatible(const Forest& forest, const Family& family, const Members& own,
                           int accepted, u8* claimed) {
    int chosen = 0;
    for (int rank = 0; rank < accepted; ++rank) {
        const int at = own.order[rank];
        Proposal& edit = own.proposals[at];
        const Surroundings claim = around(forest, edit.node, family.is_identical ? edit.source : NO_SOURCE);
        if (claimed[edit.node] || any_set(claimed, claim.after.first, claim.after.stop) ||
            any_set(claimed, claim.before.first, claim.before.stop))
            continue;
        flag(claimed, claim);
        ONE_LANE(0) edit.verdict = VERDICT_DEFERRED, own.order[chosen] = at;
        ++chosen;
    }
    synchronise();
    return chosen;
}

// A warp owns one tree. Edits that are harmless alone can be harmful together, so its tests are
// then those of its first chosen edit, its first two, and so on.
KERNEL choose_edits(i64 warp, Forest forest, Rule rule, Round round) {
    const Family family = round.families[warp];
    if (!family.listed) return;
    const Members own = members_of(forest, round, warp);
    if (!family.is_identical) correct(rule, round, family, own);

    const auto is_accepted = [&](i64 at) -> int {
        const Proposal& edit = own.proposals[at];
        // The literal rule accepts large p-values, which must not let a broken variant in.
        const bool passes = (edit.q <= rule.alpha) != (rule.convention == CONVENTION_POOLED);
        return family.is_identical || (passes && edit.verdict == VERDICT_REJECTED);
    };
    const int accepted = laid_out(0, family.listed, is_accepted, [&](i64 at, int place) {
        if (!is_accepted(at)) return;
        own.order[place] = at;
        own.proposals[at].verdict = VERDICT_OVERLAPPED;
    });
    sort(own.order, accepted,
         [&](int a, int b) { return is_better(forest, own.proposals[a], own.proposals[b]); });
    const i64 first = forest.offsets[warp], stop = forest.offsets[warp + 1];
    fill(round.flags, first, stop, 0);
    const int chosen = take_compatible(forest, family, own, accepted, round.flags);
    ONE_LANE(0) round.families[warp].chosen = chosen;

    // Each node's mark is the turn of the edit that hoists it, or that makes an ancestor a leaf.
    fill(round.marks, first, stop, NO_TURN);
    SHARED_OUT(turn, 0, chosen) {
        const Proposal& edit = own.proposals[own.order[turn]];
        if (edit.source != NO_SOURCE) round.marks[edit.source] = turn;
        else
            for (int at = start_of(forest, edit.node); at < edit.node; ++at) round.marks[at] = turn;
    }
    if (family.is_identical) return;
    const int turns = chosen > 1 ? chosen : 0, id = forest.ids[warp];
    const int first_place = add_to(&round.progress->turns, turns) - turns;
    SHARED_OUT(turn, 0, family.listed) {
        const int node = turn < turns ? own.proposals[own.order[turn]].node : 0;
        const Variant variant{turn < turns ? id : -1, first_place + (int)turn, node, 0, 0.0};
        start_test(rule, round, family.first_test + turn, variant, rule.alpha);
    }
}

// Makes one of the chosen edits in place, on one warp of rows. Once an edit has hoisted a node,
// those between it and its new place are gone.
DEVICE void make_in_place(const Forest& forest, const Members& own, const int* hoisted_in, int turn,
                          i64 row) {
    const Proposal& edit = own.proposals[own.order[turn]];
    Reals value;
    replacement_of(forest, {edit.node, edit.source, edit.value}, row, value);
    for (int at = edit.node; !same_bits(value, values_of(forest, at, row));) {
        store(cells_of(forest.links[at], row), value);
        const int parent = forest.links[at].parent;
        if (parent < 0) return;
        if (hoisted_in[at] <= turn) {
            at = own.proposals[own.order[hoisted_in[at]]].node;
        } else {
            recompute(forest, parent, at, row, value);
            at = parent;
        }
    }
}

// A warp owns one span of one tree, and takes some turns. It checks identical edits itself, and
// leaves the outputs after others for their tests.
KERNEL in_turn(i64 warp, Rows rows, Forest forest, Baseline baseline, Round round, i64 first_turn,
               i64 turns, double* outputs) {
    const i64 tree = warp % forest.trees;
    const Family& family = round.families[tree];
    if (family.chosen < 2) return;
    const Members own = members_of(forest, round, tree);
    const Span span = span_of(rows, warp / forest.trees, rows.width);
    EACH_ROW(row, span) {
        View<double> current = view(forest.outputs + tree * rows.width + row);
        for (int turn = first_turn; turn < smaller(first_turn + turns, family.chosen); ++turn) {
            make_in_place(forest, own, round.marks, turn, row);
            View<double> output = values_of(forest, forest.offsets[tree + 1] - 1, row);
            if (!family.is_identical) {
                const i64 place = round.variants[family.first_test + turn].place;
                store(outputs + place * rows.width + row, output);
            } else if (!all_alike(output, current, baseline, rows, forest.ids[tree], row)) {
                poke(&own.proposals[own.order[turn]].differs, 1);
            }
        }
    }
}
