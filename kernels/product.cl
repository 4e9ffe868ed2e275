// A dense product on a GPU. ITEMS work-items share a tile, and each holds ROW_LANES x COLUMN_LANES of its
// sums. DEPTH terms of both factors pass through local memory at a time, while the next are being read.
// A group has several tiles if they are small.

#define ITEMS (ROW_ITEMS * COLUMN_ITEMS)
#define SLOTS (GROUP / ITEMS)
// Side 0 is the rows, and side 1 the columns.
#define OF(side, NAME) (side ? COLUMN_##NAME : ROW_##NAME)
#define TILE(side) (OF(side, ITEMS) * OF(side, LANES))
#define FETCHES(side) ((TILE(side) * DEPTH / OF(side, FETCHED) + ITEMS - 1) / ITEMS)
// Where a work-item's lane lies in the tile. Its packs are spread out, so that neighbours read neighbours.
#define PLACE(side, item, lane) (((lane) / OF(side, PACK) * OF(side, ITEMS) + (item)) * OF(side, PACK) + (lane) % OF(side, PACK))
#define EACH_SUM UNROLL for (int r = 0; r < ROW_LANES; r++) UNROLL for (int c = 0; c < COLUMN_LANES; c++)
// The columns of work-items in a warp. Tensor cores want four.
#define WARP_COLUMNS (SUM_BYTES == 8 ? 4 : 8)
#define ACROSS (COLUMN_ITEMS < WARP_COLUMNS ? COLUMN_ITEMS : WARP_COLUMNS)
// Each four work-items stand in a square, as local memory serves a pack twice as fast if neighbours share it.
#define PAIR (TENSOR || ROW_ITEMS == 1 ? 1 : 2)
// So many times DEPTH terms are on their way from memory. Tensor cores are through with one before it arrives.
#define SETS (TENSOR ? 2 : 1)
// Tiles are taken in bands of this many rows, which then share the cache.
#define BAND 8

typedef struct __attribute__((aligned(ROW_PACK * SUM_BYTES))) { Sum lane[ROW_PACK]; } RowPack;
typedef struct __attribute__((aligned(COLUMN_PACK * SUM_BYTES))) { Sum lane[COLUMN_PACK]; } ColumnPack;

// Runs a statement for each of a member's fetches, which starts at `place` in the tile and at `term`.
#define EACH_FETCH(side, statement)                                                        \
    UNROLL for (int n = 0; n < FETCHES(side); n++) {                                       \
        const uint at = (n * ITEMS + member) * OF(side, FETCHED);                          \
        const int place = OF(side, READS_TERMS) ? at / DEPTH : at % TILE(side);            \
        const int term = OF(side, READS_TERMS) ? at % DEPTH : at / TILE(side);             \
        if (at < TILE(side) * DEPTH) { statement; }                                        \
    }

// Past an edge it reads the last elements again, and nothing uses them.
FUNCTION void fetch(PARAMETERS, const int side, Index outer, Index first, Index k, int member, Sum *fetched) {
    const Index last_place = OF(side, LEN) - (OF(side, READS_TERMS) ? 1 : OF(side, FETCHED));
    const Index last_term = (Index)LEN - (OF(side, READS_TERMS) ? OF(side, FETCHED) : 1);
    EACH_FETCH(side,
        const Index i = min(first + place, last_place);
        const Index j = min(k + term, last_term);
        if (side) compute_column(ARGUMENTS, outer, 0, i, j, fetched + n * COLUMN_FETCHED);
        else compute_row(ARGUMENTS, outer, i, 0, j, fetched + n * ROW_FETCHED))
}

FUNCTION void stage(const int side, int member, const Sum *fetched, local Sum *staged) {
    const int pitch = OF(side, PITCH) * OF(side, PACK), apart = OF(side, READS_TERMS) ? pitch : 1;
    EACH_FETCH(side,
        UNROLL for (int e = 0; e < OF(side, FETCHED); e++) staged[term * pitch + place + e * apart] = fetched[n * OF(side, FETCHED) + e])
}

// Both pointers are at the work-item's first pack of the first term.
typedef struct { local const RowPack *rows; local const ColumnPack *columns; } Staged;
typedef struct { RowPack rows[ROW_LANES / ROW_PACK]; ColumnPack columns[COLUMN_LANES / COLUMN_PACK]; } Term;

FUNCTION void load_term(Term *loaded, Staged staged, int term) {
    UNROLL for (int p = 0; p < ROW_LANES / ROW_PACK; p++) loaded->rows[p] = staged.rows[term * ROW_PITCH + p * ROW_ITEMS];
    UNROLL for (int p = 0; p < COLUMN_LANES / COLUMN_PACK; p++) loaded->columns[p] = staged.columns[term * COLUMN_PITCH + p * COLUMN_ITEMS];
}

FUNCTION void add_term(Sum sums[ROW_LANES][COLUMN_LANES], const Term *term) {
    EACH_SUM sums[r][c] = MUL_ADD(term->rows[r / ROW_PACK].lane[r % ROW_PACK], term->columns[c / COLUMN_PACK].lane[c % COLUMN_PACK], sums[r][c]);
}

// DEPTH terms take so many steps, and each step's operands are loaded during the one before.
#if TENSOR
// A step is eight terms of two rows. A work-item brings two of the terms, for its own rows and for one of its warp's columns.
#define ROW_STEPS (ROW_LANES / 2)
#define STEPS (DEPTH / 8 * ROW_STEPS)
typedef struct { double a[4], b[COLUMN_LANES / 2][2]; } Step;

FUNCTION void load_step(Step *loaded, Staged staged, int step) {
    const int term = step / ROW_STEPS * 8 + ITEM % 4, r = step % ROW_STEPS;
    local const double *column = (local const double *)(staged.columns + term * COLUMN_PITCH - ITEM % 4) + ITEM % 32 / 4;
    if (r == 0) UNROLL for (int c = 0; c < COLUMN_LANES / 2; c++) {
        loaded->b[c][0] = column[2 * c * COLUMN_ITEMS];
        loaded->b[c][1] = column[2 * (c * COLUMN_ITEMS + 4 * COLUMN_PITCH)];
    }
    UNROLL for (int late = 0; late < 2; late++) {
        const RowPack pack = staged.rows[(term + 4 * late) * ROW_PITCH + r * ROW_ITEMS];
        loaded->a[2 * late] = pack.lane[0], loaded->a[2 * late + 1] = pack.lane[1];
    }
}

#define ADD_STEP(sums, loaded, step) \
    UNROLL for (int c = 0, r = step % ROW_STEPS * 2; c < COLUMN_LANES / 2; c++) tensor_step(&sums[r][2 * c], &sums[r + 1][2 * c], loaded.a, loaded.b[c] EXCHANGE)
#else
#define STEPS DEPTH
#define Step Term
#define load_step load_term
#define ADD_STEP(sums, loaded, step) add_term(sums, &loaded)
#endif

KERNEL product(PARAMETERS, long first_group) {
    local RowPack rows[2][SLOTS][ROW_ROOM];
    local ColumnPack columns[2][SLOTS][COLUMN_ROOM];
#if TENSOR
    DECLARE_EXCHANGE
#endif
    const int slot = ITEM / ITEMS, member = ITEM % ITEMS;
    const int row_item = member / (PAIR * ACROSS) * PAIR % ROW_ITEMS + member % PAIR;
    const int column_item = member / (ACROSS * ROW_ITEMS) * ACROSS + member / PAIR % ACROSS;

    const Index down = (ROW_LEN + TILE(0) - 1) / TILE(0), across = (COLUMN_LEN + TILE(1) - 1) / TILE(1);
    const long cells = BATCH * down * across, own = GROUP_ID * SLOTS + slot;
    const Index cell = min(own, cells - 1), outer = cell / (down * across), tile = cell % (down * across);
    const Index band = tile / across / BAND * BAND, height = min(down - band, (Index)BAND), rest = tile - band * across;
    const Index first_row = (band + rest % height) * TILE(0), first_column = rest / height * TILE(1);

    Sum sums[ROW_LANES][COLUMN_LANES];
    EACH_SUM sums[r][c] = 0;
#if IS_LONG
#if ROW_LANES * COLUMN_LANES * SUM_BYTES > 64
    // They are needed once in a run, and would take the sums' registers.
    volatile
#endif
    Sum totals[ROW_LANES][COLUMN_LANES];
    EACH_SUM totals[r][c] = IDENTITY;
#endif
    Sum row_terms[SETS][FETCHES(0) * ROW_FETCHED], column_terms[SETS][FETCHES(1) * COLUMN_FETCHED];
#define FETCH(k, set)                                                     \
    fetch(ARGUMENTS, 0, outer, first_row, k, member, row_terms[set]);     \
    fetch(ARGUMENTS, 1, outer, first_column, k, member, column_terms[set])
// Stages the terms from k on, which wait in this set. With a branch, tensor cores would wait for the fetch.
#define ADVANCE(k, set)                                                                \
    turn ^= 1;                                                                         \
    stage(0, member, row_terms[set], (local Sum *)rows[turn][slot]);                   \
    stage(1, member, column_terms[set], (local Sum *)columns[turn][slot]);             \
    staged = (Staged){rows[turn][slot] + row_item, columns[turn][slot] + column_item}; \
    BARRIER();                                                                         \
    if (TENSOR || k + SETS * DEPTH < (Index)LEN) { FETCH(k + SETS * DEPTH, set); }

    int turn = 1;
    Staged staged;
    Step next;
    UNROLL for (int set = 0; set < SETS; set++) { FETCH(set * DEPTH, set); }
    ADVANCE(0, 0)
    load_step(&next, staged, 0);
    Index k = 0;
    IN_ORDER ROLLED while (k + SETS * DEPTH <= (Index)LEN) {
        UNROLL for (int set = 0; set < SETS; set++) {
            k += DEPTH;
            UNROLL for (int step = 0; step < STEPS; step++) {
                const Step loaded = next;
                // The last step's arithmetic hides the wait for the first loads.
                if (step == STEPS - 1) { ADVANCE(k, (set + 1) % SETS) }
                load_step(&next, staged, (step + 1) % STEPS);
                ADD_STEP(sums, loaded, step);
            }
        }
#if IS_LONG
        if (k % RUN == 0 && k < (Index)LEN) {
            EACH_SUM totals[r][c] = ADD(totals[r][c], sums[r][c]), sums[r][c] = 0;
        }
#endif
    }
    // No padding is neutral for every type.
    UNROLL for (int set = 0; set < SETS; set++, k += DEPTH) {
        if (set > 0) { ADVANCE(k, set) }
        IN_ORDER ROLLED for (int term = 0; term < min((Index)LEN - k, (Index)DEPTH); term++) {
            Term loaded;
            load_term(&loaded, staged, term);
            add_term(sums, &loaded);
        }
    }

    Sum results[ROW_LANES * COLUMN_LANES];
#if IS_LONG
    EACH_SUM sums[r][c] = ADD(totals[r][c], sums[r][c]);
#endif
    EACH_SUM results[r * COLUMN_LANES + c] = sums[r][c];
#if IS_LIGHT
    UNROLL
#else
    ROLLED
#endif
    for (int n = 0; n < ROW_LANES * COLUMN_LANES; n += STORED) {
        const Index row = first_row + PLACE(0, row_item, n / COLUMN_LANES);
        const Index column = first_column + PLACE(1, column_item, n % COLUMN_LANES);
        if (own < cells && row < ROW_LEN && column < COLUMN_LEN) finish(ARGUMENTS, outer, row, column, results + n);
    }
}
