//! Property tests for your own GPU code, with the `proptest` feature.
//!
//! The strategies give plain `Vec`s, so that the same data feeds the GPU and the reference.
//!
//! ```
//! use gpuvec::testing::{assert_same_bits, vectors};
//! use gpuvec::{Context, GpuVec};
//!
//! let ctx = Context::new()?;
//! proptest::proptest!(|([xs, ys] in vectors::<f32, 2>(0..=2000))| {
//!     let (x, y) = (GpuVec::from_slice(&ctx, &xs)?, GpuVec::from_slice(&ctx, &ys)?);
//!     let expected: Vec<_> = xs.iter().zip(&ys).map(|(x, y)| (x - y) * x).collect();
//!     assert_same_bits(&((&x - &y) * &x), &expected);
//! });
//! # Ok::<(), gpuvec::Error>(())
//! ```
//!
//! For arrays there are [shapes](shape), and [views](view) that apply to both sides.
//!
//! ```
//! use gpuvec::testing::{assert_array_same_bits, shape, view};
//! use gpuvec::{Context, GpuArray};
//! use proptest::prelude::*;
//!
//! let ctx = Context::new()?;
//! proptest!(ProptestConfig::with_cases(4), |(view in shape(0..=3, 500).prop_flat_map(view))| {
//!     let xs: Vec<_> = (0..).take(view.source_shape().iter().product()).collect();
//!     let x = GpuArray::<i32>::from_slice(&ctx, view.source_shape(), &xs)?;
//!     let expected: Vec<_> = view.of_slice(&xs).iter().map(|x| x * 3).collect();
//!     assert_array_same_bits(&(view.of_array(&x) * 3), view.shape(), &expected);
//! });
//! # Ok::<(), gpuvec::Error>(())
//! ```

mod compare;
mod format;
mod gradient;
mod shapes;
mod strategy;
mod views;

pub use self::compare::{
    Mismatch, assert_array_same_bits, assert_array_within_ulps, assert_same_bits, assert_within_ulps, compare,
};
pub use self::gradient::assert_gradient;
pub use self::shapes::shape;
pub use self::strategy::{edge_values, element, vector, vector_in, vectors};
pub use self::views::{View, view};
