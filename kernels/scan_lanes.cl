// Scans one lane, of a tile at most, in each work-item. It follows the tree of scan.cl from left to
// right, and keeps for each level the total of the finished children of the node that it is in.

#define LEVELS 6

KERNEL scan(PARAMETERS, VIEW(Result, out), VIEW(const Value0, totals), long inner, long epoch, long first_group) {
    const long lane = GROUP_ID * GROUP + ITEM;
    if (lane >= OUTER) return;
    global Result *place = out + out_at + lane / inner * LEN * inner + lane % inner;

    Value0 finished[LEVELS];
    UNROLL_FEW for (int level = 0; level < LEVELS; level++) finished[level] = IDENTITY;
    IN_ORDER ROLLED for (int run = 0; run * WIDTH < LEN; run++) {
        const int count = min(LEN - run * WIDTH, (long)WIDTH);
        Value0 values[WIDTH];
        if (count == WIDTH) {
            compute_vector(ARGUMENTS, lane, run * WIDTH, values);
        } else {
            // Past the end the last element stands in: nothing that is kept depends on it.
            Value0 tail[WIDTH];
            ROLLED for (int k = 0; k < WIDTH; k++) compute_one(ARGUMENTS, lane, run * WIDTH + min(k, count - 1), tail + k);
            UNROLL_FEW for (int k = 0; k < WIDTH; k++) values[k] = tail[k];
        }

        Value0 before = finished[LEVELS - 1], total = values[0];
        UNROLL_FEW for (int level = LEVELS - 2; level >= 0; level--) before = COMBINE(before, finished[level]);
        union { Result element[WIDTH]; ResultVector bits; } scanned;
        UNROLL_FEW for (int k = 0; k < WIDTH; k++) {
            if (k > 0) total = COMBINE(total, values[k]);
            scanned.element[k] = FINISH(COMBINE(before, total));
        }
        if (inner == 1 && LEN % WIDTH == 0 && out_at == 0) {
            *(global ResultVector *)place = scanned.bits;
        } else {
            UNROLL_FEW for (int k = 0; k < WIDTH; k++) if (k < count) place[k * inner] = scanned.element[k];
        }
        place += WIDTH * inner;

        // A fourth child finishes its parent. The chunks of a tile are the children of the last level.
        bool is_finished = true;
        UNROLL_FEW for (int level = 0; level < LEVELS; level++) {
            if (is_finished) total = finished[level] = COMBINE(finished[level], total);
            is_finished &= (run >> 2 * level & 3) == 3;
            if (is_finished) finished[level] = IDENTITY;
        }
    }
}
