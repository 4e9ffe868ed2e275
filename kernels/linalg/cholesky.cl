// Cholesky's factorisation of WIDTH columns. A work-item holds what is left of its rows in registers.
//
// If HEIGHT is WIDTH, a part is a block on the diagonal, and clears the rest of its rows. If not, it is some rows under
// the first such block. Each of those parts factorises that block too, but leaves it unchanged in memory for the others.

#define BELOW (HEIGHT - WIDTH)
#define ROWS (HEIGHT / ITEMS)
#define EACH_HELD if (ITEM < SLOTS * ITEMS) UNROLL for (int r = 0, i = item; r < ROWS; r++, i += ITEMS)

KERNEL cholesky(MATRIX(const Number, source), MATRIX(Number, a), SIZES) {
    local Number tiles[SLOTS * ROOM];
    local Real roots[SLOTS][WIDTH + 1];
#if BELOW
    TAKE_PART(GROUP_ID, CEILING(rows - WIDTH, BELOW));
    const int corner = 0, top = WIDTH + part * BELOW, height = WIDTH + min(rows - top, BELOW);
#else
    TAKE_PART(GROUP_ID, CEILING(rows, WIDTH));
    const int corner = part * WIDTH, top = corner, height = min(rows - top, WIDTH);
#endif
    const int width = min(height, WIDTH);
    local Number *tile = tiles + slot * ROOM;
    SEEK(source, corner, corner);
    SEEK(a, top, corner);
    LOAD(tiles, WIDTH, WIDTH, source, width, width);
#if BELOW
    LOAD(tiles + WIDTH, BELOW, WIDTH, a, height - WIDTH, WIDTH);
#endif
    CLEAR_PADDING();
    GLOBAL_BARRIER();

    Number held[ROWS][WIDTH], factors[ROWS];
    EACH_HELD {
        UNROLL for (int j = 0; j < WIDTH; j++) held[r][j] = AT_TILE(i, j), AT_TILE(i, j) = 0;
        if (i == 0) roots[slot][0] = sqrt(re(held[r][0]));
    }
    SYNC();
    EACH_STEP(k, width) {
        EACH_HELD {
            factors[r] = i > k ? held[r][0] / roots[slot][k] : number(roots[slot][k]);
            if (i >= k) AT_TILE(i, k) = factors[r];
            // The next root is ready with this column, which saves a barrier.
            if (i == k + 1) roots[slot][i] = sqrt(re(mul_add(-factors[r], conjugate(factors[r]), held[r][1])));
        }
        SYNC();
        EACH_HELD EACH_LATER(j) held[r][j - 1] = mul_add(-factors[r], conjugate(AT_TILE(k + j, k)), held[r][j]);
    }
    BARRIER();

#if BELOW
    STORE(tiles + WIDTH, BELOW, WIDTH, a, height - WIDTH, WIDTH);
#else
    STORE(tiles, WIDTH, WIDTH, a, width, width);
    ROLLED for (int row = 0; row < (corner + WIDTH < rows ? matrices * WIDTH : 0); row++) {
        for (int j = WIDTH + ITEM; j < rows - corner; j += GROUP) a[row / WIDTH * a_batch + row % WIDTH * a_pitch + j] = 0;
    }
#endif
}
