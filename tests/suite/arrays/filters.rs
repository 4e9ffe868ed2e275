//! `windows`, `convolve` and `correlate`, as NumPy defines them.

use gpuvec::Overlap::{self, Full, Same, Valid};
use gpuvec::{GpuVec, Number};

use crate::support::*;

/// `c[k] = sum(a[n] * v[k - n])`, of which a mode keeps the middle.
fn convolution<T: Number>(a: &[T], v: &[T], overlap: Overlap) -> Vec<T> {
    let mut full = vec![T::zero(); a.len() + v.len() - 1];
    for (n, &a) in a.iter().enumerate() {
        v.iter().zip(&mut full[n..]).for_each(|(&v, sum)| *sum += a * v);
    }
    let (short, long) = (a.len().min(v.len()), a.len().max(v.len()));
    match overlap {
        Same => full[(short - 1) / 2..][..long].to_vec(),
        Valid => full[short - 1..long].to_vec(),
        _ => full,
    }
}

/// Of real numbers. NumPy puts the longer first, and then reverses the result.
fn correlation<T: Number>(a: &[T], v: &[T], overlap: Overlap) -> Vec<T> {
    let reversed = |xs: &[T]| xs.iter().rev().copied().collect::<Vec<_>>();
    if v.len() > a.len() {
        reversed(&correlation(v, a, overlap))
    } else {
        convolution(a, &reversed(v), overlap)
    }
}

#[test]
fn the_examples_in_numpys_manual() {
    let (a, v) = (upload(&[1.0f32, 2.0, 3.0]), upload(&[0.0, 1.0, 0.5]));
    assert_same_bits(&a.convolve(&v, Full), &[0.0, 1.0, 2.5, 4.0, 1.5]);
    assert_same_bits(&a.convolve(&v, Same), &[1.0, 2.5, 4.0]);
    assert_same_bits(&a.convolve(&v, Valid), &[2.5]);
    assert_same_bits(&a.correlate(&v, Full), &[0.5, 2.0, 3.5, 3.0, 0.0]);
    assert_same_bits(&a.correlate(&v, Same), &[2.0, 3.5, 3.0]);
    assert_same_bits(&a.correlate(&v, Valid), &[3.5]);
}

#[cfg(feature = "complex")]
#[test]
fn only_a_correlation_conjugates() {
    let numbers = |parts: &[(f32, f32)]| -> Vec<_> {
        parts.iter().map(|&(re, im)| num_complex::Complex::new(re, im)).collect()
    };
    let (xs, taps) =
        (numbers(&[(1.0, 1.0), (2.0, 0.0), (3.0, -1.0)]), numbers(&[(0.0, 0.0), (1.0, 0.0), (0.0, 0.5)]));
    let (a, v) = (upload(&xs), upload(&taps));
    // From NumPy's manual.
    let expected = numbers(&[(0.5, -0.5), (1.0, 0.0), (1.5, -1.5), (3.0, -1.0), (0.0, 0.0)]);
    assert_eq!(a.correlate(&v, Full).to_vec().unwrap(), expected);
    assert_eq!(a.convolve(&v, Full).to_vec().unwrap(), convolution(&xs, &taps, Full));
}

#[test]
fn lengths_and_centres_follow_numpy() {
    let lens = [1, 2, 3, 4, 7, 20, 65];
    let all = lens.into_iter().flat_map(|len| lens.map(|taps| (len, taps)));
    for (len, taps) in all.filter(|&pair| on_host() || pair == (4, 7)) {
        let (xs, weights) = (tame::<i32>(len, 1), tame::<i32>(taps, 2));
        let (a, v) = (upload(&xs), upload(&weights));
        for overlap in [Full, Same, Valid] {
            let got = [a.convolve(&v, overlap), a.correlate(&v, overlap)].map(|v| v.to_vec().unwrap());
            let expected = [convolution(&xs, &weights, overlap), correlation(&xs, &weights, overlap)];
            assert_eq!(got, expected, "{len} by {taps}, {overlap:?}");
        }
    }
}

#[test]
fn a_convolution_has_the_bits_of_its_windows_sums() {
    let (xs, taps) = (tame::<f32>(500, 1), tame::<f32>(37, 2));
    let padded = [&[0.0; 36], &xs[..], &[0.0; 36]].concat();
    let products =
        |window: &[f32]| window.iter().zip(taps.iter().rev()).map(|(x, t)| x * t).collect::<Vec<_>>();
    let expected: Vec<_> = padded.windows(37).map(|window| tree_fold(&products(window), f32::plus)).collect();
    assert_same_bits(&upload(&xs).convolve(&upload(&taps), Full), &expected);
}

#[test]
fn windows_of_views_and_generators() {
    assert_same_bits(&upload(&[1, 2, 3, 4, 5]).rev().step_by(2).windows(2).flatten(), &[5, 3, 3, 1]);
    assert_same_bits(&GpuVec::<u8>::iota(ctx(), 4).windows(3).t().flatten(), &[0, 1, 1, 2, 2, 3]);
}
