// Scans one tile of a lane in each group, a chunk at a time. A chunk is a tree of runs of four: totals go
// up the tree, and what precedes each run comes down it. LANES is the length of a run.
//
// With COMPACT, it scans a mask, and writes each chosen element at its count.

#define RUNS (CHUNK / LANES)
#define OWN_RUNS (RUNS / GROUP)
// The levels of the tree lie end to end, widest first.
#define LEVEL(width) ((RUNS - (width)) * 4 / 3)

// Fills the tree above its widest level. Work-item 0 writes the root.
#define FOLD_UP()                                                                                 \
    UNROLL for (int width = RUNS / 4; width > 0; width /= 4) {                                    \
        BARRIER();                                                                                \
        for (int node = ITEM; node < width; node += GROUP) {                                      \
            local const Sum *below = tree + LEVEL(4 * width) + 4 * node;                          \
            tree[LEVEL(width) + node] = FOLD(FOLD(FOLD(below[0], below[1]), below[2]), below[3]); \
        }                                                                                         \
    }

#if COMPACT
typedef uint Sum;
#define FOLD(a, b) ((a) + (b))
#define IF_COMPACT(statement) statement
#define PLACES(values, at) values##0 + (at), values##1 + (at)
KERNEL scan(PARAMETERS, VIEW(Value1, out), VIEW(const ulong, carries), long first_group) {
    local Sum tree[LEVEL(1) + 1];
    const long lane = 0, tile = GROUP_ID;
    Sum carry = 0;
    // The counts come from another evaluation of the mask, so this one is held to them.
    const ulong earlier = tile > 0 ? AT(carries, tile - 1) : 0;
    const uint room = min(AT(carries, tile), out_len) - min(earlier, out_len);
    out_at += earlier;
#else
typedef Value0 Sum;
#define IF_COMPACT(statement)
#define PLACES(values, at) values##0 + (at)

// Element `last` of the scan of the tree's widest level.
FUNCTION Sum scanned_at(local const Sum *tree, int last, Sum before) {
    UNROLL for (int width = 4; width <= RUNS; width *= 4) {
        const int node = last / (RUNS / width), count = node % 4 + (width == RUNS);
        local const Sum *siblings = tree + LEVEL(width) + node / 4 * 4;
        Sum total = siblings[0];
        if (count > 1) total = FOLD(total, siblings[1]);
        if (count > 2) total = FOLD(total, siblings[2]);
        if (count > 3) total = FOLD(total, siblings[3]);
        if (count > 0) before = FOLD(before, total);
    }
    return before;
}

KERNEL scan(PARAMETERS, VIEW(Result, out), VIEW(const Sum, totals), long inner, long first_group) {
    local Sum tree[LEVEL(1) + 1];
    const long lane = GROUP_ID % OUTER, tile = GROUP_ID / OUTER;
    totals_at += lane * ((LEN + TILE - 1) / TILE) * totals_step;
    if (OUTER > 1) out_at += lane / inner * LEN * inner + lane % inner;
    Sum carry = IDENTITY;
    if (CONTINUED) {
        carry = AT(totals, tile);
    } else if (tile > 0 && LEN > FEW_TILES * TILE) {
        carry = AT(totals, tile - 1);
    } else if (tile > 0) {
        const int last = tile - 1;
        UNROLL for (int run = 0; run < OWN_RUNS; run++) {
            tree[run * GROUP + ITEM] = AT(totals, min(run * GROUP + ITEM, last));
        }
        FOLD_UP()
        if (ITEM == 0) carry = scanned_at(tree, last, carry);
        BARRIER();
    }
#endif
    const long end = min(LEN, (tile + 1) * TILE);

    ROLLED for (long start = tile * TILE; start < end; start += CHUNK) {
        const int count = min(end - start, (long)CHUNK);
        Value0 own0[OWN_RUNS * LANES];
        IF_COMPACT(Value1 own1[OWN_RUNS * LANES]);
        if (count == CHUNK) {
            UNROLL for (int run = 0; run < OWN_RUNS; run++) {
                compute_pack(ARGUMENTS, lane, start + (run * GROUP + ITEM) * LANES, PLACES(own, run * LANES));
            }
        } else {
            // Arrays of their own, as an index that is not constant keeps them out of registers.
            // Past the end the last element stands in: nothing that is kept depends on it.
            Value0 tail0[OWN_RUNS * LANES];
            IF_COMPACT(Value1 tail1[OWN_RUNS * LANES]);
            ROLLED for (int k = 0; k < OWN_RUNS * LANES; k++) {
                const int i = (k / LANES * GROUP + ITEM) * LANES + k % LANES;
                compute_one(ARGUMENTS, lane, start + min(i, count - 1), PLACES(tail, k));
            }
            UNROLL for (int k = 0; k < OWN_RUNS * LANES; k++) {
                own0[k] = tail0[k];
                IF_COMPACT(own0[k] &= (k / LANES * GROUP + ITEM) * LANES + k % LANES < count);
                IF_COMPACT(own1[k] = tail1[k]);
            }
        }

        UNROLL for (int run = 0; run < OWN_RUNS; run++) {
            Sum total = own0[run * LANES];
            UNROLL for (int k = 1; k < LANES; k++) total = FOLD(total, own0[run * LANES + k]);
            tree[run * GROUP + ITEM] = total;
        }
        FOLD_UP()
        if (ITEM == 0) {
            const Sum total = tree[LEVEL(1)];
            tree[LEVEL(1)] = carry;
            carry = FOLD(carry, total);
        }
        UNROLL for (int width = 1; width < RUNS; width *= 4) {
            for (int node = ITEM; node < width; node += GROUP) {
                local Sum *below = tree + LEVEL(4 * width) + 4 * node;
                const Sum before = tree[LEVEL(width) + node];
                const Sum one = below[0], two = FOLD(one, below[1]), three = FOLD(two, below[2]);
                below[0] = before;
                below[1] = FOLD(before, one);
                below[2] = FOLD(before, two);
                below[3] = FOLD(before, three);
            }
            BARRIER();
        }

        UNROLL for (int run = 0; run < OWN_RUNS; run++) {
            const int first = (run * GROUP + ITEM) * LANES;
            Sum before = tree[run * GROUP + ITEM];
#if COMPACT
            UNROLL for (int k = 0; k < LANES; k++) {
                if (own0[run * LANES + k] && before < room) out[out_at + before++] = own1[run * LANES + k];
            }
#else
            union { Result lane[LANES]; ResultPack bits; } scanned;
            Sum prefix = own0[run * LANES];
            UNROLL for (int k = 0; k < LANES; k++) {
                if (k > 0) prefix = FOLD(prefix, own0[run * LANES + k]);
                scanned.lane[k] = FINISH(FOLD(before, prefix));
            }
            const long step = OUTER > 1 ? inner : 1;
            global Result *place = out + out_at + (start + first) * step;
            if (first + LANES <= count && step == 1 && out_at % LANES == 0) {
                *(global ResultPack *)place = scanned.bits;
            } else {
                UNROLL for (int k = 0; k < LANES; k++) if (first + k < count) place[k * step] = scanned.lane[k];
            }
#endif
        }
    }
    IF_COMPACT(if (ITEM == 0) while (carry < room) out[out_at + carry++] = (Value1)0);
}
