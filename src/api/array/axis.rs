//! Reductions, scans and sorts, along an axis and over all elements.

use super::GpuArray;
use crate::api::vec::{Element, Float, FloatOrComplex, Handle, Integer, Number, unless_lost};
use crate::dtype::DType;
use crate::error::{Result, or_panic};
use crate::ir::Op;
use crate::runtime::Expr;

/// A row names a lazy reduction along an axis, the vector's call that each lane gets, and its formula.
macro_rules! along_an_axis {
    ($(impl[$($generics:tt)*] $t:ty {$(
        $name:ident$(<$index:ident>)?($($parameter:ident: $kind:ty),*) -> $result:ty as $of_vector:ident, $check:ident = |$x:ident, $axis:ident| $value:expr;
    )*})*) => {$(
        impl<$($generics)*> GpuArray<$t> {$(
            #[doc = concat!("The [`", stringify!($of_vector), "`](crate::GpuVec::", stringify!($of_vector), ") of each lane along an axis, as an array")]
            /// without that axis. It is lazy.
            ///
            /// # Panics
            ///
            #[doc = concat!("If the axis does not exist", along_an_axis!(@panics $check $($index)?), ".")]
            #[track_caller]
            pub fn $name$(<$index: Integer>)?(&self, $axis: usize $(, $parameter: $kind)*) -> GpuArray<$result> {
                let $x = self.$check(concat!("take the ", stringify!($of_vector), " along"), $axis);
                $(or_panic(Expr::check_index_type($index::DTYPE, self.shape()[$axis] - 1));)?
                GpuArray::wrap($value)
            }
        )*}
    )*};
    (@panics lanes) => { "" };
    (@panics ordered_lanes) => { ", or is empty" };
    (@panics ordered_lanes $index:ident) => { ", is empty, or is too long for `I`" };
}

along_an_axis! {
    impl[T: Number] T {
        sum_axis() -> T as sum, lanes = |x, axis| x.reduce(Op::Add, axis);
        product_axis() -> T as product, lanes = |x, axis| x.reduce(Op::Mul, axis);
    }
    impl[T: FloatOrComplex] T {
        mean_axis() -> T as mean, lanes = |x, axis| x.mean(axis);
        norm_axis() -> T::Real as norm, lanes = |x, axis| x.norm(axis);
    }
    impl[T: Float] T {
        var_axis(ddof: usize) -> T as var, lanes = |x, axis| x.variance(axis, ddof, false);
        std_axis(ddof: usize) -> T as std, lanes = |x, axis| x.variance(axis, ddof, true);
    }
    impl[T: Element] T {
        min_axis() -> T as min, ordered_lanes = |x, axis| x.reduce(Op::Minimum, axis);
        max_axis() -> T as max, ordered_lanes = |x, axis| x.reduce(Op::Maximum, axis);
        argmin_axis<I>() -> I as argmin, ordered_lanes = |x, axis| x.positions_of_highest(Op::RankDescending, axis, I::DTYPE);
        argmax_axis<I>() -> I as argmax, ordered_lanes = |x, axis| x.positions_of_highest(Op::Rank, axis, I::DTYPE);
    }
    impl[] bool {
        count_axis() -> u64 as count, lanes = |x, axis| x.cast(DType::U64).reduce(Op::Add, axis);
        any_axis() -> bool as any, lanes = |x, axis| x.reduce(Op::Maximum, axis);
        all_axis() -> bool as all, lanes = |x, axis| x.reduce(Op::Minimum, axis);
    }
}

impl<T: Element> GpuArray<T> {
    #[track_caller]
    fn lanes(&self, action: &str, axis: usize) -> Expr {
        or_panic(self.axis(action, axis));
        self.expr.clone()
    }

    #[track_caller]
    fn ordered_lanes(&self, action: &str, axis: usize) -> Expr {
        let ((), lanes) = (T::IS_ORDERED, self.lanes(action, axis));
        assert!(
            self.shape()[axis] > 0,
            "cannot {action} axis {axis} of an array of shape {:?}: it is empty",
            self.shape()
        );
        lanes
    }

    /// Each lane along an axis, [sorted](crate::GpuVec::sorted).
    ///
    /// # Errors
    ///
    /// If the axis does not exist, or [evaluation fails](crate::GpuVec#errors).
    pub fn sorted_axis(&self, axis: usize) -> Result<Self> {
        let () = T::IS_ORDERED;
        self.expr.sort_lanes(self.axis("sort along", axis)?, None).and_then(unless_lost)
    }

    /// The [`argsort`](crate::GpuVec::argsort) of each lane along an axis.
    ///
    /// # Errors
    ///
    /// If the axis does not exist or is too long for `I`, or [evaluation fails](crate::GpuVec#errors).
    pub fn argsort_axis<I: Integer>(&self, axis: usize) -> Result<GpuArray<I>> {
        let () = T::IS_ORDERED;
        self.expr.sort_lanes(self.axis("sort along", axis)?, Some(I::DTYPE)).and_then(unless_lost)
    }
}

impl<T: Number> GpuArray<T> {
    /// The [`cumsum`](crate::GpuVec::cumsum) of each lane along an axis.
    ///
    /// # Errors
    ///
    /// If the axis does not exist, or [evaluation fails](crate::GpuVec#errors).
    pub fn cumsum_axis(&self, axis: usize) -> Result<Self> {
        self.expr.clone().scan(Op::Add, self.axis("scan along", axis)?).and_then(unless_lost)
    }
}

/// A row names a vector's reduction, which an array has over all its elements.
macro_rules! over_all {
    ($(impl[$($generics:tt)*] $t:ty { $($name:ident($($parameter:ident: $kind:ty),*) -> $result:ty;)* })*) => {$(
        impl<$($generics)*> GpuArray<$t> {$(
            #[doc = concat!("The [`", stringify!($name), "`](crate::GpuVec::", stringify!($name), ") of [`flatten`](Self::flatten).")]
            ///
            /// # Errors
            ///
            /// As for a vector.
            pub fn $name(&self $(, $parameter: $kind)*) -> Result<$result> {
                self.flatten().$name($($parameter),*)
            }
        )*}
    )*};
}

over_all! {
    impl[T: Element] T {
        min() -> Option<T>;
        max() -> Option<T>;
        argmin() -> Option<usize>;
        argmax() -> Option<usize>;
    }
    impl[T: Number] T {
        sum() -> T;
        product() -> T;
        asum() -> T;
        iamax() -> Option<usize>;
    }
    impl[T: FloatOrComplex] T {
        mean() -> T;
        norm() -> T::Real;
    }
    impl[T: Float] T {
        var(ddof: usize) -> T;
        std(ddof: usize) -> T;
        median() -> T;
        quantile(fraction: f64) -> T;
        quantiles(fractions: &[f64]) -> Vec<T>;
    }
    impl[] bool {
        count() -> usize;
        any() -> bool;
        all() -> bool;
    }
}
