// The carry into a tile of a scan, from the groups of the same launch. That saves a pass over memory.
//
// The tiles' totals are the leaves of a tree like a chunk's, whose nodes are posted on a board.
// It still has the nodes of earlier launches, under other marks.
// Groups draw their tiles in the order in which they start, so none waits for one that has yet to.

#define LEVELS 7
// Each 32 bits of a node go with the launch's mark, in one access. So no write has to be seen before another.
#define WORDS ((int)(sizeof(Value0) + 3) / 4)
#define NODE(level, node) (board + (2 * tiles - (2 * tiles >> (level)) + (node)) * WORDS)
#define WARPS ((GROUP + 31) / 32)

typedef union { Value0 sum; uint words[WORDS]; } Node;

FUNCTION void post(volatile global ulong *place, ulong mark, Value0 sum) {
    Node node = {sum};
    UNROLL_FEW for (int k = 0; k < WORDS; k++) place[k] = mark | node.words[k];
}

// The packs that a work-item has of each row. GROUP * LANES is at most a row.
#define OWN_PACKS (ROW / LANES / GROUP)
#define ADD_ROW(values) UNROLL for (int k = 0; k < OWN_PACKS * LANES; k++) sums[k] = FOLD(sums[k], (values)[k]);
#define READ_ROW(values, row)                                                               \
    UNROLL for (int pack = 0; pack < OWN_PACKS; pack++) {                                   \
        const long first = (long)tile * TILE + (row) * ROW + INDEX(pack * LANES);           \
        compute_pack(ARGUMENTS, lane, first, (values) + pack * LANES);                      \
    }

// Where the elements of a tile start that wait in local memory.
#define FIRST_STASHED (TILE - STASHED * CHUNK)
// If any do, the first chunk waits in registers.
#define HELD (STASHED > 0)

// `columns` has room for a row. It leaves those chunks in `stash` and `held`.
FUNCTION Value0 relay(PARAMETERS, long lane, int tile, int tiles, volatile global ulong *board, ulong mark,
                      local Value0 *columns, Value0 *held, local Value0 *stash) {
    // In the order of sums. Nothing follows the last tile, which alone may be ragged.
    if (tile + 1 < tiles) {
        Value0 sums[OWN_PACKS * LANES], values[OWN_PACKS * LANES];
        UNROLL for (int k = 0; k < OWN_PACKS * LANES; k++) sums[k] = IDENTITY;
        UNROLL for (int row = 0; row < HELD * CHUNK / ROW; row++) READ_ROW(held + row * OWN_PACKS * LANES, row)
        UNROLL for (int row = 0; row < HELD * CHUNK / ROW; row++) ADD_ROW(held + row * OWN_PACKS * LANES)
        IN_ORDER UNROLL_BY(ROWS) for (int row = HELD * CHUNK / ROW; row < TILE / ROW; row++) {
            READ_ROW(values, row)
            ADD_ROW(values)
            if (STASHED && row * ROW >= FIRST_STASHED) UNROLL for (int k = 0; k < OWN_PACKS * LANES; k++) {
                stash[row * ROW - FIRST_STASHED + INDEX(k)] = values[k];
            }
        }
        UNROLL for (int k = 0; k < OWN_PACKS * LANES; k++) columns[INDEX(k)] = sums[k];
    }
    ROLLED for (int width = tile + 1 < tiles ? ROW / 4 : 0; width > 0; width /= 4) {
        BARRIER();
        ROLLED for (int c = ITEM; c < width; c += GROUP) {
            local Value0 *own = columns + c;
            own[0] = FOLD(FOLD(own[0], own[2 * width]), FOLD(own[width], own[3 * width]));
            if (width == 1) post(NODE(0, tile), mark, own[0]);
        }
    }

    // The levels wait apart. If a node waited for those above it, each would wait for all before it.
    ROLLED for (int level = ITEM / 32; level < LEVELS && ITEM % 32 == 0; level += WARPS) {
        const int node = (tile - 1) >> 2 * level, is_whole = (tile & ((1 << 2 * level) - 1)) == 0;
        const int earlier = tile > 0 ? node % 4 + (level == 0) : 0;
        const bool ends_parent = tile > 0 && is_whole && node % 4 == 3;
        Node siblings[4];
        for (uint other_marks = 1; other_marks != 0;) {
            other_marks = 0;
            UNROLL_FEW for (int n = 0; n < 4 * WORDS; n++) {
                const ulong word = n / WORDS < earlier || ends_parent ? NODE(level, node & ~3)[n] : mark;
                siblings[n / WORDS].words[n % WORDS] = word;
                other_marks |= (word ^ mark) >> 32;
            }
        }
        Value0 total = IDENTITY, before = IDENTITY;
        UNROLL_FEW for (int n = 0; n < 4; n++) {
            total = FOLD(total, siblings[n].sum);
            if (n < earlier) before = total;
        }
        if (ends_parent) post(NODE(level + 1, node / 4), mark, total);
        columns[ROW - 1 - level] = before;
    }
    BARRIER();
    Value0 carry = IDENTITY;
    UNROLL_FEW for (int level = LEVELS - 1; level >= 0; level--) carry = FOLD(carry, columns[ROW - 1 - level]);
    BARRIER();
    return carry;
}
