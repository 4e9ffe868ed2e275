//! Triangular systems, and Cholesky's factorisation.

use super::checks::verify;
use super::{Matrices, gradients, run};
use crate::error::Result;
use crate::ir::Op;
use crate::ir::routine::RoutineKind;
use crate::runtime::Expr;
use crate::shape::Shape;

/// A pivot has no digits left once it is within so many ε of what it was computed from.
pub(super) const LOST_PIVOT: f64 = 4.0;

/// The half of a matrix that [`solve_triangular`](crate::GpuArray::solve_triangular) reads, with the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Triangle {
    /// On and below the diagonal.
    Lower,
    /// On and above the diagonal.
    Upper,
}

impl Triangle {
    /// With zeros in the other half.
    pub(crate) fn of(self, matrices: &Expr) -> Expr {
        if self == Self::Lower { matrices.tril(0) } else { matrices.triu(0) }
    }
}

/// Solves with a stack of triangles, or with one for all. If it `is_unit`, its diagonal counts as 1.
pub(super) fn substitute(triangles: &Expr, half: Triangle, is_unit: bool, b: Expr) -> Result<Expr> {
    if half == Triangle::Upper {
        let reversed = b.flip(1);
        drop(b);
        return substitute(&triangles.flip(1).flip(2), Triangle::Lower, is_unit, reversed).map(|x| x.flip(1));
    }
    let kind = RoutineKind::SolveLower { is_unit, is_shared: triangles.shape()[0] == 1 };
    let inputs = vec![b.hollow(), triangles.clone()];
    let [x] = Expr::with_joint_rule(run(kind, [b, triangles.clone()])?, inputs, move |step| {
        gradients::substitution(step, is_unit)
    });
    Ok(x)
}

fn cholesky_solve(factors: &Expr, b: Expr) -> Result<Expr> {
    substitute(&factors.adjoint(), Triangle::Upper, false, substitute(factors, Triangle::Lower, false, b)?)
}

impl Matrices {
    /// The stack to solve with, for a batch that this one broadcasts to.
    pub(super) fn shared_by(&self, batch: &Shape) -> Result<Expr> {
        if self.batch.count() == 1 { Ok(self.stack.clone()) } else { self.spread(batch) }
    }

    fn solve_with(
        &self,
        half: Triangle,
        b: &Expr,
        solve: impl Fn(&Expr, Expr) -> Result<Expr>,
    ) -> Result<Expr> {
        let (b, batch) = self.right_sides(b)?;
        let x = solve(&self.shared_by(&batch)?, b.spread(&batch)?)?;
        let is_zero = self.stack.diagonal().larger_part().with_float(Op::Equal, 0.0);
        let read = self.with(half.of(&self.stack));
        verify([read.finite("array"), b.finite("right-hand side"), self.pivots(&is_zero, "singular")])?;
        Ok(Self { batch, ..self.with(x) }.array())
    }

    pub fn solve_triangular(&self, b: &Expr, half: Triangle) -> Result<Expr> {
        self.solve_with(half, b, |triangles, b| substitute(triangles, half, false, b))
    }

    pub fn cholesky_solve(&self, b: &Expr) -> Result<Expr> {
        self.solve_with(Triangle::Lower, b, cholesky_solve)
    }

    /// The factors, and the mask of their bad pivots.
    fn cholesky_and_pivots(&self) -> Result<[Expr; 2]> {
        let [factors] = run(RoutineKind::Cholesky, [self.stack.clone()])?;
        let factors = factors.with_rule([self.stack.hollow()], |_, _, l, dl| gradients::cholesky(l, dl));
        let least = self.stack.diagonal().re().with_float(Op::Mul, LOST_PIVOT * factors.dtype().epsilon());
        let are_good = least.unary(Op::Sqrt).binary(Op::Less, factors.diagonal().re());
        Ok([factors, are_good.unary(Op::Not)])
    }

    pub fn cholesky(&self) -> Result<Expr> {
        let [factors, are_bad] = self.cholesky_and_pivots()?;
        verify([self.hermitian()?, self.pivots(&are_bad, "not positive definite")])?;
        Ok(self.unstacked(factors))
    }

    pub fn cholesky_masked(&self) -> Result<[Expr; 2]> {
        let [mut factors, are_bad] = self.cholesky_and_pivots()?;
        verify([self.hermitian()?])?;
        if factors.is_tracked() {
            [factors, _] = self.mended(&are_bad).cholesky_and_pivots()?;
        }
        Ok(self.masked(factors, are_bad))
    }
}
