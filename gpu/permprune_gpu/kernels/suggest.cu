// A thread owns one node.
KERNEL means(i64 threads, i64 width, const double* values, const double* weight, double* results) {
    THREAD(node);
    const double* line = values + node * width;
    i64 steady = 0;
    while (steady < width && line[steady] == line[0]) ++steady;
    results[node] = steady == width ? line[0] : weighted_mean(line, weight, width);
}

// A thread owns one pair of an asked node and a descendant. The pairs of asked[i] start at
// offsets[i], with the descendants in postfix order.
KERNEL distances(i64 threads, i64 width, const Node* nodes, const Link* links, const double* values,
                 i64 askers, const i64* asked, const i64* offsets, double* results) {
    THREAD(pair);
    i64 low = 0, high = askers;
    while (high - low > 1) {
        const i64 middle = (low + high) / 2;
        if (offsets[middle] <= pair) low = middle; else high = middle;
    }
    const i64 node = asked[low], source = node - (offsets[low + 1] - pair);
    double total = infinity();
    if (links[source].parent != node && nodes[source].type == nodes[node].type) {
        total = 0;
        for (i64 row = 0; row < width; ++row) {
            const double a = values[node * width + row], b = values[source * width + row];
            total += matching(a, b) ? 0.0 : (a - b) * (a - b);
        }
    }
    results[pair] = total;
}

// A thread owns one asked node.
KERNEL closest(i64 threads, const Node* nodes, const i64* asked, const i64* offsets,
               const double* distances, i64* sources) {
    THREAD(asker);
    i64 best = NO_SOURCE;
    double least = infinity();
    for (i64 pair = offsets[asker]; pair < offsets[asker + 1]; ++pair) {
        const i64 source = asked[asker] - (offsets[asker + 1] - pair);
        const bool ties = best != NO_SOURCE && distances[pair] == least;
        if (distances[pair] < least || (ties && nodes[source].size < nodes[best].size)) {
            best = source;
            least = distances[pair];
        }
    }
    sources[asker] = best;
}
