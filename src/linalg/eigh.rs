//! Eigenvalues and eigenvectors of Hermitian matrices: by Jacobi's method where they are small, and else by divide and
//! conquer on a tridiagonal form.

use super::checks::verify;
use super::qr::{BLOCK, Reflectors};
use super::{Matrices, gradients, run};
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::Op;
use crate::ir::routine::RoutineKind;
use crate::runtime::Expr;
use crate::shape::Shape;

/// The largest side of the parts that a tridiagonal matrix is torn into.
const LEAF: usize = 16;

pub(super) fn is_small(stack: &Expr) -> bool {
    stack.shape()[1] <= stack.dtype().small_side()
}

/// The Hermitian stack that has this one's lower triangles.
pub(super) fn mirrored(stack: &Expr) -> Expr {
    let whole = stack.split_at_diagonal(0, [stack.clone(), stack.adjoint()]);
    if stack.is_complex() { whole.with_diagonal(stack.clone().re().cast(stack.dtype())) } else { whole }
}

/// For a scaled Hermitian stack that is not empty: a row of ascending values for each matrix, and any vectors.
pub(super) fn eigensystem(stack: Expr, wants_vectors: bool) -> Result<(Expr, Option<Expr>)> {
    if is_small(&stack) {
        let [values, vectors] = run(RoutineKind::Jacobi { is_hermitian: true }, [stack])?;
        return Ok((values, wants_vectors.then_some(vectors)));
    }
    let (side, dtype) = (stack.shape()[1], stack.dtype());
    let [rows, taus, bands] = run(RoutineKind::Tridiagonalise, [stack])?;
    let [values, vectors] = divide_and_conquer(bands.row(0), bands.block(1..2, 0..side - 1))?;
    if !wants_vectors {
        return Ok((values, None));
    }
    let block = |first: usize| {
        let own = first..(first + BLOCK).min(side - 1);
        let v = rows.block(own.clone(), first + 1..side).transposed().copied();
        Reflectors::new(first + 1, v, taus.block(0..1, own))
    };
    let blocks = (0..side - 1).step_by(BLOCK).map(block).collect::<Result<Vec<_>>>()?;
    drop(rows);
    Ok((values, Some(Reflectors::apply(&blocks, vectors.cast(dtype), false)?)))
}

/// The eigensystem of real tridiagonal matrices, from stacks with a row of each band.
fn divide_and_conquer(diagonal: Expr, beside: Expr) -> Result<[Expr; 2]> {
    let ([batch, _, side], ctx) = (diagonal.sides(), diagonal.ctx().clone());
    let leaves = side.div_ceil(LEAF).next_power_of_two();
    let (leaf, zero) = (side.div_ceil(leaves), diagonal.float_like(0.0));
    let (whole, indices) = (leaves * leaf, |len, start| Expr::sequence(&ctx, len, start, 1));
    let padded = |band: &Expr| band.pad_with_zeros(&[(0, 0), (0, 0), (0, whole - band.shape()[2])]);
    let (diagonal, beside) = (padded(&diagonal)?.stored()?, padded(&beside)?.stored()?);
    // The padding's eigenvalues lie above all others, and so come last.
    let largest =
        diagonal.clone().larger_part().binary(Op::Maximum, beside.clone().larger_part()).largest_in_each();
    let above = largest.with_float(Op::Mul, 4.0).with_float(Op::Add, 1.0).stored()?;
    // A tear takes its element's size from the diagonal on both sides, and leaves a matrix of rank one.
    let is_tear = indices(whole, 1).with(Op::Rem, leaf).with(Op::Equal, 0u64);
    let tears = is_tear.select(beside.clone().unary(Op::Abs), zero.clone());
    let torn = indices(whole, 0).with(Op::Less, side).select(diagonal, above).binary(Op::Sub, tears.clone());
    let torn = torn.binary(Op::Sub, tears.shift(2, 1, zero.clone())).stored()?;

    let as_rows = |stack: &Expr, len: usize| stack.reshape(&Shape::of([batch * whole / len, 1, len]));
    let is_below = indices(leaf, 0).along(0, 2).binary(Op::Equal, indices(leaf, 1));
    let lower = is_below.select(as_rows(&beside, leaf), zero).with_diagonal(as_rows(&torn, leaf));
    let [mut values, mut vectors] = run(RoutineKind::Jacobi { is_hermitian: true }, [mirrored(&lower)])?;
    for half in (0..leaves.ilog2()).map(|level| leaf << level) {
        let (count, len) = (batch * whole / (2 * half), 2 * half);
        let inputs = [as_rows(&values, len), vectors.clone(), as_rows(&beside, len)];
        let [merged, rows] = run(RoutineKind::Merge { whole }, inputs)?;
        let mixtures = rows.transposed().reshape(&Shape::of([count, 2, half, len]));
        let product = vectors.reshape(&Shape::of([count, 2, half, half])).checked_matmul(&mixtures)?;
        (values, vectors) = (merged, product.reshape(&Shape::of([count, len, len])));
    }
    Ok([values.block(0..1, 0..side), vectors.block(0..side, 0..side)])
}

/// Turns each column so that its first element of the largest modulus is real and positive. Also gives the row of
/// factors that do so.
pub(super) fn oriented(vectors: Expr) -> Result<[Expr; 2]> {
    let vectors = vectors.stored()?;
    let rows =
        vectors.clone().modulus().positions_of_highest(Op::Rank, 1, DType::U64).insert_axis(1).stored()?;
    // A real sign is a constant.
    let largest = if vectors.is_complex() { vectors.clone() } else { vectors.detached() }
        .pick_distinct(1, rows.clone())
        .stored()?;
    let sizes = largest.clone().modulus();
    let turns = largest.conjugated().by_real(Op::Div, &sizes).stored()?;
    let turned = vectors.clone().binary(Op::Mul, turns.clone());
    if !vectors.is_complex() {
        return Ok([turned, turns]);
    }
    let is_largest = Expr::sequence(rows.ctx(), vectors.shape()[1], 0, 1).along(1, 3).binary(Op::Equal, rows);
    Ok([is_largest.select(sizes.cast(vectors.dtype()), turned), turns])
}

impl Matrices {
    pub fn eigh(&self, wants_vectors: bool) -> Result<(Expr, Option<Expr>)> {
        verify([self.hermitian()?])?;
        let (values, vectors) = if self.stack.len() == 0 {
            (self.stack.diagonal().re(), wants_vectors.then(|| self.stack.clone()))
        } else {
            let [scaled, units] = self.stack.tril(0).scaled()?;
            let (whole, is_tracked) = (mirrored(&scaled), scaled.is_tracked());
            let hollow = whole.hollow();
            let (values, vectors) = match eigensystem({ whole }.detached(), wants_vectors || is_tracked)? {
                (values, Some(vectors)) => {
                    let [values, vectors] =
                        Expr::with_joint_rule([values, vectors], vec![hollow], gradients::eigh);
                    (values, wants_vectors.then_some(vectors))
                }
                values_alone => values_alone,
            };
            let vectors = vectors.map(oriented).transpose()?.map(|[vectors, _]| vectors);
            (values.binary(Op::Mul, units).rows_together(), vectors)
        };
        Ok((self.unstacked(values), vectors.map(|vectors| self.unstacked(vectors))))
    }
}
