// Writes each element at its index, if the target has that index. With RAISES, the largest stays.

#if RAISES && PTX
// Whether any two neighbours of the warp write to one cache line, where their atomics would queue up.
FUNCTION uint is_crowded(uint line) {
    asm volatile("{ .reg .pred same; .reg .b32 live, other; activemask.b32 live;"
                 "shfl.sync.bfly.b32 other, %0, 1, 31, live; setp.eq.u32 same, %0, other;"
                 "vote.sync.any.pred same, same, live; selp.u32 %0, 1, 0, same; }" : "+r"(line));
    return line;
}
#else
#define is_crowded(line) false
#endif

KERNEL scatter(PARAMETERS, VIEW(Value1, out), long first_group) {
    long i = GROUP_ID * (GROUP * COARSENING) + ITEM;
    ROLLED for (int cell = 0; cell < COARSENING && i < LEN; cell++, i += GROUP) {
        ulong index;
        Value1 element;
        // From the end, so that most elements for a popular place find a larger one there.
        compute_one(ARGUMENTS, 0, RAISES ? LEN - 1 - i : i, &index, &element);
        if (index < out_len) {
#if RAISES
            if (is_crowded(index / 32)) {
                if (out[index] >= element) continue;
                // The first of all to run find none, but may have one beside them.
                ulong next_index;
                Value1 next;
                compute_one(ARGUMENTS, 0, min(LEN - i, LEN - 1), &next_index, &next);
                if (next_index == index && next > element) continue;
            }
            atomic_max(out + index, element);
#else
            AT(out, index) = element;
#endif
        }
    }
}
