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
    let expected: Vec<_> =
        padded.windows(37).map(|window| tree_reduce(&products(window), f32::plus)).collect();
    assert_same_bits(&upload(&xs).convolve(&upload(&taps), Full), &expected);
}

#[test]
fn padding_adds_zero_under_a_tap_that_is_not_finite() {
    const INF: f32 = f32::INFINITY;
    let x = upload(&[2.0f32, 3.0, 4.0]);
    assert_same_bits(&x.convolve(&upload(&[5.0, INF]), Full), &[10.0, INF, INF, INF]);
    // A zero of the signal's own still meets the tap, and padding keeps the sign of 0 × a finite one.
    assert_same_bits(&upload(&[0.0f32, 1.0]).convolve(&upload(&[5.0, INF]), Full), &[0.0, f32::NAN, INF]);
    assert_same_bits(&upload(&[0.0f32]).convolve(&upload(&[-1.0, -1.0]), Full), &[-0.0, -0.0]);

    let mut taps = upload(&[5.0f32, 1.0]);
    assert_same_bits(&x.convolve(&taps, Full), &[10.0, 17.0, 23.0, 4.0]);
    taps.set(1, INF).unwrap();
    assert_same_bits(&x.convolve(&taps, Full), &[10.0, INF, INF, INF]);

    let odd = [(9, 4, 0), (9, 4, 3), (3, 8, 1), (3, 8, 7), (1, 5, 2)];
    for (len, count, at) in odd.into_iter().filter(|_| on_host()) {
        let [xs, mut taps] = [len, count].map(|len| (1..=len).map(|n| n as f32).collect::<Vec<_>>());
        for (overlap, tap) in [(Full, f32::NAN), (Same, -INF), (Valid, INF)] {
            taps[at] = tap;
            assert_same_bits(
                &upload(&xs).convolve(&upload(&taps), overlap),
                &convolution(&xs, &taps, overlap),
            );
            assert_same_bits(
                &upload(&xs).correlate(&upload(&taps), overlap),
                &correlation(&xs, &taps, overlap),
            );
        }
    }
    #[cfg(feature = "half")]
    {
        let halves =
            |values: &[f32]| values.iter().map(|&value| half::f16::from_f32(value)).collect::<Vec<_>>();
        let got = upload(&halves(&[2.0, 3.0])).convolve(&upload(&halves(&[5.0, INF])), Full);
        assert_same_bits(&got, &halves(&[10.0, INF, INF]));
    }
    #[cfg(feature = "complex")]
    {
        let z = num_complex::Complex32::new;
        let got = upload(&[z(2.0, 1.0)]).convolve(&upload(&[z(5.0, 0.0), z(1.0, INF)]), Full);
        assert_same_bits(&got, &[z(10.0, 5.0), z(-INF, INF)]);
    }
}

#[test]
fn taps_are_checked_once_and_only_for_padding() {
    let ctx = fresh_context();
    let [x, taps] = [100, 5].map(|len| GpuVec::from_slice(&ctx, &tame::<f32>(len, 1)).unwrap());
    let launches = |overlap| {
        let before = ctx.stats().launches;
        x.convolve(&taps, overlap).eval().unwrap();
        ctx.stats().launches - before
    };
    let [unpadded, first, second] = [Valid, Full, Full].map(launches);
    assert_eq!((unpadded, first), (1, second + 1));
}

#[test]
fn windows_of_views_and_generators() {
    assert_same_bits(&upload(&[1, 2, 3, 4, 5]).rev().step_by(2).windows(2).flatten(), &[5, 3, 3, 1]);
    assert_same_bits(&GpuVec::<u8>::iota(ctx(), 4).windows(3).t().flatten(), &[0, 1, 1, 2, 2, 3]);
}
