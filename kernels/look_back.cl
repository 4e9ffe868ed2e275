// Decoupled look-back: the carry into a tile of a scan, from the groups of the same launch. That saves a
// pass over memory.
//
// The tiles' totals are the leaves of a tree like a chunk's, whose nodes are posted in a status array.
// The array still has the nodes of earlier launches, under other epochs.
// Groups draw their tiles in the order in which they start, so none waits for one that has yet to.
// Meanwhile a group holds a part of its tile in registers and local memory, and finds much of the rest in
// the cache.

#define LEVELS 7
// Each 32 bits of a node go with the launch's epoch, in one access. So no write has to be seen before
// another.
#define WORDS ((int)(sizeof(Value0) + 3) / 4)
#define NODE(level, node) (status + (2 * tiles - (2 * tiles >> (level)) + (node)) * WORDS)
#define WARPS ((GROUP + 31) / 32)

typedef union { Value0 sum; uint words[WORDS]; } Node;

FUNCTION void post(volatile global ulong *place, ulong epoch, Value0 sum) {
    Node node = {sum};
    UNROLL_FEW for (int k = 0; k < WORDS; k++) place[k] = epoch | node.words[k];
}

// The vectors that a work-item has of each row. GROUP * WIDTH is at most a row.
#define OWN_VECTORS (ROW / WIDTH / GROUP)
#define ADD_ROW(values) UNROLL for (int k = 0; k < OWN_VECTORS * WIDTH; k++) sums[k] = COMBINE(sums[k], (values)[k]);
#define READ_ROW(values, row)                                                  \
    UNROLL for (int n = 0; n < OWN_VECTORS; n++) {                             \
        const long first = (long)tile * TILE + (row) * ROW + INDEX(n * WIDTH); \
        compute_vector(ARGUMENTS, lane, first, (values) + n * WIDTH);          \
    }

// Where the elements of a tile start that wait in local memory.
#define FIRST_CACHED (TILE - CACHED * CHUNK)
// If any do, the first chunk waits in registers.
#define HELD (CACHED > 0)

// `columns` has room for a row. The chunks that wait are left in `cached` and `held`.
FUNCTION Value0 look_back(PARAMETERS, long lane, int tile, int tiles, volatile global ulong *status, ulong epoch,
                      local Value0 *columns, Value0 *held, local Value0 *cached) {
    // In the order of sums. Nothing follows the last tile, which alone may be ragged.
    if (tile + 1 < tiles) {
        Value0 sums[OWN_VECTORS * WIDTH], values[OWN_VECTORS * WIDTH];
        UNROLL for (int k = 0; k < OWN_VECTORS * WIDTH; k++) sums[k] = IDENTITY;
        UNROLL for (int row = 0; row < HELD * CHUNK / ROW; row++) READ_ROW(held + row * OWN_VECTORS * WIDTH, row)
        UNROLL for (int row = 0; row < HELD * CHUNK / ROW; row++) ADD_ROW(held + row * OWN_VECTORS * WIDTH)
        IN_ORDER UNROLL_BY(ROWS) for (int row = HELD * CHUNK / ROW; row < TILE / ROW; row++) {
            READ_ROW(values, row)
            ADD_ROW(values)
            if (CACHED && row * ROW >= FIRST_CACHED) UNROLL for (int k = 0; k < OWN_VECTORS * WIDTH; k++) {
                cached[row * ROW - FIRST_CACHED + INDEX(k)] = values[k];
            }
        }
        UNROLL for (int k = 0; k < OWN_VECTORS * WIDTH; k++) columns[INDEX(k)] = sums[k];
    }
    ROLLED for (int width = tile + 1 < tiles ? ROW / 4 : 0; width > 0; width /= 4) {
        BARRIER();
        ROLLED for (int c = ITEM; c < width; c += GROUP) {
            local Value0 *own = columns + c;
            own[0] = COMBINE(COMBINE(own[0], own[2 * width]), COMBINE(own[width], own[3 * width]));
            if (width == 1) post(NODE(0, tile), epoch, own[0]);
        }
    }

    // The levels wait apart. If a node waited for those above it, each would wait for all before it.
    ROLLED for (int level = ITEM / 32; level < LEVELS && ITEM % 32 == 0; level += WARPS) {
        const int node = (tile - 1) >> 2 * level, is_whole = (tile & ((1 << 2 * level) - 1)) == 0;
        const int earlier = tile > 0 ? node % 4 + (level == 0) : 0;
        const bool ends_parent = tile > 0 && is_whole && node % 4 == 3;
        Node siblings[4];
        for (uint other_epochs = 1; other_epochs != 0;) {
            other_epochs = 0;
            UNROLL_FEW for (int n = 0; n < 4 * WORDS; n++) {
                const ulong word = n / WORDS < earlier || ends_parent ? NODE(level, node & ~3)[n] : epoch;
                siblings[n / WORDS].words[n % WORDS] = word;
                other_epochs |= (word ^ epoch) >> 32;
            }
        }
        Value0 total = IDENTITY, before = IDENTITY;
        UNROLL_FEW for (int n = 0; n < 4; n++) {
            total = COMBINE(total, siblings[n].sum);
            if (n < earlier) before = total;
        }
        if (ends_parent) post(NODE(level + 1, node / 4), epoch, total);
        columns[ROW - 1 - level] = before;
    }
    BARRIER();
    Value0 carry = IDENTITY;
    UNROLL_FEW for (int level = LEVELS - 1; level >= 0; level--) carry = COMBINE(carry, columns[ROW - 1 - level]);
    BARRIER();
    return carry;
}
