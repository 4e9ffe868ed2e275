// Step `first` of the reduction of a Hermitian matrix to a real tridiagonal one, in one pass over what is left of it.
//
// The matrix still lacks the last step's update, A -= v w^H + w v^H, for which `products` has A v. Every group works
// out w and the next reflector. It then updates HEIGHT rows, and multiplies them by that reflector. Column j goes to
// lane j % LANES of a sum. The rows of `reflectors` are the v, and those of `bands` the diagonal and the one beside it.

#define IN_FLIGHT 4
// The lane's first column from `start` on.
#define FIRST_COLUMN(start) ((start) + ((lane - (start)) & (LANES - 1)))
#define W_AT(j) (times(tau, product[j]) + v[j] * shift)
#define UPDATED(element, v_i, w_i, v_j, w_j) mul_add(-conjugate(v_j), w_i, mul_add(-conjugate(w_j), v_i, element))
// Element j of the column that this step reflects.
#define COLUMN(j) conjugate(UPDATED(a[k * a_pitch + (j)], v_k, w_k, v[j], W_AT(j)))
#define NEXT_V(j) ((j) == k + 1 ? number(1) : times(COLUMN(j), h.scale))
#define SUM_OVER_COLUMNS(total, start, x, y)                      \
    EACH(lane, 0, LANES) {                                        \
        Number sum = 0;                                           \
        IN_ORDER ROLLED for (int left = FIRST_COLUMN(start); left < rows; left += IN_FLIGHT * LANES) { \
            UNROLL for (int n = 0; n < IN_FLIGHT; n++) {          \
                const int j = min(left + n * LANES, rows - 1);    \
                const Number next = mul_add(conjugate(x), y, sum); \
                if (left + n * LANES < rows) sum = next;          \
            }                                                     \
        }                                                         \
        partials[lane] = sum;                                     \
    }                                                             \
    JOIN_LANES(Number, partials, 1, PLUS);                        \
    const Real total = re(partials[0]);                           \
    SYNC()

KERNEL tridiagonal(MATRIX(Number, a), MATRIX(Number, reflectors), MATRIX(Number, taus), MATRIX(Real, bands),
                   MATRIX(Number, products), SIZES) {
    local Number partials[LANES * HEIGHT];
    const int k = first;
    TAKE_PART(GROUP_ID, max(CEILING(rows - k - 1, HEIGHT), 1));
    SEEK(a, 0, 0);
    SEEK(reflectors, 0, 0);
    SEEK(taus, 0, 0);
    SEEK(bands, 0, 0);
    SEEK(products, 0, 0);

    // Before the first step, tau is zero, and any finite vectors will do.
    global const Number *v = k > 0 ? reflectors + (k - 1) * reflectors_pitch : a;
    global const Number *product = k > 0 ? products + (k - 1) % 2 * products_pitch : a;
    const Number tau = k > 0 ? taus[k - 1] : number(0);
    SUM_OVER_COLUMNS(overlap, k, product[j], v[j]);
    const Real shift = squared(tau) * overlap / -2;
    const Number v_k = v[k], w_k = W_AT(k), head = k + 1 < rows ? COLUMN(k + 1) : number(0);
    SUM_OVER_COLUMNS(tail, k + 2, COLUMN(j), COLUMN(j));
    Reflector h;
    find_reflector(&h, head, tail);

    const int top = k + 1 + part * HEIGHT, height = min(rows - top, HEIGHT);
    Number own_v[HEIGHT], own_w[HEIGHT];
    UNROLL for (int r = 0; r < HEIGHT; r++) own_v[r] = v[min(top + r, rows - 1)], own_w[r] = W_AT(min(top + r, rows - 1));
    EACH(lane, 0, LANES) {
        Number sums[HEIGHT], elements[HEIGHT], fetched[HEIGHT];
        UNROLL for (int r = 0; r < HEIGHT; r++) sums[r] = 0;
#define FETCH(j) UNROLL for (int r = 0; r < HEIGHT; r++) fetched[r] = a[(top + min(r, height - 1)) * a_pitch + (j)]
        if (FIRST_COLUMN(k + 1) < rows) FETCH(FIRST_COLUMN(k + 1));
        IN_ORDER ROLLED for (int j = FIRST_COLUMN(k + 1); j < rows; j += LANES) {
            UNROLL for (int r = 0; r < HEIGHT; r++) elements[r] = fetched[r];
            if (j + LANES < rows) FETCH(j + LANES);
            const Number v_j = v[j], w_j = W_AT(j), next_v = NEXT_V(j);
            UNROLL for (int r = 0; r < HEIGHT; r++) {
                const Number element = UPDATED(elements[r], own_v[r], own_w[r], v_j, w_j);
                sums[r] = mul_add(next_v, element, sums[r]);
                if (r < height) a[(top + r) * a_pitch + j] = element;
            }
            if (part == 0) reflectors[k * reflectors_pitch + j] = next_v;
        }
        UNROLL for (int r = 0; r < HEIGHT; r++) partials[lane * HEIGHT + r] = sums[r];
    }
    JOIN_LANES(Number, partials, HEIGHT, PLUS);
    EACH(r, 0, height) products[k % 2 * products_pitch + top + r] = partials[r];
    if (part == 0) EACH(j, 0, k + 1) reflectors[k * reflectors_pitch + j] = 0;
    if (part == 0 && item == 0) taus[k] = h.tau, bands[k] = re(COLUMN(k)), bands[bands_pitch + k] = h.beta;
}
