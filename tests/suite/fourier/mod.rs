//! Fourier transforms.

mod accuracy;
mod calls;
mod exact;
pub mod lanes;

use gpuvec::{Element, Float};
use num_complex::Complex;

use crate::frozen::{assert_frozen, digest, mixed};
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

/// The other tests hold each device against the host.
fn check_frozen<R: Real>()
where
    Complex<R>: Element,
{
    let lens = [16, 360, 1000, 1009, 1024, 3003, 4096, 8192, 31 << 6, 3 << 19];
    let digests = lens.into_iter().filter(|_| on_host()).map(|len| {
        let number = |i: usize| R::of((mixed(i as u64) >> 44) as f64 - 500_000.0);
        let reals = upload(&(0..len).map(number).collect::<Vec<_>>());
        let (z, half) = (gpuvec::GpuVec::from_parts(&reals, reals.rev()), reals.rfft().unwrap());
        let mut parts = half.irfft(len).unwrap().to_vec().unwrap();
        for result in [z.fft().unwrap(), z.ifft().unwrap(), half] {
            parts.extend(result.to_vec().unwrap().into_iter().flat_map(|z| [z.re, z.im]));
        }
        (format!("transforms of {len}"), digest(&parts))
    });
    assert_frozen(digests, std::any::type_name::<R>());
}

for_types!(transforms_have_the_frozen_bits: f32 f64 => { check_frozen::<T>(); });
