//! Sums of windows times taps.

use crate::dtype::Class;
use crate::error::Result;
use crate::ir::Op;
use crate::runtime::{Expr, Tracing};
use crate::shape::{Shape, Span};

impl Expr {
    /// The sum of each window times the taps, after this many zeros before and after the vector. Unless
    /// `are_taps_finite`, each term is tested, as a padded zero would turn an infinite tap into NaN.
    pub fn correlate(
        &self,
        taps: Self,
        [before, after]: [usize; 2],
        are_taps_finite: impl FnOnce() -> bool,
    ) -> Result<Self> {
        let len = self.len().saturating_add(before).saturating_add(after);
        let shape = Shape::new(&[len - taps.len() + 1, taps.len()])?;
        let is_masked = len > self.len() && !are_taps_finite();
        let mut terms = self.padded(before, after, len).windows(shape).binary(Op::Mul, taps.clone());
        if is_masked {
            let from =
                |start: u64, axis: usize| Self::sequence(self.ctx(), shape[axis], start, 1).along(axis, 2);
            // Places before the vector wrap, to beyond its end.
            let places = from((before as u64).wrapping_neg(), 0).binary(Op::Add, from(0, 1));
            let counts = places.with(Op::Less, self.len()).binary(Op::Or, taps.finite_mask());
            terms = counts.select(terms, self.zeros_like(Shape::SCALAR));
        }
        Ok(terms.reduce(Op::Add, 1))
    }

    /// With zeros before and after it, `len` in all. A copy, as windows of a lookup would be read an element
    /// at a time.
    fn padded(&self, before: usize, after: usize, len: usize) -> Self {
        if len == self.len() {
            return self.clone();
        }
        let zeros = [before, after].map(|len| self.zeros_like(Shape::vector(len)));
        Self::concat(&[&zeros[0], self, &zeros[1]], 0, Shape::vector(len)).unwrap_or_else(|_| {
            let mut pending = self.zeros_like(Shape::vector(len));
            pending.assign(&[Span::of(before..len - after)], self.clone());
            pending
        })
    }

    fn finite_mask(self) -> Self {
        if !self.is_complex() {
            return self.unary(Op::IsFinite);
        }
        let [re, im] = self.parts().map(Self::finite_mask);
        re.binary(Op::And, im)
    }

    /// Whether all of a vector is finite, and false if that cannot be read. It waits, once for each value.
    pub fn is_known_finite(&self) -> bool {
        if !matches!(self.dtype().class(), Class::Float | Class::Half | Class::Complex) {
            return true;
        }
        let fact = &self.facts().are_all_finite;
        fact.get().copied().unwrap_or_else(|| {
            let all = || Tracing::unnoticed(|| self.clone().finite_mask().total(Op::Minimum));
            !self.is_traced() && all().is_ok_and(|all| *fact.get_or_init(|| all.to_bits() != 0))
        })
    }
}
