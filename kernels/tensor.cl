// One step of NVIDIA's f64 tensor cores: a warp adds eight terms, in order, to 16 x 8 sums. It is used from
// compute capability 9 on, once tensor_check.cl has found the bits of fma in it. The portable kernel serves
// if not.
//
// Work-item 4 * line + term of the warp has the columns 2 * term and 2 * term + 1 of two rows of sums,
// `upper` and `lower`. `a` has those two rows at the terms `term` and `term + 4`, and `b` has the column
// `line` at the same terms.

#if PTX
#define DECLARE_EXCHANGE
#define EXCHANGE_PARAMETER
#define EXCHANGE

FUNCTION void tensor_step(double *upper, double *lower, const double *a, const double *b) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+d"(upper[0]), "+d"(upper[1]), "+d"(lower[0]), "+d"(lower[1])
                 : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
}
#else
// The same through local memory, so that a device without the instruction can test the code around it.
#define DECLARE_EXCHANGE local double exchange[GROUP][6];
#define EXCHANGE_PARAMETER , local double (*exchange)[6]
#define EXCHANGE , exchange

FUNCTION void tensor_step(double *upper, double *lower, const double *a, const double *b EXCHANGE_PARAMETER) {
    for (int n = 0; n < 6; n++) exchange[ITEM][n] = n < 4 ? a[n] : b[n - 4];
    BARRIER();
    IN_ORDER ROLLED for (int k = 0; k < 8; k++) {
        local const double *rows = exchange[ITEM / 4 * 4 + k % 4] + k / 4 * 2;
        UNROLL for (int c = 0; c < 2; c++) {
            const double column = exchange[ITEM / 32 * 32 + (ITEM % 4 * 2 + c) * 4 + k % 4][4 + k / 4];
            upper[c] = fma(rows[0], column, upper[c]);
            lower[c] = fma(rows[1], column, lower[c]);
        }
    }
    BARRIER();
}
#endif
