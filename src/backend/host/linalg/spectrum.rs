//! Jacobi's method for small matrices, and the merge of two tridiagonal eigensystems.

use num_traits::{Float, One, Zero};

use super::Part;
use super::number::{Number, Real, dot, join_lanes, rotate};
use crate::ir::routine::{FARTHEST_ROOT, MAX_SWEEPS, Sizes};

fn serial_dot<T: Number>(xs: &[T], ys: &[T]) -> T {
    dot(&mut [T::zeroed()], 0, xs, ys)
}

/// Where a stable sort puts one of these keys.
fn rank<R: Real>(keys: &[R], own: usize, is_ascending: bool) -> usize {
    let is_earlier = |&(k, &key): &(usize, &R)| match is_ascending {
        _ if key == keys[own] => k < own,
        true => key < keys[own],
        false => key > keys[own],
    };
    keys.iter().enumerate().filter(is_earlier).count()
}

/// Makes the first `rows` of two columns orthogonal. Gives whether they were not.
fn rotate_pair<T: Number>(x: &mut [T], y: &mut [T], rows: usize) -> bool {
    let [xx, yy, xy] = [[&*x, x], [y, y], [x, y]].map(|[x, y]| serial_dot(&x[..rows], y));
    let (epsilon, one, two) = (T::Real::epsilon(), T::Real::one(), T::Real::constant(2.0));
    let (xx, yy, overlap, least) = (xx.re(), yy.re(), xy.modulus(), epsilon * epsilon * epsilon * epsilon);
    let overlaps = xx > least && yy > least && overlap > two * epsilon * (xx.sqrt() * yy.sqrt());
    if overlaps {
        let zeta = (yy - xx) / (two * overlap);
        let size = zeta.abs();
        let tangent = one / (size + if size > one / epsilon { size } else { (one + size * size).sqrt() });
        let cosine = one / (one + tangent * tangent).sqrt();
        rotate(
            x,
            y,
            cosine,
            xy / overlap * (cosine * if zeta < T::Real::zero() { -tangent } else { tangent }),
        );
    }
    overlaps
}

pub(super) fn jacobi<T: Number>(part: &Part<'_>, tile: &mut Vec<T>) {
    let ([a, values, vectors], rows) = (part.matrices(), part.sizes.rows);
    let (is_hermitian, one) = (part.key.height == part.key.width, T::Real::one());
    let height = if is_hermitian { rows } else { 2 * rows };
    tile.clear();
    tile.resize(height * rows, T::zeroed());
    a.load(0..rows, 0..rows, tile, height);
    let size = |column: &[T]| column.iter().fold(T::Real::zero(), |sum, element| sum + element.magnitude());
    let bound = tile.chunks_exact(height).map(size).fold(one, T::Real::max);
    let added = T::of(if is_hermitian { bound * T::Real::constant(1.25) } else { one });
    for (j, column) in tile.chunks_exact_mut(height).enumerate() {
        column[height - rows + j] = column[height - rows + j] + added;
    }

    let rounds = (rows - 1) | 1;
    for _ in 0..MAX_SWEEPS {
        let mut has_rotated = false;
        for (turn, pair) in (0..rounds).flat_map(|turn| (0..rounds.div_ceil(2)).map(move |pair| (turn, pair)))
        {
            let pair =
                [(turn + pair) % rounds, if pair == 0 { rounds } else { (turn + rounds - pair) % rounds }];
            // With an odd number of columns, one has no partner.
            if let Ok([x, y]) = tile.get_disjoint_mut(pair.map(|j| j * height..(j + 1) * height)) {
                has_rotated |= rotate_pair(x, y, rows);
            }
        }
        if !has_rotated {
            break;
        }
    }

    let key = |column: &mut [T]| {
        let norm = serial_dot(&column[..rows], column).re().sqrt();
        if !is_hermitian {
            return norm;
        }
        column.iter_mut().for_each(|element| *element = *element / norm);
        let image =
            |i| a.row::<T>(i, 0..rows).iter().zip(&*column).fold(T::zeroed(), |sum, (a, &x)| a.fused(x, sum));
        (0..rows).fold(T::zeroed(), |sum, i| column[i].conjugate().fused(image(i), sum)).re()
    };
    let keys: Vec<_> = tile.chunks_exact_mut(height).map(key).collect();
    for (j, column) in tile.chunks_exact(height).enumerate() {
        let rank = rank(&keys, j, is_hermitian);
        values.set(0, rank, keys[j]);
        vectors.store(0..rows, rank..rank + 1, &column[height - rows..], height);
    }
}

/// The reduction of a term for each index, in lanes.
fn reduce<R: Real>(
    lanes: &mut [R],
    len: usize,
    identity: R,
    combine: impl Fn(R, R) -> R,
    term: impl Fn(usize) -> R,
) -> R {
    lanes.fill(identity);
    for first in (0..len).step_by(lanes.len()) {
        lanes.iter_mut().zip(first..len).for_each(|(sum, i)| *sum = combine(*sum, term(i)));
    }
    join_lanes(lanes, combine)
}

pub(super) fn secular<R: Real>(part: &Part<'_>) {
    let [old_values, old_vectors, couplings, values, vectors, reals, indices] = part.matrices();
    let (Sizes { rows, columns, stage, .. }, lanes) = (part.sizes, &mut vec![R::zero(); part.key.lanes]);
    let (whole, two, last, middle) = (R::constant(columns as f64), R::constant(2.0), rows - 1, rows / 2);
    // Only the rows that earlier stages have written.
    let [poles, weights, offsets, new_weights] = [(0, 1), (1, 1), (2, 2), (3, 3)]
        .map(|(row, from)| reals.row::<R>(row, 0..if stage >= from { rows } else { 0 }));
    let [sources, origins] = [0, 1].map(|row| indices.row::<u32>(row, 0..if stage > row { rows } else { 0 }));
    let spacing = R::epsilon() / whole;
    let gap = |i: usize, origin: usize| {
        (poles[i] - poles[origin]) + R::constant(i as f64 - origin as f64) * spacing
    };

    for own in part.share_of(0..rows, part.key.width) {
        match stage {
            0 => {
                let (old_values, coupling) =
                    (old_values.row::<R>(0, 0..rows), couplings.row::<R>(0, 0..rows)[middle - 1]);
                let (rank, root) = (rank(old_values, own, true), coupling.abs().sqrt());
                let factor = if own >= middle && coupling < R::zero() { -root } else { root };
                let weight = old_vectors.row::<R>(middle - 1, 0..rows)[own] * factor;
                let least = R::epsilon() / (two * whole.sqrt());
                reals.set(0, rank, old_values[own]);
                reals.set(1, rank, if weight.abs() > least { weight } else { least });
                indices.set(0, rank, own as u32);
            }
            1 => {
                let gaps_from = |origin| (0..rows).map(|i| gap(i, origin)).collect::<Vec<_>>();
                let mut is_too_low = |gaps: &[R], trial: R| {
                    let (gaps, weights) = (&gaps[..rows], &weights[..rows]);
                    reduce(lanes, rows, R::zero(), R::add, |i| weights[i] * weights[i] / (gaps[i] - trial))
                        < -R::one()
                };
                let half = if own < last { gap(own + 1, own) / two } else { R::constant(FARTHEST_ROOT) };
                let origin = own + usize::from(own < last && is_too_low(&gaps_from(own), half));
                let offset_of = |bits| if origin == own { R::of_bits(bits) } else { -R::of_bits(bits) };
                let (gaps, mut low, mut high) =
                    (gaps_from(origin), R::min_positive_value().bits(), half.bits());
                for _ in 1..8 * size_of::<R>() {
                    let trial = high - (high - low) / 2;
                    *if is_too_low(&gaps, offset_of(trial)) == (origin == own) {
                        &mut low
                    } else {
                        &mut high
                    } = trial;
                }
                let value = match poles[origin] + offset_of(high) {
                    value if value < poles[own] => poles[own],
                    value if own < last && value > poles[own + 1] => poles[own + 1],
                    value => value,
                };
                reals.set(2, own, offset_of(high));
                indices.set(1, own, origin as u32);
                values.set(0, own, value);
            }
            2 => {
                let below = |i: usize| if i < last { gap(i + usize::from(i >= own), own) } else { R::one() };
                let factor = |i: usize| (offsets[i] - gap(own, origins[i] as usize)) / below(i);
                let size = reduce(lanes, rows, R::one(), R::mul, factor).sqrt();
                reals.set(3, own, if weights[own] < R::zero() { -size } else { size });
            }
            _ => {
                let (origin, offset) = (origins[own] as usize, offsets[own]);
                let vector: Vec<_> =
                    (0..rows).map(|i| new_weights[i] * (offset / (gap(i, origin) - offset))).collect();
                let norm = reduce(lanes, rows, R::zero(), R::add, |i| vector[i] * vector[i]).sqrt();
                let row = vectors.row_mut(own, 0..rows);
                sources
                    .iter()
                    .zip(vector)
                    .for_each(|(&source, element)| row[source as usize] = element / norm);
            }
        }
    }
}
