//! What tells each pass of a radix sort where its buckets start.

use crate::backend::{Targets, View};
use crate::device::DeviceKind;
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph::{Expr, Pass};
use crate::program::order::{BUCKETS, FEW_SPANS, RELAYED_SPANS, SPAN, UNTALLIED_SPANS, few_spans};
use crate::program::{Counts, Op};

pub(super) struct Tallies {
    pub counts: Counts,
    /// If the counts are relayed, a board for each pass. One launch zeroes them all.
    boards: Option<(View, usize)>,
}

impl Tallies {
    pub fn new(keys: &Expr, passes: usize) -> Result<Self> {
        let (ctx, spans) = (keys.ctx(), keys.len().div_ceil(SPAN));
        if !ctx.limits().can_wait || spans > RELAYED_SPANS || passes == 0 {
            return Ok(Self {
                counts: if spans > FEW_SPANS { Counts::Scanned } else { Counts::Tallied },
                boards: None,
            });
        }
        let each = (few_spans(keys.len()) + 1) * BUCKETS;
        let boards = if spans > UNTALLIED_SPANS {
            Expr::full(ctx, passes * each, Scalar::zero(DType::U32)).view()?
        } else {
            ctx.uninitialised(DType::U32, passes * each)?
        };
        Ok(Self { counts: Counts::Relayed, boards: Some((boards, each)) })
    }

    pub fn of(&self, pass: usize, buckets: &Expr) -> Result<View> {
        if let Some((boards, each)) = &self.boards {
            return Ok(boards.part(pass * each, *each));
        }
        let (ctx, spans) = (buckets.ctx(), buckets.len().div_ceil(SPAN));
        let counts = ctx.uninitialised(DType::U32, BUCKETS * spans)?;
        // The host counts each span once.
        if spans > UNTALLIED_SPANS || ctx.device().kind() == DeviceKind::Host {
            Expr::feed([buckets.clone()], Targets::Tally { counts: &counts }, Pass::First)?;
        }
        match self.counts {
            Counts::Scanned => Expr::from_view(ctx, DType::U32, counts)
                .cast(DType::U64)
                .into_generator()
                .scan(Op::Add, 0)?
                .view(),
            _ => Ok(counts),
        }
    }
}
