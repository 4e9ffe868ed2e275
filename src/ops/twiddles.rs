//! The tables of Fourier transforms: roots of unity, computed on the host and kept in the context.

use std::sync::Mutex;

use bytemuck::cast_slice;

use crate::backend::host::root;
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::fourier::Passes;
use crate::os::room_for;
use crate::os::threads::{in_parallel, lock};
use crate::runtime::{Expr, Tracing};

/// Roots that repay waking a thread.
const STRETCH: usize = 1 << 13;

/// Each method gives a table of this value's type, in its context.
impl Expr {
    pub(super) fn table(
        &self,
        name: &'static str,
        sizes: [usize; 3],
        make: impl FnOnce() -> Result<Self>,
    ) -> Result<Self> {
        let view = self.ctx().table((name, sizes, self.dtype()), || Tracing::unnoticed(|| make()?.view()))?;
        Ok(Self::from_view(self.ctx(), self.dtype(), view))
    }

    /// At each position, the root for a fraction of a clockwise turn. The sizes tell it from its kin.
    fn roots(
        &self,
        name: &'static str,
        sizes: [usize; 3],
        len: usize,
        fraction: impl Fn(usize) -> [usize; 2] + Sync,
    ) -> Result<Self> {
        self.table(name, sizes, || {
            // A long table is slow to make, and its transform is too long to stay pending.
            let result = if len > STRETCH { self.len() } else { 0 };
            self.ctx().check_room_for(self.dtype(), [len, result])?;
            let view = self.ctx().uninitialised(self.dtype(), len)?;
            let mut roots = room_for(len)?;
            let mut narrow = room_for(if self.dtype() == DType::C32 { len } else { 0 })?;
            roots.resize(len, [0.0; 2]);
            let stretches = Mutex::new(roots.chunks_mut(STRETCH).enumerate());
            in_parallel(len / STRETCH, || {
                for (n, stretch) in std::iter::from_fn(|| lock(&stretches).next()) {
                    let fractions = (n * STRETCH..).map(&fraction);
                    stretch.iter_mut().zip(fractions).for_each(|(own, [k, whole])| *own = root(k, whole));
                }
            });
            if self.dtype() == DType::C32 {
                narrow.extend(roots.into_iter().map(|root| root.map(|part| part as f32)));
                self.ctx().upload(cast_slice(&narrow), &view.buffer, 0)?;
            } else {
                self.ctx().upload(cast_slice(&roots), &view.buffer, 0)?;
            }
            Ok(Self::from_view(self.ctx(), self.dtype(), view))
        })
    }

    /// For passes of a stage, after others that have made transforms of `earlier` points: a column for
    /// each of those points, in the order of [`Passes::each`]. The last row is not used.
    pub(super) fn twiddles(&self, stage: usize, earlier: usize, passes: Passes) -> Result<Self> {
        let points = passes.points();
        self.roots("passes", [stage, earlier, points], points * earlier, |at| {
            let row = at / earlier + 1;
            passes.each().find(|&(radix, done)| row < done * radix).map_or([0, 1], |(radix, done)| {
                [row / done * (row % done * earlier + at % earlier), radix * done * earlier]
            })
        })
    }

    /// For each point of a stage and each result of an earlier one. `whole` is the product of the two, and
    /// of any between them.
    pub(super) fn twiddles_between(&self, stage: usize, earlier: usize, whole: usize) -> Result<Self> {
        self.roots("stages", [stage, earlier, whole], stage * earlier, |at| {
            [at / earlier * (at % earlier), whole]
        })
    }

    /// The factors that [untangle](crate::ir::Op::Untangle) the spectrum of so many pairs of reals.
    pub(super) fn pair_factors(&self, pairs: usize) -> Result<Self> {
        self.roots("pairs", [pairs; 3], pairs + 1, |k| [2 * k + pairs, 4 * pairs])
    }

    pub(super) fn chirp(&self, len: usize) -> Result<Self> {
        self.roots("chirp", [len; 3], len, |k| {
            [(k as u128 * k as u128 % (2 * len as u128)) as usize, 2 * len]
        })
    }
}
