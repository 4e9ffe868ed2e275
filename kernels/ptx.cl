// The prelude's last part for NVIDIA's compiler. Each piece of inline PTX has a portable path with the same
// bits.

// Newton's step rounds these correctly, without the branch that `/` and `sqrt` have for extreme operands.
#define RECIPROCAL(x) JOIN(reciprocal_, T)(x)
#define QUOTIENT(a, b) JOIN(quotient_, T)(a, b)
#define ROOT(x) JOIN(root_, T)(x)

FUNCTION float reciprocal_float(float x) {
    float y;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return fma(y, fma(-x, y, 1), y);
}

FUNCTION float quotient_float(float a, float b) {
    const float inverse = reciprocal_float(b), guess = a * inverse;
    return fma(fma(-b, guess, a), inverse, guess);
}

FUNCTION float root_float(float x) {
    float inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x + FLT_MIN));
    const float guess = x * inverse;
    return fma(fma(-guess, guess, x), 0.5f * inverse, guess);
}

// What these read is the first to leave the cache.
#define READ_ONCE(type, width, element) AS(type, read_once_##width(&element))
FUNCTION uint read_once_32(global const void *place) {
    uint bits;
    asm volatile("ld.global.cs.b32 %0, [%1];" : "=r"(bits) : "l"(place));
    return bits;
}

FUNCTION ulong read_once_64(global const void *place) {
    ulong bits;
    asm volatile("ld.global.cs.b64 %0, [%1];" : "=l"(bits) : "l"(place));
    return bits;
}

// The word of the warp's work-item whose number differs by the bit `distance`.
FUNCTION uint shuffled(uint word, int distance) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, -1;" : "+r"(word) : "r"(distance));
    return word;
}

// Two reducers that are `distance` apart exchange columns. The first combines both `lower` ones, and the second both
// `upper` ones, into its own `lower`. Every reduction's operation commutes.
#define BUTTERFLY(type, combine, lower, upper, distance) {                                                 \
    const type low = lower, high = upper, kept = ITEM & distance ? high : low;                             \
    union { uint words[4]; type whole; } other = {{0}};                                                    \
    other.whole = ITEM & distance ? low : high;                                                            \
    UNROLL for (int w = 0; 4 * w < sizeof(type); w++) other.words[w] = shuffled(other.words[w], distance); \
    lower = combine(kept, other.whole);                                                                    \
}

// For a vector of each work-item, side by side. An access has 16 bytes at most, and half a sector takes as
// long to write as a whole one. So for wider vectors, two neighbours write each sector together.
#define STORE_BESIDE(place, vector) \
    if (sizeof(vector) < 32) *(place) = vector; else store_in_pairs((global uint4 *)(place), (uint4 *)&vector, sizeof(vector) / 16)

FUNCTION uint from_neighbour(uint word) { return shuffled(word, 1); }

FUNCTION void store_whole(global uint4 *place, uint4 words) {
    asm volatile("st.global.cs.v4.b32 [%0], {%1, %2, %3, %4};"
                 :: "l"(place), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w));
}

FUNCTION void store_in_pairs(global uint4 *place, const uint4 *halves, int count) {
    const bool is_odd = ITEM % 2;
    if (is_odd) place -= count - 1;
    UNROLL for (int k = 0; k < count; k += 2) {
        const uint4 sent = is_odd ? halves[k] : halves[k + 1];
        const uint4 got =
            (uint4)(from_neighbour(sent.x), from_neighbour(sent.y), from_neighbour(sent.z), from_neighbour(sent.w));
        store_whole(place + k, is_odd ? got : halves[k]);
        store_whole(place + k + count, is_odd ? halves[k + 1] : got);
    }
}
