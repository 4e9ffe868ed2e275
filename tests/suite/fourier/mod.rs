//! Fourier transforms.

mod accuracy;
mod calls;
mod exact;
pub mod lanes;

use gpuvec::{Element, Float};
use num_complex::Complex;

use crate::support::*;

/// `f32` or `f64`.
pub trait Real: Float + rustfft::FftNum + Into<f64> {}

impl<R: Float + rustfft::FftNum + Into<f64>> Real for R {}

fn points<R: Real>(len: usize, seed: u64) -> Vec<Complex<R>> {
    tame::<R>(2 * len, seed).chunks(2).map(|parts| Complex::new(parts[0], parts[1])).collect()
}

fn widened<R: Real>(z: &Complex<R>) -> Complex<f64> {
    Complex::new(z.re.into(), z.im.into())
}

fn as_points<R: Real>(reals: &[R]) -> Vec<Complex<R>> {
    reals.iter().map(|&re| Complex::new(re, R::zero())).collect()
}

/// Asserts that the relative RMS error is within so many epsilons.
#[track_caller]
fn assert_close<R: Real>(got: &[Complex<R>], expected: &[Complex<R>], epsilons: f64, what: &str)
where
    Complex<R>: Element,
{
    assert_eq!(got.len(), expected.len(), "{what}");
    let error: f64 = got.iter().zip(expected).map(|(a, b)| (widened(a) - widened(b)).norm_sqr()).sum();
    let size: f64 = expected.iter().map(|z| widened(z).norm_sqr()).sum();
    let error = (error / size).sqrt() / R::epsilon().into();
    assert!(error <= epsilons, "{what}: an error of {error} epsilons");
}
