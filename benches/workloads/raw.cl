// Hand-written kernels, as the ceiling. V is float4 on a GPU and float16 on a CPU.
#pragma OPENCL FP_CONTRACT OFF
#define PARAMETERS global V *out, global const V *a, global const V *b, global const V *c, global const V *d
#define MAP(name, value) \
    kernel void name(PARAMETERS) { const size_t i = get_global_id(0); out[i] = value; }

MAP(add, a[i] + b[i])
MAP(saxpy, 0.4f * a[i] + out[i])
MAP(polynomial, a[i] * a[i] + a[i] + 2.0f)
MAP(chain, (a[i] * b[i] + c[i]) * (a[i] - d[i]) + 2.5f * b[i])

// Only the first pass: each group adds up ROWS rows of vectors.
#define REDUCE(name, value)                                                          \
    kernel void name(PARAMETERS) {                                                   \
        local V sums[GROUP];                                                         \
        const size_t item = get_local_id(0);                                         \
        V sum = 0;                                                                   \
        for (int row = 0; row < ROWS; row++) {                                       \
            const size_t i = (get_group_id(0) * ROWS + row) * GROUP + item;          \
            sum += value;                                                            \
        }                                                                            \
        sums[item] = sum;                                                            \
        for (int width = GROUP / 2; width > 0; width /= 2) {                         \
            barrier(CLK_LOCAL_MEM_FENCE);                                            \
            if (item < width) sums[item] += sums[item + width];                      \
        }                                                                            \
        if (item == 0) out[get_group_id(0)] = sums[0];                               \
    }

REDUCE(sum, a[i])
REDUCE(dot_, a[i] * b[i])
REDUCE(squared_distance, (a[i] - b[i]) * (a[i] - b[i]))
