//! `f16` and `bf16` as elements. The graph computes them in `f32`.

use half::{bf16, f16};

use crate::Float;
use crate::api::vec::{Storable, elements, numbers, scalar_on_the_left};

numbers!(f16 => F16, bf16 => BF16; |value| num_traits::AsPrimitive::as_(value as f32));

/// With the `half` feature. Each operation gives the `half` crate's bits, and needs no
/// `cl_khr_fp16`. Reductions and scans accumulate in `f32`, and round once.
///
/// ```
/// # use gpuvec::{Context, GpuVec};
/// # let ctx = Context::new()?;
/// use half::f16;
///
/// let ones = GpuVec::full(&ctx, 4096, f16::ONE);
/// assert_eq!(ones.sum()?, f16::from_f32(4096.0)); // a loop in f16 stalls at 2048
/// # Ok::<(), gpuvec::Error>(())
/// ```
impl Float for f16 {}

/// With the `half` feature, like `f16`.
impl Float for bf16 {}
