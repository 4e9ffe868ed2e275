// The prelude's last part for NVIDIA's compiler.

// Newton's step rounds it correctly, without the branch that a division has for extreme operands.
#define RECIPROCAL(x) JOIN(reciprocal_, T)(x)
FUNCTION float reciprocal_float(float x) {
    float y;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return fma(y, fma(-x, y, 1), y);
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
