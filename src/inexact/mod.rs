//! `exp`, `sin` and their kin, as fixed sequences of exactly rounded steps. Each is written once, over
//! [`Exact`]: the host computes the steps, and the OpenCL back end prints them. In a program, each
//! function stays one operation.
//!
//! There are no branches and no tables on the common path, so work-items do not diverge and the host's
//! loops vectorise. Extra precision comes from pairs of floats and `fma`, never from a wider type. Huge
//! angles, the tails of `erf_inv`, and the signs and special cases of `powf` take a [rare path](Exact::unless_rare).
//! `scripts/fit_polynomials.py` derives every constant.
//!
//! The bits are frozen. No step may be reordered, fused or replaced by one that rounds differently.

mod butterfly;
mod circular;
mod constants;
mod erf;
mod exponential;
mod gamma;
mod logarithm;
mod normal;
mod pair;
mod real;
mod root;

#[cfg(feature = "complex")]
pub(crate) use self::butterfly::Part;
pub(crate) use self::butterfly::{MAX_RADIX, Point, butterfly};
pub(crate) use self::circular::{acos, asin, atan, atan2, cos, cos_and_sin_of_quarters, sin, tan};
pub(crate) use self::erf::{erf, erf_inv, erfc};
pub(crate) use self::exponential::{cosh, exp, exp_m1, exp2, powf, sinh, tanh};
pub(crate) use self::gamma::{digamma, gamma, ln_gamma};
pub(crate) use self::logarithm::{acosh, asinh, atanh, ln, ln_1p, ln_hypot, log, log2, log10};
pub(crate) use self::normal::normal_pair;
pub(crate) use self::real::{Exact, Rare, Real, exact_steps};
pub(crate) use self::root::{cbrt, hypot};

/// Passes each function's operation, name and operands to the macro `$consumer`. `rare` marks those
/// with a [rare path](Exact::unless_rare).
macro_rules! inexact_functions {
    ($consumer:ident) => { $consumer! {
        Cbrt cbrt(x);  Hypot hypot(x, y);  Powf powf(x, y) rare;
        Exp exp(x);    Exp2 exp2(x);       ExpM1 exp_m1(x);
        Ln ln(x);      Log2 log2(x);       Log10 log10(x);  Ln1p ln_1p(x);  Log log(x, y);  LnHypot ln_hypot(x, y);
        Sin sin(x) rare;  Cos cos(x) rare;  Tan tan(x) rare;
        Asin asin(x);  Acos acos(x);       Atan atan(x);    Atan2 atan2(y, x);
        Sinh sinh(x);  Cosh cosh(x);       Tanh tanh(x);
        Asinh asinh(x);  Acosh acosh(x);   Atanh atanh(x);
        Erf erf(x);    Erfc erfc(x);       ErfInv erf_inv(x) rare;
        Gamma gamma(x);  LnGamma ln_gamma(x);  Digamma digamma(x);
    }};
}
pub(crate) use inexact_functions;
