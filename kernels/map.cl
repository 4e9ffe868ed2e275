// Computes every element. Each work-item takes PACKS packs of LANES elements, SPACING apart:
// neighbours, which move in one access, or for strided views GROUP apart, so that neighbouring
// work-items touch nearby addresses.
KERNEL map(PARAMETERS, long n) {
    long i = GROUP_ID * (GROUP * PACKS * LANES) + ITEM * (SPACING == 1 ? LANES : 1);
    ROLLED for (int pack = 0; pack < PACKS; pack++, i += GROUP * LANES) {
        if (i + (LANES - 1) * SPACING >= n) {
            ROLLED for (int k = 0; k < LANES && i < n; k++, i += SPACING) compute_one(ARGUMENTS, i);
            return;
        }
        compute_pack(ARGUMENTS, i);
    }
}
