// Floats as a mantissa and an exponent: the halves of a ulong for a float, and of a ulong2 for a
// double. A mantissa lies in [1, 2) by magnitude, or is zero, infinite or NaN. Scaling is exact, so a
// product has the bits of the plain one wherever that stays normal.
// src/backend/host/scalar.rs has the same steps.

#define EXPONENT_float int
#define EXPONENT_double long
#define BITS_float uint
#define BITS_double ulong
#define JOINED_float(mantissa, exponent) upsample((uint)(exponent), as_uint(mantissa))
#define JOINED_double(mantissa, exponent) (ulong2)(as_ulong(mantissa), (ulong)(exponent))
#define MANTISSA_float(scaled) as_float((uint)(scaled))
#define MANTISSA_double(scaled) as_double((scaled).x)
#define EXPONENT_OF_float(scaled) as_int((uint)((scaled) >> 32))
#define EXPONENT_OF_double(scaled) as_long((scaled).y)
#define FRACTION(F) (sizeof(F) == 4 ? 23 : 52)
#define BIAS(F) (sizeof(F) == 4 ? 127 : 1023)
#define POWER(F, exponent) AS(F, (JOIN(BITS_, F))((exponent) + BIAS(F)) << FRACTION(F))

#define BINADE(a) AS(T, clamp(BITS(a) & BITS((T)INFINITY), BITS(POWER(T, 1 - BIAS(T))), BITS(POWER(T, BIAS(T) - 1))))

#define EXPONENT(a) (a == 0 ? -8 * BIAS(T) : (int)((BITS(a) & BITS((T)INFINITY)) >> FRACTION(T)) - BIAS(T))

#define LDEXP(a, b)                                                                      \
    const int most = 2 * (BIAS(T) - 1), exponent = clamp(b, -most, most);                \
    return a * POWER(T, exponent / 2) * POWER(T, exponent - exponent / 2)

#define SCALED(a)                                                                        \
    const bool is_tiny = fabs(a) < POWER(T, 1 - BIAS(T));                                \
    const U bits = BITS(is_tiny ? a * POWER(T, 64) : a), field = bits & BITS((T)INFINITY); \
    const bool is_special = field == 0 || field == BITS((T)INFINITY);                    \
    const int exponent = (int)(field >> FRACTION(T)) - BIAS(T) - (is_tiny ? 64 : 0);     \
    return JOIN(JOINED_, T)(AS(T, is_special ? bits : (bits ^ field) | BITS((T)1)), exponent)

#define SCALED_PRODUCT(F, a, b)                                                          \
    const F product = MANTISSA_##F(a) * MANTISSA_##F(b);                                 \
    const bool carries = fabs(product) >= 2;                                             \
    const EXPONENT_##F most = (BITS_##F)-1 >> 2;                                         \
    const EXPONENT_##F exponent = EXPONENT_OF_##F(a) + EXPONENT_OF_##F(b) + carries;     \
    return JOINED_##F(carries ? product * (F)0.5f : product, clamp(exponent, -most, most))

// The first product is exact, so a subnormal result is rounded once.
#define UNSCALED(F, a)                                                                   \
    const EXPONENT_##F most = BIAS(F) + 64;                                              \
    const int exponent = clamp(EXPONENT_OF_##F(a), -most, most);                         \
    return MANTISSA_##F(a) * POWER(F, exponent / 2) * POWER(F, exponent - exponent / 2)

// The value that a complex product starts from.
#define IS_ONE(z) ((z).x == 1 && (z).y == 0 && signbit((z).y))
