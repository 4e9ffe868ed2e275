// Compares a block of a matrix with its mirror image. A part is a block on or under the diagonal, and gives three
// maxima: of the moduli of a - a^H and of a, both over 4 lest they overflow, and of the magnitudes above the diagonal.
// NaN counts as infinite.

#define LARGER(a, b) ((b) <= (a) ? (a) : (b) == (b) ? (b) : INFINITY)

KERNEL symmetry(MATRIX(const Number, a), MATRIX(Real, maxima), SIZES) {
    local Number tiles[SLOTS * ROOM];
    local Real all_partials[SLOTS][3 * LANES];
    const int blocks = CEILING(rows, WIDTH);
    TAKE_PART(GROUP_ID, (long)blocks * (blocks + 1) / 2);
    // The triangle of blocks is folded into a rectangle.
    const int across = blocks | 1, down = part / across + 1 - blocks % 2, along = part % across;
    const bool is_folded = along >= down;
    const int top = (is_folded ? blocks - 1 - part / across : down - 1) * WIDTH, left = (is_folded ? along - down : along) * WIDTH;
    const int height = min(rows - top, WIDTH), width = min(rows - left, WIDTH);
    local Number *tile = tiles + slot * ROOM;
    local Real *partials = all_partials[slot];
    SEEK(a, 0, 0);
    SEEK(maxima, 0, part);
    // The mirror image of a block on the diagonal is itself.
    const int mirror = HEIGHT - WIDTH;
    load_tiles(tiles, WIDTH, WIDTH, a + top * a_pitch + left, a_batch, a_pitch, matrices, height, width);
    if (mirror) load_tiles(tiles + mirror, WIDTH, WIDTH, a + left * a_pitch + top, a_batch, a_pitch, matrices, width, height);
    BARRIER();

    Real gap = 0, largest = 0, above = 0;
    UNROLL_BY(4) EACH(e, 0, WIDTH * WIDTH) {
        const int i = e % WIDTH, j = e / WIDTH;
        if (i >= height || j >= width || top + i < left + j) continue;
        const Number lower = AT_TILE(i, j) * (Real)0.25f, upper = AT_TILE(mirror + j, i);
        const Real apart = modulus(lower - conjugate(upper * (Real)0.25f));
        const Real of_lower = modulus(lower), of_upper = modulus(upper * (Real)0.25f);
        gap = LARGER(gap, apart);
        largest = LARGER(largest, of_lower);
        largest = LARGER(largest, of_upper);
        if (top + i > left + j) above = LARGER(above, magnitude(upper));
    }
    partials[3 * item] = gap, partials[3 * item + 1] = largest, partials[3 * item + 2] = above;
    JOIN_LANES(Real, partials, 3, fmax);
    if (slot < matrices) EACH(n, 0, 3) OWN(maxima)[n * maxima_pitch] = partials[n];
}
