//! Regressions from NIST's Statistical Reference Datasets, which are in the public domain, and closed forms.

use std::f64::consts::PI;

use gpuvec::Norm;

use super::*;

/// J. W. Longley's, 1967: employment, and then six predictors.
const LONGLEY: [[f64; 7]; 16] = [
    [60323.0, 83.0, 234289.0, 2356.0, 1590.0, 107608.0, 1947.0],
    [61122.0, 88.5, 259426.0, 2325.0, 1456.0, 108632.0, 1948.0],
    [60171.0, 88.2, 258054.0, 3682.0, 1616.0, 109773.0, 1949.0],
    [61187.0, 89.5, 284599.0, 3351.0, 1650.0, 110929.0, 1950.0],
    [63221.0, 96.2, 328975.0, 2099.0, 3099.0, 112075.0, 1951.0],
    [63639.0, 98.1, 346999.0, 1932.0, 3594.0, 113270.0, 1952.0],
    [64989.0, 99.0, 365385.0, 1870.0, 3547.0, 115094.0, 1953.0],
    [63761.0, 100.0, 363112.0, 3578.0, 3350.0, 116219.0, 1954.0],
    [66019.0, 101.2, 397469.0, 2904.0, 3048.0, 117388.0, 1955.0],
    [67857.0, 104.6, 419180.0, 2822.0, 2857.0, 118734.0, 1956.0],
    [68169.0, 108.4, 442769.0, 2936.0, 2798.0, 120445.0, 1957.0],
    [66513.0, 110.8, 444546.0, 4681.0, 2637.0, 121950.0, 1958.0],
    [68655.0, 112.6, 482704.0, 3813.0, 2552.0, 123366.0, 1959.0],
    [69564.0, 114.2, 502601.0, 3931.0, 2514.0, 125368.0, 1960.0],
    [69331.0, 115.7, 518173.0, 4806.0, 2572.0, 127852.0, 1961.0],
    [70551.0, 116.9, 554894.0, 4007.0, 2827.0, 130081.0, 1962.0],
];

#[track_caller]
fn assert_digits(got: &[f64], expected: &[f64], digits: i32) {
    assert_eq!(got.len(), expected.len());
    let is_near =
        |(got, expected): (&f64, &f64)| (got - expected).abs() <= expected.abs() * 0.1f64.powi(digits);
    assert!(got.iter().zip(expected).all(is_near), "{got:?} is not {expected:?}");
}

fn fit(x: Matrix<f64>, y: impl Fn(usize) -> f64) -> Vec<f64> {
    x.upload().lstsq(&upload(&(0..x.rows).map(y).collect::<Vec<_>>())).unwrap().to_vec().unwrap()
}

#[test]
fn regressions_have_their_certified_values() {
    if !has::<f64>() {
        return;
    }
    let longley =
        fit(Matrix::new([16, 7], |i, j| if j == 0 { 1.0 } else { LONGLEY[i][j] }), |i| LONGLEY[i][0]);
    let certified = [
        -3482258.63459582,
        15.0618722713733,
        -0.0358191792925910,
        -2.02022980381683,
        -1.03322686717359,
        -0.0511041056535807,
        1829.15146461355,
    ];
    assert_digits(&longley, &certified, 10);
    if is_in_share(1) {
        // Wampler's first two, and NoInt1.
        for (ratio, digits) in [(1.0, 8), (0.1, 11)] {
            let powers = Matrix::new([21, 6], |i, j| (i as f64).powi(j as i32));
            let factors: Vec<_> = (0..6).map(|j| f64::powi(ratio, j)).collect();
            let y = |i: usize| (0..6).map(|j| powers[[i, j]] * factors[j]).sum();
            assert_digits(&fit(powers.clone(), y), &factors, digits);
        }
        let slope = fit(Matrix::new([11, 1], |i, _| 60.0 + i as f64), |i| 130.0 + i as f64);
        assert_digits(&slope, &[2.07438016528926], 14);
    }
}

#[test]
fn least_squares_lose_no_digits_to_the_scales_of_columns() {
    if has::<f64>() && is_in_share(1) {
        for shape @ [_, columns] in [[30, 8], [90, 50]] {
            let (a, scale) = (Matrix::<f64>::random(shape, 1), |j: usize| 0.5f64.powi((j % 5 * 9) as i32));
            let scaled = Matrix::new(shape, |i, j| a[[i, j]] * scale(j));
            let expected: Vec<_> = (0..columns).map(|j| scale(j).recip()).collect();
            assert_digits(&fit(scaled, |i| (0..columns).map(|j| a[[i, j]]).sum()), &expected, 13);
        }
    }
}

#[test]
fn second_differences_have_their_closed_forms() {
    if has::<f64>() && is_in_share(1) {
        for side in [6, 100] {
            let a = Matrix::new([side; 2], |i, j| [2.0, -1.0, 0.0][i.abs_diff(j).min(2)]).upload();
            let value = |k: usize| (2.0 * (k as f64 * PI / (2 * side + 2) as f64).sin()).powi(2);
            let values: Vec<_> = (1..=side).map(value).collect();
            assert_digits(&a.eigvalsh().unwrap().to_vec().unwrap(), &values, 11);
            assert_digits(&a.svdvals().unwrap().flip(0).to_vec().unwrap(), &values, 11);
            let norms = [Norm::Frobenius, Norm::One, Norm::Two, Norm::Infinity, Norm::Nuclear];
            let expected = [(6.0 * side as f64 - 2.0).sqrt(), 4.0, value(side), 4.0, 2.0 * side as f64];
            assert_digits(&norms.map(|norm| a.matrix_norm(norm).unwrap().get([]).unwrap()), &expected, 13);
            assert_digits(&a.det().unwrap().to_vec().unwrap(), &[side as f64 + 1.0], 12);
        }
    }
}
