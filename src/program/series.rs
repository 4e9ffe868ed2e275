//! The power series behind normal draws, which both back ends evaluate by Horner's rule.

use crate::dtype::DType;

/// Coefficients of powers of x², lowest first.
pub(crate) type Series = [f64; 11];

/// atanh(x) / x.
pub(crate) const ATANH: Series = {
    let mut series = [0.0; 11];
    let mut k = 0;
    while k < series.len() {
        series[k] = 1.0 / (2 * k + 1) as f64;
        k += 1;
    }
    series
};

/// sin(x) / x.
pub(crate) const SINE: Series = alternating_factorials(1);

pub(crate) const COSINE: Series = alternating_factorials(0);

const fn alternating_factorials(first: usize) -> Series {
    let mut series = [1.0; 11];
    let mut k = 1;
    while k < series.len() {
        let n = 2 * k + first;
        series[k] = -series[k - 1] / (n * (n - 1)) as f64;
        k += 1;
    }
    series
}

/// How many coefficients reach the precision of `dtype`.
pub(crate) const fn terms(dtype: DType) -> usize {
    if dtype.size() == 4 { 5 } else { ATANH.len() }
}
