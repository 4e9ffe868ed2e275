// What the kernels on matrices share: arithmetic for real and complex numbers alike, tiles, sums in a fixed
// order, and groups that wait for earlier ones. src/backend/host/linalg has the same steps.
//
// A group takes the same part of SLOTS matrices. ITEMS work-items compute on each, in a tile of HEIGHT rows
// and WIDTH columns, but the whole group moves the tiles.

#define MATRIX(type, name) global type *name, long name##_at, long name##_batch, long name##_pitch
#define SIZES long batch, int rows, int columns, int first, int stage, long first_group
#define SEEK(name, row, column) name += name##_at + first_matrix * name##_batch + (row) * name##_pitch + (column)
// A work-item's own matrix, after SEEK.
#define OWN(name) (name + min(slot, matrices - 1) * name##_batch)

#define TAKE_PART(cell, parts)                                   \
    const int part = (cell) % (parts);                           \
    const long first_matrix = (cell) / (parts) * SLOTS;          \
    const int matrices = min(batch - first_matrix, (long)SLOTS); \
    const int slot = ITEM / ITEMS % SLOTS, item = ITEM % ITEMS
#define EACH(index, start, end) for (int index = (start) + item; index < (end); index += ITEMS)
#define CEILING(count, unit) (((count) + (unit) - 1) / (unit))

#if IS_COMPLEX
FUNCTION Real re(Number a) { return a.x; }
FUNCTION Number number(Real a) { return (Number)(a, 0); }
FUNCTION Number conjugate(Number a) { return (Number)(a.x, -a.y); }
FUNCTION Number times(Number a, Number b) { return (Number)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
FUNCTION Number mul_add(Number a, Number b, Number c) {
    return (Number)(fma(a.x, b.x, c.x) - a.y * b.y, fma(a.x, b.y, fma(a.y, b.x, c.y)));
}
FUNCTION Real magnitude(Number a) { return fabs(a.x) + fabs(a.y); }
FUNCTION Real squared(Number a) { return a.x * a.x + a.y * a.y; }
FUNCTION Real modulus(Number a) {
    const Real unit = magnitude(a);
    return unit == 0 ? 0 : unit * sqrt(squared(a / unit));
}

// The steps of `fdiv` for finite numbers, on pairs of a mantissa and an exponent.
typedef Number Unbounded;
FUNCTION Real shifted(Real a, int b) { LDEXP(a, b); }
FUNCTION Unbounded unbounded_product(Real a, Real b) {
    const int of_a = EXPONENT(a), of_b = EXPONENT(b);
    return (Unbounded)(shifted(a, -of_a) * shifted(b, -of_b), of_a + of_b);
}
FUNCTION Unbounded unbounded_dot(Real a, Real b, Real c, Real d) {
    const Unbounded left = unbounded_product(a, b), right = unbounded_product(c, d);
    const Real larger = max(left.y, right.y);
    return (Unbounded)(shifted(left.x, left.y - larger) + shifted(right.x, right.y - larger), larger);
}
FUNCTION Number quotient(Number a, Number b) {
    const Unbounded below = unbounded_dot(b.x, b.x, b.y, b.y);
    const Unbounded x = unbounded_dot(a.x, b.x, a.y, b.y), y = unbounded_dot(a.y, b.x, -a.x, b.y);
    return (Number)(shifted(x.x / below.x, x.y - below.y), shifted(y.x / below.x, y.y - below.y));
}
#else
#define re(a) (a)
#define number(a) ((Real)(a))
#define conjugate(a) (a)
#define times(a, b) ((a) * (b))
#define mul_add fma
#define magnitude fabs
#define modulus fabs
#define quotient(a, b) ((a) / (b))
FUNCTION Real squared(Real a) { return a * a; }
#endif

#define PLUS(a, b) ((a) + (b))
#define TIMES(a, b) ((a) * (b))

// H = I - tau v v^H, whose adjoint turns a column into beta and zeros. v is 1, and then the column times `scale`.
typedef struct { Number tau, scale; Real beta; } Reflector;

// From a column's first element, and the sum of the others' squares. Oclgrind cannot return a struct.
FUNCTION void find_reflector(Reflector *h, Number head, Real tail) {
    const Real total = squared(head) + tail, beta = re(head) < 0 ? sqrt(total) : -sqrt(total);
    const Number gap = head - number(beta);
    if (total >= NEGLIGIBLE_SQUARE) h->tau = -gap / beta, h->scale = conjugate(gap) / squared(gap), h->beta = beta;
    else h->tau = number(2), h->scale = 0, h->beta = -re(head);
}

#if IS_CPU
#define GLOBAL_BARRIER()
#else
#define GLOBAL_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif

// A column that is too long for local memory is a tile in global memory.
#if HEIGHT > 0
#define TILE local
#define TILE_BARRIER() BARRIER()
#else
#define TILE global
#define TILE_BARRIER() GLOBAL_BARRIER()
#endif

// Between the work-items of one matrix.
#if ITEMS > 1
#define SYNC() TILE_BARRIER()
#else
#define SYNC()
#endif

#define AT_TILE(row, column) tile[(column) * PITCH + (row)]

// For a work-item that holds WIDTH elements, and drops the first in each step. It moves the others down, so their indices
// are constant. In each quarter of the steps it has fewer, and the surplus reads past a column's end.
#define EACH_STEP(k, steps)                                       \
    UNROLL_FEW for (int start = 0; start < WIDTH; start += WIDTH / 4) \
        IN_ORDER ROLLED for (int k = start; k < min(start + WIDTH / 4, steps); k++)
#define EACH_LATER(j) UNROLL for (int j = 1; j < WIDTH; j++) if (j < WIDTH - start)
#define CLEAR_PADDING()                        \
    EACH(c, 0, WIDTH) AT_TILE(HEIGHT, c) = 0;  \
    EACH(n, 0, WIDTH / 4) AT_TILE(n, WIDTH) = 0

#define EACH_IN_TILES(height, width)                                              \
    UNROLL_BY(8) for (int e = ITEM; e < SLOTS * (height) * (width); e += GROUP)
#define PLACE_IN_TILES(height, width)                                             \
    const int slot = SLOTS > 1 ? e / ((height) * (width)) : 0, column = e % (width); \
    const int row = SLOTS > 1 ? e / (width) % (height) : e / (width)

// Past an edge it reads the last elements again, which keeps many loads in flight.
FUNCTION void load_tiles(TILE Number *tiles, const int height, const int width, global const Number *a, long batch,
                         long pitch, int matrices, int rows, int columns) {
    EACH_IN_TILES(height, width) {
        PLACE_IN_TILES(height, width);
        tiles[slot * ROOM + column * PITCH + row] =
            a[min(slot, matrices - 1) * batch + min(row, rows - 1) * pitch + min(column, columns - 1)];
    }
}

FUNCTION void store_tiles(TILE const Number *tiles, const int height, const int width, global Number *a, long batch,
                          long pitch, int matrices, int rows, int columns) {
    EACH_IN_TILES(height, width) {
        PLACE_IN_TILES(height, width);
        const Number value = tiles[slot * ROOM + column * PITCH + row];
        if (slot < matrices && row < rows && column < columns) a[slot * batch + row * pitch + column] = value;
    }
}

#define LOAD(tiles, height, width, a, rows, columns) \
    load_tiles(tiles, height, width, a, a##_batch, a##_pitch, matrices, rows, columns)
#define STORE(tiles, height, width, a, rows, columns) \
    store_tiles(tiles, height, width, a, a##_batch, a##_pitch, matrices, rows, columns)

// Joins the LANES partial results of each of `count` sums, eight at a time. A lane's results lie side by side,
// and the first lane gets the totals.
#define JOIN_LANES(type, partials, count, COMBINE)                                                    \
    UNROLL_FEW for (int live = LANES; live > 1; live = CEILING(live, 8)) {                            \
        const int left = CEILING(live, 8);                                                            \
        SYNC();                                                                                       \
        EACH(e, 0, left * (count)) {                                                                  \
            type sum = partials[e];                                                                   \
            UNROLL for (int n = 1; n < live / left; n++) sum = COMBINE(sum, partials[e + n * left * (count)]); \
            partials[e] = sum;                                                                        \
        }                                                                                             \
    }                                                                                                 \
    SYNC()

// A panel is factorised in blocks of WIDTH columns, each by one group. A group first applies the steps of the
// blocks on its left, which publish their columns for that.
//
// With WAITS, one launch does it all: groups draw their blocks in the order in which they start, so none waits for
// one that has yet to. `status` has the counter of tickets, and then the steps that each matrix has finished.
// Without, the launch of a `stage` applies the block before that one, and then factorises it.
#if WAITS
#if PTX
#define FENCE() asm volatile("membar.gl;" ::: "memory")
#else
#define FENCE() mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif
#define DRAW_CELL()                                                               \
    local uint ticket;                                                            \
    if (ITEM == 0) ticket = draw_ticket(status, get_num_groups(0));               \
    BARRIER();                                                                    \
    const long cell = first_group + ticket
#define PROGRESS ((volatile global uint *)status)[1 + first_matrix]
#define AWAIT(steps)                                                              \
    if (ITEM == 0) { while (PROGRESS < first + (steps)) {} FENCE(); }             \
    GLOBAL_BARRIER()
#define ANNOUNCE(steps)                                                           \
    GLOBAL_BARRIER();                                                             \
    if (ITEM == 0 && (steps) > own) { FENCE(); PROGRESS = first + (steps); }
#else
#define DRAW_CELL() const long cell = GROUP_ID
#define AWAIT(steps)
#define ANNOUNCE(steps)
#endif

// The group applies the steps from `earliest` to `foreign_end`, and takes those from `own` to `own_end` itself.
#define TAKE_BLOCK()                                                                                  \
    DRAW_CELL();                                                                                      \
    const int blocks = CEILING(columns, WIDTH), steps = min(rows, columns);                           \
    TAKE_PART(cell, blocks - stage);                                                                  \
    const int own = (stage + part) * WIDTH, width = min(columns - own, WIDTH);                        \
    const int earliest = max(stage - 1, 0) * WIDTH, foreign_end = min(WAITS ? own : stage * WIDTH, steps); \
    const int own_end = WAITS || part == 0 ? min(own + width, steps) : own;                           \
    const bool publishes = HEIGHT > 0 && own + width < columns;                                       \
    SEEK(published, 0, 0)
