//! Loops that run inside one kernel.

#![allow(private_bounds)]

use super::{Element, GpuScalar, GpuVec, Handle, Rng};
use crate::api::array::GpuArray;
use crate::error::{Result, ensure, or_panic};
use crate::ops::{Iteration, Part, repeat};
use crate::runtime::Expr;

/// Seals [`LoopState`].
pub(crate) trait Parts: Sized {
    fn into_parts(self, parts: &mut Vec<Part>);
    fn from_parts(parts: &mut impl Iterator<Item = Part>) -> Self;
}

/// What [`iterate`] carries from one iteration to the next: a [`GpuVec`], [`GpuArray`], [`GpuScalar`] or
/// [`Rng`], or a tuple of up to 8 such states.
pub trait LoopState: Parts {}

/// What the test of [`iterate_while`] gives: a [`GpuVec`] or [`GpuArray`] of `bool`.
pub trait Mask: Handle {}

impl Mask for GpuVec<bool> {}
impl Mask for GpuArray<bool> {}

macro_rules! single_states {
    ($([$($generics:tt)*] $state:ty => $kind:ident, |$this:ident| $inner:expr, $wrap:expr;)*) => {$(
        impl<$($generics)*> Parts for $state {
            fn into_parts(self, parts: &mut Vec<Part>) {
                let $this = self;
                parts.push(Part::$kind($inner));
            }

            fn from_parts(parts: &mut impl Iterator<Item = Part>) -> Self {
                let Some(Part::$kind(inner)) = parts.next() else { unreachable!("a state keeps its kinds") };
                $wrap(inner)
            }
        }

        impl<$($generics)*> LoopState for $state {}
    )*};
}
single_states! {
    [T: Element] GpuVec<T> => Elements, |this| this.expr, Self::wrap;
    [T: Element] GpuArray<T> => Elements, |this| this.expr, Self::wrap;
    [T: Element] GpuScalar<T> => Scalar, |this| this.expr, Self::wrap;
    [] Rng => Stream, |this| this.stream, |stream| Self { stream };
}

macro_rules! tuple_states {
    () => {};
    ($($name:ident)+) => {
        impl<$($name: LoopState),+> Parts for ($($name,)+) {
            #[allow(non_snake_case)]
            fn into_parts(self, parts: &mut Vec<Part>) {
                let ($($name,)+) = self;
                $($name.into_parts(parts);)+
            }

            fn from_parts(parts: &mut impl Iterator<Item = Part>) -> Self {
                ($($name::from_parts(parts),)+)
            }
        }

        impl<$($name: LoopState),+> LoopState for ($($name,)+) {}
        tuple_states!(@shorter $($name)+);
    };
    (@shorter $first:ident $($rest:ident)*) => { tuple_states!($($rest)*); };
}
tuple_states!(A B C D E F G H);

fn parts_of(state: impl LoopState) -> Vec<Part> {
    let mut parts = Vec::new();
    state.into_parts(&mut parts);
    parts
}

fn state_of<S: LoopState>(parts: Vec<Part>) -> S {
    S::from_parts(&mut parts.into_iter())
}

fn run<S: LoopState>(iterations: usize, state: S, iteration: Iteration<'_>) -> Result<S> {
    repeat(iterations, parts_of(state), iteration).map(state_of)
}

/// The loop `for _ in 0..iterations { state = body(state) }`, with the same bits, random numbers too.
///
/// If the body is element-wise in the state, all the iterations are one kernel, which keeps the state in
/// registers and is compiled once for any number of iterations. The body may use any captured vector or
/// scalar, draw from an [`Rng`] of the state, look elements up in a captured vector, and call `iterate`
/// again. A body that reduces, shifts, slices or reads its state runs one iteration at a time, as does one
/// with more than about 200 operations and constants.
///
/// The work is queued at once. If that fails, the results stay pending, and their next read says why.
/// `body` may be called any number of times, so it should have no side effects.
///
/// ```
/// use gpuvec::{Context, GpuVec, iterate};
///
/// let ctx = Context::new()?;
/// let first = (GpuVec::from_slice(&ctx, &[0u64, 2])?, GpuVec::full(&ctx, 2, 1));
/// let (fibonacci_and_lucas, _) = iterate(50, first, |(a, b)| (b.clone(), a + b));
/// assert_eq!(fibonacci_and_lucas.to_vec()?, [12_586_269_025, 28_143_753_123]);
/// assert_eq!(ctx.stats().launches, 1);
/// # Ok::<(), gpuvec::Error>(())
/// ```
#[doc(alias = "fori_loop")]
pub fn iterate<S: LoopState>(iterations: usize, state: S, body: impl Fn(S) -> S) -> S {
    try_iterate(iterations, state, |state| Ok(body(state))).expect("only a body gives errors")
}

/// [`iterate`], for a body that can fail.
///
/// # Errors
///
/// The first that `body` gives.
pub fn try_iterate<S: LoopState>(iterations: usize, state: S, body: impl Fn(S) -> Result<S>) -> Result<S> {
    run(iterations, state, &|parts| Ok((None, parts_of(body(state_of(parts))?))))
}

/// [`iterate`], with a `test` before each iteration. An element keeps its state for good once its test fails,
/// and a kernel spends no more time on it. A [`GpuScalar`] or [`Rng`] of the state advances as if every
/// iteration ran.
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
/// # Panics
///
/// If a vector or an array of the state, before or after an iteration, has another shape or context than
/// the mask.
#[doc(alias = "while_loop")]
#[track_caller]
pub fn iterate_while<S: LoopState, M: Mask>(
    iterations: usize,
    state: S,
    test: impl Fn(&S) -> M,
    body: impl Fn(S) -> S,
) -> S {
    or_panic(run(iterations, state, &|parts| {
        let mask = test(&state_of(parts.clone())).untyped().clone();
        check_mask(&mask, &parts)?;
        let next = parts_of(body(state_of(parts)));
        check_mask(&mask, &next).map(|()| (Some(mask), next))
    }))
}

fn check_mask(mask: &Expr, parts: &[Part]) -> Result<()> {
    for part in parts {
        if let Part::Elements(value) = part {
            value.check_context("iterate on", mask.ctx())?;
            let (own, other) = (mask.shape(), value.shape());
            ensure!(
                own == other,
                InvalidInput,
                "cannot iterate on a state of shape {other:?} with a test of shape {own:?}"
            );
        }
    }
    Ok(())
}
