//! Typed vectors and arrays in GPU memory that compute like Rust slices.
//!
//! ```
//! use gpuvec::{Context, GpuVec};
//!
//! let ctx = Context::new()?; // the best device here; with no driver, the host
//! let a = GpuVec::from_slice(&ctx, &[1.0f32, 2.0, 3.0])?;
//! let b = GpuVec::full(&ctx, 3, 0.5);
//! let c = &a + &b; // nothing has run yet
//! let mut y = &c * &a - 1.0;
//! y.saxpy(2.0, &a); // one kernel for all of it
//! assert_eq!(y.to_vec()?, [2.5, 8.0, 15.5]);
//! # Ok::<(), gpuvec::Error>(())
//! ```
//!
//! Operations are lazy, and fuse into OpenCL kernels that are compiled once for each context.
//! Element-wise arithmetic gives the bits that the same Rust loop gives. Sums, scans, sorts, matrix
//! products, FFTs, random numbers and functions such as `exp` give the same bits on every device.
//!
//! Start with [`GpuVec`] or [`GpuArray`], or with the [guide](manual::guide).

mod api;
mod backend;
mod dtype;
mod error;
mod graph;
mod inexact;
mod interop;
mod ir;
mod linalg;
pub mod manual;
mod ops;
mod os;
mod plan;
mod runtime;
mod shape;
mod sorting;
mod team;

/// For this crate's own tests. Nothing here is part of the interface.
#[cfg(feature = "__seams")]
#[doc(hidden)]
pub mod seams {
    pub use crate::ops::sampled_bytes;
    pub use crate::runtime::seams::*;
}

/// The version of `mpi` whose communicators [`Team::mpi`] takes.
#[cfg(feature = "mpi")]
pub use mpi;
/// The version of `ocl` whose queues and buffers this crate shares.
pub use ocl;

pub use crate::api::array::{
    AxisPart, GpuArray, Lu, Parts, RightHandSide, Step, VecPart, broadcast_arrays, broadcast_shapes, einsum,
    step,
};
pub use crate::api::gradient::{
    Pullback, VecOrScalar, custom_gradient, grad, hessian, jacobian, jvp, value_and_grad,
    value_and_grad_with, vjp,
};
pub use crate::api::loops::{
    Arrays, LoopState, Mask, Recorded, Test, iterate, iterate_while, record, scan_axis, try_iterate,
    try_iterate_while, try_scan_axis,
};
#[doc(inline)]
pub use crate::api::math;
pub use crate::api::sharded::{ShardedCsr, ShardedOperand, ShardedVec, SolverVec};
pub use crate::api::sparse::GpuCsr;
pub use crate::api::user::{Function, Kernel, KernelCall, Module, WorkSize};
pub use crate::api::vec::{
    ArrayOperand, Bitwise, Element, Elementwise, ElementwiseOperand, Field, Float, FloatOrComplex, GpuScalar,
    GpuVec, Integer, Lazy, MaskOf, Number, Operand, Overlap, PinnedVec, Rng, ScalarOperand, Upload,
    eval_together,
};
pub use crate::backend::device::{Device, DeviceKind};
pub use crate::error::{Error, ErrorKind, Result};
#[cfg(feature = "proptest")]
pub use crate::interop::proptest as testing;
#[cfg(feature = "npy")]
pub use crate::interop::save_npz;
pub use crate::linalg::{Norm, Triangle};
pub use crate::ops::Edge;
pub use crate::runtime::Event;
pub use crate::runtime::{Context, ContextBuilder, KernelProfile, Profile, Stats};
pub use crate::team::Team;
