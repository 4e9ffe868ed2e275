// The loops of loops.rs and programs.rs by hand, with the same arithmetic. They store only what is checked.
#pragma OPENCL FP_CONTRACT OFF

kernel void Mandelbrot(global uint *counts, global const float *res, global const float *ims, uint iterations) {
    const size_t i = get_global_id(0);
    const float re = res[i], im = ims[i];
    float x = 0, y = 0;
    uint count = 0;
    for (; count < iterations && x * x + y * y < 4; count++) {
        const float next = x * x - y * y + re;
        y = x * y * 2 + im;
        x = next;
    }
    counts[i] = count;
}

static double3 slope(double3 s) {
    return (double3)((s.y - s.x) * 10, s.x * (28 - s.z) - s.y, s.x * s.y - s.z * (8.0 / 3));
}

kernel void Lorenz(global double *out, global const double *x, global const double *y, global const double *z, uint iterations) {
    const size_t i = get_global_id(0);
    const double step = 0.005;
    double3 state = (double3)(x[i], y[i], z[i]);
    for (uint iteration = 0; iteration < iterations; iteration++) {
        const double3 a = slope(state), b = slope(state + a * (step / 2));
        const double3 c = slope(state + b * (step / 2)), d = slope(state + c * step);
        state += (a + (b + c) * 2 + d) * (step / 6);
    }
    out[i] = state.x;
}

kernel void Jacobi(global double *to, global const double *from) {
    const size_t i = get_global_id(0);
    if (i > 0 && i + 1 < get_global_size(0)) to[i] = (from[i - 1] + from[i] + from[i + 1]) * 0.33333;
}
