//! `ndarray`'s arrays and views.

use ndarray::{Array, Array1, ArrayBase, ArrayD, AsArray, Data, Dimension, Ix1, Slice};

use crate::error::{ensure, error};
use crate::shape::Shape;
use crate::{Context, Element, Error, GpuArray, GpuVec, Result};

impl<T: Element> GpuArray<T> {
    /// Copies an array, or a view with any strides, to the device. Of a broadcast view it copies only
    /// the distinct elements. With the `ndarray` feature.
    ///
    /// ```
    /// # use gpuvec::{Context, GpuArray};
    /// # let ctx = Context::new()?;
    /// use ndarray::{Array2, array};
    ///
    /// let a = GpuArray::from_ndarray(&ctx, array![[1, 2], [3, 4]].t())?;
    /// assert_eq!(a.sum_axis(1).to_ndarray()?, array![4, 6].into_dyn());
    /// assert_eq!(Array2::try_from(a * 10)?, array![[10, 30], [20, 40]]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it has more than 8 axes, memory runs out, or the context is lost.
    pub fn from_ndarray<'a, D: Dimension>(ctx: &Context, array: impl AsArray<'a, T, D>) -> Result<Self> {
        let view = array.into();
        let shape = Shape::new(view.shape())?;
        let distinct = view
            .slice_each_axis(|axis| Slice::from(..if axis.stride == 0 { axis.len.min(1) } else { axis.len }));
        let stored = match distinct.as_slice() {
            Some(&[only]) if view.len() > 1 => return Ok(Self::full(ctx, &*shape, only)),
            Some(row_major) => Self::from_slice(ctx, distinct.shape(), row_major),
            None => {
                // A view whose axes overlap can be larger than memory.
                let mut row_major = Vec::new();
                row_major.try_reserve_exact(distinct.len()).map_err(|_| {
                    error!(OutOfMemory, "the host has no room to copy a view of shape {shape:?}")
                })?;
                distinct.iter().for_each(|&element| row_major.push(element));
                Self::from_slice(ctx, distinct.shape(), &row_major)
            }
        };
        Ok(stored?.broadcast_to(&*shape))
    }

    /// Evaluates, and copies the elements into a new row-major array. For a fixed number of axes, use
    /// `Array2::try_from` and its kin. With the `ndarray` feature.
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec), or if the shape is too large for `ndarray`.
    pub fn to_ndarray(&self) -> Result<ArrayD<T>> {
        self.to_dimension()
    }

    fn to_dimension<D: Dimension>(&self) -> Result<Array<T, D>> {
        let (shape, axes) = (self.shape(), D::NDIM.unwrap_or(self.ndim()));
        ensure!(
            axes == self.ndim(),
            InvalidInput,
            "cannot convert an array of shape {shape:?} to an Array{axes}"
        );
        ArrayD::from_shape_vec(shape, self.to_vec()?)
            .and_then(ArrayD::into_dimensionality)
            .map_err(|cause| error!(InvalidInput, "ndarray refuses the shape {shape:?}: {cause}"))
    }
}

impl<T: Element> GpuVec<T> {
    /// Copies an array, or a view with any stride, to the device. With the `ndarray` feature.
    ///
    /// ```
    /// # use gpuvec::{Context, GpuVec};
    /// # let ctx = Context::new()?;
    /// let matrix = ndarray::array![[1, 2], [3, 4]];
    /// let column = GpuVec::from_ndarray(&ctx, matrix.column(1))?;
    /// assert_eq!((column * 10).to_ndarray()?, ndarray::array![20, 40]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`from_slice`](Self::from_slice).
    pub fn from_ndarray<'a>(ctx: &Context, array: impl AsArray<'a, T>) -> Result<Self> {
        Ok(GpuArray::from_ndarray(ctx, array)?.flatten())
    }

    /// Evaluates, and copies the elements into a new array. With the `ndarray` feature.
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec).
    pub fn to_ndarray(&self) -> Result<Array1<T>> {
        self.to_vec().map(Array1::from_vec)
    }
}

/// A row has a handle, the dimension that it converts with, and the method that reads it.
macro_rules! conversions {
    ($($handle:ident, $dimension:ident $(: $bound:ident)?, $read:ident;)*) => {$(
        conversions!(@form [] $handle, $dimension [$($dimension: $bound)?] $read);
        conversions!(@form [&] $handle, $dimension [$($dimension: $bound)?] $read);
    )*};
    (@form [$($borrow:tt)?] $handle:ident, $dimension:ident [$($generics:tt)*] $read:ident) => {
        /// Copies to the [global context](Context::global).
        impl<T: Element, S: Data<Elem = T>, $($generics)*> TryFrom<$($borrow)? ArrayBase<S, $dimension>> for $handle<T> {
            type Error = Error;

            fn try_from(array: $($borrow)? ArrayBase<S, $dimension>) -> Result<Self> {
                Self::from_ndarray(&Context::global()?, array.view())
            }
        }

        /// Evaluates. The numbers of axes must match.
        impl<T: Element, $($generics)*> TryFrom<$($borrow)? $handle<T>> for Array<T, $dimension> {
            type Error = Error;

            fn try_from(source: $($borrow)? $handle<T>) -> Result<Self> {
                source.$read()
            }
        }
    };
}
conversions! {
    GpuVec, Ix1, to_ndarray;
    GpuArray, D: Dimension, to_dimension;
}
