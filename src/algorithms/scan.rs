//! Scans: the tiles' totals, the scan of those, then each tile from its carry. Where a work-group can
//! wait for another, one kernel mostly does all three.

use crate::backend::{Targets, View};
use crate::context::Poster;
use crate::dtype::Scalar;
use crate::error::Result;
use crate::graph::{Expr, Pass};
use crate::program::order::{FEW_TILES, RUN, TILE, board_len};
use crate::program::{Carries, Op};
use crate::shape::Shape;

impl Expr {
    /// The running fold of the tiles' totals, along the last axis.
    fn scan_of_tiles(&self, op: Op) -> Result<View> {
        let last = self.rank() - 1;
        let totals = self.clone().fold_tiles(op, last);
        totals.eval()?;
        totals.scan_after(op, None, last, 0)
    }

    /// Scans into a new buffer in row-major order, after `skipped` elements that are left unwritten.
    /// They are whole runs, as a kernel stores a run in one aligned access.
    fn scan_after(self, op: Op, finish: Option<Op>, axis: usize, skipped: usize) -> Result<View> {
        self.check_len()?;
        let dtype = finish.map_or(self.dtype(), |finish| finish.result(self.dtype()));
        let (len, inner) = (self.shape()[axis], self.shape()[axis + 1..].iter().product());
        let whole = self.ctx().uninitialised(dtype, skipped + self.len())?;
        let (out, last) = (&whole.part(skipped, self.len()), self.rank() - 1);
        let lanes = { self }.move_axis(axis, last);
        let (ctx, tiles) = (lanes.ctx(), len.div_ceil(TILE));
        // A relay runs fewer work-items, so it pays only where memory sets the time, or else launches do.
        let busy_items = ctx.limits().busy_items;
        let is_long = finish.is_none() && lanes.len() >= (busy_items << 8) / dtype.size();
        let is_short = lanes.len() <= busy_items << if finish.is_none() { 5 } else { 4 };
        let can_relay = ctx.limits().can_wait && dtype.size() >= 4;
        let is_relayed = can_relay && (is_long || is_short) && (2..=TILE).contains(&tiles);
        let (totals, mark) = match tiles {
            1 => (out.clone(), 0),
            _ if is_relayed => {
                ctx.board(Poster::Scan, board_len(lanes.len() / len, tiles, lanes.dtype().size()))?
            }
            ..=FEW_TILES => (lanes.clone().fold_tiles(op, last).view()?, 0),
            _ => (lanes.scan_of_tiles(op)?, 0),
        };
        let carries = if is_relayed { Carries::Relayed } else { Carries::Totals };
        let pass = if tiles == 1 || is_relayed { Pass::First } else { Pass::Later };
        Self::feed([lanes], Targets::Scan { op, finish, carries, out, totals: &totals, inner, mark }, pass)?;
        Ok(whole)
    }

    pub fn scan(self, op: Op, axis: usize) -> Result<Self> {
        let (ctx, dtype, shape) = (self.ctx().clone(), self.dtype(), *self.shape());
        if self.len() == 0 {
            return ctx.check_not_lost().map(|()| self);
        }
        let (values, op, finish) = self.prepared_for(op);
        let scanned = Self::from_view(&ctx, dtype.computed_as(), values.scan_after(op, finish, axis, 0)?);
        Ok(scanned.reshape(&shape).cast(dtype))
    }

    /// The scan of a part of a vector, from one of its tiles on. `all_totals` is given the totals of the
    /// part's tiles, and gives those of the whole, in any context.
    pub fn scan_part(
        self,
        op: Op,
        first_tile: usize,
        all_totals: impl FnOnce(Self) -> Result<Self>,
    ) -> Result<Self> {
        self.check_len()?;
        let (ctx, dtype, len) = (self.ctx().clone(), self.dtype(), self.len());
        let (values, op, finish) = self.prepared_for(op);
        let totals = all_totals(values.clone().fold_tiles(op, 0))?;
        if len == 0 {
            return Ok(Self::empty(&ctx, dtype));
        }
        let (others, sum) = (totals.ctx().clone(), totals.dtype());
        let earlier = Self::sequence(&others, len.div_ceil(TILE), (first_tile as u64).wrapping_sub(1), 1);
        let scanned = Self::from_view(&others, sum, totals.scan_after(op, None, 0, 0)?);
        let totals =
            &scanned.gather_or(earlier, Self::scalar(&others, op.identity(sum))).sent_to(&ctx)?.view()?;
        let out = ctx.uninitialised(dtype.computed_as(), len)?;
        Self::feed(
            [values],
            Targets::Scan { op, finish, carries: Carries::Given, out: &out, totals, inner: 1, mark: 0 },
            Pass::Later,
        )?;
        Ok(Self::from_view(&ctx, dtype.computed_as(), out).cast(dtype))
    }

    /// A vector's inclusive scan seen one place to the right, after a zero, so that the two agree in bits.
    pub fn exclusive_sum(self) -> Result<Self> {
        let (ctx, dtype, len) = (self.ctx().clone(), self.dtype(), self.len());
        if len == 0 {
            return self.scan(Op::Add, 0);
        }
        let shifted = self.widened().scan_after(Op::Add, None, 0, RUN)?.part(RUN - 1, len);
        Self::scalar(&ctx, Scalar::zero(dtype.computed_as()))
            .write_to(&shifted.region(), &Shape::vector(1))?;
        Ok(Self::from_view(&ctx, dtype.computed_as(), shifted).cast(dtype))
    }
}
