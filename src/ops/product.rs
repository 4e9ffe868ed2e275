//! Dense products and sums of segments.

use crate::dtype::Scalar;
use crate::error::{Result, error};
use crate::graph::Recipe;
use crate::ir::order::PRODUCT_RUN;
use crate::ir::{Contraction, Op};
use crate::runtime::Expr;
use crate::shape::{MAX_RANK, Map, Shape, Span, Term};

/// A batch of products with so few terms is element-wise work.
const FEW_TERMS: usize = 4;

/// So many totals of runs may be stored, even if that is more than the factors take.
const STORED_RUNS: usize = 1 << 24;

impl Expr {
    /// The product over the last two axes. The others are broadcast together.
    pub fn checked_matmul(&self, other: &Self) -> Result<Self> {
        let (a, b) = (self.shape(), other.shape());
        let mistake = |reason: &str| {
            error!(InvalidInput, "cannot multiply matrices of shapes {a:?} and {b:?}: {reason}")
        };
        other.check_context("multiply", self.ctx())?;
        let ([a_batch @ .., rows, terms], [b_batch @ .., inner, columns]) = (&**a, &**b) else {
            return Err(mistake("each needs two axes or more. Try matvec or insert_axis"));
        };
        if terms != inner {
            let advice = if terms == columns || rows == inner { ". Try t()" } else { "" };
            return Err(mistake(&format!(
                "the first has {terms} columns, and the second {inner} rows{advice}"
            )));
        }
        let batch = Shape::new(a_batch)?.joined(&Shape::new(b_batch)?);
        let batch = batch.ok_or_else(|| mistake("their leading axes do not broadcast"))??;
        if self.is_tracked() || other.is_tracked() {
            let product = self.detached().checked_matmul(&other.detached())?;
            let hollow = product.hollow().with_rule([self.clone(), other.clone()], |n, [a, b], _, dy| {
                // A matrix that a batch shares gets one product, with the batch among its terms.
                let rows = |x: &Self| x.as_rows(x.rank() - 1);
                match n {
                    0 if a.rank() == 2 && dy.rank() > 2 && dy.len().min(b.len()) > 0 => {
                        rows(&dy.transposed()).transposed().checked_matmul(&rows(&b.adjoint()))
                    }
                    0 => dy.checked_matmul(&b.adjoint()),
                    _ if b.rank() == 2 && dy.len().min(a.len()) > 0 => {
                        rows(a).adjoint().checked_matmul(&rows(&dy))
                    }
                    _ => a.adjoint().checked_matmul(&dy),
                }
            });
            return Ok(product.with_gradient_of(&hollow));
        }
        let with = |matrix: [usize; 2]| batch.spliced(batch.rank()..batch.rank(), &matrix);
        let (a, b) =
            (self.broadcast_to(&with([*rows, *terms])?), other.broadcast_to(&with([*terms, *columns])?));
        Ok(a.matmul(b, with([*rows, *columns])?))
    }

    /// The conjugate transpose of the last two axes.
    pub fn adjoint(&self) -> Self {
        self.transposed().conjugated()
    }

    /// The Kronecker product.
    pub fn kron(&self, other: &Self) -> Result<Self> {
        other.check_context("multiply", self.ctx())?;
        let (a, b) = (self.with_rank(other.rank())?, other.with_rank(self.rank())?);
        let pairs = || a.shape().iter().zip(&**b.shape());
        let shape = Shape::new(&pairs().map(|(a, b)| a.saturating_mul(*b)).collect::<Vec<_>>())?;
        if 2 * shape.rank() > MAX_RANK {
            let repeated =
                (0..shape.rank()).try_fold(a.clone(), |a, axis| a.repeat(axis, b.shape()[axis], false))?;
            return Ok(repeated.binary(Op::Mul, b.tile(a.shape())?));
        }
        // With an axis for each factor's, a kernel that stores it divides nothing.
        let left = a.reshape(&Shape::of(pairs().flat_map(|(&extent, _)| [extent, 1])));
        let right = b.reshape(&Shape::of(pairs().flat_map(|(_, &extent)| [1, extent])));
        Ok(left.binary(Op::Mul, right).reshape(&shape))
    }

    /// The covariance of the columns of the last two axes.
    pub fn covariance(&self, ddof: usize) -> Result<Self> {
        let (x, rows) = (self.clone().widened(), self.rank() - 2);
        let centred = x.clone().binary(Op::Sub, x.mean(rows).insert_axis(rows));
        let products = centred.transposed().checked_matmul(&centred.conjugated())?;
        let divisor = self.shape()[rows]
            .checked_sub(ddof)
            .filter(|&count| count > 0)
            .map_or(f64::NAN, |count| count as f64);
        Ok(products.map_parts(|part| part.with_float(Op::Div, divisor)).cast(self.dtype()))
    }

    /// The product of matrices with the same batch axes, which has this shape.
    fn matmul(self, other: Self, shape: Shape) -> Self {
        let (dtype, last) = (self.dtype(), shape.rank() - 1);
        let (terms, factors) = (self.shape()[last], [self.widened(), other.widened()]);
        let zeros = factors[0].zeros_like(shape);
        if terms == 0 || shape.count() == 0 {
            return zeros.cast(dtype);
        }
        if terms <= FEW_TERMS && shape[..last - 1].iter().any(|&extent| extent > 1) {
            let term = |side: usize, k| factors[side].part_along(last - side, Span::of(k..k + 1));
            return (0..terms)
                .fold(zeros, |sum, k| Self::apply(Op::MulAdd, [term(0, k), term(1, k), sum]))
                .cast(dtype);
        }
        let (runs, stored) = (terms / PRODUCT_RUN, factors.iter().map(|factor| factor.node().footprint()));
        let is_split = runs > 1
            && shape.rank() < MAX_RANK
            && shape.count() <= factors[0].ctx().limits().busy_outputs()
            && shape.count().saturating_mul(runs) <= stored.fold(STORED_RUNS, usize::max);
        if !is_split {
            return Self::derive(Recipe::Contract(Contraction::Gemm), zeros.dtype(), shape, factors)
                .cast(dtype);
        }

        // Too few elements to fill the device: the runs become a batch, and their totals are added up.
        let batch = |runs: usize, start: usize, len: usize| {
            let part = |side: usize| {
                let (factor, axis) = (&factors[side], last - side);
                let extents = factor
                    .shape()
                    .iter()
                    .enumerate()
                    .map(|(n, &extent)| if n == axis { len } else { extent });
                let moves = [(None, start), (Some(0), PRODUCT_RUN)].map(|(by, step)| Term {
                    axis,
                    by,
                    step: step as i64,
                });
                let map = Map::new((0..=last).map(|axis| Term::follows(axis, axis + 1)).chain(moves));
                factor.viewed(Shape::of([runs].into_iter().chain(extents)), map, false)
            };
            let shape = Shape::of([runs].into_iter().chain(shape.iter().copied()));
            Self::derive(Recipe::Contract(Contraction::Gemm), zeros.dtype(), shape, [0, 1].map(part))
        };
        let [first, end] = [0, runs].map(|bound| Self::scalar(zeros.ctx(), Scalar::from(bound)));
        let total = batch(runs, 0, PRODUCT_RUN).contracted(Contraction::SerialSum, first, end);
        let total = match terms % PRODUCT_RUN {
            0 => total,
            rest => total.binary(Op::Add, batch(1, terms - rest, rest)),
        };
        total.reshape(&shape).cast(dtype)
    }

    /// The sums along the first axis from each start to its end, which are in order and do not overlap.
    pub fn contracted(self, contraction: Contraction, starts: Self, ends: Self) -> Self {
        let shape =
            self.shape().spliced(0..1, &[starts.len()]).expect("callers know that the result has a shape");
        if self.len() == 0 {
            return self.zeros_like(shape);
        }
        Self::derive(Recipe::Contract(contraction), self.dtype(), shape, [self, starts, ends])
    }
}
