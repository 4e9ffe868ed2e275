//! The table of element-wise operations.
//!
//! A row names an operation and its result type. Each of its arms gives a set of types for the
//! first operand, the body of an OpenCL C function of `a`, `b` and `c`, and the same in Rust.
//! In both, `T` is the first operand's type and `U` the unsigned integer as wide. In OpenCL C, `W`
//! is `U` widened to at least `uint`, and `kernels/prelude.cl` has the macros. In Rust, a `bool`
//! is a `u8`, and `src/backend/host/scalar.rs` has the helpers.

/// Passes the table to the macro `$consumer`.
macro_rules! operation_table {
    ($consumer:ident) => { $consumer! {
        Add -> Same {
            inexact "return a + b;" => |a, b| a + b;
            integer "return WRAP((W)a + (W)b);" => |a, b| a.wrapping_add(b);
        }
        Sub -> Same {
            inexact "return a - b;" => |a, b| a - b;
            integer "return WRAP((W)a - (W)b);" => |a, b| a.wrapping_sub(b);
        }
        Mul -> Same {
            float   "return a * b;" => |a, b| a * b;
            integer "return WRAP((W)a * (W)b);" => |a, b| a.wrapping_mul(b);
            complex "return COMPLEX_MUL(a, b);" => |a, b| a * b;
        }
        // The product of the chain rule, in which a zero stays zero.
        MulOrZero -> Same {
            float   "return (a == 0) | (b == 0) ? 0 : a * b;" => |a, b| if (a == 0.0) | (b == 0.0) { 0.0 } else { a * b };
            complex "return a.x == 0 && a.y == 0 || b.x == 0 && b.y == 0 ? (T)0 : COMPLEX_MUL(a, b);"
                    => |a, b| if a == T::ZERO || b == T::ZERO { T::ZERO } else { a * b };
        }
        Div -> Same {
            float    "return a / b;" => |a, b| a / b;
            signed   "return b == 0 ? 0 : b == -1 ? WRAP(-(W)a) : a / SAFE_DIVISOR(b);"
                     => |a, b| if b == 0 { 0 } else { a.wrapping_div(b) };
            unsigned "return b == 0 ? 0 : a / (T)(b + (b == 0));" => |a, b| a.checked_div(b).unwrap_or(0);
            complex  "return COMPLEX_DIV(a, b);" => |a, b| a / b;
        }
        Rem -> Same {
            float    "return fmod(a, b);" => |a, b| a % b;
            signed   "return a % SAFE_DIVISOR(b);" => |a, b| a.checked_rem(b).unwrap_or(0);
            unsigned "return a % (T)(b + (b == 0));" => |a, b| a.checked_rem(b).unwrap_or(0);
            complex  "T q = COMPLEX_DIV(a, b); q -= fmod(q, (T)1); return a - COMPLEX_MUL(b, q);"
                     => |a, b| a % b;
        }
        Neg -> Same {
            inexact "return -a;" => |a| -a;
            integer "return WRAP(-(W)a);" => |a| a.wrapping_neg();
        }
        MulAdd -> Same {
            float   "return fma(a, b, c);" => |a, b, c| a.mul_add(b, c);
            integer "return WRAP((W)a * (W)b + (W)c);" => |a, b, c| a.wrapping_mul(b).wrapping_add(c);
            complex "return (T)(fma(a.x, b.x, c.x) - a.y * b.y, fma(a.x, b.y, fma(a.y, b.x, c.y)));"
                    => |a, b, c| num_traits::MulAdd::mul_add(a, b, c);
        }
        Abs -> Same {
            float    "return fabs(a);" => |a| a.abs();
            signed   "return a < 0 ? WRAP(-(W)a) : a;" => |a| a.wrapping_abs();
            unsigned "return a;" => |a| a;
        }
        Signum -> Same {
            float   "return isnan(a) ? a : copysign((T)1, a);" => |a| a.signum();
            integer "return (a > 0) - (a < 0);" => |a| a.cmp(&0) as T;
        }
        // Equal floats differ at most in the sign of zero.
        Minimum -> Same {
            float "NATIVE_EXTREME(min);
                   const T least = (a < b) | (a != a) ? a : b, both = AS(T, BITS(a) | BITS(b));
                   return a == b ? both : least;"
                  => |a, b| if a == b { T::from_bits(a.to_bits() | b.to_bits()) } else if a < b || a.is_nan() { a } else { b };
            bits  "return a < b ? a : b;" => |a, b| a.min(b);
        }
        Maximum -> Same {
            float "NATIVE_EXTREME(max);
                   const T most = (a > b) | (a != a) ? a : b, both = AS(T, BITS(a) & BITS(b));
                   return a == b ? both : most;"
                  => |a, b| if a == b { T::from_bits(a.to_bits() & b.to_bits()) } else if a > b || a.is_nan() { a } else { b };
            bits  "return a > b ? a : b;" => |a, b| a.max(b);
            pair  "return (a.x > b.x) | (a.x == b.x) & (a.y > b.y) ? a : b;" => |a, b| a.max(b);
        }

        Less      -> Bool { ordered "return a < b;"  => |a, b| u8::from(a < b); }
        LessEqual -> Bool { ordered "return a <= b;" => |a, b| u8::from(a <= b); }
        Equal -> Bool {
            ordered "return a == b;" => |a, b| u8::from(a == b);
            complex "return a.x == b.x && a.y == b.y;" => |a, b| u8::from(a == b);
        }
        Select -> Same { any "return c ? a : b;" => |a, b, c: u8| if c != 0 { a } else { b }; }

        And -> Same { bits "return a & b;" => |a, b| a & b; }
        Or  -> Same { bits "return a | b;" => |a, b| a | b; }
        Xor -> Same { bits "return a ^ b;" => |a, b| a ^ b; }
        Not -> Same {
            boolean "return a ^ 1;" => |a| a ^ 1;
            integer "return ~a;" => |a| !a;
        }
        Shl -> Same { integer "return WRAP((W)a << (b & (T_BITS - 1)));" => |a, b| a.wrapping_shl(b as u32); }
        Shr -> Same { integer "return a >> (b & (T_BITS - 1));" => |a, b| a.wrapping_shr(b as u32); }
        RotateLeft -> Same {
            integer "return WRAP((W)BITS(a) << (b & (T_BITS - 1)) | (W)BITS(a) >> (-(W)b & (T_BITS - 1)));"
                    => |a, b| a.rotate_left(b as u32);
        }
        CountOnes     -> U32 { integer "return popcount((W)BITS(a));" => |a| a.count_ones(); }
        LeadingZeros  -> U32 {
            integer "return a == 0 ? T_BITS : clz((W)BITS(a)) - (8 * sizeof(W) - T_BITS);" => |a| a.leading_zeros();
        }
        TrailingZeros -> U32 { integer "return popcount((W)(U)(~(W)a & ((W)a - 1)));" => |a| a.trailing_zeros(); }
        MulHigh -> Same {
            index32 "return mul_hi(a, b);" => |a, b| ((u64::from(a) * u64::from(b)) >> 32) as T;
            index64 "return mul_hi(a, b);" => |a, b| ((u128::from(a) * u128::from(b)) >> 64) as T;
        }

        Sqrt          -> Same { float "return sqrt(a);"  => |a| a.sqrt(); }
        Floor         -> Same { float "return floor(a);" => |a| a.floor(); }
        Ceil          -> Same { float "return ceil(a);"  => |a| a.ceil(); }
        Trunc         -> Same { float "return trunc(a);" => |a| a.trunc(); }
        Round         -> Same { float "return round(a);" => |a| a.round(); }
        RoundTiesEven -> Same { float "return rint(a);"  => |a| a.round_ties_even(); }
        Copysign -> Same {
            float "return IS_NEGATIVE(b) ? -fabs(a) : fabs(a);" => |a, b| if is_negative(b) { -a.abs() } else { a.abs() };
        }
        Powi -> Same {
            float "T power = 1;
                   IN_ORDER for (uint n = b < 0 ? -(uint)b : (uint)b; n != 0; n >>= 1, a *= a) { if (n & 1) power *= a; }
                   return b < 0 ? 1 / power : power;"
                  => |a, b: i32| powi(a, b);
            complex "T power = (T)(1, 0);
                     if (b < 0) a = (T)(a.x, -a.y) / (a.x * a.x + a.y * a.y);
                     IN_ORDER for (uint n = b < 0 ? -(uint)b : (uint)b, has_factor = 0; n != 0; has_factor |= n & 1, n >>= 1) {
                         if (n & 1) power = has_factor ? COMPLEX_MUL(power, a) : a;
                         a = COMPLEX_MUL(a, a);
                     }
                     return power;"
                    => |a, b: i32| a.powi(b);
        }
        Pow -> Same {
            integer "W power = 1, base = (W)a;
                     for (uint n = b; n != 0; n >>= 1, base *= base) { if (n & 1) power *= base; }
                     return WRAP(power);"
                    => |a, b: u32| a.wrapping_pow(b);
        }
        IsNan          -> Bool { float "return a != a;" => |a| u8::from(a.is_nan()); }
        IsInfinite     -> Bool { float "return fabs(a) == INFINITY;" => |a| u8::from(a.is_infinite()); }
        IsFinite       -> Bool { float "return fabs(a) < INFINITY;" => |a| u8::from(a.is_finite()); }
        IsSignNegative -> Bool { float "return IS_NEGATIVE(a);" => |a| u8::from(is_negative(a)); }

        // `src/inexact` has these, for both back ends.
        Cbrt -> Same {}   Hypot -> Same {}  Powf -> Same {}   Exp -> Same {}    Exp2 -> Same {}  ExpM1 -> Same {}
        Ln -> Same {}     Log2 -> Same {}   Log10 -> Same {}  Ln1p -> Same {}   Log -> Same {}   LnHypot -> Same {}
        Sin -> Same {}    Cos -> Same {}    Tan -> Same {}    Asin -> Same {}   Acos -> Same {}  Atan -> Same {}
        Atan2 -> Same {}  Sinh -> Same {}   Cosh -> Same {}   Tanh -> Same {}   Asinh -> Same {} Acosh -> Same {}
        Atanh -> Same {}  Erf -> Same {}    Erfc -> Same {}   ErfInv -> Same {}
        Gamma -> Same {}  LnGamma -> Same {}  Digamma -> Same {}

        Re        -> Real    { complex "return a.x;" => |a| a.re; }
        Im        -> Real    { complex "return a.y;" => |a| a.im; }
        FromParts -> Complex { float "return (JOIN(T, 2))(a, b);" => |a, b| [a, b]; }
        // An element of the spectrum of reals, from that element of their pairs' spectrum, its mirror and a root.
        Untangle -> Same {
            complex "const T s = (T)(a.x + b.x, a.y - b.y), d = (T)(a.x - b.x, a.y + b.y);
                     return (T)(fma(c.x, d.x, fma(-c.y, d.y, s.x)), fma(c.x, d.y, fma(c.y, d.x, s.y))) * (T)0.5f;"
                    => |a, b, c| {
                        let (s, d) = (a + b.conj(), a - b.conj());
                        T::new(c.re.mul_add(d.re, (-c.im).mul_add(d.im, s.re)), c.re.mul_add(d.im, c.im.mul_add(d.re, s.im))) * 0.5
                    };
        }

        // A value that is ordered by `a`, then by `b`.
        Join -> U64  { index32 "return upsample(a, b);" => |a, b| u64::from(a) << 32 | u64::from(b); }
        Pair -> Pair { index64 "return (ulong2)(a, b);" => |a, b| [a, b]; }

        Second -> U64 { pair "return a.y;" => |a| a[1]; }

        // The power of two at or below a magnitude, as far as it and its reciprocal are normal.
        Binade -> Same { float "return BINADE(a);" => |a| a.binade(); }
        // A float's exponent field, unbiased, and far below any other for a zero. `Ldexp` is `a` times 2^`b`.
        Exponent -> I32  { float "return EXPONENT(a);" => |a| a.exponent(); }
        Ldexp    -> Same { float "LDEXP(a, b);" => |a, b: i32| a.ldexp(b); }

        // Products are reduced as a mantissa in [1, 2) and an exponent, so that no part of one overflows.
        Scaled -> Scaled { float "SCALED(a);" => |a| a.scaled(); }
        Product -> Same {
            index64 "SCALED_PRODUCT(float, a, b);" => |a, b| f32::scaled_product(a, b);
            pair    "SCALED_PRODUCT(double, a, b);" => |a, b| f64::scaled_product(a, b);
            complex "return IS_ONE(a) ? b : IS_ONE(b) ? a : COMPLEX_MUL(a, b);"
                    => |a, b| if is_one(a.re, a.im) { b } else if is_one(b.re, b.im) { a } else { a * b };
        }
        Unscaled -> Unscaled {
            index64 "UNSCALED(float, a);" => |a| f32::unscaled(a);
            pair    "UNSCALED(double, a);" => |a| f64::unscaled(a);
        }

        // Unsigned keys in sorting order and in its reverse. Every NaN is last in both.
        Rank -> Unsigned {
            float   "return FLOAT_RANK(a);" => |a| a.rank() as U;
            bits    "return INTEGER_RANK(a);" => |a| a.rank() as U;
        }
        RankDescending -> Unsigned {
            float "return FLOAT_RANK(-a);" => |a| (-a).rank() as U;
            bits  "return ~INTEGER_RANK(a);" => |a| !a.rank() as U;
        }

        // In the rest, `a` is a whole vector.
        Gather -> Same {
            any "return b < a_len ? AT(a, b) : c;" => |a: Source<T>, b: u64, c| a.get(b).unwrap_or(c);
        }
        Search -> U64 {
            float "PARTITION_POINT(a, FLOAT_RANK, b);" => |a: Source<T>, b| a.count_before(b);
            bits  "PARTITION_POINT(a, INTEGER_RANK, b);" => |a: Source<T>, b| a.count_before(b);
        }
        // Where element `b` goes, if each run whose ranks differ only in the low bits of the mask `c` is sorted
        // stably. Its complement asks for descending order. A run longer than `REACH` must be in order already.
        Nudge -> U64 {
            float "NUDGED(a, FLOAT_RANK, b, c);" => |a: Source<T>, b: u64, c: i64| a.nudged(b as usize, c);
            bits  "NUDGED(a, INTEGER_RANK, b, c);" => |a: Source<T>, b: u64, c: i64| a.nudged(b as usize, c);
        }
    }};
}

/// Runs `$body`, with the types `T` and `U` and the constant `MEMBER` defined, if `$dtype` is in the named set.
macro_rules! if_in_set {
    (boolean $($rest:tt)*) => { if_in_set!([Bool u8, u8;] $($rest)*) };
    (signed $($rest:tt)*) => { if_in_set!([I8 i8, u8; I16 i16, u16; I32 i32, u32; I64 i64, u64;] $($rest)*) };
    (unsigned $($rest:tt)*) => { if_in_set!([U8 u8, u8; U16 u16, u16; U32 u32, u32; U64 u64, u64;] $($rest)*) };
    (index32 $($rest:tt)*) => { if_in_set!([U32 u32, u32;] $($rest)*) };
    (index64 $($rest:tt)*) => { if_in_set!([U64 u64, u64;] $($rest)*) };
    (float $($rest:tt)*) => { if_in_set!([F32 f32, u32; F64 f64, u64;] $($rest)*) };
    (pair $($rest:tt)*) => { if_in_set!([Pair [u64; 2], u128;] $($rest)*) };
    (complex $($rest:tt)*) => {
        #[cfg(feature = "complex")]
        if_in_set!([C32 num_complex::Complex32, u64; C64 num_complex::Complex64, u128;] $($rest)*);
    };
    (integer $($rest:tt)*) => { if_in_set!(signed $($rest)*); if_in_set!(unsigned $($rest)*) };
    (bits $($rest:tt)*) => { if_in_set!(integer $($rest)*); if_in_set!(boolean $($rest)*) };
    (ordered $($rest:tt)*) => { if_in_set!(bits $($rest)*); if_in_set!(float $($rest)*) };
    (inexact $($rest:tt)*) => { if_in_set!(float $($rest)*); if_in_set!(complex $($rest)*); };
    // These only move values, so the width is all that matters.
    (any $dtype:ident, $body:expr) => {
        if_in_set!([U8 u8, u8; U16 u16, u16; U32 u32, u32; U64 u64, u64; Pair u128, u128;] $dtype.unsigned(), $body)
    };
    ([$($member:ident $t:ty, $u:ty;)*] $dtype:expr, $body:expr) => {
        $(if $dtype == $crate::dtype::DType::$member {
            #[allow(dead_code)]
            type T = $t;
            #[allow(dead_code)]
            type U = $u;
            #[allow(dead_code)]
            const MEMBER: $crate::dtype::DType = $crate::dtype::DType::$member;
            $body;
        })*
    };
}

pub(crate) use {if_in_set, operation_table};
