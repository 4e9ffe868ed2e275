// Each work-item reports whether the tensor cores gave its sums the bits of an ascending loop of fma.

// Numbers whose sums cancel and round. Some trials have subnormal products, signed zeros or overflow.
FUNCTION double sample(int trial, int matrix, int line, int term) {
    ulong bits = (((trial * 3 + matrix) * 16 + line) * 8 + term + 1) * 0x9e3779b97f4a7c15UL;
    bits = (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9UL;
    const double scales[4] = {1, matrix == 2 ? 0x1p-1050 : 0x1p-525, matrix == 2 ? 0 : 0x1p-600, matrix == 2 ? 1 : 0x1p511};
    return as_double(bits & 0x801fffffffffffffUL | 0x3fe0000000000000UL) * scales[trial % 4];
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void check(global uchar *agrees) {
    DECLARE_EXCHANGE
    const int term = ITEM % 4, line = ITEM / 4;
    bool is_exact = true;
    ROLLED for (int trial = 0; trial < 64; trial++) {
        double a[4], b[2], sums[4];
        UNROLL for (int n = 0; n < 4; n++) a[n] = sample(trial, 0, line + n % 2 * 8, term + n / 2 * 4);
        UNROLL for (int n = 0; n < 2; n++) b[n] = sample(trial, 1, line, term + n * 4);
        UNROLL for (int n = 0; n < 4; n++) sums[n] = sample(trial, 2, line + n / 2 * 8, 2 * term + n % 2);
        tensor_step(sums, sums + 2, a, b EXCHANGE);
        ROLLED for (int n = 0; n < 4; n++) {
            const int row = line + n / 2 * 8, column = 2 * term + n % 2;
            double sum = sample(trial, 2, row, column);
            IN_ORDER ROLLED for (int k = 0; k < 8; k++) sum = fma(sample(trial, 0, row, k), sample(trial, 1, column, k), sum);
            is_exact &= as_ulong(sum) == as_ulong(sums[n]);
        }
    }
    agrees[ITEM] = is_exact;
}
