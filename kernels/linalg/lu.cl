// Gaussian elimination of a panel with partial pivoting, in the blocks of matrix.cl. The panel starts at row and
// column `first`. A block gets no swap of a later one here: swap.cl makes up for that.
//
// A work-item holds its rows in registers. No row moves until the end: a swap only exchanges two rows' places.

#if HEIGHT > 0
#define ROWS (HEIGHT / ITEMS)
#define EACH_HELD UNROLL for (int r = 0, i = item; r < ROWS; r++, i += ITEMS)
#define HELD(j) held[r][j]
#define PLACE places[r]
#else
#define EACH_HELD UNROLL_BY(4) EACH(i, 0, rows)
#define HELD(j) published[own * published_pitch + i]
#define PLACE ((global int *)all_places)[i]
#endif

// Whether there are registers to load the next published column into.
#define PREFETCHES (HEIGHT > 0 && HEIGHT <= 8 * ITEMS)
// After so many steps the held columns are rotated, so that the next ones have constant indices too.
// PoCL's compiler takes minutes over several steps with barriers.
#define STRIDE (!PTX && !IS_CPU ? 1 : WIDTH < 4 ? WIDTH : 4)
#define EACH_COLUMN(start, end) UNROLL for (int j = start; j < WIDTH; j++) if (j / STRIDE * STRIDE < (end))

typedef struct { Real size; int place; } Candidate;

#define BETTER(a, b) ((b.size > a.size) | (b.size == a.size) & (b.place < a.place) ? b : a)

// Shows these columns of the pivot's row to all work-items.
#define SWAP(k, pivot, start, end)                                          \
    local Number *pivot_row = pivot_rows[slot][(k) % 2];                    \
    EACH_HELD {                                                             \
        if (PLACE == pivot) {                                               \
            EACH_COLUMN(start, end) pivot_row[j] = HELD(j);                 \
            PLACE = k;                                                      \
        } else if (PLACE == k) {                                            \
            PLACE = pivot;                                                  \
        }                                                                   \
    }                                                                       \
    SYNC()

// A short matrix passes through a tile, so that neighbouring work-items move neighbouring elements.
#if ROOM > 1
#define LOAD_ROWS(a)                                                        \
    LOAD(tiles, HEIGHT, WIDTH, a, rows, width);                             \
    BARRIER();                                                              \
    EACH_HELD { PLACE = i < rows ? i : -1; EACH_COLUMN(0, WIDTH) HELD(j) = AT_TILE(i, j); }
#define STORE_ROWS()                                                        \
    GLOBAL_BARRIER();                                                       \
    EACH_HELD if (PLACE >= 0) EACH_COLUMN(0, WIDTH) AT_TILE(PLACE, j) = HELD(j); \
    BARRIER();                                                              \
    STORE(tiles, HEIGHT, WIDTH, a, rows, width)
#else
#define LOAD_ROWS(a)                                                        \
    EACH_HELD { PLACE = i < rows ? i : -1; EACH_COLUMN(0, WIDTH) HELD(j) = a[min(i, rows - 1) * a##_pitch + min(j, width - 1)]; }
#define STORE_ROWS()                                                        \
    GLOBAL_BARRIER();                                                       \
    EACH_HELD if (PLACE >= 0) EACH_COLUMN(0, WIDTH) if (j < width) a[PLACE * a_pitch + j] = HELD(j)
#endif

KERNEL lu(MATRIX(const Number, source), MATRIX(Number, a), MATRIX(uint, pivots), MATRIX(Number, published),
          MATRIX(uint, status), MATRIX(uint, all_places), SIZES) {
    local Number tiles[SLOTS * ROOM], pivot_rows[SLOTS][2][WIDTH + 2] __attribute__((aligned(16)));
    local Candidate all_candidates[SLOTS][LANES];
    TAKE_BLOCK();
    local Number *tile = tiles + slot * ROOM;
    local Candidate *candidates = all_candidates[slot];
    SEEK(source, first, first + own);
    SEEK(a, first, first + own);
    SEEK(pivots, 0, first);
#if HEIGHT > 0
    Number held[ROWS][WIDTH];
    int places[ROWS];
#else
    SEEK(all_places, own, 0);
#endif
    LOAD_ROWS(source);

#if SLOTS == 1
    ROLLED for (int block = earliest; block < foreign_end; block += WIDTH) {
        const int end = min(block + WIDTH, steps);
        AWAIT(end);
#define FACTOR(k) published[min(k, end - 1) * published_pitch + min(i, rows - 1)]
        int next_pivot = pivots[block];
#if PREFETCHES
        Number factors[ROWS];
        EACH_HELD factors[r] = FACTOR(block);
#endif
        ROLLED for (int k = block; k < end; k++) {
            const int pivot = next_pivot - first;
            next_pivot = pivots[min(k + 1, end - 1)];
            SWAP(k, pivot, 0, WIDTH);
            EACH_HELD {
#if PREFETCHES
                const Number factor = factors[r];
                factors[r] = FACTOR(k + 1);
#else
                const Number factor = FACTOR(k);
#endif
                if (PLACE > k) EACH_COLUMN(0, WIDTH) HELD(j) = mul_add(-factor, pivot_row[j], HELD(j));
            }
        }
    }
#if !WAITS
    // The next launch finds the other blocks' rows in their places, and so needs the published ones there.
    if (part == 0 && stage > 0) {
        STORE_ROWS();
        GLOBAL_BARRIER();
        LOAD_ROWS(a);
    }
#endif
#endif

    ROLLED for (int done = 0; done < WIDTH; done += STRIDE) {
        UNROLL for (int c = 0; c < STRIDE; c++) {
            const int k = own + done + c;
            if (k >= own_end) break;
            Candidate best = {-1, k};
            EACH_HELD {
                const Candidate next = {PLACE >= k ? magnitude(HELD(c)) : -2, PLACE};
                best = BETTER(best, next);
            }
            candidates[item] = best;
            JOIN_LANES(Candidate, candidates, 1, BETTER);
            const int pivot = candidates[0].place;
            if (item == 0 && slot < matrices) OWN(pivots)[k] = first + pivot;
            SWAP(k, pivot, c, WIDTH - done);

            const Number divisor = pivot_row[c];
            EACH_HELD {
                if (PLACE > k) {
                    if (magnitude(divisor) != 0) HELD(c) = quotient(HELD(c), divisor);
                    EACH_COLUMN(c + 1, WIDTH - done) HELD(j) = mul_add(-HELD(c), pivot_row[j], HELD(j));
                }
                if (publishes && i < rows) published[k * published_pitch + i] = HELD(c);
            }
        }
#if WIDTH > STRIDE
        EACH_HELD {
            Number finished[STRIDE];
            UNROLL for (int j = 0; j < STRIDE; j++) finished[j] = HELD(j);
            UNROLL for (int j = 0; j < WIDTH; j++) HELD(j) = j + STRIDE < WIDTH ? HELD((j + STRIDE) % WIDTH) : finished[j % STRIDE];
        }
#endif
    }
    ANNOUNCE(own_end);
    STORE_ROWS();
}
