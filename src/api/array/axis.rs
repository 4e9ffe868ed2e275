//! Reductions along an axis, along several, and over all elements.

use super::GpuArray;
use crate::api::vec::{Element, Float, FloatOrComplex, GpuScalar, GpuVec, Handle, Integer, Number};
use crate::dtype::DType;
use crate::error::{Result, or_panic};
use crate::ir::Op;
use crate::ops::Order;
use crate::runtime::Expr;

/// A row names a lazy reduction along an axis and along several, the vector's call that each lane gets, and its formula.
macro_rules! along_an_axis {
    ($(impl[$($generics:tt)*] $t:ty {$(
        $(#[$doc:meta])* $name:ident $several:ident$(<$index:ident>)?($($parameter:ident: $kind:ty),*) -> $result:ty
            as $of_vector:ident, $check:ident = |$x:ident, $axis:ident| $value:expr;
    )*})*) => {$(
        impl<$($generics)*> GpuArray<$t> {$(
            #[doc = concat!("The [`", stringify!($of_vector), "`](GpuVec::", stringify!($of_vector), ") of each lane along an axis, as an array")]
            /// without that axis. It is lazy.
            ///
            $(#[$doc])*
            ///
            /// # Panics
            ///
            #[doc = concat!("If the axis does not exist", along_an_axis!(@panics $check $($index)?), ".")]
            #[track_caller]
            pub fn $name$(<$index: Integer>)?(&self, axis: usize $(, $parameter: $kind)*) -> GpuArray<$result> {
                self.$several$(::<$index>)?([axis] $(, $parameter)*)
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), ") along several axes, as if they were moved last, in")]
            /// ascending order, and flattened.
            ///
            /// # Panics
            ///
            /// As for one axis, or if one is named twice.
            #[track_caller]
            pub fn $several$(<$index: Integer>)?(&self, axes: impl AsRef<[usize]> $(, $parameter: $kind)*) -> GpuArray<$result> {
                let _len = self.$check(concat!("take the ", stringify!($of_vector), " along"), axes.as_ref());
                $(or_panic(Expr::check_index_type($index::DTYPE, _len - 1));)?
                GpuArray::wrap(self.expr.over_axes(axes.as_ref(), |$x, $axis| $value))
            }
        )*}
    )*};
    (@panics lanes) => { "" };
    (@panics ordered_lanes) => { ", or is empty" };
    (@panics ordered_lanes $index:ident) => { ", is empty, or is too long for `I`" };
}

along_an_axis! {
    impl[T: Number] T {
        /// ```
        /// # use gpuvec::*;
        /// # let ctx = Context::new()?;
        /// let a = GpuVec::<i32>::iota(&ctx, 8).reshape([2, 2, 2]);
        /// assert_eq!(a.sum_axis(2).to_vec()?, [1, 5, 9, 13]);
        /// assert_eq!(a.sum_axes([0, 2]).to_vec()?, [10, 18]);
        /// # Ok::<(), Error>(())
        /// ```
        sum_axis sum_axes() -> T as sum, lanes = |x, axis| x.reduce(Op::Add, axis);
        product_axis product_axes() -> T as product, lanes = |x, axis| x.reduce(Op::Mul, axis);
    }
    impl[T: FloatOrComplex] T {
        mean_axis mean_axes() -> T as mean, lanes = |x, axis| x.mean(axis);
        norm_axis norm_axes() -> T::Real as norm, lanes = |x, axis| x.norm(axis);
    }
    impl[T: Float] T {
        /// ```
        /// # use gpuvec::*;
        /// # let ctx = Context::new()?;
        /// let a = GpuArray::from_slice(&ctx, [2, 2], &[1.0f32, 5.0, 3.0, 5.0])?;
        /// assert_eq!(a.var_axis(0, 1).to_vec()?, [2.0, 0.0]); // the axis, and then `ddof`
        /// # Ok::<(), Error>(())
        /// ```
        var_axis var_axes(ddof: usize) -> T as var, lanes = |x, axis| x.variance(axis, ddof, false);
        std_axis std_axes(ddof: usize) -> T as std, lanes = |x, axis| x.variance(axis, ddof, true);
        logsumexp_axis logsumexp_axes() -> T as logsumexp, lanes = |x, axis| x.logsumexp(axis);
        nansum_axis nansum_axes() -> T as nansum, lanes = |x, axis| x.nansum(axis);
        /// ```
        /// # use gpuvec::*;
        /// # let ctx = Context::new()?;
        /// let a = GpuArray::from_slice(&ctx, [2, 2], &[1.0, f32::NAN, 3.0, 5.0])?;
        /// assert_eq!(a.nanmean_axis(0).to_vec()?, [2.0, 5.0]);
        /// # Ok::<(), Error>(())
        /// ```
        nanmean_axis nanmean_axes() -> T as nanmean, lanes = |x, axis| x.nanmean(axis);
        nanvar_axis nanvar_axes(ddof: usize) -> T as nanvar, lanes = |x, axis| x.nanvariance(axis, ddof, false);
        nanstd_axis nanstd_axes(ddof: usize) -> T as nanstd, lanes = |x, axis| x.nanvariance(axis, ddof, true);
        nanmin_axis nanmin_axes() -> T as nanmin, ordered_lanes = |x, axis| x.first_in_order(Order::Ascending, axis);
        nanmax_axis nanmax_axes() -> T as nanmax, ordered_lanes = |x, axis| x.first_in_order(Order::Descending, axis);
    }
    impl[T: Element] T {
        min_axis min_axes() -> T as min, ordered_lanes = |x, axis| x.reduce(Op::Minimum, axis);
        max_axis max_axes() -> T as max, ordered_lanes = |x, axis| x.reduce(Op::Maximum, axis);
        argmin_axis argmin_axes<I>() -> I as argmin, ordered_lanes = |x, axis| x.positions_of_highest(Op::RankDescending, axis, I::DTYPE);
        /// ```
        /// # use gpuvec::*;
        /// # let ctx = Context::new()?;
        /// let scores = GpuArray::from_slice(&ctx, [2, 3], &[1, 9, 9, 7, 0, 2])?;
        /// assert_eq!(scores.argmax_axis::<u32>(1).to_vec()?, [1, 0]);
        /// # Ok::<(), Error>(())
        /// ```
        argmax_axis argmax_axes<I>() -> I as argmax, ordered_lanes = |x, axis| x.positions_of_highest(Op::Rank, axis, I::DTYPE);
    }
    impl[] bool {
        count_axis count_axes() -> u64 as count, lanes = |x, axis| x.cast(DType::U64).reduce(Op::Add, axis);
        any_axis any_axes() -> bool as any, lanes = |x, axis| x.reduce(Op::Maximum, axis);
        all_axis all_axes() -> bool as all, lanes = |x, axis| x.reduce(Op::Minimum, axis);
    }
}

impl<T: Element> GpuArray<T> {
    /// Checks the axes, and gives the length of a lane.
    #[track_caller]
    fn lanes(&self, action: &str, axes: &[usize]) -> usize {
        or_panic(self.expr.shape().check_axes(action, axes));
        axes.iter().map(|&axis| self.shape()[axis]).product()
    }

    #[track_caller]
    fn ordered_lanes(&self, action: &str, axes: &[usize]) -> usize {
        let ((), len, shape) = (T::IS_ORDERED, self.lanes(action, axes), self.shape());
        if let Some(axis) = axes.iter().find(|&&axis| shape[axis] == 0) {
            panic!("cannot {action} axis {axis} of an array of shape {shape:?}: it is empty");
        }
        len
    }
}

impl<T: Float> GpuArray<T> {
    /// The [`softmax`](GpuVec::softmax) of each lane along an axis. It is lazy.
    #[track_caller]
    pub fn softmax_axis(&self, axis: usize) -> Self {
        Self::wrap(self.expr.clone().softmax(or_panic(self.axis("take the softmax along", axis))))
    }
}

/// A row names a vector's call, which an array has over all its elements.
macro_rules! over_all {
    ($(impl[$($generics:tt)*] $t:ty {$($($name:ident)|+: $parameters:tt -> $result:ty;)*})*) => {$(
        impl<$($generics)*> GpuArray<$t> {$($(over_all!(@one $name $parameters $result);)+)*}
    )*};
    (@one $name:ident($($parameter:ident: $kind:ty),*) $result:ty) => {
        #[doc = concat!("The [`", stringify!($name), "`](GpuVec::", stringify!($name), ") of [`flatten`](Self::flatten).")]
        ///
        /// # Errors
        ///
        /// As for a vector.
        pub fn $name(&self $(, $parameter: $kind)*) -> Result<$result> {
            self.flatten().$name($($parameter),*)
        }
    };
}

over_all! {
    impl[T: Element] T {
        min | max: () -> Option<T>;
        min_on_device | max_on_device: () -> Option<GpuScalar<T>>;
        argmin | argmax: () -> Option<usize>;
    }
    impl[T: Number] T {
        sum | product | asum: () -> T;
        sum_on_device | product_on_device | asum_on_device: () -> GpuScalar<T>;
        iamax: () -> Option<usize>;
    }
    impl[T: Integer] T {
        bincount: (bins: usize) -> GpuVec<u64>;
    }
    impl[T: FloatOrComplex] T {
        mean: () -> T;
        mean_on_device: () -> GpuScalar<T>;
        norm: () -> T::Real;
        norm_on_device: () -> GpuScalar<T::Real>;
    }
    impl[T: Float] T {
        var | std | nanvar | nanstd: (ddof: usize) -> T;
        var_on_device | std_on_device | nanvar_on_device | nanstd_on_device: (ddof: usize) -> GpuScalar<T>;
        mean_var: (ddof: usize) -> (T, T);
        logsumexp | nansum | nanmean | median | nanmedian: () -> T;
        logsumexp_on_device | nansum_on_device | nanmean_on_device: () -> GpuScalar<T>;
        nanmin | nanmax: () -> Option<T>;
        nanmin_on_device | nanmax_on_device: () -> Option<GpuScalar<T>>;
        quantile | nanquantile: (fraction: f64) -> T;
        quantiles: (fractions: &[f64]) -> Vec<T>;
        histogram: (bins: usize, low: T, high: T) -> GpuVec<u64>;
    }
    impl[] bool {
        count: () -> usize;
        count_on_device: () -> GpuScalar<u64>;
        any | all: () -> bool;
        any_on_device | all_on_device: () -> GpuScalar<bool>;
    }
}
