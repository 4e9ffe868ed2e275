//! Random vectors.

use super::{Float, GpuVec, Handle, Integer};
use crate::context::Context;
use crate::dtype::{DType, Scalar};
use crate::graph::Array;
use crate::program::Op;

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rng {
    seed: u64,
    position: u64,
}

impl Rng {
    /// The start of the stream for `seed`.
    pub fn new(seed: u64) -> Self {
        Self { seed, position: 0 }
    }

    /// The position of the next element.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// Moves to any position, at no cost.
    pub fn set_position(&mut self, position: u64) {
        self.position = position;
    }

    fn draw(&mut self, ctx: &Context, dtype: DType, len: usize) -> Array {
        let start = self.position;
        self.position = start.wrapping_add(len as u64);
        Array::random(ctx, dtype, len, self.seed, start)
    }

    /// Words that are at least as wide as `dtype`.
    fn words_for(&mut self, ctx: &Context, dtype: DType, len: usize) -> Array {
        self.draw(ctx, if dtype.size() <= 4 { DType::U32 } else { DType::U64 }, len)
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
}
