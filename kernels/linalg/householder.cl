// Householder's QR factorisation of a panel, in the blocks of matrix.cl. It leaves R on and above the diagonal, and
// the reflectors' columns below it, unscaled. Each step's tau and scale are the two rows of `factors`.
// Row i goes to lane i % LANES of a sum.

#if HEIGHT > 0
#define TILE_ROWS HEIGHT
#else
#define TILE_ROWS rows
#endif

// Its loads stand outside the condition, so that all are in flight together.
#define EACH_ROW_BELOW(k, column, statement)                                                         \
    IN_ORDER UNROLL_BY(8) for (int n = 0; n < CEILING(TILE_ROWS, LANES); n++) {                      \
        const int i = n * LANES + e / WIDTH;                                                         \
        const Number x = column[min(i, rows - 1)], element = HEIGHT > 0 || i < rows ? AT_TILE(i, e % WIDTH) : x; \
        if (i > k && i < rows) statement;                                                            \
    }

// Leaves the products of the reflector's column with the tile's columns from `start` on, below row k.
#define MULTIPLY(column, k, start)                                                                   \
    EACH(e, 0, LANES * WIDTH) {                                                                      \
        Number sum = 0;                                                                              \
        if (e % WIDTH >= start) EACH_ROW_BELOW(k, column, sum = mul_add(conjugate(x), element, sum)) \
        partials[e] = sum;                                                                           \
    }                                                                                                \
    JOIN_LANES(Number, partials, WIDTH, PLUS)

// Reflects row k of column j, and leaves the multiple of the reflector's column that the other rows lose.
#define WEIGH(k, j, tau, scale)                                                                      \
    const Number weight = times(conjugate(tau), mul_add(conjugate(scale), partials[j], AT_TILE(k, j))); \
    AT_TILE(k, j) -= weight;                                                                         \
    weights[slot][j] = times(scale, weight)

#define REFLECT(column, k, start)                                                                    \
    EACH(e, 0, LANES * WIDTH) if (e % WIDTH >= start) {                                              \
        const Number weight = weights[slot][e % WIDTH];                                              \
        EACH_ROW_BELOW(k, column, AT_TILE(i, e % WIDTH) = mul_add(-x, weight, element))              \
    }                                                                                                \
    SYNC()

KERNEL householder(MATRIX(const Number, source), MATRIX(Number, a), MATRIX(Number, factors),
                   MATRIX(Number, published), MATRIX(uint, status), SIZES) {
    local Number all_partials[SLOTS][LANES * WIDTH | 1], weights[SLOTS][WIDTH | 1];
    TAKE_BLOCK();
#if HEIGHT > 0
    local Number tiles[SLOTS * ROOM];
#else
    global Number *tiles = published + own * published_pitch;
#endif
    TILE Number *tile = tiles + slot * ROOM;
    local Number *partials = all_partials[slot];
    SEEK(source, 0, own);
    SEEK(a, 0, own);
    SEEK(factors, 0, 0);
    LOAD(tiles, TILE_ROWS, WIDTH, source, rows, width);
    TILE_BARRIER();

#if SLOTS == 1
    ROLLED for (int block = earliest; block < foreign_end; block += WIDTH) {
        const int end = min(block + WIDTH, steps);
        AWAIT(end);
        ROLLED for (int k = block; k < end; k++) {
            global const Number *column = published + k * published_pitch;
            const Number tau = factors[k], scale = factors[factors_pitch + k];
            MULTIPLY(column, k, 0);
            EACH(j, 0, WIDTH) { WEIGH(k, j, tau, scale); }
            SYNC();
            REFLECT(column, k, 0);
        }
    }
#endif

    ROLLED for (int k = own; k < own_end; k++) {
        const int c = k - own;
        TILE const Number *column = &AT_TILE(0, c);
        MULTIPLY(column, k, c);
        EACH(j, 0, WIDTH) if (j >= c) {
            Reflector h;
            find_reflector(&h, column[k], re(partials[c]));
            if (j > c) {
                WEIGH(k, j, h.tau, h.scale);
            } else {
                weights[slot][c] = number(h.beta);
                if (slot < matrices) OWN(factors)[k] = h.tau, OWN(factors)[factors_pitch + k] = h.scale;
            }
        }
        SYNC();
        if (publishes) EACH(i, 0, rows) published[k * published_pitch + i] = column[i];
        REFLECT(column, k, c + 1);
    }
    // A column's weight stays what its own step has left there.
    EACH(c, 0, own_end - own) AT_TILE(own + c, c) = weights[slot][c];
    ANNOUNCE(own_end);
    GLOBAL_BARRIER();
    STORE(tiles, TILE_ROWS, WIDTH, a, rows, width);
}
