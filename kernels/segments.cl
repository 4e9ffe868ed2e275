// A work-item sums one segment, in pieces of RUN terms, and finishes the program with that.

typedef struct { Sum total, piece; } Sums;

FUNCTION void add_term(Sums *sums, Sum term, Index taken) {
    if (IN_PIECES && taken % RUN == 0) {
        sums->total = ADD(sums->total, sums->piece);
        sums->piece = IDENTITY;
    }
    sums->piece = ADD(sums->piece, term);
}

FUNCTION void find_bounds(PARAMETERS, Index place, Index *start, Index *end) {
    ulong first, last;
    compute_bounds(ARGUMENTS, place, &first, &last);
    *end = min(last, (ulong)LEN);
    *start = min(first, (ulong)*end);
}

FUNCTION void finish_segment(PARAMETERS, Index place, Sums sums, bool is_empty) {
    const Sum sum = is_empty ? (Sum)0 : ADD(sums.total, sums.piece);
    finish(ARGUMENTS, place, &sum);
}

#if DEPTH == 1
KERNEL segments(PARAMETERS, long first_group) {
    const long first = (GROUP_ID * GROUP + ITEM) * COARSENING;
    if (IS_CPU && get_local_id(0) != 0) return;
    const int cells = min(OUTER - first, (long)COARSENING);
    ROLLED for (int cell = 0; cell < cells; cell++) {
        Index start, end;
        find_bounds(ARGUMENTS, first + cell, &start, &end);
        Sums sums = {IDENTITY, IDENTITY};
        // Several loads in flight hide the latency of a GPU's memory.
#if IS_CPU
        IN_ORDER ROLLED
#elif IN_PIECES
        IN_ORDER UNROLL_BY(4)
#else
        IN_ORDER UNROLL_BY(32)
#endif
        for (Index i = start; i < end; i++) {
            Sum term;
            compute_term(ARGUMENTS, first + cell, i, &term);
            add_term(&sums, term, i - start);
        }
        finish_segment(ARGUMENTS, first + cell, sums, start == end);
    }
}
#else
// A group's segments lie side by side. It computes their terms together, so that neighbours read neighbours.
#define CHUNK (GROUP * DEPTH)
// Segments of equal length then start in different banks.
#define SLOT(i) ((i) + (i) / 32)

KERNEL segments(PARAMETERS, long first_group) {
    local Sum terms[SLOT(CHUNK)];
    local Index outermost[4];
    const long place = GROUP_ID * GROUP + ITEM;
    Index start, end;
    find_bounds(ARGUMENTS, min(place, OUTER - 1), &start, &end);
    if (ITEM == 0) outermost[0] = start, outermost[1] = end;
    if (ITEM == GROUP - 1) outermost[2] = start, outermost[3] = end;
    BARRIER();
    // A view may run through the segments backwards.
    const Index low = min(outermost[0], outermost[2]), high = max(outermost[1], outermost[3]);

    Sums sums = {IDENTITY, IDENTITY};
    ROLLED for (Index chunk = low; chunk < high; chunk += CHUNK) {
        Sum computed[DEPTH];
        // Without a branch, so that all the loads are in flight together.
        UNROLL for (int n = 0; n < DEPTH; n++) compute_term(ARGUMENTS, 0, min(chunk + n * GROUP + ITEM, high - 1), &computed[n]);
        UNROLL for (int n = 0; n < DEPTH; n++) terms[SLOT(n * GROUP + ITEM)] = computed[n];
        BARRIER();
        const Index last = min(end, chunk + CHUNK);
        IN_ORDER for (Index i = max(start, chunk); i < last; i++) add_term(&sums, terms[SLOT((uint)(i - chunk))], i - start);
        BARRIER();
    }
    if (place < OUTER) finish_segment(ARGUMENTS, place, sums, start == end);
}
#endif
