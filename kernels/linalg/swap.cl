// Applies the `rows` swaps of the panel at `first` to WIDTH columns. They move at most HEIGHT rows, and each of those
// is traced back to where it comes from. Each of the panel's blocks of `stage` columns lacks only the later swaps.

KERNEL swap(MATRIX(Number, a), MATRIX(const uint, pivots), SIZES) {
    local Number tile[ROOM];
    local int swaps[HEIGHT / 2];
    TAKE_PART(GROUP_ID, CEILING(columns, WIDTH));
    const int left = part * WIDTH - first, width = min(columns - part * WIDTH, WIDTH);
    SEEK(a, first, part * WIDTH);
    SEEK(pivots, 0, first);
    EACH(k, 0, rows) swaps[k] = pivots[k] - first;
    BARRIER();

#define DESTINATION(moved) (moved < rows ? moved : swaps[moved - rows])
    EACH(moved, 0, 2 * rows) {
        int row = DESTINATION(moved), k = rows - 1;
        Number held[WIDTH];
        UNROLL for (int c = WIDTH - 1; c >= 0; c--) {
            const int earliest = left >= 0 && left < HEIGHT / 2 ? ((left + c) / stage + 1) * stage : 0;
            UNROLL_BY(4) for (; k >= earliest; k--) row = row == k ? swaps[k] : row == swaps[k] ? k : row;
            if (c < width) held[c] = a[row * a_pitch + c];
        }
        UNROLL for (int c = 0; c < WIDTH; c++) if (c < width) AT_TILE(moved, c) = held[c];
    }
    GLOBAL_BARRIER();
    EACH(e, 0, 2 * rows * WIDTH) {
        const int moved = e / WIDTH, c = e % WIDTH;
        if (c < width) a[DESTINATION(moved) * a_pitch + c] = AT_TILE(moved, c);
    }
}
