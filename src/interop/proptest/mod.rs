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

mod compare;
mod format;
mod strategy;

pub use self::compare::{Mismatch, assert_same_bits, assert_within_ulps, compare};
pub use self::strategy::{edge_values, element, vector, vectors};
