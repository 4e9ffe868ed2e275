// Scans one tile of a lane in each group, a chunk at a time. A chunk is a tree of runs of four: totals go
// up the tree, and each run gathers what precedes it from the nodes above. WIDTH is the length of a run.
//
// With COMPACT, it scans a mask, and writes each chosen element at its count.

#define RUNS (CHUNK / WIDTH)
#define OWN_RUNS (RUNS / GROUP)
#if IS_CPU
#define EACH_OWN_AT(k, i) for (int k = i; k == i; k++)
#else
// An index that is not constant would keep an array out of registers.
#define EACH_OWN_AT(k, i) UNROLL for (int k = 0; k < OWN_RUNS * WIDTH; k++) if (INDEX(k) == i)
#endif
// The levels of the tree lie end to end, widest first.
#define LEVEL(width) ((RUNS - (width)) * 4 / 3)

#if COMPACT
typedef uint Sum;
#define COMBINE(a, b) ((a) + (b))
#define IDENTITY 0
#define IF_COMPACT(statement) statement
#define PLACES(values, at) values##0 + (at), values##1 + (at)
#else
typedef Value0 Sum;
#define IF_COMPACT(statement)
#define PLACES(values, at) values##0 + (at)
#endif

// From the runs' totals, leaves that of all in the root, and in each other node that of its earlier siblings.
FUNCTION void reduce_up(local Sum *tree) {
    UNROLL for (int width = RUNS / 4; width > 0; width /= 4) {
        BARRIER();
        ROLLED for (int node = ITEM; node < width; node += GROUP) {
            local Sum *below = tree + LEVEL(4 * width) + 4 * node;
            const Sum one = below[0], two = COMBINE(one, below[1]), three = COMBINE(two, below[2]);
            tree[LEVEL(width) + node] = COMBINE(three, below[3]);
            below[0] = IDENTITY, below[1] = one, below[2] = two, below[3] = three;
        }
    }
    BARRIER();
}

// What precedes a run's parent, after `before`.
FUNCTION Sum before_parent(local const Sum *tree, uint run, Sum before) {
    UNROLL_FEW for (int width = 4; width < RUNS; width *= 4) {
        before = COMBINE(before, tree[LEVEL(width) + run / (RUNS / width)]);
    }
    return before;
}

#if COMPACT
KERNEL scan(PARAMETERS, VIEW(Value1, out), VIEW(const ulong, carries), long first_group) {
    local Sum tree[LEVEL(1) + 1];
    const long lane = 0, tile = GROUP_ID;
    Sum carry = 0;
    // The counts come from another evaluation of the mask, so this one is held to them.
    const ulong earlier = tile > 0 ? AT(carries, tile - 1) : 0;
    const uint room = min(AT(carries, tile), out_len) - min(earlier, out_len);
    out_at += earlier;
#elif LOOKS_BACK
KERNEL scan(PARAMETERS, VIEW(Result, out), VIEW(volatile ulong, status), long inner, long epoch, long first_group) {
    local Sum tree[LEVEL(1) + 1];
    local Sum cached[CACHED * CHUNK + 1] __attribute__((aligned(16)));
    local uint ticket;
    const int tiles = (LEN + TILE - 1) / TILE;
    if (ITEM == 0) ticket = draw_ticket((volatile global uint *)status, OUTER * tiles);
    BARRIER();
    const long lane = ticket % (uint)OUTER, tile = ticket / (uint)OUTER;
    Sum held[HELD * OWN_RUNS * WIDTH + 1];
    status += 1 + lane * 2 * tiles * WORDS;
    Sum carry = look_back(ARGUMENTS, lane, tile, tiles, status, epoch << 32, tree, held, cached);
#else
KERNEL scan(PARAMETERS, VIEW(Result, out), VIEW(const Sum, totals), long inner, long epoch, long first_group) {
    local Sum tree[LEVEL(1) + 1];
    const long lane = GROUP_ID % OUTER, tile = GROUP_ID / OUTER;
    totals_at += lane * ((LEN + TILE - 1) / TILE) * totals_step;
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
        reduce_up(tree);
        carry = COMBINE(before_parent(tree, last, carry), COMBINE(tree[last], AT(totals, last)));
        BARRIER();
    }
#endif
#if !COMPACT
    if (OUTER > 1) out_at += lane / inner * LEN * inner + lane % inner;
#endif
    const long end = min(LEN, (tile + 1) * TILE);

    ROLLED for (long start = tile * TILE; start < end; start += CHUNK) {
        const int count = min(end - start, (long)CHUNK);
        Value0 own0[OWN_RUNS * WIDTH];
        IF_COMPACT(Value1 own1[OWN_RUNS * WIDTH]);
#if LOOKS_BACK && HELD
        if (tile + 1 < tiles) {
            UNROLL for (int k = 0; k < OWN_RUNS * WIDTH; k++) own0[k] = held[k];
            // The next one is on its way meanwhile.
            const int next = (int)(start - tile * TILE) + CHUNK;
            if (next < FIRST_CACHED) UNROLL for (int k = 0; k < OWN_RUNS * WIDTH; k += WIDTH) {
                compute_vector(ARGUMENTS, lane, start + CHUNK + INDEX(k), held + k);
            } else if (next < TILE) UNROLL for (int k = 0; k < OWN_RUNS * WIDTH; k++) {
                held[k] = cached[next - FIRST_CACHED + INDEX(k)];
            }
        } else
#endif
        {
            // Past the end the last elements stand in: nothing that is kept depends on them.
            if (count < WIDTH) UNROLL for (int k = 0; k < OWN_RUNS * WIDTH; k++) own0[k] = IDENTITY;
            else UNROLL for (int run = 0; run < OWN_RUNS; run++) {
                const int first = min(run * GROUP + ITEM, count / WIDTH - 1) * WIDTH;
                compute_vector(ARGUMENTS, lane, start + first, PLACES(own, run * WIDTH));
            }
            if (count / WIDTH % GROUP == ITEM) ROLLED for (int i = count / WIDTH * WIDTH; i < count; i++) {
                Value0 one0[1];
                IF_COMPACT(Value1 one1[1]);
                compute_one(ARGUMENTS, lane, start + i, PLACES(one, 0));
                EACH_OWN_AT(k, i) {
                    own0[k] = one0[0];
                    IF_COMPACT(own1[k] = one1[0]);
                }
            }
            if (COMPACT && count < CHUNK) UNROLL for (int k = 0; k < OWN_RUNS * WIDTH; k++) {
                IF_COMPACT(own0[k] &= INDEX(k) < count);
            }
        }

        UNROLL for (int run = 0; run < OWN_RUNS; run++) {
            Sum total = own0[run * WIDTH];
            UNROLL for (int k = 1; k < WIDTH; k++) total = COMBINE(total, own0[run * WIDTH + k]);
            tree[run * GROUP + ITEM] = total;
        }
        reduce_up(tree);
        local Sum *parents = tree + LEVEL(RUNS / 4);
        ROLLED for (int node = ITEM; node < RUNS / 4; node += GROUP) {
            parents[node] = before_parent(tree, 4 * node, carry);
        }
        BARRIER();

        UNROLL for (int run = 0; run < OWN_RUNS; run++) {
            const int first = (run * GROUP + ITEM) * WIDTH;
            Sum before = COMBINE(parents[(run * GROUP + ITEM) / 4], tree[run * GROUP + ITEM]);
#if COMPACT
            UNROLL for (int k = 0; k < WIDTH; k++) {
                if (own0[run * WIDTH + k] && before < room) out[out_at + before++] = own1[run * WIDTH + k];
            }
#else
            union { Result element[WIDTH]; ResultVector bits; } scanned;
            Sum prefix = own0[run * WIDTH];
            UNROLL for (int k = 0; k < WIDTH; k++) {
                if (k > 0) prefix = COMBINE(prefix, own0[run * WIDTH + k]);
                scanned.element[k] = FINISH(COMBINE(before, prefix));
            }
            const long step = OUTER > 1 ? inner : 1;
            global Result *place = out + out_at + (start + first) * step;
            // A whole warp stores together, or none of it.
            if ((first | (32 * WIDTH - 1)) < count && step == 1 && out_at % WIDTH == 0) {
                STORE_BESIDE((global ResultVector *)place, scanned.bits);
            } else {
                UNROLL for (int k = 0; k < WIDTH; k++) if (first + k < count) place[k * step] = scanned.element[k];
            }
#endif
        }
        carry = COMBINE(carry, tree[LEVEL(1)]);
    }
    IF_COMPACT(if (ITEM == 0) while (carry < room) out[out_at + carry++] = (Value1)0);
}
