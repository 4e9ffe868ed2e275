//! Ways to make vectors and arrays, from nothing or from each other.

use super::GpuArray;
use crate::api::vec::{Element, Float, GpuScalar, GpuVec, Handle, Rng};
use crate::dtype::{DType, Scalar};
use crate::error::{Error, Result, ensure, or_panic};
use crate::runtime::{Context, Expr};
use crate::shape::Shape;

/// 1, or `true`.
fn one<T: Element>(ctx: &Context) -> T {
    let one = Expr::scalar(ctx, Scalar::from_bits(DType::Bool, 1)).cast(T::DTYPE);
    T::from_scalar(one.known().expect("the host casts a constant at once"))
}

impl<T: Element> GpuArray<T> {
    /// Copies of `value`. It takes no memory until it is read or written.
    #[track_caller]
    pub fn full(ctx: &Context, shape: impl AsRef<[usize]>, value: T) -> Self {
        Self::wrap(Expr::filled(ctx, or_panic(Shape::new(shape.as_ref())), value.to_scalar()))
    }

    /// Zeros, or `false`s. It takes no memory until it is read or written.
    #[track_caller]
    pub fn zeros(ctx: &Context, shape: impl AsRef<[usize]>) -> Self {
        Self::full(ctx, shape, T::default())
    }

    /// Ones, or `true`s. It takes no memory until it is read or written.
    #[track_caller]
    pub fn ones(ctx: &Context, shape: impl AsRef<[usize]>) -> Self {
        Self::full(ctx, shape, one(ctx))
    }

    /// The `n` × `n` identity. It takes no memory until it is read or written.
    #[doc(alias = "identity")]
    #[track_caller]
    pub fn eye(ctx: &Context, n: usize) -> Self {
        or_panic(Shape::new(&[n, n]));
        Self::wrap(Expr::diagonal_mask(ctx, [n, n]).cast(T::DTYPE).into_generator())
    }

    /// For each vector, an array with that vector along its own axis, repeated along the others' axes. This is NumPy's
    /// `indexing="ij"`. It copies nothing.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let grid = GpuArray::<i32>::meshgrid(&[&GpuVec::iota(&ctx, 2), &GpuVec::iota(&ctx, 3)]);
    /// assert_eq!((&grid[0] * 10 + &grid[1]).to_vec()?, [0, 1, 2, 10, 11, 12]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn meshgrid(vectors: &[&GpuVec<T>]) -> Vec<Self> {
        let shape = or_panic(Shape::new(&vectors.iter().map(|vector| vector.len()).collect::<Vec<_>>()));
        or_panic(
            vectors
                .iter()
                .try_for_each(|vector| vector.expr.check_context("make a grid of", vectors[0].context())),
        );
        let spread =
            |(axis, vector): (_, &&GpuVec<T>)| vector.expr.along(axis, shape.rank()).broadcast_to(&shape);
        vectors.iter().enumerate().map(spread).map(Self::wrap).collect()
    }
}

impl<T: Element> GpuVec<T> {
    /// `len` ones, or `true`s. It takes no memory until it is read or written.
    pub fn ones(ctx: &Context, len: usize) -> Self {
        Self::full(ctx, len, one(ctx))
    }

    /// The square matrix with this diagonal, and zeros elsewhere. It copies nothing.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// assert_eq!(GpuVec::from_slice(&ctx, &[3, 4])?.diag().to_vec()?, [3, 0, 0, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn diag(&self) -> GpuArray<T> {
        or_panic(Shape::new(&[self.len(); 2]));
        let (mask, zero) =
            (Expr::diagonal_mask(self.context(), [self.len(); 2]), self.expr.zeros_like(Shape::SCALAR));
        Handle::wrap(mask.select(self.expr.clone(), zero))
    }
}

macro_rules! likes {
    ($($handle:ident),*) => {$(
        impl<T: Element> $handle<T> {
            /// Copies of `value`, with this one's shape and context.
            pub fn full_like(&self, value: T) -> Self {
                Self::wrap(Expr::filled(self.context(), *self.expr.shape(), value.to_scalar()))
            }

            /// The same with zeros, or `false`s.
            #[doc(alias = "empty_like")]
            pub fn zeros_like(&self) -> Self {
                self.full_like(T::default())
            }

            /// The same with ones, or `true`s.
            pub fn ones_like(&self) -> Self {
                self.full_like(one(self.context()))
            }
        }
    )*};
}
likes!(GpuVec, GpuArray, GpuScalar);

macro_rules! conversions {
    ($($handle:ident $rank:literal $advice:literal;)*) => {$(
        conversions!(@each $handle $rank $advice: $handle<T>, GpuArray<T>; &$handle<T>, &GpuArray<T>;);
    )*};
    (@each $handle:ident $rank:literal $advice:literal: $($own:ty, $array:ty;)*) => {$(
        impl<T: Element> From<$own> for GpuArray<T> {
            fn from(value: $own) -> Self {
                Self::wrap(value.expr.clone())
            }
        }

        #[doc = concat!("Fails unless [`ndim`](GpuArray::ndim) is ", $rank, ".")]
        impl<T: Element> TryFrom<$array> for $handle<T> {
            type Error = Error;

            fn try_from(array: $array) -> Result<Self> {
                let (name, shape) = (stringify!($handle), array.shape());
                ensure!(shape.len() == $rank, InvalidInput, "an array of shape {shape:?} is no {name}: try {}", $advice);
                Ok(Self::wrap(array.expr.clone()))
            }
        }
    )*};
}
conversions! {
    GpuVec 1 "flatten()";
    GpuScalar 0 "reshape([])";
}

impl Rng {
    /// [`uniform`](Self::uniform) draws in row-major order.
    #[track_caller]
    pub fn uniform_array<T: Float>(&mut self, ctx: &Context, shape: impl AsRef<[usize]>) -> GpuArray<T> {
        self.uniform(ctx, or_panic(Shape::new(shape.as_ref())).count()).reshape(shape)
    }

    /// [`normal`](Self::normal) draws in row-major order.
    #[track_caller]
    pub fn normal_array<T: Float>(&mut self, ctx: &Context, shape: impl AsRef<[usize]>) -> GpuArray<T> {
        self.normal(ctx, or_panic(Shape::new(shape.as_ref())).count()).reshape(shape)
    }
}

/// The shape that all of these broadcast to.
///
/// ```
/// assert_eq!(gpuvec::broadcast_shapes(&[&[2, 1], &[3]]), [2, 3]);
/// ```
///
/// # Panics
///
/// If there is none.
#[track_caller]
pub fn broadcast_shapes(shapes: &[&[usize]]) -> Vec<usize> {
    or_panic(
        shapes
            .iter()
            .try_fold(Shape::SCALAR, |all, shape| all.broadcast_with("broadcast", &Shape::new(shape)?)),
    )
    .to_vec()
}

/// Each array, [broadcast](GpuArray::broadcast_to) to the shape of all.
///
/// # Panics
///
/// If their shapes or contexts do not fit.
#[track_caller]
pub fn broadcast_arrays<T: Element>(arrays: &[&GpuArray<T>]) -> Vec<GpuArray<T>> {
    let all: Vec<_> = arrays.iter().map(|array| array.expr.clone()).collect();
    let shape = or_panic(Expr::check_broadcast("broadcast", &all));
    all.iter().map(|array| Handle::wrap(array.broadcast_to(&shape))).collect()
}
