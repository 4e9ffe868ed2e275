// Writes each element at its index, if the target has that index.
KERNEL scatter(PARAMETERS, VIEW(Value1, out), long n) {
    long i = GROUP_ID * (GROUP * PACKS) + ITEM;
    ROLLED for (int turn = 0; turn < PACKS && i < n; turn++, i += GROUP) {
        ulong index;
        Value1 element;
        compute_one(ARGUMENTS, i, &index, &element);
        if (index < out_len) AT(out, index) = element;
    }
}
