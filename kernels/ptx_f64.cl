// What `ptx.cl` lacks for f64.

#define quotient_double(a, b) ((a) / (b))
#define root_double sqrt

FUNCTION double reciprocal_double(double x) {
    double y;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(y) : "d"(x));
    const double error = fma(-x, y, 1);
    y = fma(y, fma(error, error, error), y);
    // From within an ulp, the last step rounds correctly (Markstein), unless the mantissa is all ones.
    return as_double(as_ulong(fma(y, fma(-x, y, 1), y)) | (~as_ulong(x) << 12 == 0));
}
