//! Single values that the host waits for. It takes the last steps itself, which saves kernels.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering;

use super::{Expr, Pass, Tracing, eval_together_in};
use crate::backend::Download;
use crate::backend::host::reduce_tile;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::graph::Recipe;
use crate::ir::Op;
use crate::shape::Few;

/// The host fetches and reduces so many bytes of totals sooner than a device can be asked to reduce them.
const HOSTS_BYTES: usize = 32 << 10;

impl Expr {
    /// The value of all its elements, if it is a constant, also to any gradient.
    pub fn known(&self) -> Option<Scalar> {
        if let Recipe::Constant(known) = self.node.recipe {
            (!self.node.has_changed() && !self.is_tracked()).then_some(known)
        } else {
            None
        }
    }

    /// The only element.
    pub fn read_one(&self) -> Result<Scalar> {
        Self::read_together([self], Pass::First).map(|[only]| only)
    }

    /// The only element of each, from one kernel where they can share it, and with one wait.
    pub fn read_together<const N: usize>(values: [&Self; N], pass: Pass) -> Result<[Scalar; N]> {
        let mut scalars = values.map(|value| Scalar::zero(value.dtype()));
        Self::read_into(&values, pass, &mut scalars).map(|()| scalars)
    }

    fn read_into(values: &[&Self], pass: Pass, scalars: &mut [Scalar]) -> Result<()> {
        let (ctx, mut unknown) = (values[0].ctx(), Few::<_, 3>::new());
        for (&value, scalar) in values.iter().zip(scalars) {
            value.check_readable()?;
            Tracing::note_read(&value.node)?;
            match value.known() {
                Some(known) => *scalar = known,
                None => unknown.push((value, value.last_reduction(HOSTS_BYTES / values.len()), scalar)),
            }
        }
        if unknown.is_empty() {
            return ctx.check_not_lost();
        }
        let sources = || unknown.iter().map(|(value, last, _)| last.as_ref().map_or(*value, |last| &last.1));
        eval_together_in(sources(), pass)?;
        let mut copies = Few::<_, 3>::new();
        for source in sources() {
            let bytes = vec![MaybeUninit::new(0); source.node.bytes()];
            copies.push((source.view_that(|view| view.stride == 1)?, source.dtype(), bytes));
        }
        let downloads = copies.iter_mut().map(|(view, dtype, bytes)| Download::of(view, *dtype, bytes));
        ctx.download(&mut downloads.collect::<Few<_, 3>>())?;
        for ((_, last, scalar), (_, dtype, bytes)) in unknown.into_iter().zip(copies) {
            // SAFETY: the bytes were initialised above, and a download writes only initialised ones.
            let bytes = unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len()) };
            *scalar = last
                .map_or_else(|| Scalar::from_bytes(dtype, bytes), |(op, _)| reduce_tile(op, dtype, bytes));
        }
        Ok(())
    }

    /// If all that is left of a reduction is to reduce its tiles' totals, and the host should, the
    /// operation and the totals.
    fn last_reduction(&self, most_bytes: usize) -> Option<(Op, Self)> {
        let is_wanted_now = !self.node.is_due.load(Ordering::Relaxed);
        let reduction = (is_wanted_now && matches!(self.node.recipe, Recipe::Reshape { .. }))
            .then(|| self.input(0))??;
        let Recipe::Reduce { op, .. } = reduction.node.recipe else { return None };
        let totals = reduction.input(0)?;
        let are_totals = totals.rank() == 1 && matches!(totals.node.recipe, Recipe::Reduce { .. });
        (are_totals && totals.node.bytes() <= most_bytes).then_some((op, totals))
    }
}
