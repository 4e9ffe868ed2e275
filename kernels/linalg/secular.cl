// Merges the eigensystems of the halves of a tridiagonal matrix, in four launches: the divide and conquer of Cuppen,
// with the weights of Gu and Eisenstat. LANES work-items share each of a part's WIDTH indices.
//
// Nothing is deflated. Instead each weight has a least size, and pole i counts as moved by i times `spacing`. Both
// changes are below the rounding error, and the gaps between poles are still known to full relative accuracy.

// The rows of `reals` and `indices`.
#define POLE(i) reals[i]
#define WEIGHT(i) reals[reals_pitch + (i)]
#define OFFSET(j) reals[2 * reals_pitch + (j)]
#define NEW_WEIGHT(i) reals[3 * reals_pitch + (i)]
#define SOURCE(i) indices[i]
// Root j is the pole with this number, plus its offset.
#define ORIGIN(j) ((int)indices[indices_pitch + (j)])

#define GAP(i, origin) ((POLE(i) - POLE(origin)) + ((i) - (origin)) * spacing)
#define EACH_OWN EACH(e, 0, WIDTH)
#define OWN_INDEX min(part * WIDTH + e % WIDTH, rows - 1)
#define IS_OWN (part * WIDTH + e < rows)
// Leaves, for each `own` index, the reduction over i of a term that may use `prepared`.
#define REDUCE(COMBINE, identity, prepare, term)                                     \
    SYNC();                                                                          \
    EACH(e, 0, LANES * WIDTH) {                                                      \
        const int own = OWN_INDEX;                                                   \
        prepare;                                                                     \
        Real sum = identity;                                                         \
        IN_ORDER UNROLL_BY(4) for (int i = e / WIDTH; i < rows; i += LANES) sum = COMBINE(sum, term); \
        partials[e] = sum;                                                           \
    }                                                                                \
    JOIN_LANES(Real, partials, WIDTH, PLUS_OR_TIMES)
#define PLUS_OR_TIMES(a, b) (stage == 2 ? (a) * (b) : (a) + (b))

KERNEL secular(MATRIX(const Real, old_values), MATRIX(const Real, old_vectors), MATRIX(const Real, couplings),
               MATRIX(Real, values), MATRIX(Real, vectors), MATRIX(Real, reals), MATRIX(uint, indices), SIZES) {
    local Real partials[LANES * WIDTH], trials[WIDTH];
    local U lows[WIDTH], highs[WIDTH];
    local int origins[WIDTH];
    TAKE_PART(GROUP_ID, CEILING(rows, WIDTH));
    SEEK(old_values, 0, 0);
    SEEK(old_vectors, 0, 0);
    SEEK(couplings, 0, 0);
    SEEK(values, 0, 0);
    SEEK(vectors, 0, 0);
    SEEK(reals, 0, 0);
    SEEK(indices, 0, 0);
    // `columns` is the size of the whole problem.
    const Real spacing = EPSILON / columns, least_weight = EPSILON / (2 * sqrt((Real)columns));
    const int middle = rows / 2, last = rows - 1;

    if (stage == 0) {
        // Sorts the poles. Their weights are the two rows of eigenvectors that meet at the tear, and lie end to end.
        REDUCE(PLUS, 0, const Real pole = old_values[own], old_values[i] == pole ? i < own : old_values[i] < pole);
        EACH_OWN if (IS_OWN) {
            const int own = OWN_INDEX, rank = partials[e];
            const Real coupling = couplings[middle - 1], root = sqrt(fabs(coupling));
            const Real weight = old_vectors[(middle - 1) * old_vectors_pitch + own] * (own >= middle && coupling < 0 ? -root : root);
            POLE(rank) = old_values[own], SOURCE(rank) = own;
            WEIGHT(rank) = fabs(weight) > least_weight ? weight : least_weight;
        }
    } else if (stage == 1) {
        // Finds each root's nearer pole, and then bisects the bits of its distance from that.
        EACH_OWN {
            const int own = OWN_INDEX;
            origins[e] = own, trials[e] = own < last ? GAP(own + 1, own) / 2 : FARTHEST_ROOT;
            lows[e] = BITS(SMALLEST_NORMAL), highs[e] = BITS(trials[e]);
        }
        ROLLED for (int bit = 0; bit < T_BITS; bit++) {
            REDUCE(PLUS, 0, const int origin = origins[e % WIDTH]; const Real trial = trials[e % WIDTH],
                   WEIGHT(i) * WEIGHT(i) / (GAP(i, origin) - trial));
            EACH_OWN {
                const int own = OWN_INDEX;
                const bool is_too_low = partials[e] < -1;
                if (bit == 0) origins[e] = own + (is_too_low && own < last);
                else if (is_too_low == (origins[e] == own)) lows[e] = BITS(fabs(trials[e]));
                else highs[e] = BITS(fabs(trials[e]));
                const Real distance = AS(T, highs[e] - (bit + 1 < T_BITS ? (highs[e] - lows[e]) / 2 : 0));
                trials[e] = origins[e] == own ? distance : -distance;
            }
        }
        EACH_OWN if (IS_OWN) {
            const int own = OWN_INDEX;
            const Real value = POLE(origins[e]) + trials[e];
            OFFSET(own) = trials[e], indices[indices_pitch + own] = origins[e];
            values[own] = value < POLE(own) ? POLE(own) : own < last && value > POLE(own + 1) ? POLE(own + 1) : value;
        }
    } else if (stage == 2) {
        // The weights for which those roots are exact. All factors but the last are below 1.
        REDUCE(TIMES, 1, , (OFFSET(i) - GAP(own, ORIGIN(i))) / (i < last ? GAP(i + (i >= own), own) : 1));
        EACH_OWN if (IS_OWN) NEW_WEIGHT(OWN_INDEX) = WEIGHT(OWN_INDEX) < 0 ? -sqrt(partials[e]) : sqrt(partials[e]);
    } else {
        // The eigenvectors, as rows. The offset keeps their squares in range.
#define COMPONENT(i, j) (NEW_WEIGHT(i) * (OFFSET(j) / (GAP(i, ORIGIN(j)) - OFFSET(j))))
        REDUCE(PLUS, 0, , squared(COMPONENT(i, own)));
        ROLLED for (int e = 0; e < WIDTH; e++) if (IS_OWN) {
            const int own = OWN_INDEX;
            const Real norm = sqrt(partials[e]);
            EACH(i, 0, rows) vectors[own * vectors_pitch + min(SOURCE(i), (uint)last)] = COMPONENT(i, own) / norm;
        }
    }
}
