//! QR by blocked Householder reflections. A tall matrix is cut into chunks of rows, which are factorised as a batch,
//! and then their Rs are, one above the other.

use super::checks::verify;
use super::solve::{Triangle, substitute};
use super::{Matrices, gradients, run};
use crate::error::Result;
use crate::ir::Op;
use crate::ir::routine::RoutineKind;
use crate::runtime::Expr;
use crate::shape::{Shape, Span};

/// The reflectors that are applied together. The bits depend on it.
pub(super) const BLOCK: usize = 128;

/// A matrix is tall from so many rows on, if they make several chunks.
const TALL: usize = 4096;
const LEAST_CHUNK: usize = 256;

/// The product of some reflectors, `I - v t v^H`, on the rows from `top` on.
pub(super) struct Reflectors {
    top: usize,
    v: Expr,
    t_adjoint: Expr,
}

impl Reflectors {
    /// From a stack with a column for each, and a stack with a row of their taus.
    pub fn new(top: usize, v: Expr, taus: Expr) -> Result<Self> {
        let v = v.stored()?;
        // The inverse of `t` is the upper triangle of `v^H v`, with 1 / tau on its diagonal.
        let reciprocals = taus.clone().by_real(Op::Div, &taus.norm_sqr());
        let inverse = v.adjoint().checked_matmul(&v)?.stored()?.with_diagonal(reciprocals);
        let identity = inverse.identity_like([v.shape()[2]; 2]).copied();
        Ok(Self { top, t_adjoint: substitute(&inverse, Triangle::Lower, false, identity)?, v })
    }

    /// Of a stack with just those rows.
    fn product(&self, t: &Expr, part: Expr) -> Result<Expr> {
        let weights = t.checked_matmul(&self.v.adjoint().checked_matmul(&part)?.stored()?)?.stored()?;
        part.binary(Op::Sub, self.v.checked_matmul(&weights)?).stored()
    }

    /// The product of all these and a stack. If that `is_diagonal`, each leaves the columns before its top row alone.
    pub fn apply(all: &[Self], target: Expr, is_diagonal: bool) -> Result<Expr> {
        let [batch, rows, columns] = target.sides();
        all.iter().rev().try_fold(target.copied().stored()?, |target, own| {
            let spans =
                [0..batch, own.top..rows, if is_diagonal { own.top } else { 0 }..columns].map(Span::of);
            let product = own.product(&own.t_adjoint.adjoint(), target.slice(&spans))?;
            if own.top == 0 { Ok(product) } else { target.with_region(&spans, product) }
        })
    }
}

/// The Q of a stack whose columns have been scaled.
struct Implicit {
    shape: [usize; 3],
    reflectors: Vec<Reflectors>,
    /// For a tall stack, the rows of a chunk and the Q of the chunks' Rs.
    chunks: Option<(usize, Box<Implicit>)>,
}

/// With zeros below, up to so many rows.
fn extended(stack: &Expr, rows: usize) -> Result<Expr> {
    stack.pad_with_zeros(&[(0, 0), (0, rows - stack.shape()[1]), (0, 0)])
}

impl Implicit {
    /// Also gives R. Unless it `is_wanted`, it cannot be applied.
    fn new(stack: Expr, is_wanted: bool) -> Result<(Self, Expr)> {
        let shape @ [batch, rows, columns] = stack.sides();
        let chunk = (4 * columns).max(LEAST_CHUNK).next_power_of_two();
        if rows > TALL && rows >= 4 * chunk {
            let count = rows.div_ceil(chunk);
            let chunks =
                extended(&stack, count * chunk)?.reshape(&Shape::of([batch * count, chunk, columns]));
            drop(stack);
            let (Self { reflectors, .. }, r) = Self::new(chunks, is_wanted)?;
            let (outer, r) = Self::new(r.reshape(&Shape::of([batch, count * columns, columns])), is_wanted)?;
            return Ok((Self { shape, reflectors, chunks: Some((chunk, Box::new(outer))) }, r));
        }

        let (steps, mut reflectors) = (rows.min(columns), Vec::new());
        let (mut rest, mut r) = (stack, None);
        for top in (0..steps).step_by(BLOCK) {
            let [_, height, width] = rest.sides();
            let (own, count) = (BLOCK.min(width), BLOCK.min(steps - top));
            let right = (own < width).then(|| rest.stored_block(own)).transpose()?;
            let panel = rest.block(0..height, 0..own);
            drop(rest);
            let [packed, factors] = run(RoutineKind::Householder, [panel])?;
            let mut finished = vec![(top, packed.block(0..count, 0..own))];
            rest = packed.block(0..0, 0..0);
            if is_wanted || right.is_some() {
                let columns = packed.block(0..height, 0..count).binary(Op::Mul, factors.row(1));
                let v =
                    columns.split_at_diagonal(-1, [columns.clone(), columns.identity_like([height, count])]);
                let block = Reflectors::new(top, v, factors.row(0))?;
                if let Some(right) = right {
                    let right = block.product(&block.t_adjoint, right)?;
                    finished.push((top + own, right.block(0..count, 0..width - own)));
                    rest = right.block(count..height, 0..width - own);
                }
                reflectors.extend(is_wanted.then_some(block));
            }
            for (left, part) in finished {
                let spans = [0..batch, top..top + count, left..left + part.shape()[2]].map(Span::of);
                let whole = || part.zeros_like(Shape::of([batch, steps, columns]));
                r = Some(if columns <= BLOCK {
                    part
                } else {
                    r.unwrap_or_else(whole).with_region(&spans, part)?
                });
            }
        }
        Ok((Self { shape, reflectors, chunks: None }, r.expect("there is a panel").triu(0)))
    }

    fn times(&self, top: Expr, is_diagonal: bool) -> Result<Expr> {
        let ([batch, rows, columns], width) = (self.shape, top.shape()[2]);
        let Some((chunk, outer)) = &self.chunks else {
            return Reflectors::apply(&self.reflectors, extended(&top, rows)?, is_diagonal);
        };
        let count = rows.div_ceil(*chunk);
        let tops =
            outer.times(top, is_diagonal)?.stored()?.reshape(&Shape::of([batch * count, columns, width]));
        let chunks = Reflectors::apply(&self.reflectors, extended(&tops, *chunk)?, false)?;
        Ok(chunks.reshape(&Shape::of([batch, count * chunk, width])).block(0..rows, 0..width))
    }
}

impl Expr {
    /// The columns from this one on, as a view of the whole once that is stored.
    fn stored_block(&self, left: usize) -> Result<Self> {
        self.eval().map(|()| self.block(0..self.shape()[1], left..self.shape()[2]))
    }
}

/// The factors of a stack that is not empty.
pub(super) struct Qr {
    q: Implicit,
    /// The mask of R's rows that were negated, as a stack of columns.
    are_negated: Expr,
    pub r: Expr,
}

fn negated_where(mask: &Expr, values: Expr) -> Expr {
    mask.clone().select(values.zeros_like(Shape::SCALAR).binary(Op::Sub, values.clone()), values)
}

impl Qr {
    /// Each column is scaled by a power of two first, so that no sum of its squares overflows or underflows.
    pub fn new(stack: Expr, wants_q: bool) -> Result<Self> {
        let stack = stack.stored()?;
        let units =
            stack.clone().larger_part().reduce(Op::Maximum, 1).unary(Op::Binade).insert_axis(1).stored()?;
        let (q, r) = Implicit::new(stack.by_real(Op::Div, &units), wants_q)?;
        let are_negated = r.diagonal().re().unary(Op::IsSignNegative).insert_axis(2).stored()?;
        Ok(Self { q, r: negated_where(&are_negated, r).by_real(Op::Mul, &units), are_negated })
    }

    pub fn q(&self) -> Result<Expr> {
        let identity = self.r.identity_like([self.r.shape()[1]; 2]);
        self.q.times(negated_where(&self.are_negated, identity).stored()?, true)
    }

    pub fn q_times(&self, other: Expr) -> Result<Expr> {
        self.q.times(negated_where(&self.are_negated, other).stored()?, false)
    }
}

/// The factors with the history of their stack. Beyond its leading square, a wide one's R is a product.
fn tracked(stack: &Expr, [q, r]: [Expr; 2]) -> Result<[Expr; 2]> {
    let ([_, rows, columns], side) = (stack.sides(), r.shape()[1]);
    let inputs = vec![stack.block(0..rows, 0..side).hollow()];
    let [q, square] = Expr::with_joint_rule([q, r.block(0..side, 0..side)], inputs, gradients::qr);
    if side == columns {
        return Ok([q, square]);
    }
    let rest = q.adjoint().checked_matmul(&stack.block(0..rows, side..columns))?;
    let whole = Expr::concat(&[&square, &rest], 2, *r.shape())?;
    Ok([q, r.with_gradient_of(&whole)])
}

impl Matrices {
    pub fn qr(&self) -> Result<[Expr; 2]> {
        let [batch, rows, columns] = self.stack.sides();
        let factors = if self.stack.len() == 0 {
            let steps = rows.min(columns);
            [[batch, rows, steps], [batch, steps, columns]]
                .map(|shape| self.stack.zeros_like(Shape::of(shape)))
        } else {
            let qr = Qr::new(self.stack.detached(), true)?;
            let factors = [qr.q()?, qr.r];
            if self.stack.is_tracked() { tracked(&self.stack, factors)? } else { factors }
        };
        verify([self.finite("array")])?;
        Ok(factors.map(|factor| self.unstacked(factor)))
    }
}
