// For each of `rows`, the row that `columns` swaps bring there. A part is HEIGHT rows.

KERNEL permutation(MATRIX(const uint, pivots), MATRIX(uint, origins), SIZES) {
    TAKE_PART(GROUP_ID, CEILING(rows, HEIGHT));
    SEEK(pivots, 0, 0);
    SEEK(origins, 0, 0);
    if (slot < matrices) EACH(i, part * HEIGHT, min(rows, (part + 1) * HEIGHT)) {
        int row = i;
        UNROLL_BY(8) for (int k = columns - 1; k >= 0; k--) {
            const int pivot = OWN(pivots)[k];
            row = row == k ? pivot : row == pivot ? k : row;
        }
        OWN(origins)[i] = row;
    }
}
