// Scans one lane, of a tile at most, in each work-item. It follows the tree of scan.cl from left to
// right, and keeps for each level the total of the finished children of the node that it is in.

#define LEVELS 6

KERNEL scan(PARAMETERS, VIEW(Result, out), VIEW(const Value0, totals), long inner, long mark, long first_group) {
    const long lane = GROUP_ID * GROUP + ITEM;
    if (lane >= OUTER) return;
    global Result *place = out + out_at + lane / inner * LEN * inner + lane % inner;

    Value0 finished[LEVELS];
    UNROLL_FEW for (int level = 0; level < LEVELS; level++) finished[level] = IDENTITY;
    IN_ORDER ROLLED for (int run = 0; run * LANES < LEN; run++) {
        const int count = min(LEN - run * LANES, (long)LANES);
        Value0 values[LANES];
        if (count == LANES) {
            compute_pack(ARGUMENTS, lane, run * LANES, values);
        } else {
            // Past the end the last element stands in: nothing that is kept depends on it.
            Value0 tail[LANES];
            ROLLED for (int k = 0; k < LANES; k++) compute_one(ARGUMENTS, lane, run * LANES + min(k, count - 1), tail + k);
            UNROLL_FEW for (int k = 0; k < LANES; k++) values[k] = tail[k];
        }

        Value0 before = finished[LEVELS - 1], total = values[0];
        UNROLL_FEW for (int level = LEVELS - 2; level >= 0; level--) before = FOLD(before, finished[level]);
        union { Result lane[LANES]; ResultPack bits; } scanned;
        UNROLL_FEW for (int k = 0; k < LANES; k++) {
            if (k > 0) total = FOLD(total, values[k]);
            scanned.lane[k] = FINISH(FOLD(before, total));
        }
        if (inner == 1 && LEN % LANES == 0 && out_at == 0) {
            *(global ResultPack *)place = scanned.bits;
        } else {
            UNROLL_FEW for (int k = 0; k < LANES; k++) if (k < count) place[k * inner] = scanned.lane[k];
        }
        place += LANES * inner;

        // A fourth child finishes its parent. The chunks of a tile are the children of the last level.
        bool is_finished = true;
        UNROLL_FEW for (int level = 0; level < LEVELS; level++) {
            if (is_finished) total = finished[level] = FOLD(finished[level], total);
            is_finished &= (run >> 2 * level & 3) == 3;
            if (is_finished) finished[level] = IDENTITY;
        }
    }
}
