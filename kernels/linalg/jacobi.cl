// One-sided Jacobi: pairs of columns of a square matrix are rotated, in a round-robin order, until all are
// orthogonal. A work-item takes a pair. A matrix that has converged stays as it is while its group goes on.
//
// If HEIGHT is WIDTH, the matrix is Hermitian. It is shifted to be positive definite, so its columns become its
// eigenvectors, and their Rayleigh quotients are the values, ascending. If not, the rotations gather in an identity
// below it, as its right singular vectors, and its columns' norms are the values, descending.

#define IS_HERMITIAN (HEIGHT == WIDTH)
#define EACH_ROW(i, start) IN_ORDER UNROLL_BY(4) for (int i = start; i < start + rows; i++)

FUNCTION Real squared_norm(local const Number *column, int rows) {
    Number sum = 0;
    EACH_ROW(i, 0) sum = mul_add(conjugate(column[i]), column[i], sum);
    return re(sum);
}

// Gives whether it has rotated them.
FUNCTION bool rotate_pair(local Number *x, local Number *y, int rows) {
    Number xx = 0, yy = 0, xy = 0;
    EACH_ROW(i, 0) {
        xx = mul_add(conjugate(x[i]), x[i], xx);
        yy = mul_add(conjugate(y[i]), y[i], yy);
        xy = mul_add(conjugate(x[i]), y[i], xy);
    }
    const Real overlap = modulus(xy), least = EPSILON * EPSILON * EPSILON * EPSILON;
    if (!(re(xx) > least && re(yy) > least && overlap > 2 * EPSILON * (sqrt(re(xx)) * sqrt(re(yy))))) return false;
    const Real zeta = (re(yy) - re(xx)) / (2 * overlap), size = fabs(zeta);
    const Real tangent = 1 / (size + (size > 1 / EPSILON ? size : sqrt(1 + size * size)));
    const Real cosine = 1 / sqrt(1 + tangent * tangent);
    const Number sine = xy / overlap * (cosine * (zeta < 0 ? -tangent : tangent));
    ROLLED for (int top = 0; top < HEIGHT; top += WIDTH) EACH_ROW(i, top) {
        const Number old_x = x[i], old_y = y[i];
        x[i] = mul_add(-conjugate(sine), old_y, old_x * cosine);
        y[i] = mul_add(sine, old_x, old_y * cosine);
    }
    return true;
}

KERNEL jacobi(MATRIX(const Number, a), MATRIX(Real, values), MATRIX(Number, vectors), SIZES) {
    local Number tiles[SLOTS * ROOM];
    local Real all_keys[SLOTS][WIDTH + 1];
    local int has_rotated;
    TAKE_PART(GROUP_ID, 1);
    local Number *tile = tiles + slot * ROOM;
    local Real *keys = all_keys[slot];
    SEEK(a, 0, 0);
    SEEK(values, 0, 0);
    SEEK(vectors, 0, 0);
    LOAD(tiles, WIDTH, WIDTH, a, rows, rows);
    BARRIER();

#if IS_HERMITIAN
    EACH(j, 0, rows) {
        Real sum = 0;
        EACH_ROW(i, 0) sum += magnitude(AT_TILE(i, j));
        keys[j] = sum;
    }
    SYNC();
    Real bound = 1;
    EACH_ROW(j, 0) bound = keys[j] > bound ? keys[j] : bound;
    EACH(j, 0, rows) AT_TILE(j, j) += number(bound * (Real)1.25f);
#else
    EACH(j, 0, rows) EACH_ROW(i, 0) AT_TILE(WIDTH + i, j) = number(i == j);
#endif

    const int rounds = (rows - 1) | 1;
    ROLLED for (int sweep = 0, goes_on = 1; sweep < MAX_SWEEPS && goes_on; sweep++) {
        if (ITEM == 0) has_rotated = 0;
        BARRIER();
        ROLLED for (int turn = 0; turn < rounds; turn++) {
            EACH(pair, 0, (rounds + 1) / 2) {
                const int p = turn + pair - (turn + pair < rounds ? 0 : rounds);
                const int q = pair == 0 ? rounds : turn - pair + (turn < pair ? rounds : 0);
                if (q < rows && rotate_pair(&AT_TILE(0, p), &AT_TILE(0, q), rows)) has_rotated = 1;
            }
            SYNC();
        }
        BARRIER();
        goes_on = has_rotated;
        BARRIER();
    }

    EACH(j, 0, rows) {
        Real key = sqrt(squared_norm(&AT_TILE(0, j), rows));
#if IS_HERMITIAN
        EACH_ROW(i, 0) AT_TILE(i, j) /= key;
        Number total = 0;
        IN_ORDER ROLLED for (int i = 0; i < rows; i++) {
            Number sum = 0;
            EACH_ROW(k, 0) sum = mul_add(OWN(a)[i * a_pitch + k], AT_TILE(k, j), sum);
            total = mul_add(conjugate(AT_TILE(i, j)), sum, total);
        }
        key = re(total);
#endif
        keys[j] = key;
    }
    SYNC();
    if (slot < matrices) EACH(j, 0, rows) {
        int rank = 0;
        EACH_ROW(k, 0) rank += keys[k] == keys[j] ? k < j : IS_HERMITIAN ? keys[k] < keys[j] : keys[k] > keys[j];
        OWN(values)[rank] = keys[j];
        EACH_ROW(i, 0) OWN(vectors)[i * vectors_pitch + rank] = AT_TILE(HEIGHT - WIDTH + i, j);
    }
}
