//! Random vectors.

use std::fmt;
use std::ops::{Bound, RangeBounds};

use super::operand::unless_lost;
use super::{Float, GpuVec, Handle, Integer, Number};
use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::ir::Op;
use crate::ops::Lottery;
use crate::ops::Stream;
use crate::runtime::Context;
use crate::runtime::Expr;

/// A stream of random numbers from Philox4x32-10, the same on every device. It is not for
/// cryptography.
///
/// An element depends only on the seed and its position in the stream, as
/// [the manual defines](crate::manual::random). So a random vector takes no memory, and fuses with
/// what uses it. Each vector advances the position by its length.
///
/// ```
/// # use gpuvec::{Context, Rng};
/// # let ctx = Context::new()?;
/// let mut rng = Rng::new(7);
/// let (x, y) = (rng.uniform::<f32>(&ctx, 100_000), rng.uniform::<f32>(&ctx, 100_000));
/// let inside = (&x * &x + &y * &y).less(1.0).count()?;
/// assert!((inside as f64 / 25_000.0 - std::f64::consts::PI).abs() < 0.02);
/// # Ok::<(), gpuvec::Error>(())
/// ```
#[derive(Clone)]
pub struct Rng {
    pub(crate) stream: Stream,
}

impl PartialEq for Rng {
    fn eq(&self, other: &Self) -> bool {
        (self.stream.seed, self.position()) == (other.stream.seed, other.position())
    }
}

impl Eq for Rng {}

impl fmt::Debug for Rng {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rng").field("seed", &self.stream.seed).field("position", &self.position()).finish()
    }
}

impl Rng {
    /// The start of the stream for `seed`.
    pub fn new(seed: u64) -> Self {
        Self { stream: Stream::at(seed, 0) }
    }

    /// The position of the next element.
    pub fn position(&self) -> u64 {
        self.stream.position()
    }

    pub(crate) fn seed(&self) -> u64 {
        self.stream.seed
    }

    /// Moves to any position, at no cost.
    pub fn set_position(&mut self, position: u64) {
        self.stream = Stream::at(self.stream.seed, position);
    }

    fn draw(&mut self, ctx: &Context, dtype: DType, len: usize) -> Expr {
        self.stream.draw(ctx, dtype, len)
    }

    /// Words that are at least as wide as `dtype`.
    fn words_for(&mut self, ctx: &Context, dtype: DType, len: usize) -> Expr {
        self.draw(ctx, if dtype.size() <= 4 { DType::U32 } else { DType::U64 }, len)
    }

    /// `u64`s in `0..=largest`.
    fn up_to(&mut self, ctx: &Context, len: usize, largest: u64) -> Expr {
        let further = self.clone().draw(ctx, DType::U32, len);
        self.draw(ctx, DType::U64, len).spread_up_to(largest, further)
    }

    /// Integers in which every bit is random.
    pub fn bits<T: Integer>(&mut self, ctx: &Context, len: usize) -> GpuVec<T> {
        Handle::wrap(self.words_for(ctx, T::DTYPE, len).cast(T::DTYPE).into_generator())
    }

    /// Evenly spaced floats in [0, 1), with as many random bits as `T` has digits.
    #[doc(alias = "rand")]
    pub fn uniform<T: Float>(&mut self, ctx: &Context, len: usize) -> GpuVec<T> {
        let spacing = T::epsilon().to_f64().unwrap_or(0.0) / 2.0;
        let digits = (spacing.recip() as u64).ilog2();
        let words = self.words_for(ctx, T::DTYPE, len);
        let surplus = Scalar::from_bits(words.dtype(), 8 * words.dtype().size() as u64 - u64::from(digits));
        let whole = words.with(Op::Shr, surplus).cast(T::DTYPE.computed_as());
        Handle::wrap(whole.with_float(Op::Mul, spacing).cast(T::DTYPE).into_generator())
    }

    /// Draws from the standard normal distribution.
    #[doc(alias = "randn")]
    pub fn normal<T: Float>(&mut self, ctx: &Context, len: usize) -> GpuVec<T> {
        Handle::wrap(self.draw(ctx, T::DTYPE.computed_as(), len).cast(T::DTYPE).into_generator())
    }

    /// Integers in `range`, all equally likely.
    ///
    /// ```
    /// # use gpuvec::{Context, Rng};
    /// # let ctx = Context::new()?;
    /// let dice = Rng::new(7).integers::<u8>(&ctx, 1000, 1..=6);
    /// assert_eq!(dice.unique()?.to_vec()?, [1, 2, 3, 4, 5, 6]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If the range is empty.
    #[doc(alias = "randint")]
    #[track_caller]
    pub fn integers<I: Integer>(
        &mut self,
        ctx: &Context,
        len: usize,
        range: impl RangeBounds<I>,
    ) -> GpuVec<I> {
        let wide = |value: I| value.to_i128().expect("an element has at most 64 bits");
        let start = match range.start_bound() {
            Bound::Included(&start) => wide(start),
            Bound::Excluded(&start) => wide(start) + 1,
            Bound::Unbounded => wide(I::min_value()),
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => wide(end) + 1,
            Bound::Excluded(&end) => wide(end),
            Bound::Unbounded => wide(I::max_value()) + 1,
        };
        assert!(start < end, "cannot draw integers from the empty range {start}..{end}");
        let offsets = self.up_to(ctx, len, (end - start - 1) as u64).cast(I::DTYPE);
        Handle::wrap(offsets.with(Op::Add, Scalar::from_bits(I::DTYPE, start as u64)).into_generator())
    }

    /// `len` positions in `weights`, drawn with replacement, each in proportion to its weight. One of
    /// weight 0 is never drawn. The host waits to check and add up the weights, and the draws fuse with
    /// what uses them.
    ///
    /// ```
    /// # use gpuvec::{Context, GpuVec, Rng};
    /// # let ctx = Context::new()?;
    /// let weights = GpuVec::from_slice(&ctx, &[0.5f32, 0.0, 2.0])?;
    /// let picks = Rng::new(7).choice::<u32, _>(&weights, 1000)?;
    /// assert_eq!(picks.unique()?.to_vec()?, [0, 2]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a weight is negative, infinite or NaN, none is above 0, a position is too large for `I`, or
    /// [evaluation fails](GpuVec#errors). The stream then stays where it was.
    #[doc(alias = "multinomial")]
    pub fn choice<I: Integer, W: Number>(&mut self, weights: &GpuVec<W>, len: usize) -> Result<GpuVec<I>> {
        let lottery = Lottery::new(weights.ordered(), I::DTYPE)?;
        let tickets = self.up_to(weights.context(), len, lottery.last_ticket);
        unless_lost(lottery.winners(tickets))
    }

    /// The numbers `0..len` in a random order. To shuffle a vector, [`gather`](GpuVec::gather) by them.
    ///
    /// # Errors
    ///
    /// If `len - 1` is too large for `I`, or [evaluation fails](GpuVec#errors). The stream then stays
    /// where it was.
    #[doc(alias = "shuffle", alias = "randperm")]
    pub fn permutation<I: Integer>(&mut self, ctx: &Context, len: usize) -> Result<GpuVec<I>> {
        let mut advanced = self.clone();
        advanced.bits::<u64>(ctx, len).argsort().inspect(|_| *self = advanced)
    }
}
