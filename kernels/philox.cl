// Random bits: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
// src/backend/host/random.rs computes the same values, and docs/random.md defines them.

FUNCTION uint4 philox(ulong block, uint stream, ulong seed) {
    uint4 x = (uint4)((uint)block, (uint)(block >> 32), stream, 0);
    uint2 key = (uint2)((uint)seed, (uint)(seed >> 32));
    _Pragma("unroll") for (int n = 0; n < 10; n++) {
        const ulong first = (ulong)0xD2511F53u * x.x, second = (ulong)0xCD9E8D57u * x.z;
        x = (uint4)((uint)(second >> 32) ^ x.y ^ key.x, (uint)second, (uint)(first >> 32) ^ x.w ^ key.y, (uint)first);
        key += (uint2)(0x9E3779B9u, 0xBB67AE85u);
    }
    return x;
}

FUNCTION void block_uint(uint *out, ulong block, uint stream, ulong seed) {
    const uint4 x = philox(block, stream, seed);
    out[0] = x.x, out[1] = x.y, out[2] = x.z, out[3] = x.w;
}

FUNCTION void block_ulong(ulong *out, ulong block, uint stream, ulong seed) {
    const uint4 x = philox(block, stream + 1, seed);
    out[0] = upsample(x.y, x.x), out[1] = upsample(x.w, x.z);
}

// Defines draw_T, which gives the draws at `width` positions, `step` apart. A block holds N draws.
#define DEFINE_DRAW(T, N)                                                                     \
    FUNCTION void JOIN(draw_, T)(T *out, int width, ulong position, ulong step, ulong seed) { \
        if (width % N == 0 && step == 1 && position % N == 0) {                               \
            UNROLL for (int k = 0; k < width; k += N) {                                       \
                JOIN(block_, T)(out + k, (position + k) / N, 0, seed);                        \
            }                                                                                 \
            return;                                                                           \
        }                                                                                     \
        T block[N];                                                                           \
        ROLLED for (int k = 0; k < width; k++, position += step) {                            \
            if (k == 0 || position / N != (position - step) / N) {                            \
                JOIN(block_, T)(block, position / N, 0, seed);                                \
            }                                                                                 \
            T draw = block[0];                                                                \
            UNROLL for (int j = 1; j < N; j++) draw = position % N == j ? block[j] : draw;    \
            /* An index that is not constant would keep them out of a GPU's registers. */     \
            if (IS_CPU) out[k] = draw;                                                        \
            else UNROLL for (int j = 0; j < width; j++) out[j] = j == k ? draw : out[j];      \
        }                                                                                     \
    }

DEFINE_DRAW(uint, 4)
DEFINE_DRAW(ulong, 2)

// The same for standard normal draws of type T, from words of type U and the function normal_pair_T.
#define DEFINE_NORMAL_DRAW                                                               \
    FUNCTION void JOIN(block_, T)(T *out, ulong block, uint stream, ulong seed) {        \
        U words[16 / sizeof(T)];                                                         \
        JOIN(block_, U)(words, block, stream + 2, seed);                                 \
        UNROLL_FEW for (int k = 0; k < 16 / sizeof(T); k += 2) {                         \
            JOIN(normal_pair_, T)(out + k, AS(T, words[k]), AS(T, words[k + 1]));        \
        }                                                                                \
    }                                                                                    \
    DEFINE_DRAW(T, (16 / (int)sizeof(T)))
