// The flip matrix, as words of WORD_BITS differences each. FLIP_BATCH flips lie together: all
// their first words, then all their second words, and so on.

// The same words as permprune_core/trees/splitmix.py.
DEVICE u64 draw(u64 state, i64 index) {
    u64 word = state + (u64)(index + 1) * 0x9E3779B97F4A7C15ULL;
    word = (word ^ (word >> 30)) * 0xBF58476D1CE4E5B9ULL;
    word = (word ^ (word >> 27)) * 0x94D049BB133111EBULL;
    return word ^ (word >> 31);
}

DEVICE i64 words_for(i64 width) { return (width + WORD_BITS - 1) / WORD_BITS; }

// For each lane, a number that exactly half of its keys lie below. There is one, because a
// generator's words are all different.
DEVICE Lanes<u64> balanced_cutoffs(const Lanes<u64>& states, i64 width) {
    Lanes<u64> cutoffs, found;
    EACH_LANE cutoffs[lane] = found[lane] = 0;
    for (u64 bit = 1ULL << 63; bit && any([&](int lane) { return !found[lane]; }); bit >>= 1) {
        Lanes<i64> below;
        EACH_LANE below[lane] = 0;
        for (i64 member = 0; member < width; ++member) {
            EACH_LANE below[lane] += draw(states[lane], member) < (cutoffs[lane] | bit);
        }
        EACH_LANE {
            cutoffs[lane] |= below[lane] <= width / 2 ? bit : 0;
            found[lane] |= below[lane] == width / 2;
        }
    }
    return cutoffs;
}

DEVICE bool any_is_undecided(const Tests& tests) {
    for (i64 first = 0; first < tests.count; first += LANES) {
        const auto is_undecided = [&](int lane) {
            const i64 test = smaller(first + lane, tests.count - 1);
            return tests.tallies[test].is_open && tests.tallies[test].count <= tests.limits[test];
        };
        if (any(is_undecided)) return true;
    }
    return false;
}

// A warp owns 32 flips, a lane each, and makes them when a test first needs them.
// Bits past `width` may be anything.
KERNEL flip_words(i64 warp, Tests tests, i64 scheme, u64 key, i64 first_flip, unsigned* matrix,
                  u8* are_made) {
    if (peek(are_made + warp) || !any_is_undecided(tests)) return;
    poke(are_made + warp, 1);
    const i64 width = tests.width, words = words_for(width), flip = warp * LANES;
    unsigned* cells = matrix + flip / FLIP_BATCH * words * FLIP_BATCH + flip % FLIP_BATCH;
    Lanes<u64> states, cutoffs, bits;
    EACH_LANE states[lane] = cutoffs[lane] = draw(key, first_flip + flip + lane);
    if (scheme == SCHEME_BALANCED) cutoffs = balanced_cutoffs(states, width);

    for (i64 word = 0; word < words; ++word) {
        const i64 first = word * WORD_BITS, offset = first % 64;
        if (scheme == SCHEME_ENUMERATED) {
            EACH_LANE bits[lane] = (first_flip + flip + lane) >> first;
        } else if (scheme == SCHEME_RANDOM) {
            EACH_LANE bits[lane] = draw(states[lane], first / 64) >> offset;
            if (offset + WORD_BITS > 64) EACH_LANE bits[lane] |= draw(states[lane], first / 64 + 1) << (64 - offset);
        } else {  // the half with the smallest keys forms the first group, and whoever moves is
                  // flipped
            EACH_LANE bits[lane] = 0;
            for (i64 member = first; member < first + WORD_BITS; ++member) {
                const bool was_first = member < width / 2;
                EACH_LANE
                    bits[lane] |= (u64)((draw(states[lane], member) < cutoffs[lane]) != was_first)
                                  << (member - first);
            }
        }
        EACH_LANE cells[word * FLIP_BATCH + lane] = bits[lane];
    }
}
