//! `ndarray`'s arrays and views, for each of its versions.

/// Copies an array of the type `$source` to a handle, with the method `$from`.
macro_rules! upload {
    ($from:ident, $handle:ident, [$($generics:tt)*] $source:ty) => {
        /// Copies to the [global context](Context::global).
        impl<T: Element, $($generics)*> TryFrom<$source> for $handle<T> {
            type Error = Error;

            fn try_from(array: $source) -> Result<Self> {
                Self::$from(&Context::global()?, array.view())
            }
        }
    };
}

/// A row has a handle, the dimension that it converts with, and the function that reads it.
macro_rules! conversions {
    ($from:ident: $($handle:ident, $dimension:ident $(: $bound:ident)?, $read:path;)*) => {$(
        conversions!(@form [] $from, $handle, $dimension [$($dimension: $bound)?] $read);
        conversions!(@form [&] $from, $handle, $dimension [$($dimension: $bound)?] $read);
    )*};
    (@form [$($borrow:tt)?] $from:ident, $handle:ident, $dimension:ident [$($generics:tt)*] $read:path) => {
        upload!($from, $handle, [S: Data<Elem = T>, $($generics)*] $($borrow)? ArrayBase<S, $dimension>);

        /// Evaluates. The numbers of axes must match.
        impl<T: Element, $($generics)*> TryFrom<$($borrow)? $handle<T>> for Array<T, $dimension> {
            type Error = Error;

            fn try_from(source: $($borrow)? $handle<T>) -> Result<Self> {
                $read(&source)
            }
        }
    };
}

/// All that the versions share. The examples are for the two methods named `$from`.
macro_rules! integration {
    ($ndarray:ident, $feature:literal, $from:ident, $to:ident, [$(#[$array_example:meta])*], [$(#[$vector_example:meta])*]) => {
        use $ndarray::{Array, Array1, ArrayBase, ArrayD, ArrayView, AsArray, Data, Dimension, Ix1, Slice};

        use crate::error::{ensure, error};
        use crate::shape::Shape;
        use crate::{Context, Element, Error, GpuArray, GpuVec, Result};

        /// An `AsArray` with the dimension `D`, or anything else that lends a view. Those have another `D`, so that
        /// their implementations cannot overlap.
        pub trait IntoView<'a, T: 'a, D> {
            type Dim: Dimension;

            fn into_view(self) -> ArrayView<'a, T, Self::Dim>;
        }

        impl<'a, T: 'a, D: Dimension, A: AsArray<'a, T, D>> IntoView<'a, T, D> for A {
            type Dim = D;

            fn into_view(self) -> ArrayView<'a, T, D> {
                self.into()
            }
        }

        #[doc = concat!("With the `", $feature, "` feature.")]
        impl<T: Element> GpuArray<T> {
            /// Copies an array, or a view with any strides, to the device. Of a broadcast view it copies only
            /// the distinct elements.
            ///
            $(#[$array_example])*
            ///
            /// # Errors
            ///
            /// If it has more than 8 axes, memory runs out, or the context is lost.
            pub fn $from<'a, D>(ctx: &Context, array: impl IntoView<'a, T, D>) -> Result<Self> {
                let view = array.into_view();
                let shape = Shape::new(view.shape())?;
                let distinct = view
                    .slice_each_axis(|axis| Slice::from(..if axis.stride == 0 { axis.len.min(1) } else { axis.len }));
                let stored = match distinct.as_slice() {
                    Some(&[only]) if view.len() > 1 => return Ok(Self::full(ctx, &*shape, only)),
                    Some(row_major) => Self::from_slice(ctx, distinct.shape(), row_major),
                    None => {
                        // A view whose axes overlap can be larger than memory.
                        let mut row_major = crate::os::room_for(distinct.len())
                            .map_err(|cause| cause.during(format_args!("copy a view of shape {shape:?}")))?;
                        distinct.iter().for_each(|&element| row_major.push(element));
                        Self::from_slice(ctx, distinct.shape(), &row_major)
                    }
                };
                Ok(stored?.broadcast_to(&*shape))
            }

            /// Evaluates, and copies the elements into a new row-major array. For a fixed number of axes, use
            /// `Array2::try_from` and its kin.
            ///
            /// # Errors
            ///
            /// As for [`to_vec`](Self::to_vec), or if the shape is too large for `ndarray`.
            pub fn $to(&self) -> Result<ArrayD<T>> {
                download(self)
            }
        }

        #[doc = concat!("With the `", $feature, "` feature.")]
        impl<T: Element> GpuVec<T> {
            /// Copies an array, or a view with any stride, to the device.
            ///
            $(#[$vector_example])*
            ///
            /// # Errors
            ///
            /// As for [`from_slice`](Self::from_slice).
            pub fn $from<'a, D>(ctx: &Context, array: impl IntoView<'a, T, D, Dim = Ix1>) -> Result<Self> {
                Ok(GpuArray::$from(ctx, array)?.flatten())
            }

            /// Evaluates, and copies the elements into a new array.
            ///
            /// # Errors
            ///
            /// As for [`to_vec`](Self::to_vec).
            pub fn $to(&self) -> Result<Array1<T>> {
                self.to_vec().map(Array1::from_vec)
            }
        }

        fn download<T: Element, D: Dimension>(array: &GpuArray<T>) -> Result<Array<T, D>> {
            let (shape, axes) = (array.shape(), D::NDIM.unwrap_or(array.ndim()));
            ensure!(axes == array.ndim(), InvalidInput, "cannot convert an array of shape {shape:?} to an Array{axes}");
            ArrayD::from_shape_vec(shape, array.to_vec()?)
                .and_then(ArrayD::into_dimensionality)
                .map_err(|cause| error!(InvalidInput, "ndarray refuses the shape {shape:?}: {cause}"))
        }

        conversions! {
            $from:
            GpuVec, Ix1, GpuVec::$to;
            GpuArray, D: Dimension, download;
        }
    };
}

#[cfg(feature = "ndarray-016")]
mod v016 {
    integration!(ndarray_016, "ndarray-016", from_ndarray_016, to_ndarray_016, [], []);
}

#[cfg(feature = "ndarray")]
mod v017 {
    use ndarray::ArrayRef;

    integration! {
        ndarray, "ndarray", from_ndarray, to_ndarray, [
        /// It takes an `AsArray` or an `&ArrayRef`.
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
        ], [
        /// It takes an `AsArray` or an `&ArrayRef`, with one axis.
        ///
        /// ```
        /// # use gpuvec::{Context, GpuVec};
        /// # let ctx = Context::new()?;
        /// let matrix = ndarray::array![[1, 2], [3, 4]];
        /// let column = GpuVec::from_ndarray(&ctx, matrix.column(1))?;
        /// assert_eq!((column * 10).to_ndarray()?, ndarray::array![20, 40]);
        /// # Ok::<(), gpuvec::Error>(())
        /// ```
        ]
    }

    #[derive(Debug)]
    pub struct Borrowed;

    impl<'a, T, D: Dimension> IntoView<'a, T, Borrowed> for &'a ArrayRef<T, D> {
        type Dim = D;

        fn into_view(self) -> ArrayView<'a, T, D> {
            self.view()
        }
    }

    upload!(from_ndarray, GpuVec, [] &ArrayRef<T, Ix1>);
    upload!(from_ndarray, GpuArray, [D: Dimension] &ArrayRef<T, D>);
}
