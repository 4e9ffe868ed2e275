//! Reductions and scans of a sharded vector. Parts are whole tiles, so each member reduces its own, and only
//! their totals travel.
//!
//! The host reduces those: a tile of totals goes to the member that has its first, and the last tile goes to all.
//! `MPI_Allreduce` would not do, as it has no fixed order.

use std::cell::RefCell;

use super::vec::{ShardedOperand, ShardedVec};
use crate::api::vec::{Handle, Storable, operands};
use crate::backend::host::reduce_tile;
use crate::dtype::Scalar;
use crate::error::{Error, Result};
use crate::ir::Op;
use crate::ir::order::TILE;
use crate::ops::Along;
use crate::runtime::{Expr, eval_together};
use crate::team::Subject;
use crate::team::{Call, Post, Team};
use crate::{Element, Float, FloatOrComplex, GpuVec, Number};

/// The one lane of a sharded vector. Its reductions are collective, and happen at once.
struct Whole<'a, 'b> {
    team: &'a Team,
    len: usize,
    /// After a failure the reductions give zeros, and the formula's result is of no use.
    call: RefCell<Result<&'a mut Call<'b>, Error>>,
}

impl Along for &Whole<'_, '_> {
    fn len(self, _: &Expr) -> usize {
        self.len
    }

    fn first(self) -> usize {
        self.team.range(self.len).start
    }

    fn reductions<const N: usize>(self, reductions: [(Op, Expr); N]) -> [Expr; N] {
        let mut results = reductions.each_ref().map(|(_, values)| Scalar::zero(values.dtype()));
        let state = &mut *self.call.borrow_mut();
        if let Ok(call) = state {
            let totals = reductions.map(|(op, values)| (op, values.reduce_tiles(op, 0)));
            let outcome = eval_together(totals.iter().map(|(_, totals)| totals)).and_then(|()| {
                let mut each = results.iter_mut().zip(&totals);
                each.try_for_each(|(result, (op, totals))| {
                    self.reduce_totals(call, *op, totals).map(|total| *result = total)
                })
            });
            outcome.unwrap_or_else(|cause| *state = Err(cause));
        }
        results.map(|result| Expr::scalar(self.team.context(), result))
    }
}

impl Whole<'_, '_> {
    /// While there are several tiles of totals, each is reduced by the member that has its first.
    fn reduce_totals(&self, call: &mut Call<'_>, op: Op, totals: &Expr) -> Result<Scalar> {
        let (team, dtype, mut own) = (self.team, totals.dtype(), totals.to_bytes()?);
        let mut bounds: Vec<_> = team.ranges(self.len).map(|range| range.start).chain([self.len]).collect();
        loop {
            bounds.iter_mut().for_each(|bound| *bound = bound.div_ceil(TILE));
            if bounds[team.size()] <= TILE {
                let all = call.collect(Post::ToAll(own))?;
                return Ok(if all.is_empty() { op.of_nothing(dtype) } else { reduce_tile(op, dtype, &all) });
            }
            let (start, end) = (bounds[team.rank()], bounds[team.rank() + 1]);
            let owner = bounds[..team.size()].partition_point(|&bound| bound <= start / TILE * TILE) - 1;
            let mut heads = vec![Vec::new(); team.size()];
            heads[owner] =
                own.drain(..(start.next_multiple_of(TILE).min(end) - start) * dtype.size()).collect();
            own.extend(call.collect(Post::ToEach(heads))?);
            let tiles = own.chunks(TILE * dtype.size()).map(|tile| reduce_tile(op, dtype, tile));
            own = tiles.flat_map(|total| total.bytes().to_vec()).collect();
        }
    }
}

impl<T: Element> ShardedVec<T> {
    /// The formula reduces at least once.
    fn reduction<R>(
        &self,
        subject: Subject,
        formula: impl FnOnce(Expr, &Whole<'_, '_>) -> Result<R>,
    ) -> Result<R> {
        self.team.collective(subject, |call| {
            self.local.expr.check_len()?;
            let whole = Whole { team: &self.team, len: self.len(), call: RefCell::new(Ok(call)) };
            let result = formula(self.local.expr.clone(), &whole);
            whole.call.into_inner().and(result)
        })
    }

    fn ordered(&self) -> &Self {
        let () = T::IS_ORDERED;
        self
    }
}

fn read<T: Storable>(value: Expr) -> Result<T> {
    value.read_one().map(T::from_scalar)
}

/// A row names a vector's reduction, and gives its formula. `ordered` rules out complex numbers.
macro_rules! reductions {
    ($(impl[$($generics:tt)*] $t:ty {$(
        $name:ident($($parameter:ident)?) -> $result:ty $(, $ordered:ident)? = |$x:ident, $whole:ident| $value:expr;
    )*})*) => {$(
        impl<$($generics)*> ShardedVec<$t> {$(
            #[doc = concat!("The [`", stringify!($name), "`](GpuVec::", stringify!($name), ") of the whole vector.")]
            ///
            /// # Errors
            ///
            /// If [the collective call fails](Self#errors).
            pub fn $name(&self $(, $parameter: usize)?) -> Result<$result> {
                let name = [stringify!($name) $(, &format!("with {}", $parameter))?].join(" ");
                self$(.$ordered())?.reduction(self.describe(name), |$x, $whole| $value)
            }
        )*}
    )*};
}
reductions! {
    impl[T: Element] T {
        min() -> Option<T>, ordered = |x, whole| Ok(Some(read(x.reduce(Op::Minimum, whole))?).filter(|_| whole.len > 0));
        max() -> Option<T>, ordered = |x, whole| Ok(Some(read(x.reduce(Op::Maximum, whole))?).filter(|_| whole.len > 0));
        argmin() -> Option<usize>, ordered = |x, whole| x.position_of_highest(Op::RankDescending, whole);
        argmax() -> Option<usize>, ordered = |x, whole| x.position_of_highest(Op::Rank, whole);
    }
    impl[T: Number] T {
        sum() -> T = |x, whole| read(x.reduce(Op::Add, whole));
        product() -> T = |x, whole| read(x.reduce(Op::Mul, whole));
        asum() -> T, ordered = |x, whole| read(x.unary(Op::Abs).reduce(Op::Add, whole));
        iamax() -> Option<usize>, ordered = |x, whole| x.magnitudes().position_of_highest(Op::Rank, whole);
    }
    impl[T: FloatOrComplex] T {
        mean() -> T = |x, whole| read(x.quick_mean(whole)?.unwrap_or_else(|| x.mean(whole)));
        norm() -> T::Real = |x, whole| read(x.quick_norm(whole)?.unwrap_or_else(|| x.norm(whole)));
    }
    impl[T: Float] T {
        var(ddof) -> T = |x, whole| read(x.variance(whole, ddof, false));
        std(ddof) -> T = |x, whole| read(x.variance(whole, ddof, true));
    }
    impl[] bool {
        count() -> usize = |x, whole| Ok(read::<u64>(x.cast(u64::DTYPE).reduce(Op::Add, whole))? as usize);
        any() -> bool = |x, whole| read(x.reduce(Op::Maximum, whole));
        all() -> bool = |x, whole| read(x.reduce(Op::Minimum, whole));
    }
}

impl<T: Number> ShardedVec<T> {
    /// The [`dot`](GpuVec::dot) of the whole vectors.
    ///
    /// # Errors
    ///
    /// If the lengths or teams differ, or [the collective call fails](Self#errors).
    pub fn dot(&self, other: impl ShardedOperand<T>) -> Result<T> {
        const ACTION: &str = "take the dot product of";
        let mut subject = self.describe("dot");
        let other = self.part_of(ACTION, other, &mut subject.fingerprint);
        self.reduction(subject, |x, whole| {
            let other = other?;
            operands!(GpuVec<T>, ACTION, x, other).and_then(|[x, y]| read(x.dot(y, whole)))
        })
    }

    /// This member's part of the whole vector's [`cumsum`](GpuVec::cumsum).
    ///
    /// # Errors
    ///
    /// If [the collective call fails](Self#errors).
    pub fn cumsum(&self) -> Result<Self> {
        self.scan("cumsum", Op::Add)
    }

    /// The same for [`cumprod`](GpuVec::cumprod).
    ///
    /// # Errors
    ///
    /// If [the collective call fails](Self#errors).
    pub fn cumprod(&self) -> Result<Self> {
        self.scan("cumprod", Op::Mul)
    }

    fn scan(&self, name: &str, op: Op) -> Result<Self> {
        let first_tile = self.team.range(self.len()).start.div_ceil(TILE);
        self.team.collective(self.describe(name), |call| {
            // The tiles' totals would come first, and take a whole pass.
            self.local.expr.check_len()?;
            self.team.context().check_room_for(T::DTYPE.computed_as(), [self.local.len()])?;
            let scanned = self.local.expr.clone().scan_part(op, first_tile, |own| {
                Expr::from_bytes(self.team.host(), own.dtype(), &call.collect(Post::ToAll(own.to_bytes()?))?)
            })?;
            self.with(self.made, GpuVec::wrap(scanned)).result_of(call)
        })
    }
}
