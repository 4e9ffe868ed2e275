//! Scans: the tiles' totals, the scan of those, then each tile from its carry. Where a work-group can
//! wait for another, one kernel mostly does all three.

use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph::Recipe;
use crate::ir::order::{FEW_TILES, RUN, TILE};
use crate::ir::{Carries, Op, Sink};
use crate::runtime::{Expr, Pass};
use crate::shape::{Shape, Span};

impl Expr {
    /// The running reduction along an axis, still pending. A vector's may come after `skipped` elements
    /// that are left unwritten. They are whole runs, as a kernel stores a run in one aligned access.
    pub(super) fn scan_after(self, op: Op, finish: Option<Op>, axis: usize, skipped: usize) -> Self {
        let dtype = finish.map_or(self.dtype(), |finish| finish.result(self.dtype()));
        let (len, inner) = (self.shape()[axis], self.shape()[axis + 1..].iter().product());
        let (shape, last) =
            (if skipped > 0 { Shape::vector(skipped + len) } else { *self.shape() }, self.rank() - 1);
        let lanes = { self }.move_axis(axis, last);
        let (ctx, tiles) = (lanes.ctx(), len.div_ceil(TILE));
        // A look-back runs fewer work-items, so it pays only where memory sets the time, or else launches do.
        // On a GPU that is from 32 MiB, or up to 2^22 elements. For a real product it pays only up to 2^21.
        let busy_items = ctx.limits().busy_items;
        let is_long = finish.is_none() && lanes.len() >= (busy_items << 8) / dtype.size();
        let is_short = lanes.len() <= busy_items << if finish.is_none() { 5 } else { 4 };
        let can_look_back = ctx.limits().can_wait && dtype.size() >= 4;
        let looks_back = can_look_back && (is_long || is_short) && (2..=TILE).contains(&tiles);
        let totals = match tiles {
            _ if tiles == 1 || looks_back => Self::empty(ctx, DType::U8),
            ..=FEW_TILES => lanes.clone().reduce_tiles(op, last),
            _ => lanes.clone().reduce_tiles(op, last).scan_after(op, None, last, 0),
        };
        let carries = if looks_back { Carries::LookBack } else { Carries::Totals };
        Self::derive(
            Recipe::Sink { kind: Sink::Scan { op, finish, carries }, inner },
            dtype,
            shape,
            [totals, lanes],
        )
    }

    pub fn scan(self, op: Op, axis: usize) -> Result<Self> {
        if self.len() == 0 {
            return self.ctx().check_not_lost().map(|()| self);
        }
        if self.is_tracked() {
            return self.detached().scan(op, axis)?.with_rule_of_scan(self, op, axis);
        }
        let dtype = self.dtype();
        let (values, op, finish) = self.prepared_for(op);
        Ok(values.scan_after(op, finish, axis, 0).evaluated(Pass::First)?.cast(dtype))
    }

    fn with_rule_of_scan(self, x: Self, op: Op, axis: usize) -> Result<Self> {
        Ok(match op {
            Op::Add => {
                self.with_linear_rule([&x], move |_, _, dy| Ok(dy.flip(axis).scan(op, axis)?.flip(axis)))
            }
            // It divides by nothing, so zeros are no special case.
            Op::Mul => self.with_rule([x], move |_, [x], y, dy| {
                let sums = dy.adjoint_recurrence(x.clone(), axis)?;
                Ok(sums.times_or_zero(y.shift(axis, 1, y.constant_like(1.0)).conjugated()))
            }),
            // Each result is the element with which its value began.
            _ => {
                let stays = self.is_same_as(&self.shift(axis, 1, self.clone()));
                let places = Self::sequence(x.ctx(), x.shape()[axis], 0, 1).along(axis, x.rank());
                let origins =
                    stays.select(Self::scalar(x.ctx(), 0u64.into()), places).scan(Op::Maximum, axis)?;
                self.with_gradient_of(&x.pick_each(axis, origins))
            }
        })
    }

    /// The product of all that comes before each element along an axis.
    pub(super) fn products_before(&self, axis: usize) -> Result<Self> {
        Ok(self.clone().scan(Op::Mul, axis)?.shift(axis, 1, self.constant_like(1.0)))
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
        let totals = all_totals(values.clone().reduce_tiles(op, 0))?;
        if len == 0 {
            return Ok(Self::empty(&ctx, dtype));
        }
        let (others, sum) = (totals.ctx().clone(), totals.dtype());
        let earlier = Self::sequence(&others, len.div_ceil(TILE), (first_tile as u64).wrapping_sub(1), 1);
        let scanned = totals.scan_after(op, None, 0, 0);
        let carries = scanned.gather_or(earlier, Self::scalar(&others, op.identity(sum))).sent_to(&ctx)?;
        let sink = Sink::Scan { op, finish, carries: Carries::Given };
        Ok(carries
            .sink(sink, [values], dtype.computed_as(), Shape::vector(len))
            .evaluated(Pass::Later)?
            .cast(dtype))
    }

    /// A vector's inclusive scan seen one place to the right, after a zero, so that the two agree in bits.
    pub fn exclusive_sum(self) -> Result<Self> {
        let (ctx, dtype, len) = (self.ctx().clone(), self.dtype(), self.len());
        if len == 0 {
            return self.scan(Op::Add, 0);
        }
        if self.is_tracked() {
            let back = |_, _: &_, dy: Self| Ok(dy.flip(0).exclusive_sum()?.flip(0));
            return Ok(self.detached().exclusive_sum()?.with_linear_rule([&self], back));
        }
        self.check_len()?;
        let shifted = self.widened().scan_after(Op::Add, None, 0, RUN).part(RUN - 1, 1, len);
        let zero = Self::scalar(&ctx, Scalar::zero(dtype.computed_as()));
        Ok(shifted.with_region(&[Span::of(0..1)], zero)?.cast(dtype))
    }
}
