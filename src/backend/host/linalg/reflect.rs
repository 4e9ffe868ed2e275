//! Householder reflections: of a panel's columns, and of a Hermitian matrix from both sides.

use num_traits::{Float, Zero};

use super::Part;
use super::number::{Number, Real, dot, subtract_multiple};
use crate::ir::routine::Sizes;

struct Reflector<T: Number> {
    tau: T,
    scale: T,
    beta: T::Real,
}

impl<T: Number> Reflector<T> {
    fn new(head: T, tail: T::Real) -> Self {
        let (total, constant) = (head.squared() + tail, T::Real::constant);
        if total >= constant(T::Real::DTYPE.negligible_square()) {
            let beta = if head.re() < T::Real::zero() { total.sqrt() } else { -total.sqrt() };
            let gap = head - T::of(beta);
            Self { tau: -gap / beta, scale: gap.conjugate() / gap.squared(), beta }
        } else {
            Self { tau: T::of(constant(2.0)), scale: T::zeroed(), beta: -head.re() }
        }
    }
}

/// The whole panel is one block.
pub(super) fn householder<T: Number>(part: &Part<'_>, tile: &mut Vec<T>) {
    let ([source, a, factors], Sizes { rows, columns, .. }) = (part.matrices(), part.sizes);
    tile.resize(rows * columns + part.key.lanes, T::zeroed());
    let (tile, lanes) = tile.split_at_mut(rows * columns);
    source.load(0..rows, 0..columns, tile, rows);
    for k in 0..rows.min(columns) {
        let (column, later) = tile[k * rows..].split_at_mut(rows);
        let tail = &column[k + 1..];
        let Reflector { tau, scale, beta } = Reflector::new(column[k], dot(lanes, k + 1, tail, tail).re());
        for other in later.chunks_exact_mut(rows) {
            let weight =
                tau.conjugate() * scale.conjugate().fused(dot(lanes, k + 1, tail, &other[k + 1..]), other[k]);
            other[k] = other[k] - weight;
            subtract_multiple(&mut other[k + 1..], tail, scale * weight, false);
        }
        column[k] = T::of(beta);
        factors.set(0, k, tau);
        factors.set(1, k, scale);
    }
    a.store(0..rows, 0..columns, tile, rows);
}

/// Its vectors start at index `k`.
pub(super) fn tridiagonal<T: Number>(part: &Part<'_>) {
    let ([a, reflectors, taus, bands, products], Sizes { rows, first: k, .. }) =
        (part.matrices(), part.sizes);
    let lanes = &mut vec![T::zeroed(); part.key.lanes];
    let (tau, v, product) = match k.checked_sub(1) {
        Some(last) => {
            (taus.row(0, last..k)[0], reflectors.row(last, k..rows), products.row(last % 2, k..rows))
        }
        None => (T::zeroed(), a.row(0, 0..rows), a.row(0, 0..rows)),
    };
    let shift = tau.squared() * dot(lanes, k, product, v).re() / T::Real::constant(-2.0);
    let w: Vec<_> = product.iter().zip(v).map(|(&product, &v)| tau * product + v * shift).collect();
    let conjugated = |vector: &[T]| vector.iter().map(|element| element.conjugate()).collect::<Vec<_>>();
    let [v_adjoint, w_adjoint] = [v, &w].map(conjugated);
    let update = |row: &mut [T], i: usize, start: usize| {
        subtract_multiple(row, &w_adjoint[start..], v[i - k], false);
        subtract_multiple(row, &v_adjoint[start..], w[i - k], false);
    };

    let mut column = a.row(k, k..rows).to_vec();
    update(&mut column, k, 0);
    let column = conjugated(&column);
    let (head, tail) = (column.get(1).copied().unwrap_or(T::zeroed()), column.get(2..).unwrap_or_default());
    let Reflector { tau, scale, beta } = Reflector::new(head, dot(lanes, k + 2, tail, tail).re());
    let scaled = tail.iter().map(|&element| element * scale);
    let next_v: Vec<_> =
        [T::of(T::Real::constant(1.0))].into_iter().chain(scaled).take(rows - k - 1).collect();
    let next_adjoint = conjugated(&next_v);

    for i in part.share_of(k + 1..rows, part.key.height) {
        let row = a.row_mut(i, k + 1..rows);
        update(row, i, 1);
        products.set(k % 2, i, dot(lanes, k + 1, &next_adjoint, row));
    }
    if part.number == 0 {
        reflectors.row_mut(k, 0..k + 1).fill(T::zeroed());
        reflectors.row_mut(k, k + 1..rows).copy_from_slice(&next_v);
        taus.set(0, k, tau);
        bands.set(0, k, column[0].re());
        bands.set(1, k, beta);
    }
}
