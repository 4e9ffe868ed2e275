//! Standard normal draws from random words, by the Box-Muller transform. Its logarithm, sine and
//! cosine are plain power series, whose bits `docs/random.md` fixes.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2};

use super::real::{Exact, Real, select, two_to};

/// Coefficients of powers of x², lowest first.
type Series = [f64; 11];

/// atanh(x) / x.
const ATANH: Series = {
    let (mut series, mut k) = ([0.0; 11], 0);
    while k < series.len() {
        series[k] = 1.0 / (2 * k + 1) as f64;
        k += 1;
    }
    series
};

/// 2 sin(x) / x, and 2 cos(x).
const SINE: Series = alternating_factorials(1);
const COSINE: Series = alternating_factorials(0);

const fn alternating_factorials(first: usize) -> Series {
    let (mut series, mut k) = ([2.0; 11], 1);
    while k < series.len() {
        let n = 2 * k + first;
        series[k] = -series[k - 1] / (n * (n - 1)) as f64;
        k += 1;
    }
    series
}

#[cfg_attr(optimised, inline(always))]
fn sum<E: Exact>(series: &Series, x: Real<E>) -> Real<E> {
    let (last, square) = (Real::<E>::by_width(4, 10), x * x);
    let mut total = Real::from(series[last]);
    for n in (0..last).rev() {
        total = total * square + series[n];
    }
    total
}

/// Two draws from two values, of which only the bits count. Powers of two change no digits, so they stand
/// where they cost no step.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn normal_pair<E: Exact>([first, second]: [Real<E>; 2]) -> [Real<E>; 2] {
    // (first | 1) / 2^WIDTH lies in (0, 1], and is split into mantissa * 2^exponent.
    let whole = (first.bits() | 1).rounded().bits();
    let doublings = (whole - Real::from(FRAC_1_SQRT_2).bits()) >> Real::<E>::FRACTION;
    let (mantissa, exponent) =
        ((whole - (doublings << Real::<E>::FRACTION)).real(), doublings.value_less(E::WIDTH as f64));
    let ratio = (mantissa - 1.0).over(mantissa + 1.0);
    let half_radius =
        (-(sum(&ATANH, ratio) * ratio + exponent * (LN_2 / 2.0))).sqrt().flipped_by(second.bits());

    // The top two bits choose a quarter turn, and the others an angle within it.
    let quarter = two_to(E::WIDTH as i64);
    let angle = ((second.bits() << 2).rounded() - quarter / 2.0) * (FRAC_PI_2 / quarter);
    let (x, y) = (half_radius * sum(&COSINE, angle), half_radius * (sum(&SINE, angle) * angle));
    let is_upright = (second.bits() << 1).real().is_sign_negative();
    [select(is_upright, -y, x), select(is_upright, x, y)]
}
