//! LU with partial pivoting, and what follows from it.

use super::checks::verify;
use super::solve::{LOST_PIVOT, Triangle, substitute};
use super::{Matrices, run};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::ir::Op;
use crate::ir::routine::RoutineKind;
use crate::runtime::Expr;
use crate::shape::Shape;

#[derive(Clone)]
pub(crate) struct Factors {
    /// L below the diagonal, and U.
    packed: Matrices,
    /// The row that each step has swapped its own with.
    swaps: Expr,
}

impl Matrices {
    fn factors(&self) -> Result<Factors> {
        let [packed, swaps] = run(RoutineKind::Lu, [self.stack.clone()])?;
        Ok(Factors { packed: self.with(packed), swaps })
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
        let x = factors.solution(&b, batch)?;
        verify([self.finite("array"), b.finite("right-hand side")])?;
        let are_lost = self.with(factors.lost_pivots()?.insert_axis(1)).spread(&batch)?;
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
        let sizes = self.packed.stack.clone().modulus();
        let small = sizes.clone().with_float(Op::Mul, LOST_PIVOT * sizes.dtype().epsilon());
        let errors = small.binary(Op::Mul, sizes.transposed()).tril(-1).reduce(Op::Add, 2);
        errors.binary(Op::Less, sizes.diagonal()).unary(Op::Not).stored()
    }

    fn solution(&self, b: &Matrices, batch: Shape) -> Result<Matrices> {
        let (packed, b) = (self.packed.shared_by(&batch)?, b.spread(&batch)?);
        let origins = self.packed.with(self.origins().stored()?.transposed()).spread(&batch)?;
        let permuted =
            if b.len() > 0 { b.pick_each(1, origins.cast(DType::U64).broadcast_to(b.shape())) } else { b };
        let x = substitute(
            &packed,
            Triangle::Upper,
            false,
            substitute(&packed, Triangle::Lower, true, permuted)?,
        )?;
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
        let (pivots, swaps) = (self.packed.stack.diagonal(), self.swaps.rows_together());
        let stays = swaps
            .clone()
            .binary(Op::Equal, Expr::sequence(swaps.ctx(), swaps.shape()[1], 0, 1).cast(DType::U32));
        let sizes = pivots.clone().modulus();
        let signs = stays.select(pivots.clone(), pivots.clone().unary(Op::Neg)).by_real(Op::Div, &sizes);
        let sign = sizes.clone().with_float(Op::Equal, 0.0).select(pivots, signs).reduce(Op::Mul, 1);
        // A product with a zero may be -0.
        [sign.map_parts(|part| part.with_float(Op::Add, 0.0)), sizes]
    }

    pub fn determinant(&self) -> Expr {
        let [sign, sizes] = self.sign_and_sizes();
        let size = sizes.reduce(Op::Mul, 1);
        let scaled = |part: Expr| {
            part.clone().with_float(Op::Equal, 0.0).select(part.clone(), part.binary(Op::Mul, size.clone()))
        };
        self.packed.unstacked(sign.map_parts(scaled))
    }

    pub fn sign_and_logarithm(&self) -> [Expr; 2] {
        let [sign, sizes] = self.sign_and_sizes();
        [sign, sizes.unary(Op::Ln).reduce(Op::Add, 1)].map(|result| self.packed.unstacked(result))
    }
}
