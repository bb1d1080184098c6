// A round's proposals as one family for each tree: listing them, and their p-values and q-values.
// permprune_core/pruning/rules.py is the plain definition.

struct Rule {
    double alpha;
    i64 convention;  // of the tests; any but the standard one is a Rockett rule's
    i64 draws;
    i64 observed;
    i64 in_full;  // whether every p-value is counted to the end
    i64 drops_hopeless;
    i64 corrects;
    const double* harmonic;  // the factor for each size of a family under `by`, or null
    const u8* testable;      // by id
};

// A tree has KINDS proposals for each of its nodes, and as many cells of `order`.
struct Round {
    Family* families;
    Proposal* proposals;
    int* order;
    Variant* variants;  // these three have a cell for each test
    i64* limits;
    Tally* tallies;
    u8* flags;   // these two have a cell for each node
    int* marks;
    Progress* progress;
};

struct Members {
    Proposal* proposals;
    int* order;  // in the end, the chosen ones come first, from the best to the worst
};

DEVICE Members members_of(const Forest& forest, const Round& round, i64 tree) {
    const i64 first = KINDS * forest.offsets[tree];
    return {round.proposals + first, round.order + first};
}

DEVICE double dependence_factor(const Rule& rule, int size) {
    return rule.harmonic ? rule.harmonic[size - 1] : 1.0;
}

// A larger p-value changes no decision, and no q-value at or below alpha.
DEVICE double largest_acceptable_p(const Rule& rule, int hopeful, int size) {
    if (rule.in_full) return 1;
    if (!rule.corrects || rule.convention != CONVENTION_STANDARD) return rule.alpha;
    return rule.alpha * hopeful / (size * dependence_factor(rule, size));
}

DEVICE void start_test(const Rule& rule, const Round& round, int test, const Variant& variant,
                       double ceiling) {
    round.variants[test] = variant;
    round.limits[test] = (i64)ceil(ceiling * rule.draws);
    round.tallies[test] = {};
}

// 1 unless the test was counted to its end.
DEVICE double p_value(const Rule& rule, const Round& round, int test) {
    const Tally& tally = round.tallies[test];
    const bool is_known = tally.outcome == OUTCOME_COUNTED && tally.count <= round.limits[test];
    return is_known ? (double)(tally.count + rule.observed) / rule.draws : 1.0;
}

// A warp owns one tree, which is tested only in a round that offers it nothing identical.
KERNEL list_proposals(i64 warp, Forest forest, Rule rule, Round round,
                      const Suggestion* suggestions) {
    const i64 first = forest.offsets[warp], stop = forest.offsets[warp + 1];
    const auto count_with = [&](auto test) {
        const auto own = [&](i64 node) {
            int count = 0;
            for (int kind = 0; kind < KINDS; ++kind) count += test(suggestions[node].states[kind]);
            return count;
        };
        return count_of(first, stop, own);
    };
    const int id = forest.ids[warp];
    const bool is_identical = count_with([](int state) { return state == STATE_IDENTICAL; }) > 0;
    const bool is_tested = !is_identical && rule.testable[id];
    const auto is_listed = [&](i64 slot) -> int {
        const int state = suggestions[slot / KINDS].states[slot % KINDS];
        if (!is_tested) return state == STATE_IDENTICAL;
        return state == STATE_DIFFERS || (state == STATE_HOPELESS && !rule.drops_hopeless);
    };
    Proposal* proposals = members_of(forest, round, warp).proposals;
    const int listed = laid_out(KINDS * first, KINDS * stop, is_listed, [&](i64 slot, int place) {
        if (!is_listed(slot)) return;
        const Edit edit = edit_of(suggestions[slot / KINDS], slot / KINDS, slot % KINDS);
        const double value = edit.source == NO_SOURCE ? edit.value : 0.0;
        proposals[place] = {edit.node, edit.source, VERDICT_NOT_TESTED, 0, value, NOT_A_NUMBER, NOT_A_NUMBER};
    });

    const int size = is_tested ? count_with([](int state) { return state != STATE_ABSENT; }) : 0;
    const int tests = is_tested ? listed : 0;
    const int first_test = tests ? add_to(&round.progress->tests, tests) - tests : 0;
    SHARED_OUT(at, 0, tests) {
        const Proposal& own = proposals[at];
        start_test(rule, round, first_test + at, {id, 0, own.node, own.source, own.value},
                   largest_acceptable_p(rule, tests, size));
    }
    ONE_LANE(0) round.families[warp] = {size, listed, is_identical, first_test, 0};
    if (!listed) return;
    add_to(&round.progress->trees, 1);
    add_to(&round.progress->nodes, stop - first);
    add_to(&round.progress->listed, listed);
}

// Benjamini-Hochberg, or Benjamini-Yekutieli. The members that are not listed count as p = 1.
DEVICE void correct(const Rule& rule, const Round& round, const Family& family, const Members& own) {
    SHARED_OUT(at, 0, family.listed) {
        Proposal& proposal = own.proposals[at];
        const int outcome = round.tallies[family.first_test + at].outcome;
        proposal.p = proposal.q = p_value(rule, round, family.first_test + at);
        proposal.verdict = outcome == OUTCOME_COUNTED   ? VERDICT_REJECTED
                           : outcome == OUTCOME_GUARDED ? VERDICT_GUARDED
                                                        : VERDICT_NON_FINITE;
    }
    synchronise();
    if (!rule.corrects) return;
    const auto is_small = [&](i64 at) -> int { return own.proposals[at].p < 1; };
    const int small = laid_out(0, family.listed, is_small, [&](i64 at, int place) {
        if (is_small(at)) own.order[place] = at;
    });
    sort(own.order, small, [&](int a, int b) { return own.proposals[a].p < own.proposals[b].p; });
    ONE_LANE(0) {
        // A q-value is the least scaled p-value at its own rank or a later one.
        double least = 1;
        for (int rank = small; rank > 0; --rank) {
            Proposal& proposal = own.proposals[own.order[rank - 1]];
            const double share = (double)family.size / rank;
            proposal.q = least = fmin(least, proposal.p * share * dependence_factor(rule, family.size));
        }
    }
    synchronise();
}
