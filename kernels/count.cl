// Counts the values of one partition in each group: the first LOCAL_BINS bins in local memory, and any
// others straight into the target. With TALLY, each partition's counts are kept apart.

#if TALLY
typedef uint Count;
#define COUNT(value) INCREMENT(counters[value])
#else
typedef ulong Count;
#define COUNT(value)                                                          \
    if ((value) < (ulong)LOCAL_BINS) INCREMENT(counters[value]);              \
    else if ((value) < out_len) add_to_count(out + (value), 1)

// 64-bit atomics are optional, and two halves with a carry give the same total.
FUNCTION void add_to_count(global ulong *count, uint amount) {
    volatile global uint *halves = (volatile global uint *)count;
    if (atomic_add(halves, amount) > UINT_MAX - amount) atomic_inc(halves + 1);
}
#endif

KERNEL count(PARAMETERS, VIEW(Count, out), long first_group) {
    local uint counters[LOCAL_BINS];
    ROLLED for (int bin = ITEM; bin < LOCAL_BINS; bin += GROUP) counters[bin] = 0;
    BARRIER();

    const long start = GROUP_ID * PARTITION;
    const int length = min(LEN - start, (long)PARTITION);
    const int rows = length / (ROWS * GROUP * WIDTH) * ROWS;
    ROLLED for (int row = 0; row < rows; row += ROWS) {
        Value0 values[ROWS * WIDTH];
        UNROLL for (int k = 0; k < ROWS; k++) {
            compute_vector(ARGUMENTS, 0, start + ((row + k) * GROUP + ITEM) * WIDTH, values + k * WIDTH);
        }
        UNROLL for (int k = 0; k < ROWS * WIDTH; k++) { COUNT(values[k]); }
    }
    ROLLED for (int i = rows * GROUP * WIDTH + ITEM; i < length; i += GROUP) {
        Value0 value;
        compute_one(ARGUMENTS, 0, start + i, &value);
        COUNT(value);
    }
    BARRIER();

    ROLLED for (int bin = ITEM; bin < LOCAL_BINS; bin += GROUP) {
#if TALLY
        const long partitions = (LEN + PARTITION - 1) / PARTITION;
        out[partitions <= FEW_PARTITIONS ? GROUP_ID * LOCAL_BINS + bin : bin * partitions + GROUP_ID] = counters[bin];
#else
        if (bin < out_len && counters[bin] > 0) add_to_count(out + bin, counters[bin]);
#endif
    }
}
