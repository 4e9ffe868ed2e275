// What every generated kernel starts with. The generator has defined KERNEL; GROUP, the work-items in a
// group; PTX, whether the compiler takes that; RECENT_PTX, whether the card is a Hopper or later; and Index, a
// type that holds every index and position.

// Rust never fuses a * b + c.
#pragma OPENCL FP_CONTRACT OFF

#define FUNCTION static inline __attribute__((always_inline))
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#define AS(type, x) JOIN(as_, type)(x)

#define IS_CPU (GROUP == 1)
#if IS_CPU
// The shape for CPUs: long loops, which the compiler vectorises better if they stay rolled.
#define ITEM 0
#define BARRIER()
#define INCREMENT(counter) ++(counter)
#define UNROLL
#define EACH_ELEMENT _Pragma("clang loop vectorize_width(16)")
// A GPU calls a rare path out of line. Here a call would keep the loop around it from being vectorised.
#define RARE_PATH FUNCTION
#else
#define ITEM ((int)get_local_id(0) & (GROUP - 1))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define INCREMENT(counter) atomic_inc(&(counter))
#define UNROLL _Pragma("unroll")
#define EACH_ELEMENT UNROLL
#define RARE_PATH static __attribute__((noinline))
#endif

// Brings a later vector into the first-level cache, where the compiler targets the processor itself.
// OpenCL's own `prefetch` does nothing on PoCL. A non-temporal hint slows vectors that fit a cache.
#if defined(__x86_64__) || defined(__aarch64__)
#define PREFETCH(vector, width)                                                        \
    _Pragma("unroll") for (int line = 0; line < width * sizeof(*(vector)); line += 64) \
        __builtin_prefetch((const void *)((size_t)(vector) + 4096 + line), 0, 3)
#else
#define PREFETCH(vector, width)
#endif
#define PRAGMA(text) _Pragma(#text)
#define UNROLL_BY(count) PRAGMA(unroll count)
#define UNROLL_FEW _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")
// For a loop that accumulates floats, which Intel's vectoriser would reorder.
#define IN_ORDER _Pragma("clang loop vectorize(disable)")
// A long launch comes in pieces, for watchdogs and for drivers that count work-items in 32 bits.
#define GROUP_ID (first_group + (long)get_group_id(0))

// A view as four parameters, and its element i.
#define VIEW(type, name) global type *name, long name##_at, long name##_step, ulong name##_len
#define AT(name, i) name[name##_at + (long)(i) * name##_step]

// For the operation table, in which T, U and W are types.
#define T_BITS (8 * (int)sizeof(T))
#define SIGN_BIT ((U)((U)1 << (T_BITS - 1)))
#define BITS(x) AS(U, x)
// Signed overflow is undefined, so integers are computed as W and cut down.
#define WRAP(x) AS(T, (U)(x))
// 1 in place of the divisors that can trap, even where the quotient is then discarded.
#define SAFE_DIVISOR(b) ((T)((b) == 0 || (b) == -1 ? 1 : (b)))
// Compilers do not keep a NaN's sign or payload, so no result may depend on them.
#define IS_NEGATIVE(x) (BITS(x) >= SIGN_BIT && (x) == (x))
#define COMPLEX_MUL(a, b) (T)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x)
#define COMPLEX_DIV(a, b) ((T)(a.x * b.x + a.y * b.y, a.y * b.x - a.x * b.y) / (b.x * b.x + b.y * b.y))
// NVIDIA's compiler makes branches of nested conditions.
#define FLOAT_RANK(x) ((BITS(x) ^ (-(BITS(x) >> (T_BITS - 1)) | SIGN_BIT)) | -(U)((x) != (x)))
#define INTEGER_RANK(x) ((U)(BITS(x) ^ ((T)-1 < 0 ? SIGN_BIT : 0)))

#if !PTX
#define RECIPROCAL(x) (1 / (x))
#define QUOTIENT(a, b) ((a) / (b))
#define ROOT(x) sqrt(x)
#define READ_ONCE(type, width, element) element
#define STORE_BESIDE(place, vector) *(place) = vector
#endif

// One instruction in place of seven. It too passes NaNs on, and puts -0 below 0.
#if RECENT_PTX
#define NATIVE_EXTREME(which)                                                          \
    float native;                                                                      \
    asm(#which ".NaN.f32 %0, %1, %2;" : "=f"(native) : "f"((float)a), "f"((float)b)); \
    if (sizeof(T) == 4) return native
#else
#define NATIVE_EXTREME(which)
#endif

#define PARTITION_POINT(view, RANK, needle)                              \
    ulong low = 0, high = view##_len;                                    \
    while (low < high) {                                                 \
        const ulong middle = low + (high - low) / 2;                     \
        const T found = AT(view, middle);                                \
        if (RANK(found) < RANK(needle)) low = middle + 1; else high = middle; \
    }                                                                    \
    return low

#define NUDGED(view, RANK, own, low_bits)                                                 \
    const U flip = low_bits >> 63, mask = low_bits ^ flip, rank = RANK(AT(view, own));    \
    int moved = 0;                                                                        \
    UNROLL_FEW for (int side = -1; side <= 1; side += 2) {                                \
        const int room = min(side < 0 ? own : view##_len - 1 - own, (ulong)REACH);        \
        ROLLED for (int gap = 1; gap <= room; gap++) {                                    \
            const U other = RANK(AT(view, own + side * gap));                             \
            if ((other ^ rank) > mask) break;                                             \
            const bool looks_far = gap == 2 && room == REACH;                             \
            if (looks_far && (RANK(AT(view, own + side * REACH)) ^ rank) <= mask) return own; \
            if (other != rank && ((other ^ flip) < (rank ^ flip)) == (side > 0)) moved += side; \
        }                                                                                 \
    }                                                                                     \
    return own + moved

// The next of a launch's `count` tickets. The last leaves the counter at 0 for the next launch.
FUNCTION uint draw_ticket(volatile global uint *counter, uint count) {
    const uint ticket = atomic_inc(counter);
    if (ticket == count - 1) atomic_xchg(counter, 0);
    return ticket;
}

// Sixteen bytes from any element on, cut from the aligned vectors around them. A GPU reaches memory
// speed only with loads of that width.
FUNCTION uint4 load_unaligned(global const void *buffer, long element, int size) {
    const uint skipped = element * size & 15;
    global const uint4 *vectors = (global const uint4 *)buffer + (element * size >> 4);
    const uint4 low = vectors[0], high = vectors[skipped != 0];
    // Not a vector, as Oclgrind crashes on swizzles that change a vector's length.
    uint words[8] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
    UNROLL for (int k = 0; k < 6; k++) words[k] = skipped & 8 ? words[k + 2] : words[k];
    UNROLL for (int k = 0; k < 5; k++) words[k] = skipped & 4 ? words[k + 1] : words[k];
    if (size < 4) {
        UNROLL for (int k = 0; k < 4; k++) words[k] = upsample(words[k + 1], words[k]) >> (8 * (skipped & 3));
    }
    return (uint4)(words[0], words[1], words[2], words[3]);
}
