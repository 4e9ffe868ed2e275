// Forward substitution with a lower triangle of up to WIDTH rows. A part is LANES right-hand sides, and a work-item
// holds what is left of one in registers. With `stage`, the diagonal counts as 1.

KERNEL substitute(MATRIX(const Number, triangle), MATRIX(const Number, source), MATRIX(Number, x), SIZES) {
    local Number tiles[SLOTS * ROOM];
    TAKE_PART(GROUP_ID, CEILING(columns, LANES));
    local Number *tile = tiles + slot * ROOM;
    SEEK(triangle, 0, 0);
    SEEK(source, 0, part * LANES);
    SEEK(x, 0, part * LANES);
    LOAD(tiles, WIDTH, WIDTH, triangle, rows, rows);
    CLEAR_PADDING();
    BARRIER();

    if (ITEM < matrices * ITEMS) EACH(side, 0, min(columns - part * LANES, LANES)) {
        Number held[WIDTH];
        UNROLL for (int j = 0; j < WIDTH; j++) held[j] = OWN(source)[min(j, rows - 1) * source_pitch + side];
        EACH_STEP(k, rows) {
            const Number solved = stage ? held[0] : quotient(held[0], AT_TILE(k, k));
            OWN(x)[k * x_pitch + side] = solved;
            EACH_LATER(j) held[j - 1] = mul_add(-AT_TILE(k + j, k), solved, held[j]);
        }
    }
}
