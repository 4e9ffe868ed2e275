//! LU with partial pivoting, and what follows from it.

use std::cmp::Ordering;

use super::checks::verify;
use super::solve::{LOST_PIVOT, Triangle, substitute};
use super::{Matrices, gradients, run};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::ir::Op;
use crate::ir::routine::RoutineKind;
use crate::ops::Order;
use crate::runtime::{Backward, Expr};
use crate::shape::Shape;

#[derive(Clone)]
pub(crate) struct Factors {
    /// L below the diagonal, and U.
    packed: Matrices,
    /// The row that each step has swapped its own with.
    swaps: Expr,
    /// The matrices, which are hollow.
    input: Expr,
}

impl Matrices {
    fn factors(&self) -> Result<Factors> {
        let [packed, swaps] = run(RoutineKind::Lu, [self.stack.clone()])?;
        let mut factors = Factors { packed: self.with(packed), swaps, input: self.stack.hollow() };
        if self.stack.is_tracked() {
            factors.packed.stack = factors.tracked(&self.stack)?;
        }
        Ok(factors)
    }

    pub fn lu(&self) -> Result<Factors> {
        let factors = self.factors()?;
        verify([self.finite("array")]).map(|()| factors)
    }

    pub fn solve(&self, b: &Expr) -> Result<Expr> {
        let ((b, batch), factors) = (self.right_sides(b)?, self.factors()?);
        let (x, are_lost) = (factors.solution(&b, batch)?, factors.lost_pivots()?);
        verify([self.finite("array"), b.finite("right-hand side"), self.pivots(&are_lost, "singular")])?;
        Ok(x.array())
    }

    pub fn solve_masked(&self, b: &Expr) -> Result<[Expr; 2]> {
        let ((b, batch), factors) = (self.right_sides(b)?, self.factors()?);
        let are_lost = factors.lost_pivots()?;
        let is_tracked = self.stack.is_tracked() || b.stack.is_tracked();
        let x = if is_tracked { self.mended(&are_lost).factors()? } else { factors }.solution(&b, batch)?;
        verify([self.finite("array"), b.finite("right-hand side")])?;
        let are_lost = self.with(are_lost.insert_axis(1)).spread(&batch)?;
        Ok(x.masked(x.stack.clone(), are_lost.rows_together()))
    }

    pub fn inverse(&self) -> Result<Expr> {
        let (factors, side) = (self.factors()?, self.stack.shape()[1]);
        let x = factors.solution(&self.with(self.stack.identity_like([side; 2])), self.batch)?;
        verify([self.finite("array"), self.pivots(&factors.lost_pivots()?, "singular")])?;
        Ok(x.array())
    }

    /// By repeated squaring.
    pub fn power(&self, exponent: i32) -> Result<Expr> {
        let mut base = if exponent < 0 {
            self.inverse()?
        } else {
            verify([self.finite("array")]).map(|()| self.array())?
        };
        let (mut power, mut bits) = (None::<Expr>, exponent.unsigned_abs());
        while bits > 0 {
            if bits & 1 == 1 {
                power = Some(power.map_or(Ok(base.clone()), |power| power.checked_matmul(&base)?.stored())?);
            }
            bits >>= 1;
            if bits > 0 {
                base = base.checked_matmul(&base)?.stored()?;
            }
        }
        Ok(power.unwrap_or_else(|| self.unstacked(self.stack.identity_like([self.stack.shape()[1]; 2]))))
    }
}

/// The rows of a stack, in the order that a stack of rows gives.
fn in_order(stack: &Expr, origins: &Expr) -> Expr {
    match stack.len() {
        0 => stack.clone(),
        _ => stack.pick_distinct(1, origins.transposed().cast(DType::U64).broadcast_to(stack.shape())),
    }
}

/// The diagonal of each U, negated where its step has swapped two rows.
fn signed_pivots(packed: &Expr, swaps: &Expr) -> Expr {
    let own = Expr::sequence(swaps.ctx(), swaps.shape()[2], 0, 1).cast(DType::U32);
    swaps.rows_together().binary(Op::Equal, own).select(packed.diagonal(), -packed.diagonal())
}

/// The solution with the adjoints of the matrices that have these factors.
fn adjoint_solution(packed: &Expr, origins: &Expr, b: Expr) -> Result<Expr> {
    let adjoint = packed.adjoint();
    let x = substitute(&adjoint, Triangle::Upper, true, substitute(&adjoint, Triangle::Lower, false, b)?)?;
    Ok(in_order(&x, &origins.sort_lanes(2, Order::Ascending, Some(DType::U32))?))
}

impl Factors {
    pub fn lower(&self) -> Expr {
        let [_, rows, columns] = self.packed.stack.sides();
        let own = self.packed.stack.block(0..rows, 0..rows.min(columns));
        let identity = own.identity_like([rows, rows.min(columns)]);
        self.packed.unstacked(own.split_at_diagonal(-1, [own.clone(), identity]))
    }

    pub fn upper(&self) -> Expr {
        let [_, rows, columns] = self.packed.stack.sides();
        self.packed.unstacked(self.packed.stack.block(0..rows.min(columns), 0..columns).triu(0))
    }

    /// As a stack of rows.
    fn origins(&self) -> Expr {
        let ([batch, rows, _], ctx) = (self.packed.stack.sides(), self.swaps.ctx());
        if self.swaps.len() == 0 {
            return Expr::sequence(ctx, rows, 0, 1)
                .cast(DType::U32)
                .broadcast_to(&Shape::of([batch, 1, rows]));
        }
        super::pending(RoutineKind::Permutation { rows }, [self.swaps.clone()]).remove(0)
    }

    pub fn permutation(&self) -> Expr {
        self.packed.unstacked(self.origins().rows_together())
    }

    /// The mask of the pivots that are no more than the rounding error of their sums.
    fn lost_pivots(&self) -> Result<Expr> {
        let sizes = self.packed.stack.detached().modulus();
        let small = sizes.clone().with_float(Op::Mul, LOST_PIVOT * sizes.dtype().epsilon());
        let errors = small.binary(Op::Mul, sizes.transposed()).tril(-1).reduce(Op::Add, 2);
        errors.binary(Op::Less, sizes.diagonal()).unary(Op::Not).stored()
    }

    /// With the history of these matrices. Beyond their leading square, the factors are solutions with that one's.
    fn tracked(&self, matrices: &Expr) -> Result<Expr> {
        let (packed, [batch, rows, columns]) = (&self.packed.stack, matrices.sides());
        let (ordered, side) = (in_order(matrices, &self.origins().stored()?), rows.min(columns));
        let square = [ordered.block(0..side, 0..side).hollow()];
        let square =
            packed.block(0..side, 0..side).with_rule(square, |_, _, packed, dy| gradients::lu(packed, dy));
        let (axis, rest) = match rows.cmp(&columns) {
            Ordering::Equal => return Ok(square),
            Ordering::Less => {
                (2, substitute(&square, Triangle::Lower, true, ordered.block(0..rows, side..columns))?)
            }
            Ordering::Greater => {
                let below = ordered.block(side..rows, 0..columns).transposed();
                (1, substitute(&square.transposed(), Triangle::Lower, false, below)?.transposed())
            }
        };
        let whole = Expr::concat(&[&square, &rest], axis, Shape::of([batch, rows, columns]))?;
        Ok(packed.clone().with_gradient_of(&whole))
    }

    fn solution(&self, b: &Matrices, batch: Shape) -> Result<Matrices> {
        let (packed, b) = (self.packed.shared_by(&batch)?, b.spread(&batch)?);
        let origins = self.packed.with(self.origins().stored()?).shared_by(&batch)?;
        let (hollow, factors) = (b.hollow(), packed.detached());
        let lower = substitute(&factors, Triangle::Lower, true, in_order(&{ b }.detached(), &origins))?;
        let x = substitute(&factors, Triangle::Upper, false, lower)?;
        // The factors have a history only for the sake of second derivatives.
        let inputs = vec![self.packed.with(self.input.clone()).shared_by(&batch)?, hollow, packed, origins];
        let [x] =
            Expr::with_joint_rule([x], inputs, |Backward { inputs, outputs, mut gradients, wanted }| {
                let db = adjoint_solution(
                    &inputs[2],
                    &inputs[3],
                    gradients.remove(0).expect("it has one output"),
                )?;
                let da = wanted[0].then(|| db.checked_matmul(&outputs[0].adjoint())).transpose()?;
                Ok(vec![da.map(|da| -da), Some(db)])
            });
        Ok(Matrices { batch, ..self.packed.with(x) })
    }

    pub fn solve(&self, b: &Expr) -> Result<Expr> {
        let (packed, [_, rows, columns]) =
            (Matrices { action: "solve with", ..self.packed.clone() }, self.packed.stack.sides());
        ensure!(
            rows == columns,
            InvalidInput,
            "cannot solve with the factors of a {rows} x {columns} matrix: try lstsq"
        );
        let (b, batch) = packed.right_sides(b)?;
        let x = self.solution(&b, batch)?;
        verify([b.finite("right-hand side"), packed.pivots(&self.lost_pivots()?, "singular")])?;
        Ok(x.array())
    }

    /// The determinant's sign, or its phase, and the moduli of its factors.
    fn sign_and_sizes(&self) -> [Expr; 2] {
        let pivots = signed_pivots(&self.packed.stack.detached(), &self.swaps);
        let sizes = pivots.clone().modulus();
        let sign = pivots.over_or_zero(&sizes).reduce(Op::Mul, 1);
        // A product with a zero may be -0.
        [sign.map_parts(|part| part.with_float(Op::Add, 0.0)), sizes]
    }

    fn rule_inputs(&self) -> Vec<Expr> {
        if self.input.is_tracked() {
            vec![self.input.clone(), self.packed.stack.clone(), self.origins()]
        } else {
            Vec::new()
        }
    }

    /// The matrices' gradient, from that of their determinants' complex logarithms.
    fn gradient_of_logarithms(packed: &Expr, origins: &Expr, gradient: Expr) -> Result<Vec<Option<Expr>>> {
        let inverse = adjoint_solution(packed, origins, packed.identity_like([packed.shape()[1]; 2]))?;
        Ok(vec![Some(gradient.along(0, 3).times_or_zero(inverse))])
    }

    pub fn determinant(&self) -> Expr {
        let [sign, sizes] = self.sign_and_sizes();
        let size = sizes.reduce(Op::Mul, 1);
        let scaled = |part: Expr| {
            part.clone().with_float(Op::Equal, 0.0).select(part.clone(), part.binary(Op::Mul, size.clone()))
        };
        let inputs = [self.rule_inputs(), vec![self.swaps.clone()]].concat();
        let [determinant] = Expr::with_joint_rule([sign.map_parts(scaled)], inputs, |mut step| {
            // A singular matrix has its neighbour's gradient, in which a tiny pivot stands for each zero.
            let (packed, dtype) = (&step.inputs[1], step.inputs[1].dtype());
            let tiny = packed.detached().modulus().largest_in_each() * dtype.epsilon();
            let tiny = tiny.with_float(Op::Maximum, dtype.smallest_normal().sqrt()).cast(dtype);
            let is_zero = packed.detached().modulus().with_float(Op::Equal, 0.0);
            let packed =
                packed.with_diagonal(is_zero.clone().select(packed + tiny, packed.clone())).stored()?;
            let near = signed_pivots(&packed, &step.inputs[3]).reduce(Op::Mul, 1);
            let determinant = is_zero.diagonal().reduce(Op::Maximum, 1).select(near, step.outputs.remove(0));
            let dy = step.gradients.remove(0).expect("it has one output");
            Self::gradient_of_logarithms(&packed, &step.inputs[2], dy.times_or_zero(determinant.conjugated()))
        });
        self.packed.unstacked(determinant)
    }

    pub fn sign_and_logarithm(&self) -> [Expr; 2] {
        let [sign, sizes] = self.sign_and_sizes();
        let results = [sign, sizes.unary(Op::Ln).reduce(Op::Add, 1)];
        let results = Expr::with_joint_rule(results, self.rule_inputs(), |step| {
            let (sign, [of_sign, of_size]) = (&step.outputs[0], gradients::or_zeros(&step));
            let of_angle = || (of_sign * sign.clone().conjugated()).im();
            let gradient = if sign.is_complex() { Expr::of_parts([of_size, of_angle()]) } else { of_size };
            Self::gradient_of_logarithms(&step.inputs[1], &step.inputs[2], gradient)
        });
        results.map(|result| self.packed.unstacked(result))
    }
}
