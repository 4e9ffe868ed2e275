// y = alpha * x + y, as a user's own kernel. The example `cached_saxpy` runs it.

// Round the product, as Rust does.
#pragma OPENCL FP_CONTRACT OFF

kernel void saxpy(global T *y, global const T *x, T alpha, ulong n) {
    const size_t i = get_global_id(0);
    if (i < n) y[i] = alpha * x[i] + y[i];
}
