// A kernel for the example `streaming`. To make SPIR-V of it:
//   clang-15 -c -target spir64 -cl-std=CL1.2 -O0 -emit-llvm -Xclang -no-opaque-pointers multiply.cl
//   llvm-spirv-15 --spirv-max-version=1.0 multiply.bc
kernel void multiply(global double *out, global const double *a, global const double *b) {
    const size_t i = get_global_id(0);
    out[i] = a[i] * b[i];
}
