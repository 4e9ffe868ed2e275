//! Errors, against a direct sum and against `rustfft`'s. These run on the host, whose bits every
//! device is shown to have.

use gpuvec::{Context, Device, GpuVec};
use rustfft::FftPlanner;

use super::*;

/// Primes, prime powers, primes with smooth factors, and the neighbours of every length at which the steps change.
const LONGER: [usize; 36] = [
    169,
    243,
    257,
    343,
    625,
    1000,
    1009,
    1024,
    1331,
    2039,
    2048,
    2053,
    2187,
    2197,
    2310,
    3125,
    4093,
    4095,
    4096,
    4097,
    4116,
    6561,
    8191,
    8192,
    8194,
    15625,
    16807,
    28561,
    30030,
    65537,
    31 * 15,
    31 * 16,
    31 << 10,
    17 << 12,
    127 << 9,
    40961,
];

fn check_length<R: Real>(ctx: &Context, len: usize)
where
    Complex<R>: Element,
{
    let (roots, mut planner) = (exact::roots(len), FftPlanner::new());
    // Some elements of a long transform stand for all.
    let stride = (len / ((1 << 19) / len).max(24)) | 1;
    let mut check = |what: &str, x: &[Complex<R>], got: &[Complex<R>]| {
        let (wide, mut theirs): (Vec<_>, _) = (x.iter().map(widened).collect(), x.to_vec());
        planner.plan_fft_forward(len).process(&mut theirs);
        assert_close(got, &theirs[..got.len()], 10.0, &format!("{what} of {len}"));
        let exact: Vec<_> =
            (0..got.len()).step_by(stride).map(|k| (k, exact::element(&wide, &roots, k))).collect();
        let squares = |of: &dyn Fn(usize) -> Complex<f64>| {
            exact.iter().map(|&(k, z)| z.minus(of(k)).norm_sqr()).sum::<f64>()
        };
        // By Parseval's theorem.
        let size = wide.iter().map(Complex::norm_sqr).sum::<f64>() * exact.len() as f64;
        let [ours, theirs] =
            [got, &theirs].map(|of| (squares(&|k| widened(&of[k])) / size).sqrt() / R::epsilon().into());
        assert!(ours <= (1.5 * theirs).max(2.0), "{what} of {len}: {ours} epsilons, and rustfft {theirs}");
        println!("{what} of {len}: {ours:.2} epsilons, and rustfft {theirs:.2}");
    };

    let (zs, xs) = (points::<R>(len, 1), tame::<R>(len, 2));
    let (z, x) = (GpuVec::from_slice(ctx, &zs).unwrap(), GpuVec::from_slice(ctx, &xs).unwrap());
    let (spectrum, half) = (z.fft().unwrap(), x.rfft().unwrap());
    assert_eq!([spectrum.len(), half.len()], [len, len / 2 + 1]);
    check("fft", &zs, &spectrum.to_vec().unwrap());
    check("rfft", &as_points(&xs), &half.to_vec().unwrap());
    assert_close(&spectrum.ifft().unwrap().to_vec().unwrap(), &zs, 4.5, &format!("ifft of {len}"));
    let back = half.irfft(len).unwrap().to_vec().unwrap();
    assert_close(&as_points(&back), &as_points(&xs), 4.5, &format!("irfft of {len}"));
}

fn check_lengths(lengths: impl IntoIterator<Item = usize>) {
    let host = Context::on(&Device::host()).unwrap();
    for len in lengths {
        check_length::<f32>(&host, len);
        check_length::<f64>(&host, len);
    }
}

#[test]
fn short_lengths() {
    check_lengths(1..=130);
}

#[test]
fn longer_lengths() {
    check_lengths(LONGER);
}

#[test]
#[ignore = "takes minutes"]
fn a_thousand_more_lengths() {
    check_lengths((131..1100).chain([
        1 << 20,
        (1 << 20) + 2,
        1_000_000,
        3usize.pow(13),
        13usize.pow(6),
        1 << 23,
    ]));
}
