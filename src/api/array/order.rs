//! Scans, sorts, quantiles and selection along an axis.

use super::GpuArray;
use crate::api::vec::{Element, Float, GpuVec, Handle, Integer, Number, unless_lost};
use crate::dtype::DType;
use crate::error::{Result, ensure};
use crate::ir::Op;
use crate::ops::{Nans, Order};
use crate::runtime::Expr;

/// A row names a call along an axis, the vector's call that each lane gets, what completes "cannot", and its formula.
macro_rules! for_each_lane {
    ($(impl $bound:ident $is_ordered:literal {$(
        $(#[$doc:meta])* $name:ident$(<$index:ident>)?($($parameter:ident: $kind:ty),*) -> $result:ty
            as $of_vector:ident, $action:literal = |$x:ident, $axis:ident| $value:expr;
    )*})*) => {$(
        impl<T: $bound> GpuArray<T> {$(
            #[doc = concat!("The [`", stringify!($of_vector), "`](GpuVec::", stringify!($of_vector), ") of each lane along an axis.")]
            ///
            $(#[$doc])*
            ///
            /// # Errors
            ///
            /// If the axis does not exist, or as for a vector.
            pub fn $name$(<$index: Integer>)?(&self, axis: usize $(, $parameter: $kind)*) -> Result<GpuArray<$result>> {
                for_each_lane!(@check $is_ordered);
                let ($x, $axis) = (self.expr.clone(), self.axis($action, axis)?);
                $value.and_then(unless_lost)
            }
        )*}
    )*};
    (@check $is_ordered:literal) => {
        const { assert!(!$is_ordered || !matches!(T::DTYPE.class(), crate::dtype::Class::Complex), "complex numbers have no order") }
    };
}

for_each_lane! {
    impl Number false {
        cumsum_axis() -> T as cumsum, "scan along" = |x, axis| x.scan(Op::Add, axis);
        cumprod_axis() -> T as cumprod, "scan along" = |x, axis| x.scan(Op::Mul, axis);
    }
    impl Element true {
        cummin_axis() -> T as cummin, "scan along" = |x, axis| x.scan(Op::Minimum, axis);
        cummax_axis() -> T as cummax, "scan along" = |x, axis| x.scan(Op::Maximum, axis);
        sorted_axis() -> T as sorted, "sort along" = |x, axis| x.sort_lanes(axis, Order::Ascending, None);
        sorted_descending_axis() -> T as sorted_descending, "sort along" = |x, axis| x.sort_lanes(axis, Order::Descending, None);
        argsort_axis<I>() -> I as argsort, "sort along" = |x, axis| x.sort_lanes(axis, Order::Ascending, Some(I::DTYPE));
        argsort_descending_axis<I>() -> I as argsort_descending, "sort along" =
            |x, axis| x.sort_lanes(axis, Order::Descending, Some(I::DTYPE));
    }
    impl Float true {
        /// ```
        /// # use gpuvec::*;
        /// # let ctx = Context::new()?;
        /// let a = GpuArray::from_slice(&ctx, [2, 3], &[0.0f32, 8.0, 4.0, 1.0, 1.0, 1.0])?;
        /// assert_eq!(a.quantile_axis(1, 0.25)?.to_vec()?, [2.0, 1.0]);
        /// # Ok::<(), Error>(())
        /// ```
        quantile_axis(fraction: f64) -> T as quantile, "sort along" = |x, axis| x.quantile(axis, fraction, Nans::Spread);
        median_axis() -> T as median, "sort along" = |x, axis| x.quantile(axis, 0.5, Nans::Spread);
        nanquantile_axis(fraction: f64) -> T as nanquantile, "sort along" = |x, axis| x.quantile(axis, fraction, Nans::Skip);
        nanmedian_axis() -> T as nanmedian, "sort along" = |x, axis| x.quantile(axis, 0.5, Nans::Skip);
    }
}

impl<T: Element> GpuArray<T> {
    /// The [`top_k`](GpuVec::top_k) of each lane along an axis: its `count` largest elements, largest first, and their
    /// positions. For the smallest, negate.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let a = GpuArray::from_slice(&ctx, [2, 3], &[1, 9, 5, 7, 0, 7])?;
    /// let (values, positions) = a.top_k_axis::<u32>(1, 2)?;
    /// assert_eq!((values.to_vec()?, positions.to_vec()?), (vec![9, 5, 7, 7], vec![1, 2, 0, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the axis does not exist or is too long for `I`, or [evaluation fails](GpuVec#errors).
    #[doc(alias = "topk", alias = "argpartition")]
    pub fn top_k_axis<I: Integer>(&self, axis: usize, count: usize) -> Result<(Self, GpuArray<I>)> {
        let () = T::IS_ORDERED;
        let [values, positions] = self.expr.top(self.axis("sort along", axis)?, count, I::DTYPE)?;
        Ok((Self::wrap(values), unless_lost(positions)?))
    }

    /// Along an axis, the slice at each index. The host waits to check the indices, once until they are
    /// written.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let a = GpuVec::<i32>::iota(&ctx, 6).reshape([3, 2]);
    /// assert_eq!(a.take(0, &GpuVec::from_slice(&ctx, &[2u32, 0])?)?.to_vec()?, [4, 5, 0, 1]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the axis does not exist, an index is out of range, the contexts differ, or
    /// [evaluation fails](GpuVec#errors).
    #[doc(alias = "index_select")]
    pub fn take<I: Integer>(&self, axis: usize, indices: &GpuVec<I>) -> Result<Self> {
        indices.expr.check_context("take among", self.context())?;
        self.expr.take(self.axis("take along", axis)?, &indices.expr).and_then(unless_lost)
    }

    /// The same with indices of each lane's own, such as [`argsort_axis`](Self::argsort_axis) gives. They have as many
    /// axes as this array, and the other axes of both are broadcast together.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let a = GpuArray::from_slice(&ctx, [2, 2], &[10, 20, 30, 40])?;
    /// let columns = GpuArray::from_slice(&ctx, [2, 1], &[1u32, 0])?;
    /// assert_eq!(a.take_along_axis(1, &columns)?.to_vec()?, [20, 30]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`take`](Self::take), or if the shapes do not fit.
    #[doc(alias = "gather")]
    pub fn take_along_axis<I: Integer>(&self, axis: usize, indices: &GpuArray<I>) -> Result<Self> {
        indices.expr.check_context("take among", self.context())?;
        self.expr.take_along(self.axis("take along", axis)?, &indices.expr).and_then(unless_lost)
    }

    /// The elements at which `mask` holds, in row-major order. The host waits for their number.
    ///
    /// # Errors
    ///
    /// If the shapes or contexts differ, or [evaluation fails](GpuVec#errors).
    #[doc(alias = "masked_select")]
    pub fn filter(&self, mask: &GpuArray<bool>) -> Result<GpuVec<T>> {
        let (own, other) = (self.shape(), mask.shape());
        ensure!(
            own == other,
            InvalidInput,
            "cannot filter an array of shape {own:?} by a mask of shape {other:?}"
        );
        self.flatten().filter(&mask.flatten())
    }
}

impl GpuArray<bool> {
    /// For each axis, the index along it of each element that is `true`, in row-major order. The host waits for their
    /// number.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let indices = GpuArray::from_slice(&ctx, [2, 2], &[false, true, true, true])?.nonzero::<u32>()?;
    /// assert_eq!((indices[0].to_vec()?, indices[1].to_vec()?), (vec![0, 1, 1], vec![1, 0, 1]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an axis is too long for `I`, or [evaluation fails](GpuVec#errors).
    #[doc(alias = "argwhere")]
    pub fn nonzero<I: Integer>(&self) -> Result<Vec<GpuVec<I>>> {
        let shape = self.shape();
        shape.iter().try_for_each(|extent| Expr::check_index_type(I::DTYPE, extent.saturating_sub(1)))?;
        let positions = self.expr.flatten().true_positions(DType::U64)?;
        let along = |axis: usize| {
            let inner: usize = shape[axis + 1..].iter().product();
            unless_lost(positions.clone().with(Op::Div, inner).with(Op::Rem, shape[axis]).cast(I::DTYPE))
        };
        (0..shape.len()).map(along).collect()
    }
}
