//! Cholesky's elimination and its test of symmetry, Gauss's, and substitution. Each element takes its terms in the order of the plain loop.

use num_traits::{Float, One, Zero};

use super::Part;
use super::number::{Number, Real, subtract_multiple};
use crate::ir::routine::Sizes;

pub(super) fn cholesky<T: Number>(part: &Part<'_>, tile: &mut Vec<T>) {
    let ([source, a], rows, key) = (part.matrices(), part.sizes.rows, part.key);
    let (block, below) = match key.height - key.width {
        0 => (part.share_of(0..rows, key.width), 0..0),
        len => (0..key.width, part.share_of(key.width..rows, len)),
    };
    let (width, height) = (block.len(), block.len() + below.len());
    tile.resize(height * width, T::zeroed());
    source.load(block.clone(), block.clone(), tile, height);
    source.load(below.clone(), block.clone(), &mut tile[width..], height);
    for k in 0..width {
        let (done, rest) = tile.split_at_mut(k * height);
        let column = &mut rest[k..height];
        for earlier in done.chunks_exact(height) {
            subtract_multiple(column, &earlier[k..], earlier[k].conjugate(), false);
        }
        let root = column[0].re().sqrt();
        column.iter_mut().for_each(|element| *element = *element / root);
        column[0] = T::of(root);
    }
    if below.is_empty() {
        a.store(block.clone(), block.clone(), tile, height);
        block.for_each(|i| a.row_mut(i, i + 1..rows).fill(T::zeroed()));
    } else {
        a.store(below, block, &tile[width..], height);
    }
}

pub(super) fn substitute<T: Number>(part: &Part<'_>, solved: &mut Vec<T>) {
    let ([triangle, source, x], Sizes { rows, columns, stage, .. }) = (part.matrices(), part.sizes);
    let sides = part.share_of(0..columns, part.key.lanes);
    solved.clear();
    for k in 0..rows {
        solved.extend_from_slice(source.row(k, sides.clone()));
        let ((done, row), factors) = (solved.split_at_mut(k * sides.len()), triangle.row::<T>(k, 0..k + 1));
        for (earlier, &factor) in done.chunks_exact(sides.len()).zip(factors) {
            subtract_multiple(row, earlier, factor, true);
        }
        if stage == 0 {
            row.iter_mut().for_each(|element| *element = element.quotient(factors[k]));
        }
        x.row_mut(k, sides.clone()).copy_from_slice(row);
    }
}

/// The whole panel is one block.
pub(super) fn lu<T: Number>(part: &Part<'_>, tile: &mut Vec<T>) {
    let ([source, a, pivots], Sizes { rows, columns, first, .. }) = (part.matrices(), part.sizes);
    tile.resize(rows * columns, T::zeroed());
    source.load(first..first + rows, first..first + columns, tile, rows);
    for k in 0..columns {
        let (done, rest) = tile.split_at_mut(k * rows);
        let column = &mut rest[..rows];
        for (j, earlier) in done.chunks_exact(rows).enumerate().take(rows) {
            let factor = column[j];
            subtract_multiple(&mut column[j + 1..], &earlier[j + 1..], factor, false);
        }
        if k < rows {
            let larger = |best: (usize, T::Real), i: usize| {
                if column[i].magnitude() > best.1 { (i, column[i].magnitude()) } else { best }
            };
            let (pivot, _) = (k..rows).fold((k, -T::Real::one()), larger);
            pivots.set(0, first + k, (first + pivot) as u32);
            tile.chunks_exact_mut(rows).for_each(|column| column.swap(k, pivot));
            let divisor = tile[k * rows + k];
            if !divisor.magnitude().is_zero() {
                tile[k * rows..][k + 1..rows]
                    .iter_mut()
                    .for_each(|element| *element = element.quotient(divisor));
            }
        }
    }
    a.store(first..first + rows, first..first + columns, tile, rows);
}

/// A part is as wide as a panel.
pub(super) fn swap<T: Number>(part: &Part<'_>) {
    let ([a, pivots], Sizes { rows, columns, first, .. }) = (part.matrices(), part.sizes);
    let own = part.share_of(0..columns, part.key.width);
    for (k, &pivot) in (first..).zip(pivots.row::<u32>(0, first..first + rows)) {
        if own.start != first && k != pivot as usize {
            a.row_mut::<T>(k, own.clone()).swap_with_slice(a.row_mut(pivot as usize, own.clone()));
        }
    }
}

pub(super) fn permutation(part: &Part<'_>) {
    let ([pivots, origins], own) = (part.matrices(), part.share_of(0..part.sizes.rows, part.key.height));
    let origins = origins.row_mut::<u32>(0, own.clone());
    origins.iter_mut().zip(own).for_each(|(origin, row)| *origin = row as u32);
    for (k, &pivot) in pivots.row::<u32>(0, 0..part.sizes.columns).iter().enumerate().rev() {
        let k = k as u32;
        origins.iter_mut().for_each(|row| {
            *row = if *row == k {
                pivot
            } else if *row == pivot {
                k
            } else {
                *row
            }
        });
    }
}

pub(super) fn symmetry<T: Number>(part: &Part<'_>, mirror: &mut Vec<T>) {
    let ([a, maxima], side, width) = (part.matrices(), part.sizes.rows, part.key.width);
    let blocks = side.div_ceil(width);
    let (turn, along) = (part.number / (blocks | 1), part.number % (blocks | 1));
    let down = turn + 1 - blocks % 2;
    let [rows, columns] = if along >= down { [blocks - 1 - turn, along - down] } else { [down - 1, along] }
        .map(|block| block * width..side.min((block + 1) * width));
    mirror.resize(rows.len() * columns.len(), T::zeroed());
    a.load(columns.clone(), rows.clone(), mirror, columns.len());
    let (mut found, quarter) = ([T::Real::zero(); 3], T::Real::constant(0.25));
    let mut note = |n: usize, size: T::Real| match size <= found[n] {
        true => {}
        false => found[n] = if size.is_nan() { T::Real::infinity() } else { size },
    };
    for (i, uppers) in rows.zip(mirror.chunks_exact(columns.len())) {
        for ((j, &lower), &upper) in (columns.start..=i).zip(a.row::<T>(i, columns.clone())).zip(uppers) {
            note(0, (lower * quarter - (upper * quarter).conjugate()).modulus());
            note(1, (lower * quarter).modulus());
            note(1, (upper * quarter).modulus());
            note(2, if j < i { upper.magnitude() } else { T::Real::zero() });
        }
    }
    (0..3).for_each(|n| maxima.set(n, part.number, found[n]));
}
