// Standard normal draws of type T from words of type U, by the Box-Muller transform. The logarithm,
// sine and cosine are series in correctly rounded operations, so that every device
// gives the same bits. src/host/random.rs has the same steps.

#define PER_BLOCK (16 / (int)sizeof(T))

FUNCTION void JOIN(block_, T)(T *out, ulong block, uint stream, ulong seed) {
    U words[PER_BLOCK];
    JOIN(block_, U)(words, block, stream + 2, seed);
    _Pragma("unroll") for (int pair = 0; pair < PER_BLOCK; pair += 2) {
        // (word | 1) / 2^WIDTH lies in (0, 1], and is split into mantissa * 2^exponent.
        const T whole = (T)(words[pair] | 1);
        const U shifted = BITS(whole) - BITS(LITERAL(0.7071067811865476));
        const int exponent = (int)(shifted >> FRACTION_BITS) - WIDTH;
        const T mantissa = AS(T, BITS(whole) - (shifted >> FRACTION_BITS << FRACTION_BITS));
        const T s = (mantissa - 1) / (mantissa + 1), s2 = s * s;

        // The top two bits choose a quarter turn, and the others an angle within it.
        const U quarter = words[pair + 1] >> (WIDTH - 2);
        const T turn = (T)(words[pair + 1] << 2) * (LITERAL(0.5) / (T)SIGN_BIT) - LITERAL(0.5);
        const T angle = turn * LITERAL(1.5707963267948966), angle2 = angle * angle;

        const T logarithm = ATANH_SERIES(s2) * (s + s) + (T)exponent * LITERAL(0.6931471805599453);
        const T radius = sqrt(-2 * logarithm);
        const T x = radius * COSINE_SERIES(angle2), y = radius * (SINE_SERIES(angle2) * angle);
        const T along = quarter & 1 ? -y : x, across = quarter & 1 ? x : y;
        out[pair] = quarter & 2 ? -along : along;
        out[pair + 1] = quarter & 2 ? -across : across;
    }
}

DEFINE_DRAW(T, PER_BLOCK)
#undef PER_BLOCK
