//! What calls ask of their matrices. All of a call's checks take one wait, and a trace makes them on the device.

use super::{Matrices, run};
use crate::error::{Error, Result, error};
use crate::ir::Op;
use crate::ir::routine::RoutineKind;
use crate::runtime::{Expr, Pass, Tracing};
use crate::shape::{Shape, Span};

/// How far a Hermitian matrix may be from its adjoint, as a part of its largest element.
const ASYMMETRY: f64 = 0.01;

pub(super) struct Check<'a> {
    failures: Expr,
    /// From the position of the first.
    explain: Box<dyn Fn(usize) -> Result<Error> + 'a>,
}

pub(super) fn verify<const N: usize>(checks: [Check<'_>; N]) -> Result<()> {
    let have_failed = if checks.iter().any(|check| check.failures.is_traced()) {
        checks.each_ref().map(|check| !check.failures.passes())
    } else {
        let any = checks.each_ref().map(|check| check.failures.flatten().reduce(Op::Maximum, 0));
        let found = Tracing::unnoticed(|| Expr::read_together(any.each_ref(), Pass::Later))?;
        std::array::from_fn(|n| checks[n].failures.len() > 0 && found[n].to_bits() != 0)
    };
    match checks.into_iter().zip(have_failed).find(|&(_, has_failed)| has_failed) {
        Some((Check { failures, explain }, _)) => Err(explain(failures.first_true()?)?),
        None => Ok(()),
    }
}

/// The index of an element in row-major order.
fn index_of(mut position: usize, shape: &Shape) -> Vec<usize> {
    let mut index = vec![0; shape.rank()];
    for (own, extent) in index.iter_mut().zip(shape.iter()).rev() {
        (*own, position) = (position % extent, position / extent);
    }
    index
}

impl Matrices {
    fn name_of(&self, number: usize) -> String {
        match self.batch.rank() {
            0 => "the matrix".to_owned(),
            _ => format!("matrix {:?} of the batch", index_of(number, &self.batch)),
        }
    }

    fn not_finite(&self, name: &str, position: usize) -> Result<Error> {
        let (array, action) = (self.array(), self.action);
        let index = index_of(position, array.shape());
        let is_nan = array.detached().larger_part().element(&index)?.to_f64().is_nan();
        let found = if is_nan { "NaN" } else { "infinite" };
        Ok(error!(InvalidInput, "cannot {action} the {name}: its element {index:?} is {found}"))
    }

    pub(super) fn finite<'a>(&'a self, name: &'a str) -> Check<'a> {
        let failures = self.stack.clone().finite_mask().unary(Op::Not);
        Check { failures, explain: Box::new(move |position| self.not_finite(name, position)) }
    }

    /// That they are finite, and either near their adjoints or zero above their diagonals.
    pub(super) fn hermitian(&self) -> Result<Check<'_>> {
        if self.stack.len() == 0 {
            return Ok(self.finite("array"));
        }
        let [mut maxima] = run(RoutineKind::Symmetry, [self.stack.clone()])?;
        if maxima.shape()[2] > 1 {
            maxima = maxima.reduce(Op::Maximum, 2).insert_axis(2).stored()?;
        }
        let [gap, largest, above] = [0, 1, 2].map(|row| maxima.row(row).flatten());
        let is_near = gap.binary(Op::LessEqual, largest.clone().with_float(Op::Mul, ASYMMETRY));
        let is_good =
            is_near.binary(Op::Or, above.with_float(Op::Equal, 0.0)).and(largest.unary(Op::IsFinite));
        let explain = move |number: usize| {
            let not_finite = self.finite("array").failures;
            if !not_finite.holds_nowhere() {
                return self.not_finite("array", not_finite.first_true()?);
            }
            let (side, own) = (self.stack.shape()[1], self.stack.part_along(0, Span::of(number..number + 1)));
            let own = own.clone().binary(Op::Sub, own.adjoint()).modulus();
            let worst = own.flatten().position_of_highest(Op::Rank, 0)?.unwrap_or(0);
            let (action, name, row, column) = (self.action, self.name_of(number), worst / side, worst % side);
            Ok(error!(
                InvalidInput,
                "cannot {action} the array: {name} is not symmetric, or Hermitian, at [{row}, {column}]; \
                 to use only its lower triangle, pass tril(0)"
            ))
        };
        Ok(Check { failures: is_good.unary(Op::Not), explain: Box::new(explain) })
    }

    /// From the mask of each matrix's bad pivots. `fault` says what such a matrix is.
    pub(super) fn pivots<'a>(&'a self, are_bad: &Expr, fault: &'a str) -> Check<'a> {
        let columns = are_bad.shape()[1];
        let explain = move |position: usize| {
            let (action, name, column) = (self.action, self.name_of(position / columns), position % columns);
            Ok(error!(Singular, "cannot {action} the array: {name} is {fault} at column {column}"))
        };
        Check { failures: are_bad.clone(), explain: Box::new(explain) }
    }

    /// With the identity in place of each matrix that has a bad pivot, whose gradient then spoils no other's.
    pub(super) fn mended(&self, are_bad: &Expr) -> Self {
        let is_bad = are_bad.clone().reduce(Op::Maximum, 1).along(0, 3);
        self.with(is_bad.select(self.stack.identity_like([self.stack.shape()[1]; 2]), self.stack.clone()))
    }

    /// A stack with NaN for each matrix that has a bad pivot, and the mask of the others. Both have this one's batch.
    pub(super) fn masked(&self, stack: Expr, are_bad: Expr) -> [Expr; 2] {
        let is_good = are_bad.unary(Op::Not).reduce(Op::Minimum, 1);
        let nan = stack.zeros_like(Shape::SCALAR).map_parts(|part| part.float_like(f64::NAN));
        [is_good.along(0, 3).select(stack, nan), is_good].map(|result| self.unstacked(result))
    }
}
