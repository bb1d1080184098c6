// Counts the flips whose flipped differences sum to at least `least`. Here a lane is a flip.
//
// The differences are whole numbers of up to 52 bits. They are first added roughly, in 32 bits and
// several at a time: a table holds the sum of every subset of LOOKUP_BITS of them. Only flips that
// come too close to call are added again exactly.

constexpr int TABLES_PER_WORD = WORD_BITS / LOOKUP_BITS;
constexpr int TABLE_ENTRIES = 1 << LOOKUP_BITS;
static_assert(WORD_BITS % LOOKUP_BITS == 0 && TABLES_PER_WORD * TABLE_ENTRIES <= TABLE_CELLS, "");

constexpr int LEAST_VETOES = 7;

struct Moments {
    double sum, squares, magnitude;
};

// Scales by the largest power of two with max|d| * width <= 2**52, and rounds, in place.
DEVICE Moments make_whole(double* cells, const Tests& tests, double largest) {
    // max|d| * width is built from its exponents, as the product itself could overflow.
    int exponent, extra;
    const double fraction = frexp(frexp(largest, &exponent) * tests.width, &extra);
    const int shift = EXACT_BITS - exponent - extra + (fraction == 0.5);
    const double factor = ldexp(1.0, shift / 2), other_factor = ldexp(1.0, shift - shift / 2);
    Reals sum = filled(0), squares = filled(0), magnitude = filled(0);
    for (i64 first = 0; first < tests.stride; first += LANES) {
        const double cells_left = tests.width - first;
        EACH_LANE {
            const double whole =
                choose(lane < cells_left, rint(cells[first + lane] * factor * other_factor), 0.0);
            cells[first + lane] = whole;
            sum[lane] += whole;
            squares[lane] += whole * whole;
            magnitude[lane] += fabs(whole);
        }
    }
    return {total(sum), total(squares), total(magnitude)};
}

// Infinite if any is not finite.
DEVICE double largest_magnitude(const double* cells, i64 width) {
    Reals largest = filled(0);
    for (i64 first = 0; first < width; first += LANES) {
        const double cells_left = width - first;
        EACH_LANE {
            const double own =
                choose(lane < cells_left, finite_or(fabs(cells[first + lane]), INFINITE), 0.0);
            largest[lane] = choose(own > largest[lane], own, largest[lane]);
        }
    }
    return halved(largest, [](double a, double b) { return choose(a > b, a, b); });
}

// With max|d| at least this, a unit is twice the mean rounding of the losses that differ.
DEVICE double least_scale(const Rows& rows, const Baseline& baseline, const Tests& tests,
                          i64 test) {
    if (tests.convention == CONVENTION_POOLED) return 0;  // its cells are the losses themselves
    const double* cells = tests.differences + test * tests.stride;
    const double* losses = baseline.losses + tests.variants[test].id * rows.padded;
    const bool is_grouped = tests.width < rows.count;  // a sum of differences may hide any of them
    const double* marks = is_grouped ? rows.weight : cells;
    const double sum = sum_of_rows(rows, [&](i64 row, Reals& sums) {
        EACH_LANE {
            const double weight = rows.weight[row + lane], loss = fabs(losses[row + lane] * weight);
            sums[lane] += choose((marks[row + lane] != 0) & (weight > 0), loss, 0.0);
        }
    });
    return finite_or(2 * sum / tests.width / tests.width, 0.0);
}

// Whether no flip gets near the sum. permprune_cpu/counting.py explains the bound.
DEVICE bool is_out_of_reach(const double* cells, const Tests& tests, const Moments& moments) {
    const double gap = fabs(moments.sum) - 2 * (tests.width + 1);
    double tilt = fmax(gap, 0.0) / moments.squares, best = 0;
    for (int step = 0; step < MOST_TILTS; ++step, tilt *= 2) {
        const double huber = sum_of_span({0, tests.stride}, [&](i64 first, Reals& sums) {
            EACH_LANE {
                const double size = tilt * fabs(cells[first + lane]);
                const double capped = choose(size < 1, size, 1.0);
                sums[lane] += capped * (size - 0.5 * capped);
            }
        });
        const double exponent = tilt * gap - huber;
        if (exponent > NEGLIGIBLE_EXPONENT) return true;
        if (exponent <= best) break;
        best = exponent;
    }
    return false;
}

// Gives the most by which the rough sum of any subset, times `unit`, can be off.
DEVICE double make_tables(const double* cells, const Tests& tests, double unit, int* tables) {
    const double per_unit = 1 / unit;
    for (i64 table = 0; table * LOOKUP_BITS < tests.width; ++table) {
        Lanes<int> entries;
        EACH_LANE entries[lane] = 0;
        for (int bit = 0; bit < LOOKUP_BITS; ++bit) {
            const int rough = (int)rint(cells[table * LOOKUP_BITS + bit] * per_unit);
            EACH_LANE entries[lane] += lane >> bit & 1 ? rough : 0;
        }
        EACH_LANE
            if (lane < TABLE_ENTRIES) tables[table * TABLE_ENTRIES + lane] = entries[lane];
    }
    return sum_of_span({0, tests.stride}, [&](i64 first, Reals& errors) {
        EACH_LANE
            errors[lane] += fabs(cells[first + lane] - rint(cells[first + lane] * per_unit) * unit);
    });
}

// The bits, in a flip's first word, of differences so far below 0 that no flip of one can count.
// None, unless there are enough of them to rule out most batches.
DEVICE int vetoes_of(const double* cells, const Tests& tests, const Moments& moments) {
    const double positives = 0.5 * (moments.magnitude + moments.sum);
    Lanes<int> found, bits;
    EACH_LANE {
        found[lane] =
            (lane < WORD_BITS) & (lane < tests.width) & (cells[lane] + positives < tests.least);
        bits[lane] = found[lane] << lane;
    }
    return total(found) >= LEAST_VETOES ? total(bits) : 0;
}

// A threshold that no int holds is beyond every rough sum, and so is the nearest that one does.
DEVICE int as_threshold(double units) { return (int)fmax(-2e9, fmin(ceil(units), 2e9)); }

// A flip counts if its rough sum is at least SURELY, and may if it is at least MAYBE. Then comes, for
// each word, what the sum must have reached by its end to have a chance.
constexpr int MAYBE = 0, SURELY = 1, BY_WORD = 2;

DEVICE void set_thresholds(const double* cells, const Tests& tests, double unit, double error,
                           int* thresholds) {
    const double maybe = (tests.least - error) / unit, per_unit = 1 / unit;
    ONE_LANE(0) {
        thresholds[MAYBE] = as_threshold(maybe);
        thresholds[SURELY] = as_threshold((tests.least + error) / unit);
    }
    const i64 words = words_for(tests.width);
    const auto greatest_gain = [&](i64 from_the_end) {
        const i64 first = (words - 1 - from_the_end) * WORD_BITS;
        int gain = 0;
        for (i64 cell = first; cell < smaller(first + WORD_BITS, tests.width); ++cell)
            gain += (int)rint(choose(cells[cell] > 0, cells[cell], 0.0) * per_unit);
        return gain;
    };
    laid_out(0, words, greatest_gain, [&](i64 from_the_end, int gain_to_come) {
        thresholds[BY_WORD + words - 1 - from_the_end] = as_threshold(maybe - gain_to_come);
    });
}

// A warp owns one test. It settles the test if that needs no flips, and else makes its tables.
KERNEL prepare(i64 warp, Rows rows, Baseline baseline, Tests tests, int* tables, int* thresholds) {
    if (tests.variants[warp].id < 0) return;
    Tally& tally = tests.tallies[warp];
    const auto settle = [&](int outcome, i64 count) {
        ONE_LANE(0) tally.outcome = outcome, tally.count = count;
    };
    if (tally.spent > BUDGET_SHARES) return settle(OUTCOME_COUNTED, tests.flips);
    double* cells = tests.differences + warp * tests.stride;
    const double largest = largest_magnitude(cells, tests.width);
    if (!is_finite(largest)) return settle(OUTCOME_NON_FINITE, 0);
    if (is_guarded(rows, baseline, tests, warp)) return settle(OUTCOME_GUARDED, 0);

    // All zeros always tie, and no flip gets near a huge |T|.
    const double scale = fmax(largest, least_scale(rows, baseline, tests, warp));
    const Moments moments = make_whole(cells, tests, scale);
    if (moments.squares == 0)
        return settle(OUTCOME_COUNTED, tests.convention == CONVENTION_STRICT ? 0 : tests.flips);
    synchronise();
    if (tests.convention != CONVENTION_POOLED && is_out_of_reach(cells, tests, moments))
        return settle(OUTCOME_COUNTED, moments.sum > 0 ? tests.flips : 0);

    int exponent;
    frexp(moments.magnitude, &exponent);
    const double unit = ldexp(1.0, exponent - 30);  // so that no rough sum can overflow
    const i64 words = words_for(tests.width);
    const double error = make_tables(cells, tests, unit, tables + warp * words * TABLE_CELLS);
    set_thresholds(cells, tests, unit, error, thresholds + warp * (BY_WORD + words));
    const int vetoes = vetoes_of(cells, tests, moments);
    ONE_LANE(0) tally.vetoes = vetoes, tally.is_open = 1;
}

OUT_OF_LINE Reals exact_sums(const double* cells, i64 width, const unsigned* words) {
    Reals sums = filled(0);
    for (i64 first = 0; first < width; first += WORD_BITS, words += FLIP_BATCH) {
        Lanes<u64> bits;
        EACH_LANE bits[lane] = words[lane];
        for (int bit = 0; bit < smaller(WORD_BITS, width - first); ++bit) {
            const double cell = cells[first + bit];
            EACH_LANE sums[lane] += choose(bits[lane] & 1ULL << bit, cell, 0.0);
        }
    }
    return sums;
}

// Adds 1 for each flip that surely counts and DOUBT for each that may, so that one sum gives both.
constexpr int DOUBT = 1 << 16;

// For the FLIP_SETS sets of 32 flips whose words start here.
DEVICE void count_roughly(Lanes<int>& counts, i64 width, const int* table, const int* thresholds,
                          const unsigned* words) {
    Lanes<int> sums[FLIP_SETS];
    EACH_SET
        EACH_LANE sums[set][lane] = 0;
    const int* needed = thresholds + BY_WORD;
    for (i64 first = 0; first < width; first += WORD_BITS, words += FLIP_BATCH, ++needed) {
        const int bits = smaller(WORD_BITS, width - first);
        for (int shift = 0; shift < bits; shift += LOOKUP_BITS, table += TABLE_ENTRIES) {
            EACH_SET add_entries(sums[set], table, view(words + set * LANES), shift);
        }
        if (!any_reaches(sums, *needed)) return;
    }
    const int maybe = thresholds[MAYBE], surely = thresholds[SURELY];
    EACH_SET
        EACH_LANE {
            const int sum = sums[set][lane];
            counts[lane] += (sum >= maybe ? DOUBT : 0) + (sum >= surely ? 1 - DOUBT : 0);
        }
}

// Counts among the first `wanted` flips of the batch whose words start here.
DEVICE int count_batch(const Tests& tests, i64 test, const int* table, const int* thresholds,
                       const unsigned* words, int wanted) {
    Lanes<int> counts;
    EACH_LANE counts[lane] = 0;
    int flip = 0;
    for (; flip + FLIP_SETS * LANES <= wanted; flip += FLIP_SETS * LANES) {
        count_roughly(counts, tests.width, table, thresholds, words + flip);
    }
    int count = total(counts);
    if (count >= DOUBT) count = flip = 0;

    const double* cells = tests.differences + test * tests.stride;
    const double least = tests.least;
    for (; flip < wanted; flip += LANES) {
        const Reals exact = exact_sums(cells, tests.width, words + flip);
        EACH_LANE counts[lane] = (exact[lane] >= least) & (flip + lane < wanted);
        count += total(counts);
    }
    return count;
}

DEVICE bool is_vetoed(const unsigned* words, unsigned vetoes) {
    Lanes<int> free;
    EACH_LANE free[lane] = 0;
    for (int flip = 0; flip < FLIP_BATCH; flip += LANES) {
        EACH_LANE free[lane] += (words[flip + lane] & vetoes) == 0;
    }
    return !total(free);
}

// A warp owns `share` of the `flips` flips for one test, and stops once the test is past its limit.
// Neighbouring warps read the same flips.
KERNEL count(i64 warp, Tests tests, const int* tables, const int* thresholds,
             const unsigned* matrix, i64 flips, i64 share) {
    const i64 test = warp % tests.count, words = words_for(tests.width);
    Tally& tally = tests.tallies[test];
    if (!tally.is_open) return;
    const int* table = tables + test * words * TABLE_CELLS;
    thresholds += test * (BY_WORD + words);
    const unsigned vetoes = tally.vetoes;
    int counted = peek(&tally.count), unshared = 0;
    const i64 first = warp / tests.count * share, stop = smaller(first + share, flips);
    for (i64 flip = first; flip < stop; flip += FLIP_BATCH) {
        if (counted + unshared > tests.limits[test]) break;
        if (vetoes && is_vetoed(matrix + flip * words, vetoes)) continue;
        const int wanted = smaller(FLIP_BATCH, flips - flip);
        unshared +=
            count_batch(tests, test, table, thresholds, matrix + flip * words, wanted);
        if (share >= flips || !unshared) continue;
        counted = add_to(&tally.count, unshared);
        unshared = 0;
    }
    if (unshared) add_to(&tally.count, unshared);
}
