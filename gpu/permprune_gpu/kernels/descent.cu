// Whole fits by Levenberg-Marquardt, with the very steps of permprune_core.fitting.descent.

// A start has a tree, and `columns` constants that end up fitted.
struct Descents {
    i64 count;
    i64 columns;
    i64 steps;
    i64 moving;
    double gain;
    double damping;
    const i64* trees;
    const double* slack;
    double* constants;
    double* losses;
    double* grams;  // or null
};

constexpr int PIECE = 4;  // cells; rows are updated in whole pieces, as odd ends cost more than they save

// Solves the damped normal equations with a unit diagonal, by Gauss-Jordan with a lane to a row.
// Leaves the step in `step`, and gives about how much that would lower the loss.
DEVICE double solve_step(const double* gram, i64 order, i64 count, double damping, double* matrix,
                         double* factors, double* step) {
    const i64 width = (count / PIECE + 1) * PIECE;
    synchronise();
    SHARED_OUT(i, 0, count) factors[i] = finite_or(1.0 / sqrt(gram[(i + 2) * (order + 1)]), 0.0);
    synchronise();
    SHARED_OUT(i, 0, count) {
        const double* products = gram + (i + 2) * order;
        double* row = matrix + i * width;
        for (int j = 1; j <= PIECE; ++j) row[width - j] = 0;
        for (i64 j = 0; j < count; ++j)
            row[j] = finite_or(products[j + 2] * factors[i] * factors[j], 0.0);
        row[i] += damping;
        row[count] = step[i] = finite_or(products[1] * factors[i], 0.0);
    }
    for (i64 pivot = 0; pivot < count; ++pivot) {
        const double* __restrict__ above = matrix + pivot * width;
        synchronise();
        SHARED_OUT(i, 0, count) {
            if (i == pivot) continue;
            double* __restrict__ row = matrix + i * width;
            const double share = row[pivot] / above[pivot];
            for (i64 first = (pivot + 1) / PIECE * PIECE; first < width; first += PIECE)
                FIRST_CELLS(j, PIECE) row[first + j] -= share * above[first + j];
            row[pivot] = 0;
        }
    }
    synchronise();
    SHARED_OUT(i, 0, count) matrix[i * width + count] /= matrix[i * width + i];
    synchronise();
    double promise = 0;
    for (i64 i = 0; i < count; ++i) promise += matrix[i * width + count] * step[i];
    synchronise();
    SHARED_OUT(i, 0, count) step[i] = matrix[i * width + count] * factors[i];
    return promise;
}

// `scratch` holds the lanes of two times `longest` nodes, the vectors, two matrices and two rows.
DEVICE void descend_from(const Rows& rows, const Fits& fits, const Descents& all, i64 start,
                         i64 longest, double* scratch) {
    const i64 tree = all.trees[start], order = all.columns + 2;
    const i64 free = fits.firsts[tree + 1] - fits.firsts[tree] - 2;
    const i64 moving = smaller(free, all.moving), derived = all.grams ? free : moving;
    double* constants = all.constants + start * all.columns;
    double *slopes = scratch + longest * LANES, *vectors = slopes + longest * LANES;
    double *matrix = vectors + order * rows.width, *factors = matrix + 2 * order * order;
    double* gram = all.grams ? all.grams + start * order * order : matrix + order * order;
    double* trial = factors + order;
    const Linearisation own{fits.offsets[tree], trial, scratch, slopes, vectors};

    double loss = 0, damping = all.damping;
    SHARED_OUT(i, 0, free) trial[i] = constants[i];
    for (i64 taken = 0;; ++taken) {
        const bool derives = taken < all.steps || all.grams;
        synchronise();
        linearise_span(rows, fits, own, tree, {0, rows.padded}, derives);
        const double found = inner_product(rows, vectors, 0, 0);
        const bool is_better = !taken || found < loss;
        if (is_better) {
            loss = found;
            SHARED_OUT(i, 0, moving) constants[i] = trial[i];
            for (i64 vector = 1; derives && vector < derived + 2; ++vector)
                fill_gram(rows, vectors, vector, order, gram);
        }
        if (taken) damping *= is_better ? EASING : STIFFENING;
        damping = fmin(fmax(damping, LEAST_DAMPING), MOST_DAMPING);
        if (taken == all.steps) break;
        const double promise = solve_step(gram, order, moving, damping, matrix, factors, trial);
        if (!(promise > all.gain * (loss + all.slack[fits.ids[tree]]))) break;
        SHARED_OUT(i, 0, moving) trial[i] += constants[i];
    }
    ONE_LANE(0) all.losses[start] = gram[0] = loss;
}

// A warp owns `cells` of the scratch, and fits every `stride`th start in it.
KERNEL descend(i64 warp, Rows rows, Fits fits, Descents all, i64 stride, i64 longest, i64 cells,
               double* scratch) {
    for (i64 start = warp; start < all.count; start += stride)
        descend_from(rows, fits, all, start, longest, scratch + warp * cells);
}
