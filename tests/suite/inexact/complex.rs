//! Functions of complex numbers, against `num-complex` in `f64` and C99's special cases.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use gpuvec::{GpuVec, math};
use num_complex::{Complex32, Complex64};

use crate::support::*;

const INFINITY: f32 = f32::INFINITY;

fn widened(z: Complex32) -> Complex64 {
    Complex64::new(z.re.into(), z.im.into())
}

/// Numbers of every size, with parts that are alike and unlike.
fn numbers(seed: u64) -> Vec<Complex32> {
    let parts =
        |seed| [wild::<f32>(2000, seed), tame(2000, seed)].concat().into_iter().filter(|x| x.is_finite());
    let alike =
        parts(seed).zip(tame::<f32>(2000, seed)).map(|(re, ratio)| Complex32::new(re, re * (ratio / 100.0)));
    let all = parts(seed).zip(parts(seed + 10)).map(|(re, im)| Complex32::new(re, im)).chain(alike);
    all.filter(|z| z.is_finite() && z.re != 0.0 && z.im != 0.0).collect()
}

/// Where the result fits, its error is within a few epsilons of its modulus.
fn assert_close(got: &GpuVec<Complex32>, expected: impl Iterator<Item = Complex64>, name: &str) {
    for (i, (got, expected)) in got.to_vec().unwrap().into_iter().zip(expected).enumerate() {
        let allowed = 3.0 * f64::from(f32::EPSILON) * expected.norm().max(f32::MIN_POSITIVE.into());
        let fits = expected.re.abs().max(expected.im.abs()) < f64::from(f32::MAX) * 0.999;
        assert!(!fits || (widened(got) - expected).norm() <= allowed, "{name} at {i}: {got}, not {expected}");
    }
}

#[test]
fn functions_are_accurate_over_the_whole_range() {
    let (mut zs, mut ws) = (numbers(1), numbers(2));
    zs.extend(
        [(89.0, FRAC_PI_4), (0.6, 0.8), (f32::MAX, f32::MAX), (1e-45, 1e-45)]
            .map(|(re, im)| Complex32::new(re, im)),
    );
    ws = ws.into_iter().cycle().take(zs.len()).collect();
    let (z, wide) = (upload(&zs), || zs.iter().copied().map(widened));
    // Not every C library reduces a huge angle well.
    let exp = |z: Complex64| Complex64::new(pxfm::f_cos(z.im), pxfm::f_sin(z.im)) * z.re.exp();
    assert_close(&z.exp(), wide().map(exp), "exp");
    let ln = |z: Complex64| match z.norm() {
        0.5..2.0 => Complex64::new((z.re.mul_add(z.re, -1.0) + z.im * z.im).ln_1p() / 2.0, z.arg()),
        _ => z.ln(),
    };
    assert_close(&z.ln(), wide().map(ln), "ln");
    assert_close(&z.sqrt(), wide().map(Complex64::sqrt), "sqrt");
    assert_close(&z.fdiv(upload(&ws)), wide().zip(&ws).map(|(z, &w)| z / widened(w)), "fdiv");
    assert_close(&z.fdiv(&z), wide().map(|_| 1.0.into()), "fdiv by itself");
}

#[test]
fn cuts_zeros_and_infinities_follow_c99() {
    type Case = ((f32, f32), (f32, f32));
    let check = |function: fn(&GpuVec<Complex32>) -> GpuVec<Complex32>, cases: &[Case]| {
        let both = |&((re, im), (x, y)): &Case| {
            [(Complex32::new(re, im), Complex32::new(x, y)), (Complex32::new(re, -im), Complex32::new(x, -y))]
        };
        let (zs, expected): (Vec<_>, Vec<_>) = cases.iter().flat_map(both).unzip();
        assert_same_bits(&function(&upload(&zs)), &expected);
    };
    let roots = [
        ((-4.0, 0.0), (0.0, 2.0)),
        ((-0.0, 0.0), (0.0, 0.0)),
        ((3.0, 4.0), (2.0, 1.0)),
        ((-INFINITY, 1.0), (0.0, INFINITY)),
    ];
    check(
        GpuVec::sqrt,
        &[&roots[..], &[((INFINITY, 1.0), (INFINITY, 0.0)), ((f32::NAN, INFINITY), (INFINITY, INFINITY))]]
            .concat(),
    );
    check(
        GpuVec::ln,
        &[((-1.0, 0.0), (0.0, PI)), ((0.0, 0.0), (-INFINITY, 0.0)), ((1.0, INFINITY), (INFINITY, FRAC_PI_2))],
    );
    check(
        GpuVec::exp,
        &[((0.0, 0.0), (1.0, 0.0)), ((INFINITY, 0.0), (INFINITY, 0.0)), ((-INFINITY, 1.0), (0.0, 0.0))],
    );
    assert_eq!(upload(&[Complex32::new(-INFINITY, INFINITY)]).exp().get(0).unwrap(), Complex32::ZERO);
}

/// Every pair of a zero, a number, a huge number, an infinity and a NaN, with both signs.
fn special_numbers() -> Vec<Complex32> {
    let parts = [0.0, 2.0, 1e30, INFINITY, f32::NAN].map(|part| [part, -part]).concat();
    parts.iter().flat_map(|&re| parts.iter().map(move |&im| Complex32::new(re, im))).collect()
}

/// The tables of annex G, for a part that is not finite. They take the sign of the imaginary part off, and
/// put it back on the result's. Where they leave a sign open, it is taken as positive.
#[test]
fn functions_of_infinities_and_nans_follow_annex_g() {
    const NAN: f32 = f32::NAN;
    type Table = fn(f32, f32) -> (f32, f32);
    let exp: Table = |x, y| match (x, y) {
        (f32::NEG_INFINITY, _) if !y.is_finite() => (0.0, 0.0),
        (INFINITY, _) if !y.is_finite() => (INFINITY, NAN),
        (_, 0.0) => (x.exp(), 0.0),
        _ => (x.exp() * math::cos(y), x.exp() * math::sin(y)),
    };
    let ln: Table =
        |x, y| (if x.is_infinite() || y.is_infinite() { INFINITY } else { NAN }, math::atan2(y, x));
    let sqrt: Table = |x, y| match (x, y) {
        (_, INFINITY) => (INFINITY, INFINITY),
        (INFINITY, _) => (INFINITY, y * 0.0),
        (f32::NEG_INFINITY, _) => (y * 0.0, INFINITY),
        _ => (NAN, NAN),
    };
    let zs: Vec<_> = special_numbers().into_iter().filter(|z| !z.is_finite()).collect();
    let z = upload(&zs);
    for (got, table, has_open_zero) in [(z.exp(), exp, true), (z.ln(), ln, false), (z.sqrt(), sqrt, false)] {
        let expected = zs.iter().map(|z| {
            let (re, im) = table(z.re, z.im.abs());
            let is_open = z.im.is_nan() || has_open_zero && z.im.is_infinite();
            Complex32::new(re, if z.im.is_sign_negative() && !is_open { -im } else { im })
        });
        assert_same_bits(&got, &expected.collect::<Vec<_>>());
    }
}

#[test]
fn quotients_of_zeros_and_infinities_follow_annex_g() {
    let all = special_numbers();
    let (zs, ws): (Vec<_>, Vec<_>) = all.iter().flat_map(|&z| all.iter().map(move |&w| (z, w))).unzip();
    let quotients = upload(&zs).fdiv(upload(&ws)).to_vec().unwrap();
    // One infinite part makes an infinity, whatever the other is.
    let is_infinity = |z: Complex32| z.re.is_infinite() || z.im.is_infinite();
    for ((z, w), got) in zs.into_iter().zip(ws).zip(quotients) {
        let is_right = match (z.is_finite(), w.is_finite()) {
            (false, true) if is_infinity(z) => is_infinity(got),
            (true, false) if is_infinity(w) => got == Complex32::ZERO,
            (true, true) if w == Complex32::ZERO && z != Complex32::ZERO => is_infinity(got),
            (true, true) if w != Complex32::ZERO => got.is_finite(),
            _ => got.re.is_nan() && got.im.is_nan(),
        };
        assert!(is_right, "{z} over {w} is not {got}");
    }
    let z = Complex32::new;
    let (above, below) =
        ([z(1.0, 1.0), z(-INFINITY, 1.0), z(1.0, -2.0)], [z(INFINITY, 0.0), z(1.0, 1.0), z(-0.0, 0.0)]);
    assert_same_bits(
        &upload(&above).fdiv(upload(&below)),
        &[z(0.0, 0.0), z(-INFINITY, INFINITY), z(-INFINITY, INFINITY)],
    );
}

#[test]
fn a_quotients_smaller_part_is_as_accurate_as_its_larger() {
    let (zs, ws): (Vec<_>, Vec<_>) =
        normal(&numbers(1)).into_iter().zip(normal(&numbers(2)).into_iter().rev()).unzip();
    let quotients = upload(&zs).fdiv(upload(&ws)).to_vec().unwrap();
    for ((z, w), got) in zs.into_iter().map(widened).zip(ws.into_iter().map(widened)).zip(quotients) {
        for (terms, got) in [([z.re * w.re, z.im * w.im], got.re), ([z.im * w.re, -z.re * w.im], got.im)] {
            // Only a part whose two terms cancel may lose digits.
            let [exact, size] = [terms, terms.map(f64::abs)].map(|[a, b]| (a + b) / w.norm_sqr());
            let allowed = 3.0 * f64::from(f32::EPSILON) * size + f64::from(f32::MIN_POSITIVE);
            let fits = size < f64::from(f32::MAX) * 0.999;
            assert!(!fits || (f64::from(got) - exact).abs() <= allowed, "{z} over {w}: {got}, not {exact}");
        }
    }
    if has::<f64>() {
        let z = Complex64::new;
        let (above, below) =
            ([z(1e200, 1e-200), z(2f64.powi(1000), 0.0)], [z(2.0, 0.0), z(2f64.powi(300), 2f64.powi(-900))]);
        let expected = [z(5e199, 5e-201), z(2f64.powi(700), -2f64.powi(-500))];
        assert_same_bits(&upload(&above).fdiv(upload(&below)), &expected);
    }
}

#[test]
fn powers_scaling_and_polar_form_have_the_bits_of_plain_rust() {
    if !has::<f64>() {
        return;
    }
    let [xs, ys] = [1, 2].map(|seed| [tame::<f64>(300, seed), wild(300, seed)].concat());
    let zs: Vec<_> = xs.iter().zip(&ys).map(|(&re, &im)| Complex64::new(re, im)).collect();
    let (x, y, z) = (upload(&xs), upload(&ys), upload(&zs));
    let each =
        |function: &dyn Fn(Complex64) -> Complex64| zs.iter().copied().map(function).collect::<Vec<_>>();
    for exponent in [0, 1, 2, 6, 13, -1, -12, i32::MIN] {
        assert_same_bits(&z.powi(exponent), &each(&|z| z.powi(exponent)));
    }
    assert_same_bits(&z.scale(&y).unscale(3.0), &each(&|z| z.scale(z.im).unscale(3.0)));
    let polar = each(&|z| Complex64::new(z.re * math::cos(z.im), z.re * math::sin(z.im)));
    assert_same_bits(&GpuVec::from_polar(&x, &y), &polar);
}

#[test]
fn a_mean_is_complex_and_a_norm_is_real() {
    for scale in [1.0, 1e-30, 1e36] {
        let parts = [1, 2].map(|seed| tame::<f32>(600, seed).iter().map(|x| x * scale).collect::<Vec<_>>());
        let zs: Vec<_> = (0..600).map(|i| Complex32::new(parts[0][i], parts[1][i]) / 20.0).collect();
        let (z, wide) = (upload(&zs), || zs.iter().copied().map(widened));
        let (mean, norm) = (z.mean().unwrap(), z.norm().unwrap());
        let expected = wide().map(|z| z.norm_sqr()).sum::<f64>().sqrt();
        assert!((f64::from(norm) / expected - 1.0).abs() < 1e-6, "{norm}");
        assert!((widened(mean) - wide().sum::<Complex64>() / 600.0).norm() < 1e-8 * expected, "{mean}");

        let rows = z.reshape([1, 600]);
        assert_eq!((rows.mean_axis(1).get([0]).unwrap(), rows.norm_axis(1).get([0]).unwrap()), (mean, norm));
        assert_eq!(
            (z.mean_on_device().unwrap().get().unwrap(), z.norm_on_device().unwrap().get().unwrap()),
            (mean, norm)
        );
    }
}

/// Each of these leaves its type to be inferred, as programs for real numbers always could.
#[test]
fn real_types_are_still_inferred() {
    let norm: f32 = GpuVec::from_slice(ctx(), &[3.0, 4.0]).unwrap().norm().unwrap();
    let powers: Vec<GpuVec<f32>> = [GpuVec::zeros(ctx(), 1)].iter().map(GpuVec::exp).collect();
    assert_eq!((norm, powers[0].get(0).unwrap()), (5.0, 1.0));
}
