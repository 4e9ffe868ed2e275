//! The singular value decomposition, and what follows from it.
//!
//! A tall matrix gives way to its R. The right singular vectors of a square one come from Jacobi's method, or from
//! [Gram matrices](right_vectors). The left ones are the Q of the matrix times those, so they are orthonormal at any rank.

use super::checks::verify;
use super::eigh::{eigensystem, is_small, mirrored, oriented};
use super::qr::Qr;
use super::solve::{Triangle, substitute};
use super::{Matrices, gradients, run};
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::Op;
use crate::ir::routine::RoutineKind;
use crate::runtime::{Expr, Tracing};
use crate::shape::{Shape, Span};

/// How many times the rounding error of its Gram matrix's eigenvalues a singular vector's residual may be.
const AMPLIFICATION: f64 = 8.0;

/// Up to this side, all of a batch is refined together and with no wait, at the matrices' full size.
const REFINED_TOGETHER: usize = 256;

/// The cut-off for singular values grows with a matrix's longer side up to this.
const CUT_OFF_SIDE: usize = 1000;

/// What [`matrix_norm`](crate::GpuArray::matrix_norm) measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Norm {
    /// The root of the sum of all squared moduli.
    Frobenius,
    /// The largest sum of the moduli in a column.
    One,
    /// The largest singular value.
    Two,
    /// The largest sum of the moduli in a row.
    Infinity,
    /// The sum of the singular values.
    Nuclear,
}

/// A row of descending eigenvalues for each Gram matrix of a stack, and the eigenvectors.
fn descending_system(gram: &Expr) -> Result<[Expr; 2]> {
    let (values, vectors) = eigensystem(mirrored(gram), true)?;
    Ok([values.flip(2), vectors.expect("they were asked for").flip(2).copied().stored()?])
}

/// The right singular vectors of a scaled square stack, in descending order.
///
/// As an eigenvector of `aᴴ a`, the vector of a value `s` has the residual `ε s₀² / s`. Those for which that is too much
/// still span the right space. So they are refined with the Gram matrix of their own images, which is far smaller than
/// `s₀²`. Each round squares the size of what is left, so there are four at most.
fn right_vectors(stack: &Expr) -> Result<Expr> {
    let ([batch, side, _], epsilon) = (stack.sides(), stack.dtype().epsilon());
    if side > REFINED_TOGETHER && batch > 1 {
        let alone = |n: usize| right_vectors(&stack.part_along(0, Span::of(n..n + 1)));
        let all = (0..batch).map(alone).collect::<Result<Vec<_>>>()?;
        return Expr::concat(&all.iter().collect::<Vec<_>>(), 0, *stack.shape());
    }
    let gram = |images: &Expr| images.adjoint().checked_matmul(images)?.stored();
    let [first, units] = gram(stack)?.scaled()?;
    let [values, mut v] = descending_system(&first)?;
    let values = values.binary(Op::Mul, units).stored()?;
    let largest = values.block(0..1, 0..1).with_float(Op::Maximum, epsilon * epsilon).stored()?;
    // Squares of values, as parts of the largest: the size of the last Gram matrix, and a bound for what it has left open.
    let (mut size, mut bound) = (1.0, 1.0 / (AMPLIFICATION * AMPLIFICATION));
    let mut are_open = values.binary(Op::Less, largest.clone().with_float(Op::Mul, bound));
    // Otherwise the images of the open vectors are within the error already.
    while size > 8.0 * AMPLIFICATION * AMPLIFICATION * epsilon {
        let counts = are_open.clone().cast(DType::U32).reduce(Op::Add, 2).stored()?;
        let most = match counts.is_traced() && side <= REFINED_TOGETHER {
            true => side,
            false => Tracing::unnoticed(|| counts.flatten().total(Op::Maximum))?.to_bits() as usize,
        };
        if most < 2 {
            break;
        }
        let (width, open_before) = (if side > REFINED_TOGETHER { most } else { side }, are_open.shape()[2]);
        let has_pair = counts.cast(DType::U64).with(Op::LessEqual, 1u64).unary(Op::Not).insert_axis(2);
        let open = are_open.block(0..1, open_before - width..open_before).and(has_pair).stored()?;
        let spans = v.spans_with(2, Span::of(side - width..side));
        let old = v.slice(&spans).copied().stored()?;

        // The closed vectors get the eigenvalue 1, and so stay ahead of the others.
        size = 2.0 * bound;
        bound = size * size / (AMPLIFICATION * AMPLIFICATION);
        let products = gram(&stack.checked_matmul(&old)?.stored()?)?;
        let products = products.by_real(Op::Div, &largest.clone().with_float(Op::Mul, size));
        let both = open.clone().and(open.transposed());
        let [values, turn] =
            descending_system(&both.select(products, old.identity_like([width; 2])).stored()?)?;
        v = v.with_region(&spans, open.clone().select(old.checked_matmul(&turn)?.stored()?, old))?;
        are_open = open.and(values.with_float(Op::Less, bound / size));
    }
    Ok(v)
}

/// For a stack that is not empty: a row of descending values for each matrix, and any left and right vectors.
fn singular_system(stack: &Expr, wants_vectors: bool) -> Result<(Expr, Option<[Expr; 2]>)> {
    let [_, rows, columns] = stack.sides();
    if stack.is_tracked() {
        let [u, values, v] = Matrices::decomposition(&stack.detached())?;
        let [u, values, v] = Expr::with_joint_rule([u, values, v], vec![stack.hollow()], gradients::svd);
        return Ok((values, wants_vectors.then_some([u, v])));
    }
    if rows < columns {
        let (values, vectors) = singular_system(&stack.adjoint(), wants_vectors)?;
        return Ok((values, vectors.map(|[v, u]| [u, v])));
    }
    let [mut square, units] = stack.clone().scaled()?;
    let mut tall = None;
    if rows > columns {
        square = tall.insert(Qr::new(square, wants_vectors)?).r.clone();
    }
    let square = square.stored()?;
    let (values, v) = if is_small(&square) {
        run(RoutineKind::Jacobi { is_hermitian: false }, [square.clone()])
            .map(|[values, v]| (Some(values), v))?
    } else {
        (None, right_vectors(&square)?)
    };
    if let Some(values) = values.clone().filter(|_| !wants_vectors) {
        return Ok((values.binary(Op::Mul, units), None));
    }
    let images = Qr::new(square.checked_matmul(&v)?, wants_vectors)?;
    // Rounding may leave the diagonal a little out of order.
    let diagonal = || images.r.diagonal().re().insert_axis(1).stored()?.scan(Op::Minimum, 2);
    let with_u = || {
        let u = images.q()?;
        Ok([tall.map_or(Ok(u.clone()), |tall| tall.q_times(u))?, v])
    };
    Ok((values.map_or_else(diagonal, Ok)?.binary(Op::Mul, units), wants_vectors.then(with_u).transpose()?))
}

/// The mask of the singular values that count, in matrices like these.
fn are_significant(values: &Expr, like: &Expr) -> Expr {
    let side = like.shape()[1].max(like.shape()[2]).min(CUT_OFF_SIDE);
    let cut_off = values.block(0..1, 0..1).with_float(Op::Mul, values.dtype().epsilon() * side as f64);
    cut_off.binary(Op::Less, values.clone())
}

/// `v / values`, without the columns of the values that do not count.
fn divided(v: Expr, values: &Expr, count: &Expr) -> Expr {
    count.clone().select(v.clone().by_real(Op::Div, values), v.zeros_like(Shape::SCALAR))
}

impl Matrices {
    /// Zeros of these sides in this batch, for matrices that are empty.
    fn zeros(&self, sides: &[usize]) -> Result<Expr> {
        Ok(self.stack.zeros_like(self.batch.spliced(self.batch.rank()..self.batch.rank(), sides)?))
    }

    /// `None` if they are empty.
    fn singular_values(&self) -> Result<Option<Expr>> {
        verify([self.finite("array")])?;
        (self.stack.len() > 0)
            .then(|| singular_system(&self.stack, false).map(|(values, _)| values))
            .transpose()
    }

    /// Of a stack that is not empty.
    fn decomposition(stack: &Expr) -> Result<[Expr; 3]> {
        let (values, vectors) = singular_system(stack, true)?;
        let [u, v] = vectors.expect("they were asked for");
        Ok([u, values.stored()?, v])
    }

    pub fn svdvals(&self) -> Result<Expr> {
        let values = self.singular_values()?.map(|values| values.rows_together());
        Ok(self.unstacked(values.unwrap_or_else(|| self.stack.diagonal().re())))
    }

    pub fn svd(&self) -> Result<[Expr; 3]> {
        let [_, rows, columns] = self.stack.sides();
        if self.stack.len() == 0 {
            let steps = rows.min(columns);
            return Ok([self.zeros(&[rows, steps])?, self.svdvals()?, self.zeros(&[steps, columns])?]);
        }
        verify([self.finite("array")])?;
        let [u, values, v] = Self::decomposition(&self.stack)?;
        let [u, turns] = oriented(u)?;
        Ok([u, values.rows_together(), v.binary(Op::Mul, turns).adjoint()]
            .map(|result| self.unstacked(result)))
    }

    pub fn rank(&self) -> Result<Expr> {
        let Some(values) = self.detached().singular_values()? else {
            return Ok(self.zeros(&[])?.cast(DType::U32));
        };
        Ok(self.unstacked(
            are_significant(&values, &self.stack).rows_together().cast(DType::U32).reduce(Op::Add, 1),
        ))
    }

    pub fn pseudo_inverse(&self) -> Result<Expr> {
        let [_, rows, columns] = self.stack.sides();
        if self.stack.len() == 0 {
            return self.zeros(&[columns, rows]);
        }
        verify([self.finite("array")])?;
        let [u, values, v] = Self::decomposition(&self.stack.detached())?;
        let weighted = divided(v, &values, &are_significant(&values, &self.stack)).stored()?;
        let rule = |_, [a]: &[Expr; 1], p: &Expr, dp| gradients::pseudo_inverse(a, p, dp);
        Ok(self.unstacked(weighted.checked_matmul(&u.adjoint())?.with_rule([self.stack.clone()], rule)))
    }

    /// At full rank, a tall matrix's solution comes from its R by substitution, which no column's scale affects.
    pub fn least_squares(&self, b: &Expr) -> Result<Expr> {
        if self.stack.is_tracked() || b.is_tracked() {
            let x = self.detached().least_squares(&b.detached())?;
            return Ok(x.with_gradient_of(&self.pseudo_inverse()?.checked_matmul(b)?));
        }
        let ((b, batch), [_, rows, columns]) = (self.right_sides(b)?, self.stack.sides());
        verify([self.finite("array"), b.finite("right-hand side")])?;
        let joint = Self { batch, ..self.clone() };
        if self.stack.len() == 0 || b.stack.len() == 0 {
            return joint.zeros(&[columns, b.stack.shape()[2]]);
        }
        let spread = |stack: Expr| self.with(stack).spread(&batch);
        let (mut reduced, mut b) = (self.stack.clone(), b.spread(&batch)?);
        if rows >= columns {
            let qr = Qr::new(reduced, true)?;
            (b, reduced) = (spread(qr.q()?)?.adjoint().checked_matmul(&b)?.stored()?, qr.r.stored()?);
        }
        let [u, values, v] = Self::decomposition(&reduced)?;
        let count = are_significant(&values, &self.stack);
        let components = spread(u)?.adjoint().checked_matmul(&b)?.stored()?;
        let [values, counted] = [values, count.clone()].map(|row| spread(row.transposed()));
        let mut x =
            spread(v)?.checked_matmul(&divided(components, &values?, &counted?).stored()?)?.stored()?;
        if rows >= columns {
            let direct = substitute(&self.with(reduced).shared_by(&batch)?, Triangle::Upper, false, b)?;
            x = spread(count.block(0..1, columns - 1..columns))?.select(direct, x);
        }
        Ok(joint.unstacked(x))
    }

    pub fn norm(&self, norm: Norm) -> Result<Expr> {
        if self.stack.len() == 0 {
            return Ok(self.zeros(&[])?.re());
        }
        let [batch, rows, columns] = self.stack.sides();
        let largest_sum = |axis| self.stack.clone().modulus().reduce(Op::Add, axis).reduce(Op::Maximum, 1);
        let values = || singular_system(&self.stack, false).map(|(values, _)| values.rows_together());
        verify([self.finite("array")])?;
        Ok(self.unstacked(match norm {
            Norm::Frobenius => self.stack.reshape(&Shape::of([batch, rows * columns])).norm(1),
            Norm::One => largest_sum(1),
            Norm::Infinity => largest_sum(2),
            Norm::Two => values()?.reduce(Op::Maximum, 1),
            Norm::Nuclear => values()?.reduce(Op::Add, 1),
        }))
    }
}
