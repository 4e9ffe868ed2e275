// A dense product on a CPU. One work-item takes a block. It copies DEPTH terms of both factors into panels,
// and then goes over the panels once for each rectangle of sums that fits the registers.

#define HEIGHT (ROW_WIDTH == 1 ? 1 : REGISTER_ROWS)
#define LINE (COLUMN_WIDTH == 1 ? 1 : LINE_BYTES / SUM_BYTES)
#define LINES (COLUMN_WIDTH / LINE)
#define EACH_IN_LINE PRAGMA(clang loop vectorize_width(LINE)) for (int c = 0; c < LINE; c++)
// The rows keep the order in which they are read.
#define ROW_AT(r, term) rows[ROW_READS_TERMS ? (r) * DEPTH + (term) : (term) * ROW_WIDTH + (r)]

KERNEL product(PARAMETERS, long first_group) {
    if (get_local_id(0) != 0) return;
    const Index down = (ROW_LEN + ROW_WIDTH - 1) / ROW_WIDTH, across = (COLUMN_LEN + COLUMN_WIDTH - 1) / COLUMN_WIDTH;
    const Index outer = GROUP_ID / (down * across), block = GROUP_ID % (down * across);
    const Index first_row = block / across * ROW_WIDTH, first_column = block % across * COLUMN_WIDTH;
    const int height = min(ROW_LEN - first_row, (Index)ROW_WIDTH), width = min(COLUMN_LEN - first_column, (Index)COLUMN_WIDTH);

    // Zeros stand past the edges, and nothing uses their sums.
    Sum rows[ROW_WIDTH * DEPTH] = {0}, columns[LINES][DEPTH][LINE] = {0};
    Sum sums[ROW_WIDTH][COLUMN_WIDTH] = {0}, totals[IS_LONG ? ROW_WIDTH : 1][COLUMN_WIDTH];
#if HAS_START
    ROLLED for (int r = 0; r < height; r++) for (int c = 0; c < width; c++) {
        compute_start(ARGUMENTS, outer, first_row + r, first_column + c, &sums[r][c]);
    }
#endif
    IN_ORDER ROLLED for (Index k = 0; k < (Index)LEN; k += DEPTH) {
        const int depth = min((Index)LEN - k, (Index)DEPTH);
        if (IS_LONG && k % RUN == 0 && k > 0) {
            for (int r = 0; r < height; r++) for (int c = 0; c < width; c++) {
                totals[r][c] = k == RUN ? sums[r][c] : ADD(totals[r][c], sums[r][c]);
                sums[r][c] = 0;
            }
        }
#if ROW_READS_TERMS
        ROLLED for (int r = 0; r < height; r++) for (int term = 0; term < depth; term++)
#else
        ROLLED for (int term = 0; term < depth; term++) for (int r = 0; r < height; r++)
#endif
            compute_row(ARGUMENTS, outer, first_row + r, 0, k + term, &ROW_AT(r, term));

        ROLLED for (int line = 0; line * LINE < width; line++) {
            const int start = line * LINE, count = min(width - start, LINE);
#if COLUMN_READS_TERMS
            ROLLED for (int c = 0; c < count; c++) for (int term = 0; term < depth; term++)
#else
            ROLLED for (int term = 0; term < depth; term++) for (int c = 0; c < count; c++)
#endif
                compute_column(ARGUMENTS, outer, 0, first_column + start + c, k + term, &columns[line][term][c]);

            ROLLED for (int top = 0; top < height; top += HEIGHT) {
                Sum held[HEIGHT][LINE];
                UNROLL_FEW for (int r = 0; r < HEIGHT; r++) EACH_IN_LINE held[r][c] = sums[top + r][start + c];
                IN_ORDER ROLLED for (int term = 0; term < depth; term++) {
                    UNROLL_FEW for (int r = 0; r < HEIGHT; r++) {
                        const Sum row = ROW_AT(top + r, term);
                        EACH_IN_LINE held[r][c] = MUL_ADD(row, columns[line][term][c], held[r][c]);
                    }
                }
                UNROLL_FEW for (int r = 0; r < HEIGHT; r++) EACH_IN_LINE sums[top + r][start + c] = held[r][c];
            }
        }
    }
    ROLLED for (int r = 0; r < height; r++) for (int c = 0; c < width; c++) {
        const Sum sum = IS_LONG ? ADD(totals[IS_LONG ? r : 0][c], sums[r][c]) : sums[r][c];
        finish(ARGUMENTS, outer, first_row + r, first_column + c, &sum);
    }
}
