// Making a round's edits, recording them, and laying out the trees that go on to the next round.

// Each tree keeps the room that it was submitted in. A round works on a compact copy.
struct Homes {
    Node* nodes;
    const i64* offsets;
    History* histories;
    int* origins;  // of the copy's nodes, as a call of a definition uses its own for something else
    Entry* edits;
};

DEVICE Entry entry_of(const Forest& forest, const Homes& homes, i64 round, const Family& family,
                      const Proposal& edit, int source) {
    Entry entry;
    entry.id = forest.ids[forest.links[edit.node].tree];
    entry.round = round;
    entry.node = homes.origins[edit.node];
    entry.source = source == NO_SOURCE ? NO_SOURCE : homes.origins[source];
    entry.removed = nodes_saved(forest, edit);
    entry.verdict = edit.verdict;
    entry.identical = family.is_identical;
    entry.value = edit.value, entry.p = edit.p, entry.q = edit.q;
    return entry;
}

// The longest run of chosen edits that is safe. The Rockett rules do not check that.
DEVICE int safe_run(const Rule& rule, const Round& round, const Family& family, const Members& own) {
    if (family.chosen < 2 || rule.convention != CONVENTION_STANDARD) return family.chosen;
    return first_of(0, family.chosen, [&](i64 turn) {
        if (family.is_identical) return own.proposals[own.order[turn]].differs != 0;
        return !(p_value(rule, round, family.first_test + turn) <= rule.alpha);
    });
}

// So that they are valid one at a time, an edit whose source an earlier hoist has replaced is
// recorded as taking what stands there now.
DEVICE void record_edits(const Forest& forest, const Round& round, const Homes& homes, i64 number,
                         i64 tree, int applied) {
    const Members own = members_of(forest, round, tree);
    Entry* entries = homes.edits + add_to(&round.progress->edits, applied) - applied;
    int* stand_ins = round.marks;
    fill(stand_ins, forest.offsets[tree], forest.offsets[tree + 1], NO_SOURCE);
    ONE_LANE(0) for (int turn = 0; turn < applied; ++turn) {
        Proposal& edit = own.proposals[own.order[turn]];
        int source = edit.source;
        while (source != NO_SOURCE && stand_ins[source] != NO_SOURCE) source = stand_ins[source];
        stand_ins[edit.node] = source;
        edit.verdict = VERDICT_APPLIED;
        entries[turn] = entry_of(forest, homes, number, round.families[tree], edit, source);
    }
    synchronise();
}

// Writes the edited tree to its home, and gives its length.
DEVICE int write_edited(const Forest& forest, const Round& round, const Homes& homes, i64 tree,
                        int applied) {
    const Members own = members_of(forest, round, tree);
    const i64 first = forest.offsets[tree], stop = forest.offsets[tree + 1];
    u8* dropped = round.flags;
    fill(dropped, first, stop, 0);
    for (int turn = 0; turn < applied; ++turn) {
        const Proposal& edit = own.proposals[own.order[turn]];
        if (edit.source == NO_SOURCE)
            fill(dropped, start_of(forest, edit.node), edit.node, 1);
        else
            flag(dropped, around(forest, edit.node, edit.source));
    }
    int* places = round.marks;
    const int length = laid_out(first, stop, [&](i64 at) -> int { return !dropped[at]; },
                                [&](i64 at, int place) { places[at] = place; });
    Node* home = homes.nodes + homes.offsets[tree];
    SHARED_OUT(at, first, stop) {
        if (dropped[at]) continue;
        Node node = forest.nodes[at];
        node.size = places[at] + 1 - places[start_of(forest, at)];
        node.origin = homes.origins[at];
        home[places[at]] = node;
    }
    synchronise();
    SHARED_OUT(turn, 0, applied) {
        const Proposal& edit = own.proposals[own.order[turn]];
        if (edit.source != NO_SOURCE) continue;
        Node& node = home[places[edit.node]];
        node.op = OP_CONSTANT, node.value = edit.value, node.label = ABSENT;
        node.arity = node.column = 0, node.threshold = 0;
    }
    return length;
}

// Every listed proposal, by its node and then its source, with a constant last.
DEVICE void record_proposals(const Forest& forest, const Round& round, const Homes& homes,
                             i64 number, i64 tree, Entry* explained) {
    const Family& family = round.families[tree];
    const Members own = members_of(forest, round, tree);
    explained += add_to(&round.progress->explained, family.listed) - family.listed;
    synchronise();
    SHARED_OUT(at, 0, family.listed) own.order[at] = at;
    sort(own.order, family.listed, [&](int one, int other) {
        const Proposal &a = own.proposals[one], &b = own.proposals[other];
        return a.node != b.node ? a.node < b.node : (unsigned)a.source < (unsigned)b.source;
    });
    SHARED_OUT(at, 0, family.listed) {
        const Proposal& proposal = own.proposals[own.order[at]];
        explained[at] = entry_of(forest, homes, number, family, proposal, proposal.source);
    }
}

// A warp owns one tree. `explained` is null unless every proposal is to be recorded.
KERNEL apply_edits(i64 warp, Forest forest, Rule rule, Round round, Homes homes, i64 number,
                   Entry* explained) {
    const Family& family = round.families[warp];
    const int applied = safe_run(rule, round, family, members_of(forest, round, warp));
    History& history = homes.histories[warp];
    if (applied) {
        record_edits(forest, round, homes, number, warp, applied);
        const int length = write_edited(forest, round, homes, warp, applied);
        ONE_LANE(0) history.length = length;
    }
    if (explained && family.listed) record_proposals(forest, round, homes, number, warp, explained);
    ONE_LANE(0) {
        history.is_going = applied > 0;
        history.tests += family.size;
        if (family.size > history.largest_family) history.largest_family = family.size;
    }
}

// One warp starts the next round. A tree that has stopped changing gets no nodes in it.
KERNEL place_trees(i64 warp, i64 trees, Homes homes, i64* offsets, Progress* progress) {
    const auto length = [&](i64 tree) {
        return homes.histories[tree].is_going ? homes.histories[tree].length : 0;
    };
    const int size = laid_out(0, trees, length, [&](i64 tree, int place) { offsets[tree] = place; });
    ONE_LANE(0) {
        offsets[trees] = size;
        *progress = {0, 0, 0, 0, 0, 0, progress->edits};
    }
}

// Copies a tree to `nodes`, which are the forest's. `bodies` has the root of each definition there.
DEVICE void fetch_tree(const Forest& forest, const Homes& homes, const i64* bodies, Node* nodes,
                       i64 tree) {
    const i64 first = forest.offsets[tree];
    SHARED_OUT(at, first, forest.offsets[tree + 1]) {
        Node node = homes.nodes[homes.offsets[tree] + at - first];
        homes.origins[at] = node.origin;
        if (node.op == OP_OWN) node.origin = bodies[node.column] - at;
        nodes[at] = node;
    }
    synchronise();
    link_tree(forest, tree);
}

// A warp owns one formula.
KERNEL relink(i64 warp, Rows rows, Forest forest, Cells cells, Homes homes, const i64* bodies,
              Node* nodes) {
    fetch_tree(forest, homes, bodies, nodes, warp);
    place_cells(rows, forest, cells, warp);
}
