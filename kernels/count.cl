// Counts the values of one span in each group: the first LOCAL_BINS bins in local memory, and any
// others straight into the target. With TALLY, each span's counts are kept apart.

#if GROUP == 1
#define INCREMENT(counter) ++(counter)
#else
#define INCREMENT(counter) atomic_inc(&(counter))
#endif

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
    for (int bin = ITEM; bin < LOCAL_BINS; bin += GROUP) counters[bin] = 0;
    BARRIER();

    const long start = GROUP_ID * SPAN;
    const int length = min(LEN - start, (long)SPAN);
    const int rows = length / (GROUP * LANES);
    UNROLL_BY(ROWS) for (int row = 0; row < rows; row++) {
        Value0 values[LANES];
        compute_pack(ARGUMENTS, 0, start + (row * GROUP + ITEM) * LANES, values);
        UNROLL for (int k = 0; k < LANES; k++) { COUNT(values[k]); }
    }
    ROLLED for (int i = rows * GROUP * LANES + ITEM; i < length; i += GROUP) {
        Value0 value;
        compute_one(ARGUMENTS, 0, start + i, &value);
        COUNT(value);
    }
    BARRIER();

    for (int bin = ITEM; bin < LOCAL_BINS; bin += GROUP) {
#if TALLY
        const long spans = (LEN + SPAN - 1) / SPAN;
        out[spans <= FEW_SPANS ? GROUP_ID * LOCAL_BINS + bin : bin * spans + GROUP_ID] = counters[bin];
#else
        if (bin < out_len && counters[bin] > 0) add_to_count(out + bin, counters[bin]);
#endif
    }
}
