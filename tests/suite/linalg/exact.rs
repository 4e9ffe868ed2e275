//! LU, Cholesky and triangular solves against the plain loops, bit for bit.

use gpuvec::Triangle;

use super::*;

/// Around every edge of a block or a panel.
const SIDES: [usize; 19] = [1, 2, 3, 4, 5, 8, 9, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 261];

fn less_product<T: Entry>(sum: T, x: T, y: T) -> T {
    MulAdd::mul_add(-x, y, sum)
}

/// Both factors in one matrix, and the permutation.
fn plain_lu<T: Entry>(mut a: Matrix<T>) -> (Matrix<T>, Vec<u32>) {
    let (mut origins, [rows, columns]): (Vec<_>, _) = ((0..a.rows as u32).collect(), a.shape());
    for k in 0..rows.min(columns) {
        let size = |i: usize| a[[i, k]].parts()[0].abs() + a[[i, k]].parts()[1].abs();
        let pivot = (k..rows).fold(k, |best, i| if size(i) > size(best) { i } else { best });
        origins.swap(k, pivot);
        (0..columns).for_each(|j| a.elements.swap(k * columns + j, pivot * columns + j));
        for i in k + 1..rows {
            if !a[[k, k]].is_zero() {
                a[[i, k]] = a[[i, k]] / a[[k, k]];
            }
            (k + 1..columns).for_each(|j| a[[i, j]] = less_product(a[[i, j]], a[[i, k]], a[[k, j]]));
        }
    }
    (a, origins)
}

fn plain_cholesky<T: Entry>(a: &Matrix<T>) -> Matrix<T> {
    let mut l = Matrix::new(a.shape(), |_, _| T::zero());
    for (i, j) in (0..a.rows).flat_map(|i| (0..=i).map(move |j| (i, j))) {
        let sum = (0..j).fold(a[[i, j]], |sum, k| less_product(sum, l[[i, k]], Field::conj(l[[j, k]])));
        let root = l[[j, j]].parts()[0];
        l[[i, j]] = if i == j {
            T::from_real(sum.parts()[0].sqrt())
        } else {
            T::of_parts(sum.parts().map(|part| part / root))
        };
    }
    l
}

fn plain_substitution<T: Entry>(t: &Matrix<T>, half: Triangle, is_unit: bool, mut x: Matrix<T>) -> Matrix<T> {
    let order: Vec<_> =
        if half == Triangle::Lower { (0..t.rows).collect() } else { (0..t.rows).rev().collect() };
    for (step, &i) in order.iter().enumerate() {
        for j in 0..x.columns {
            let sum = order[..step].iter().fold(x[[i, j]], |sum, &k| less_product(sum, t[[i, k]], x[[k, j]]));
            x[[i, j]] = if is_unit { sum } else { sum / t[[i, i]] };
        }
    }
    x
}

fn plain_solve<T: Entry>(a: &Matrix<T>, b: &Matrix<T>) -> Matrix<T> {
    let (lu, origins) = plain_lu(a.clone());
    let permuted = Matrix::new(b.shape(), |i, j| b[[origins[i] as usize, j]]);
    plain_substitution(&lu, Triangle::Upper, false, plain_substitution(&lu, Triangle::Lower, true, permuted))
}

#[track_caller]
fn assert_same<T: Entry>(got: &GpuArray<T>, expected: impl Iterator<Item = Matrix<T>>, what: &str) {
    let expected: Vec<_> = expected.flat_map(|matrix| matrix.elements).collect();
    if let Err(mismatch) = compare(&got.to_vec().unwrap(), &expected) {
        panic!("{what} of the shape {:?}: {mismatch}", got.shape());
    }
}

fn batch_of<T: Entry>(batch: usize, matrix: impl Fn(u64) -> Matrix<T>) -> Vec<Matrix<T>> {
    (0..batch as u64).map(matrix).collect()
}

/// Every other matrix has small integers, and so ties, zero pivots and signed zeros.
pub fn check_lu<T: Entry>(batch: usize, shape @ [rows, columns]: [usize; 2]) {
    let matrices = batch_of(batch, |seed| {
        let (random, steps) = (Matrix::<T>::random(shape, seed), [1e6, 1.0][seed as usize % 2]);
        let coarse = |x: C64| C64::new((x.re * steps).round(), (x.im * steps).round());
        Matrix::new(shape, |i, j| {
            T::rounded(coarse(random[[i, j]].wide()) * f64::from(seed % 4 < 3 || j % 5 > 0))
        })
    });
    let (lu, steps) = (stacked(ctx(), &matrices).lu().unwrap(), rows.min(columns));
    let (packed, origins): (Vec<_>, Vec<_>) = matrices.into_iter().map(plain_lu).unzip();
    assert_eq!(lu.permutation().to_vec().unwrap(), origins.concat(), "{batch} of {shape:?}");
    let lower = |a: &Matrix<T>| {
        Matrix::new([rows, steps], |i, j| if j < i { a[[i, j]] } else { T::of(f64::from(i == j)) })
    };
    assert_same(&lu.l(), packed.iter().map(lower), "l");
    let upper =
        |a: &Matrix<T>| Matrix::new([steps, columns], |i, j| if j < i { T::zero() } else { a[[i, j]] });
    assert_same(&lu.u(), packed.iter().map(upper), "u");
}

pub fn check_cholesky<T: Entry>(batch: usize, side: usize) {
    let matrices = batch_of(batch, |seed| Matrix::<T>::definite(side, seed));
    assert_same(
        &stacked(ctx(), &matrices).cholesky().unwrap(),
        matrices.iter().map(plain_cholesky),
        "cholesky",
    );
}

pub fn check_substitution<T: Entry>(batch: usize, shape @ [side, _]: [usize; 2], half: Triangle) {
    let (triangles, sides) = (
        batch_of(batch, |seed| Matrix::<T>::definite(side, seed)),
        batch_of(batch, |seed| Matrix::random(shape, !seed)),
    );
    let x = stacked(ctx(), &triangles).solve_triangular(&stacked(ctx(), &sides), half).unwrap();
    assert_same(
        &x,
        triangles.iter().zip(sides).map(|(t, b)| plain_substitution(t, half, false, b)),
        "a substitution",
    );
}

macro_rules! for_fields {
    ($name:ident => $body:expr) => {
        for_types!($name: f32 f64 C32 C64 => $body);
    };
}
pub(super) use for_fields;

/// A few of the sides on a CPU's driver, and others for each type.
fn sides<T>() -> Vec<usize> {
    let mut sides = SIDES.to_vec();
    sides.rotate_right(size_of::<T>() / 8 + std::any::type_name::<T>().len() / 8);
    share(sides, 10)
}

for_fields!(lu_has_the_bits_of_the_plain_loop => for side in sides::<T>() {
    check_lu::<T>(if side < 100 { 37 } else { 4 }, [side; 2]);
    if is_in_share(1) {
        check_lu::<T>(1, [side; 2]);
        check_lu::<T>(4, [side, 2 * side + 3]);
        check_lu::<T>(4, [3 * side + 1, side]);
    }
});

for_fields!(cholesky_has_the_bits_of_the_plain_loop => for side in sides::<T>() {
    share([1, 5], 2).into_iter().for_each(|batch| check_cholesky::<T>(batch, side));
});

for_fields!(substitution_has_the_bits_of_the_plain_loop => for side in sides::<T>() {
    let cases = [(1, 1, Triangle::Lower), (1, 131, Triangle::Upper), (9, 1, Triangle::Upper), (3, 35, Triangle::Lower)];
    for (batch, count, half) in share(cases, 4) {
        check_substitution::<T>(batch, [side, count], half);
    }
});

for_fields!(solutions_are_those_of_the_factors => for side in share([3, 70], 2) {
    let (a, b) = (Matrix::<T>::random([side; 2], 1), batch_of(2, |seed| Matrix::<T>::random([side, 3], seed + 2)));
    let (on_device, sides) = (a.upload(), stacked(ctx(), &b));
    for x in [on_device.solve(&sides), on_device.lu().unwrap().solve(&sides)] {
        assert_same(&x.unwrap(), b.iter().map(|b| plain_solve(&a, b)), "solve");
    }
    if is_in_share(1) {
        assert_same(&on_device.inv().unwrap(), [plain_solve(&a, &Matrix::identity(side))].into_iter(), "inv");
        let l = plain_cholesky(&Matrix::<T>::definite(side, 1));
        let there = |b: &Matrix<T>| plain_substitution(&l, Triangle::Lower, false, b.clone());
        let back = |y| plain_substitution(&l.adjoint(), Triangle::Upper, false, y);
        assert_same(&l.upload().cholesky_solve(&sides).unwrap(), b.iter().map(there).map(back), "cholesky_solve");
    }
});

#[test]
fn columns_of_any_length_are_eliminated_alike() {
    for shape in share([[700, 140], [1500, 9], [4000, 131], [20_000, 1], [17_000, 6]], 5) {
        with_widest!(check_lu::<T>(2, shape));
    }
}

#[test]
fn products_of_over_a_run_of_terms_are_not_split() {
    if is_in_share(1) {
        check_substitution::<f32>(1, [2100, 2], Triangle::Lower);
        check_cholesky::<f32>(1, if on_host() { 300 } else { 3100 });
    }
}

#[test]
fn complex_pivots_of_any_size_divide() {
    for scale in [1e-30, 1e30] {
        let t = GpuArray::from_slice(ctx(), [1, 1], &[C32::new(3.0, 4.0) * scale]).unwrap();
        let x = t.solve_triangular(&upload(&[C32::new(-5.0, 10.0) * scale]), Triangle::Lower).unwrap();
        assert!((x.get(0).unwrap() - C32::new(1.0, 2.0)).norm() < 1e-6);
    }
}
