//! `ndarray`'s one-dimensional arrays.

use ndarray::{Array1, ArrayBase, AsArray, Data, Ix1};

use crate::{Context, Element, Error, GpuVec, Result};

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
        let view = array.into();
        match (view.as_slice(), view.strides(), view.first()) {
            (Some(contiguous), ..) => Self::from_slice(ctx, contiguous),
            // A broadcast view can be longer than memory.
            (None, [0], Some(&only)) => Ok(Self::full(ctx, view.len(), only)),
            _ => Self::from_slice(ctx, &view.to_vec()),
        }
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

macro_rules! conversions {
    ($($array:ty, $vector:ty;)*) => {$(
        /// Copies to the [global context](Context::global).
        impl<T: Element, S: Data<Elem = T>> TryFrom<$array> for GpuVec<T> {
            type Error = Error;

            fn try_from(array: $array) -> Result<Self> {
                Self::from_ndarray(&Context::global()?, array.view())
            }
        }

        impl<T: Element> TryFrom<$vector> for Array1<T> {
            type Error = Error;

            fn try_from(vector: $vector) -> Result<Self> {
                vector.to_ndarray()
            }
        }
    )*};
}
conversions! {
    ArrayBase<S, Ix1>, GpuVec<T>;
    &ArrayBase<S, Ix1>, &GpuVec<T>;
}
