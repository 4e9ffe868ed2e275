//! Scans: the tiles' totals, the scan of those, then each tile from its carry. No work-group waits
//! for another.

use crate::backend::View;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::graph::{Array, Task};
use crate::program::order::{FEW_TILES, RUN, TILE};
use crate::program::{Ending, Op};

impl Array {
    /// The running fold of the tiles' totals.
    pub(super) fn scan_of_tiles(&self, op: Op) -> Result<Self> {
        let totals = Self::from_view(self.ctx(), self.dtype(), self.clone().fold_tiles(op, false)?);
        if totals.len() == 1 { Ok(totals) } else { totals.scan(op) }
    }

    /// Scans into a new buffer, after `skipped` elements that are left unwritten. They are whole
    /// runs, as a kernel stores a run in one aligned access.
    fn scan_after(self, op: Op, skipped: usize) -> Result<View> {
        self.check_len()?;
        let (dtype, len) = (self.dtype(), self.len());
        let whole = self.ctx().uninitialised(dtype, skipped + len)?;
        let out = whole.part(skipped, 1, len);
        let totals = match len.div_ceil(TILE) {
            1 => out.clone(),
            ..=FEW_TILES => self.clone().fold_tiles(op, false)?,
            _ => self.scan_of_tiles(op)?.view()?,
        };
        Task::new(Ending::Scan(op), len, [self], &[out, totals])
            .setting(op.identity(dtype))
            .later_pass(len > TILE)
            .run()?;
        Ok(whole)
    }

    pub(crate) fn scan(self, op: Op) -> Result<Self> {
        let (ctx, dtype) = (self.ctx().clone(), self.dtype());
        if self.len() == 0 {
            return ctx.check_not_lost().map(|()| self);
        }
        Ok(Self::from_view(&ctx, dtype.computed_as(), self.widened().scan_after(op, 0)?).cast(dtype))
    }

    /// The inclusive scan seen one place to the right, after a zero, so that the two agree in bits.
    pub(crate) fn exclusive_sum(self) -> Result<Self> {
        let (ctx, dtype, len) = (self.ctx().clone(), self.dtype(), self.len());
        if len == 0 {
            return self.scan(Op::Add);
        }
        let shifted = self.widened().scan_after(Op::Add, RUN)?.part(RUN - 1, 1, len);
        let zero = Self::scalar(&ctx, Scalar::zero(dtype.computed_as()));
        Task::new(Ending::Assign, 1, [zero], &[shifted.part(0, 1, 1)]).run()?;
        Ok(Self::from_view(&ctx, dtype.computed_as(), shifted).cast(dtype))
    }
}
