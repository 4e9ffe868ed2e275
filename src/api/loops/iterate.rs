//! Loops over a state.

use super::LoopState;
use crate::api::array::GpuArray;
use crate::api::vec::{GpuScalar, GpuVec};
use crate::error::{Result, or_panic};
use crate::ops::{Loop, Part};

/// What the test of [`iterate_while`] gives: a [`GpuVec`], [`GpuArray`] or [`GpuScalar`] of `bool`.
pub trait Mask: LoopState {}

impl Mask for GpuVec<bool> {}
impl Mask for GpuArray<bool> {}
impl Mask for GpuScalar<bool> {}

/// Seals [`Test`].
pub(crate) trait IntoPart {
    fn into_part(self) -> Result<Part>;
}

/// What the test of [`try_iterate_while`] gives: a [`Mask`], or a `Result` of one.
pub trait Test: IntoPart {}

impl<M: Mask> IntoPart for M {
    fn into_part(self) -> Result<Part> {
        Ok(self.into_parts().remove(0))
    }
}

impl<M: Mask> IntoPart for Result<M> {
    fn into_part(self) -> Result<Part> {
        self?.into_part()
    }
}

impl<M: Mask> Test for M {}
impl<M: Mask> Test for Result<M> {}

/// The loop `for _ in 0..iterations { state = body(state) }`, with the same bits, random numbers too.
///
/// The body is recorded once. If it is element-wise in the state, all the iterations are one kernel, which keeps the
/// state in registers. If it has stencils, assignments, gathers or reductions and the state is small, they are one
/// kernel too. Any other body is replayed with no planning. [The manual](crate::manual::semantics#loops) has the rules.
///
/// The work is queued at once. If that fails, the results stay pending, and their next read says why.
///
/// ```
/// use gpuvec::{Context, GpuVec, iterate};
///
/// let ctx = Context::new()?;
/// let first = (GpuVec::from_slice(&ctx, &[0u64, 2])?, GpuVec::full(&ctx, 2, 1));
/// let (fibonacci_and_lucas, _) = iterate(50, first, |(a, b)| (b.clone(), a + b));
/// assert_eq!(fibonacci_and_lucas.to_vec()?, [12_586_269_025, 28_143_753_123]);
/// assert_eq!(ctx.stats().launches, 1);
///
/// // Heat spreads along a rod whose ends stay at 0 and 4.
/// let rod = iterate(1000, GpuVec::from_slice(&ctx, &[0.0f32, 0.0, 0.0, 0.0, 4.0])?, |mut u| {
///     u.assign(1..4, (u.slice(..3) + u.slice(2..)) * 0.5);
///     u
/// });
/// assert!((rod.get(1)? - 1.0).abs() < 1e-6);
/// # Ok::<(), gpuvec::Error>(())
/// ```
///
/// # Panics
///
/// If the body does something else when it is called again, as with a captured `RefCell<Rng>`.
#[doc(alias = "fori_loop")]
#[track_caller]
pub fn iterate<S: LoopState>(iterations: usize, state: S, body: impl Fn(S) -> S) -> S {
    or_panic(try_iterate(iterations, state, |state| Ok(body(state))))
}

/// [`iterate`], for a body that can fail.
///
/// # Errors
///
/// The first that `body` gives, or if it does something else when it is called again.
pub fn try_iterate<S: LoopState>(iterations: usize, state: S, body: impl Fn(S) -> Result<S>) -> Result<S> {
    let body = &|parts| body(S::from_parts(parts)).map(S::into_parts);
    Loop { test: None, body }.run(iterations, state.into_parts()).map(S::from_parts)
}

/// [`iterate`], with a `test` before each iteration.
///
/// With a vector or an array for a test, an element keeps its state for good once its test fails. A [`GpuScalar`] or
/// [`Rng`](crate::Rng) of the state advances as if every iteration ran.
///
/// ```
/// use gpuvec::{Context, GpuVec, iterate_while};
///
/// // How many steps the Collatz sequence takes to reach 1.
/// let ctx = Context::new()?;
/// let first = (GpuVec::from_slice(&ctx, &[1u64, 6, 27])?, GpuVec::<u32>::zeros(&ctx, 3));
/// let (_, steps) = iterate_while(1000, first, |(n, _)| n.greater(1), |(n, steps)| {
///     ((&n & 1).equal(0).select(&n >> 1, &n * 3 + 1), steps + 1)
/// });
/// assert_eq!(steps.to_vec()?, [0, 8, 111]);
/// # Ok::<(), gpuvec::Error>(())
/// ```
///
/// With a scalar, the whole loop ends at the first failed test. The host waits for it only now and then.
///
/// ```
/// # use gpuvec::{Context, GpuVec, iterate_while};
/// let x = GpuVec::from_slice(&Context::new()?, &[8, 100])?;
/// let x = iterate_while(1000, x, |x| x.sum_on_device().unwrap().greater(20), |x| x / 2);
/// assert_eq!(x.to_vec()?, [1, 12]);
/// # Ok::<(), gpuvec::Error>(())
/// ```
///
/// # Panics
///
/// As [`iterate`] does. Or if a vector or an array of the state, before or after an iteration, has another shape or
/// context than a test that is no scalar. Or if the body reads its state, and a scalar test then cannot be read.
#[doc(alias = "while_loop")]
#[track_caller]
pub fn iterate_while<S: LoopState, M: Mask>(
    iterations: usize,
    state: S,
    test: impl Fn(&S) -> M,
    body: impl Fn(S) -> S,
) -> S {
    or_panic(try_iterate_while(iterations, state, test, |state| Ok(body(state))))
}

/// [`iterate_while`], for a body that can fail. The test may give a `Result` too.
///
/// # Errors
///
/// The first that `test` or `body` gives, or where `iterate_while` would panic.
pub fn try_iterate_while<S: LoopState, M: Test>(
    iterations: usize,
    state: S,
    test: impl Fn(&S) -> M,
    body: impl Fn(S) -> Result<S>,
) -> Result<S> {
    let test = |parts: &[Part]| test(&S::from_parts(parts.to_vec())).into_part();
    let body = &|parts| body(S::from_parts(parts)).map(S::into_parts);
    Loop { test: Some(&test), body }.run(iterations, state.into_parts()).map(S::from_parts)
}
