// Writes each element at its index, if the target has that index.
KERNEL scatter(PARAMETERS, VIEW(Value1, out), long first_group) {
    long i = GROUP_ID * (GROUP * TURNS) + ITEM;
    ROLLED for (int turn = 0; turn < TURNS && i < LEN; turn++, i += GROUP) {
        ulong index;
        Value1 element;
        compute_one(ARGUMENTS, 0, i, &index, &element);
        if (index < out_len) AT(out, index) = element;
    }
}
