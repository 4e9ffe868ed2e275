// A dense product on a GPU. ITEMS work-items share a block, and each holds ROW_WIDTH x COLUMN_WIDTH of its
// sums. DEPTH terms of both factors pass through local memory at a time, while the next are being read.
// A group has several blocks if they are small. A thin block has more work-items, which only help to fetch.

#define ITEMS (ROW_ITEMS * COLUMN_ITEMS)
#define FETCHERS (ITEMS * HELPERS)
#define SLOTS (GROUP / FETCHERS)
// Side 0 is the rows, and side 1 the columns.
#define OF(side, NAME) (side ? COLUMN_##NAME : ROW_##NAME)
#define BLOCK(side) (OF(side, ITEMS) * OF(side, WIDTH))
#define FETCHES(side) ((BLOCK(side) * DEPTH / OF(side, FETCHED) + FETCHERS - 1) / FETCHERS)
// Where a work-item's element lies in the block. Its vectors are spread out, so that neighbours read
// neighbours.
#define PLACE(side, item, k) (((k) / OF(side, VECTOR) * OF(side, ITEMS) + (item)) * OF(side, VECTOR) + (k) % OF(side, VECTOR))
#define EACH_SUM UNROLL for (int r = 0; r < ROW_WIDTH; r++) UNROLL for (int c = 0; c < COLUMN_WIDTH; c++)
// The columns of work-items in a warp. Tensor cores want four.
#define WARP_COLUMNS (SUM_BYTES == 8 ? 4 : 8)
#define ACROSS (COLUMN_ITEMS < WARP_COLUMNS ? COLUMN_ITEMS : WARP_COLUMNS)
// Each four work-items stand in a square, as local memory serves a vector twice as fast if neighbours share
// it.
#define PAIR (TENSOR || ROW_ITEMS == 1 ? 1 : 2)
// So many times DEPTH terms are on their way from memory. Tensor cores are through with one before it arrives.
#define SETS (TENSOR ? 2 : 1)
// Blocks are taken in bands of this many rows, which then share the cache.
#define BAND 8

typedef struct __attribute__((aligned(ROW_VECTOR * SUM_BYTES))) { Sum element[ROW_VECTOR]; } RowVector;
typedef struct __attribute__((aligned(COLUMN_VECTOR * SUM_BYTES))) { Sum element[COLUMN_VECTOR]; } ColumnVector;

// Runs a statement for each of a work-item's fetches, which starts at `place` in the block and at `term`.
#define EACH_FETCH(side, statement)                                              \
    UNROLL for (int n = 0; n < FETCHES(side); n++) {                             \
        const uint at = (n * FETCHERS + block_item) * OF(side, FETCHED);         \
        const int place = OF(side, READS_TERMS) ? at / DEPTH : at % BLOCK(side); \
        const int term = OF(side, READS_TERMS) ? at % DEPTH : at / BLOCK(side);  \
        if (at < BLOCK(side) * DEPTH) { statement; }                             \
    }

// Past an edge it reads the last elements again, and nothing uses them.
FUNCTION void fetch(PARAMETERS, const int side, Index outer, Index first, Index k, int block_item, Sum *fetched) {
    const Index last_place = OF(side, LEN) - (OF(side, READS_TERMS) ? 1 : OF(side, FETCHED));
    const Index last_term = (Index)LEN - (OF(side, READS_TERMS) ? OF(side, FETCHED) : 1);
    EACH_FETCH(side,
        const Index i = min(first + place, last_place);
        const Index j = min(k + term, last_term);
        if (side) compute_column(ARGUMENTS, outer, 0, i, j, fetched + n * COLUMN_FETCHED);
        else compute_row(ARGUMENTS, outer, i, 0, j, fetched + n * ROW_FETCHED))
}

FUNCTION void stage(const int side, int block_item, const Sum *fetched, local Sum *staged) {
    const int pitch = OF(side, PITCH) * OF(side, VECTOR), apart = OF(side, READS_TERMS) ? pitch : 1;
    EACH_FETCH(side,
        UNROLL for (int e = 0; e < OF(side, FETCHED); e++) staged[term * pitch + place + e * apart] = fetched[n * OF(side, FETCHED) + e])
}

// Both pointers are at the work-item's first vector of the first term.
typedef struct { local const RowVector *rows; local const ColumnVector *columns; } Staged;
typedef struct { RowVector rows[ROW_WIDTH / ROW_VECTOR]; ColumnVector columns[COLUMN_WIDTH / COLUMN_VECTOR]; } Term;

FUNCTION void load_term(Term *loaded, Staged staged, int term) {
    UNROLL for (int p = 0; p < ROW_WIDTH / ROW_VECTOR; p++) loaded->rows[p] = staged.rows[term * ROW_PITCH + p * ROW_ITEMS];
    UNROLL for (int p = 0; p < COLUMN_WIDTH / COLUMN_VECTOR; p++) loaded->columns[p] = staged.columns[term * COLUMN_PITCH + p * COLUMN_ITEMS];
}

FUNCTION void add_term(Sum sums[ROW_WIDTH][COLUMN_WIDTH], const Term *term) {
    EACH_SUM sums[r][c] = MUL_ADD(term->rows[r / ROW_VECTOR].element[r % ROW_VECTOR], term->columns[c / COLUMN_VECTOR].element[c % COLUMN_VECTOR], sums[r][c]);
}

FUNCTION void add_terms(Sum sums[ROW_WIDTH][COLUMN_WIDTH], Staged staged, int count) {
#if HELPERS > 1
    IN_ORDER UNROLL_BY(16)
#else
    IN_ORDER ROLLED
#endif
    for (int term = 0; term < count; term++) {
        Term loaded;
        load_term(&loaded, staged, term);
        add_term(sums, &loaded);
    }
}

// DEPTH terms take so many steps, and each step's operands are loaded during the one before.
#if TENSOR
// A step is eight terms of two rows. A work-item brings two of the terms, for its own rows and for one of its warp's columns.
#define ROW_STEPS (ROW_WIDTH / 2)
#define STEPS (DEPTH / 8 * ROW_STEPS)
typedef struct { double a[4], b[COLUMN_WIDTH / 2][2]; } Step;

FUNCTION void load_step(Step *loaded, Staged staged, int step) {
    const int term = step / ROW_STEPS * 8 + ITEM % 4, r = step % ROW_STEPS;
    local const double *column = (local const double *)(staged.columns + term * COLUMN_PITCH - ITEM % 4) + ITEM % 32 / 4;
    if (r == 0) UNROLL for (int c = 0; c < COLUMN_WIDTH / 2; c++) {
        loaded->b[c][0] = column[2 * c * COLUMN_ITEMS];
        loaded->b[c][1] = column[2 * (c * COLUMN_ITEMS + 4 * COLUMN_PITCH)];
    }
    UNROLL for (int late = 0; late < 2; late++) {
        const RowVector two_rows = staged.rows[(term + 4 * late) * ROW_PITCH + r * ROW_ITEMS];
        loaded->a[2 * late] = two_rows.element[0], loaded->a[2 * late + 1] = two_rows.element[1];
    }
}

#define ADD_STEP(sums, loaded, step) \
    UNROLL for (int c = 0, r = step % ROW_STEPS * 2; c < COLUMN_WIDTH / 2; c++) tensor_step(&sums[r][2 * c], &sums[r + 1][2 * c], loaded.a, loaded.b[c] EXCHANGE)
#else
#define STEPS DEPTH
#define Step Term
#define load_step load_term
#define ADD_STEP(sums, loaded, step) add_term(sums, &loaded)
#endif

KERNEL product(PARAMETERS, long first_group) {
    local RowVector rows[2][SLOTS][ROW_ROOM];
    local ColumnVector columns[2][SLOTS][COLUMN_ROOM];
#if TENSOR
    DECLARE_EXCHANGE
#endif
    const int slot = ITEM / FETCHERS, block_item = ITEM % FETCHERS, adder = block_item % ITEMS;
    const bool adds = HELPERS == 1 || block_item < ITEMS;
    const int row_item = adder / (PAIR * ACROSS) * PAIR % ROW_ITEMS + adder % PAIR;
    const int column_item = adder / (ACROSS * ROW_ITEMS) * ACROSS + adder / PAIR % ACROSS;

    const Index down = (ROW_LEN + BLOCK(0) - 1) / BLOCK(0), across = (COLUMN_LEN + BLOCK(1) - 1) / BLOCK(1);
    const long cells = BATCH * down * across, own = GROUP_ID * SLOTS + slot;
    const Index cell = min(own, cells - 1), outer = cell / (down * across), block = cell % (down * across);
    const Index band = block / across / BAND * BAND, height = min(down - band, (Index)BAND), rest = block - band * across;
    const Index first_row = (band + rest % height) * BLOCK(0), first_column = rest / height * BLOCK(1);

    Sum sums[ROW_WIDTH][COLUMN_WIDTH];
    EACH_SUM sums[r][c] = 0;
#if HAS_START
    EACH_SUM if (c % STORED == 0) {
        const Index row = first_row + PLACE(0, row_item, r), column = first_column + PLACE(1, column_item, c);
        if (adds && own < cells && row < ROW_LEN && column < COLUMN_LEN) compute_start(ARGUMENTS, outer, row, column, &sums[r][c]);
    }
#endif
#if IS_LONG
#if ROW_WIDTH * COLUMN_WIDTH * SUM_BYTES > 64
    // They are needed once in a run, and would take the sums' registers.
    volatile
#endif
    Sum totals[ROW_WIDTH][COLUMN_WIDTH];
    EACH_SUM totals[r][c] = IDENTITY;
#endif
    Sum row_terms[SETS][FETCHES(0) * ROW_FETCHED], column_terms[SETS][FETCHES(1) * COLUMN_FETCHED];
#define FETCH(k, set)                                                     \
    fetch(ARGUMENTS, 0, outer, first_row, k, block_item, row_terms[set]); \
    fetch(ARGUMENTS, 1, outer, first_column, k, block_item, column_terms[set])
// Stages the terms from k on, which wait in this set. With a branch, tensor cores would wait for the fetch.
#define ADVANCE(k, set)                                                                    \
    parity ^= 1;                                                                           \
    stage(0, block_item, row_terms[set], (local Sum *)rows[parity][slot]);                 \
    stage(1, block_item, column_terms[set], (local Sum *)columns[parity][slot]);           \
    staged = (Staged){rows[parity][slot] + row_item, columns[parity][slot] + column_item}; \
    BARRIER();                                                                             \
    if (TENSOR || k + SETS * DEPTH < (Index)LEN) { FETCH(k + SETS * DEPTH, set); }

    int parity = 1;
    Staged staged;
    Step next;
    UNROLL for (int set = 0; set < SETS; set++) { FETCH(set * DEPTH, set); }
    ADVANCE(0, 0)
    load_step(&next, staged, 0);
    Index k = 0;
    IN_ORDER ROLLED while (k + SETS * DEPTH <= (Index)LEN) {
#if HELPERS > 1
        if (adds) add_terms(sums, staged, DEPTH);
        k += DEPTH;
        ADVANCE(k, 0)
#else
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
#endif
#if IS_LONG
        if (k % RUN == 0 && k < (Index)LEN) {
            EACH_SUM totals[r][c] = ADD(totals[r][c], sums[r][c]), sums[r][c] = 0;
        }
#endif
    }
    // The last terms are not padded, as no value is neutral for -0.0 and infinities alike.
    UNROLL for (int set = 0; set < SETS; set++, k += DEPTH) {
        if (set > 0) { ADVANCE(k, set) }
        if (adds) add_terms(sums, staged, min((Index)LEN - k, (Index)DEPTH));
    }

    Sum results[ROW_WIDTH * COLUMN_WIDTH];
#if IS_LONG
    EACH_SUM sums[r][c] = ADD(totals[r][c], sums[r][c]);
#endif
    EACH_SUM results[r * COLUMN_WIDTH + c] = sums[r][c];
#if IS_LIGHT
    UNROLL
#else
    ROLLED
#endif
    for (int n = 0; n < ROW_WIDTH * COLUMN_WIDTH; n += STORED) {
        const Index row = first_row + PLACE(0, row_item, n / COLUMN_WIDTH);
        const Index column = first_column + PLACE(1, column_item, n % COLUMN_WIDTH);
        if (adds && own < cells && row < ROW_LEN && column < COLUMN_LEN) finish(ARGUMENTS, outer, row, column, results + n);
    }
}
