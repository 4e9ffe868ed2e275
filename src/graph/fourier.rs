//! Passes of a Fourier transform: their node, and its place in a kernel.

use super::lower::Lowering;
use super::snapshot::{Member, TooLarge};
use crate::program::fourier::Passes;
use crate::program::{Axes, Id, Role, Sweep};
use crate::shape::{Few, Map, Term};

#[cfg(feature = "complex")]
impl super::Expr {
    /// The twiddles broadcast to this shape, and the factors of pairs to the result's.
    pub fn through_passes(self, mut passes: Passes, twiddles: Self, factors: Option<Self>) -> Self {
        passes.are_paired = factors.is_some();
        let (axis, dtype) = (usize::from(passes.axis), self.dtype());
        let shape = self.shape().spliced(axis..axis + 1, &[passes.results()]).expect("it held the reals");
        let (twiddles, factors) =
            (twiddles.broadcast_to(self.shape()), factors.map(|factors| factors.broadcast_to(&shape)));
        let recipe = super::node::Recipe::Sweep(Sweep::Fourier(passes));
        Self::derive(recipe, dtype, shape, [self, twiddles].into_iter().chain(factors))
    }
}

impl Lowering<'_> {
    /// For a cursor that covers the member. One of the program's axes must count a lane's results.
    pub(super) fn passes(&mut self, passes: Passes, member: &Member, cursor: usize) -> Result<Id, TooLarge> {
        let (map, axis) = (self.cursors[cursor].map.clone(), usize::from(passes.axis));
        let [Term { by: Some(results), step: 1, .. }] = map.moved(axis, axis, 1).collect::<Few<_, 2>>()[..]
        else {
            return self.need(member);
        };
        let others = || map.0.iter().copied().filter(|term| term.axis != axis);
        if self.space.extents[results] != passes.results() || others().any(|term| term.by == Some(results)) {
            return self.need(member);
        }
        let points = self.space.add_axis(Role::Swept, passes.points())?;
        self.segment_axes = Axes::one(results);
        let swept = Map::new(others().chain([Term::follows(axis, points)]));
        self.push_sweep(
            Sweep::Fourier(passes.along(results)),
            member,
            vec![swept.clone(), swept, map.clone()],
        )
    }
}
