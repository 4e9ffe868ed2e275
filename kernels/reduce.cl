// Folds one tile in each group: every column of the tile from top to bottom, then the upper half
// of the columns onto the lower half until one is left.

#define OWN_PACKS (ROW / (GROUP * LANES))
#define COLUMN(pack) (((pack) * GROUP + ITEM) * LANES)

KERNEL reduce(PARAMETERS, VIEW(Value0, totals), long n, Value0 identity) {
    local Value0 columns[ROW];
    const long start = GROUP_ID * TILE;
    const int count = min(n - start, (long)TILE);
    const int rows = count / ROW;

    Value0 own[OWN_PACKS * LANES];
    UNROLL for (int k = 0; k < OWN_PACKS * LANES; k++) own[k] = identity;
    IN_ORDER UNROLL_ROWS for (int row = 0; row < rows; row++) {
        UNROLL for (int pack = 0; pack < OWN_PACKS; pack++) {
            Value0 values[LANES];
            compute_pack(ARGUMENTS, start + row * ROW + COLUMN(pack), values);
            EACH_LANE for (int k = 0; k < LANES; k++) {
                own[pack * LANES + k] = FOLD(own[pack * LANES + k], values[k]);
            }
        }
    }
    UNROLL for (int pack = 0; pack < OWN_PACKS; pack++) {
        EACH_LANE for (int k = 0; k < LANES; k++) columns[COLUMN(pack) + k] = own[pack * LANES + k];
    }
    BARRIER();

    ROLLED for (int column = ITEM; column < count % ROW; column += GROUP) {
        Value0 value;
        compute_one(ARGUMENTS, start + rows * ROW + column, &value);
        columns[column] = FOLD(columns[column], value);
    }

    UNROLL for (int width = ROW / 2; width > 0; width /= 2) {
        BARRIER();
        for (int column = ITEM; column < width; column += GROUP) {
            columns[column] = FOLD(columns[column], columns[column + width]);
        }
    }
    if (ITEM == 0) AT(totals, GROUP_ID) = columns[0];
}
