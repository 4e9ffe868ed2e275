//! Functions that are planned once.

use std::fmt;
use std::marker::PhantomData;

use super::LoopState;
use crate::error::Result;
use crate::ops::Recordings;

/// A function that [`record`] has been given. Any number of threads may call it at once.
pub struct Recorded<S, R, F> {
    function: F,
    recordings: Recordings,
    signature: PhantomData<fn(S) -> R>,
}

/// Makes a function cheap to call again and again, for callers that own the loop, such as an optimiser.
///
/// The first [call](Recorded::call) with some shapes and contexts runs `function` twice, and records its work. Later
/// ones replay that with no graph and no planning, and give the same bits. What `function` captures is fixed then, so
/// what changes belongs in its argument. [The rules](crate::manual::semantics#loops) are those of a loop's body.
///
/// ```
/// use gpuvec::{Context, GpuArray, record};
///
/// let ctx = Context::new()?;
/// let weights = GpuArray::from_slice(&ctx, [2, 2], &[0.0f32, 1.0, -1.0, 0.0])?;
/// let layer = record(|x: GpuArray<f32>| Ok(x.matmul(&weights).maximum(0.0)));
/// for (x, y) in [([1.0, 2.0], [0.0, 1.0]), ([3.0, -4.0], [4.0, 3.0])] {
///     assert_eq!(layer.call(GpuArray::from_slice(&ctx, [1, 2], &x)?)?.to_vec()?, y);
/// }
/// # Ok::<(), gpuvec::Error>(())
/// ```
#[doc(alias = "jit", alias = "compile", alias = "graph")]
pub fn record<S: LoopState, R: LoopState, F: Fn(S) -> Result<R> + Sync>(function: F) -> Recorded<S, R, F> {
    Recorded { function, recordings: Recordings::default(), signature: PhantomData }
}

impl<S: LoopState, R: LoopState, F: Fn(S) -> Result<R> + Sync> Recorded<S, R, F> {
    /// What the function gives. The work is queued at once, and may reuse the buffers of a `state` that has no clones.
    ///
    /// # Errors
    ///
    /// Any that the function gives. If it does something else when it is called again, or
    /// [evaluation fails](crate::GpuVec#errors).
    pub fn call(&self, state: S) -> Result<R> {
        let function = |parts| (self.function)(S::from_parts(parts)).map(R::into_parts);
        self.recordings.call(state.into_parts(), &function).map(R::from_parts)
    }
}

impl<S, R, F> fmt::Debug for Recorded<S, R, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorded").finish_non_exhaustive()
    }
}
