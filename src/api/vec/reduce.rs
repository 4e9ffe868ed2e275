//! Reductions, read by the host or left on the device.

use super::operand::unless_lost;
use super::{Element, Float, FloatOrComplex, GpuScalar, GpuVec, Handle, Number, Operand, Storable, operands};
use crate::error::Result;
use crate::ir::Op;
use crate::ops::Order;
use crate::runtime::Expr;

/// A row gives a reduction that the host waits for, its twin that stays on the device, and perhaps a
/// quick form for the first, which may decline.
macro_rules! reductions {
    ($(impl $bound:ident {$(
        $(#[$doc:meta])* $name:ident $on_device:ident($($parameter:ident: $t:ty),*) -> $result:ty, $errors:literal
            = |$x:ident| $value:expr $(, or $quick:expr)?;
    )*})*) => {$(
        impl<T: $bound> GpuVec<T> {$(
            $(#[$doc])*
            ///
            /// # Errors
            ///
            #[doc = concat!("If ", $errors, "[evaluation fails](Self#errors).")]
            pub fn $name(&self $(, $parameter: $t)*) -> Result<$result> {
                let $x = self.for_reduction()?;
                $(if let Some(value) = $quick {
                    return value.read_one().map(Storable::from_scalar);
                })?
                $value.read_one().map(Storable::from_scalar)
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), "), without waiting for it.")]
            ///
            /// # Errors
            ///
            #[doc = concat!("If ", $errors, "[evaluation fails](Self#errors).")]
            pub fn $on_device(&self $(, $parameter: $t)*) -> Result<GpuScalar<$result>> {
                let $x = self.for_reduction()?;
                unless_lost($value.deferred(self.len()))
            }
        )*}
    )*};
}

reductions! {
    impl Number {
        /// The sum, in [a fixed order](crate::manual::semantics#the-order-of-sums). It is 0 for an
        /// empty vector. Like every reduction, it fuses with the pending expression.
        ///
        /// Integers wrap. For a wider sum, cast first, which costs no memory:
        ///
        /// ```
        /// # use gpuvec::{Context, GpuVec};
        /// let bytes = GpuVec::from_slice(&Context::new()?, &[200u8, 100])?;
        /// assert_eq!((bytes.sum()?, bytes.cast::<u64>().sum()?), (44, 300));
        /// # Ok::<(), gpuvec::Error>(())
        /// ```
        sum sum_on_device() -> T, "" = |x| x.reduce(Op::Add, 0);
        /// The product, in the order of [`sum`](Self::sum). It is 1 for an empty vector. For real floats
        /// it does not overflow or underflow where the result fits.
        #[doc(alias = "prod")]
        product product_on_device() -> T, "" = |x| x.reduce(Op::Mul, 0);
        /// The [`sum`](Self::sum) of the products. Complex numbers are not conjugated.
        #[doc(alias = "sdot", alias = "ddot", alias = "inner")]
        dot dot_on_device(other: impl Operand<T>) -> T, "the lengths or contexts differ, or " =
            |x| operands!(Self, "take the dot product of", x, other).map(|[x, y]| x.dot(y, 0))?;
        /// The [`sum`](Self::sum) of the absolute values.
        #[doc(alias = "sasum", alias = "dasum")]
        asum asum_on_device() -> T, "" = |x| { let () = T::IS_ORDERED; x.unary(Op::Abs).reduce(Op::Add, 0) };
    }
    impl Float {
        /// The sum of squared deviations from the mean, divided by `len - ddof`, in two passes. It is
        /// NaN unless `len > ddof`, and 0 for equal elements.
        var var_on_device(ddof: usize) -> T, "" = |x| x.variance(0, ddof, false), or x.quick_variance(ddof, false)?;
        /// The square root of [`var`](Self::var). Neither overflows or underflows where its result fits.
        std std_on_device(ddof: usize) -> T, "" = |x| x.variance(0, ddof, true), or x.quick_variance(ddof, true)?;
        /// The logarithm of the sum of the exponentials, without overflow on the way. It is `-inf` for an empty vector.
        ///
        /// ```
        /// # use gpuvec::*;
        /// # let ctx = Context::new()?;
        /// assert_eq!(GpuVec::from_slice(&ctx, &[1000.0f32, 0.0])?.logsumexp()?, 1000.0);
        /// # Ok::<(), Error>(())
        /// ```
        logsumexp logsumexp_on_device() -> T, "" = |x| x.logsumexp(0);
        /// The [`sum`](Self::sum), with 0 for each NaN.
        nansum nansum_on_device() -> T, "" = |x| x.nansum(0);
        /// The [`mean`](Self::mean) of the elements that are not NaN.
        nanmean nanmean_on_device() -> T, "" = |x| x.nanmean(0);
        /// The [`var`](Self::var) of the elements that are not NaN.
        nanvar nanvar_on_device(ddof: usize) -> T, "" = |x| x.nanvariance(0, ddof, false);
        /// The square root of [`nanvar`](Self::nanvar).
        nanstd nanstd_on_device(ddof: usize) -> T, "" = |x| x.nanvariance(0, ddof, true);
    }
    impl FloatOrComplex {
        /// The [`sum`](Self::sum) divided by the length. It is NaN for an empty vector, and does not
        /// overflow where the result fits.
        #[doc(alias = "average")]
        mean mean_on_device() -> T, "" = |x| x.mean(0), or x.quick_mean(0)?;
        /// The Euclidean norm. It does not overflow or underflow where the result fits.
        #[doc(alias = "nrm2", alias = "snrm2", alias = "dnrm2")]
        norm norm_on_device() -> T::Real, "" = |x| x.norm(0), or x.quick_norm(0)?;
    }
}

macro_rules! extremes {
    ($($adjective:literal $name:ident $on_device:ident $position:ident $alias:literal $reduction:ident $rank:ident;)*) => {
        impl<T: Element> GpuVec<T> {$(
            #[doc = concat!("The ", $adjective, " element: NaN if there is one, and `None` if the vector is empty.")]
            /// `-0.0` is below `0.0`.
            ///
            /// # Errors
            ///
            /// If [evaluation fails](Self#errors).
            #[doc(alias = $alias)]
            pub fn $name(&self) -> Result<Option<T>> {
                let extreme = T::from_scalar(self.ordered().total(Op::$reduction)?);
                Ok((!self.is_empty()).then_some(extreme))
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), "), without waiting for it.")]
            ///
            /// # Errors
            ///
            /// If [evaluation fails](Self#errors).
            pub fn $on_device(&self) -> Result<Option<GpuScalar<T>>> {
                let () = T::IS_ORDERED;
                let extreme = unless_lost(self.for_reduction()?.reduce(Op::$reduction, 0).deferred(self.len()))?;
                Ok((!self.is_empty()).then_some(extreme))
            }

            #[doc = concat!("The first position of [`", stringify!($name), "`](Self::", stringify!($name), ").")]
            ///
            /// # Errors
            ///
            /// If [evaluation fails](Self#errors).
            pub fn $position(&self) -> Result<Option<usize>> {
                self.ordered().position_of_highest(Op::$rank, 0)
            }
        )*}
    };
}
extremes! {
    "smallest" min min_on_device argmin "amin" Minimum RankDescending;
    "largest" max max_on_device argmax "amax" Maximum Rank;
}

macro_rules! extremes_without_nan {
    ($($adjective:literal $name:ident $on_device:ident $order:ident;)*) => {
        impl<T: Float> GpuVec<T> {$(
            #[doc = concat!("The ", $adjective, " element that is not NaN: NaN if all are, and `None` if the vector is empty.")]
            ///
            /// # Errors
            ///
            /// If [evaluation fails](Self#errors).
            pub fn $name(&self) -> Result<Option<T>> {
                self.$on_device()?.map(|extreme| extreme.get()).transpose()
            }

            #[doc = concat!("[`", stringify!($name), "`](Self::", stringify!($name), "), without waiting for it.")]
            ///
            /// # Errors
            ///
            /// If [evaluation fails](Self#errors).
            pub fn $on_device(&self) -> Result<Option<GpuScalar<T>>> {
                let extreme = unless_lost(self.for_reduction()?.first_in_order(Order::$order, 0).deferred(self.len()))?;
                Ok((!self.is_empty()).then_some(extreme))
            }
        )*}
    };
}
extremes_without_nan! {
    "smallest" nanmin nanmin_on_device Ascending;
    "largest" nanmax nanmax_on_device Descending;
}

impl<T: Element> GpuVec<T> {
    fn for_reduction(&self) -> Result<Expr> {
        self.expr.check_len().map(|()| self.expr.clone())
    }

    /// The elements, for an operation that needs their order.
    pub(super) fn ordered(&self) -> Expr {
        let () = T::IS_ORDERED;
        self.expr.clone()
    }
}

impl<T: Float> GpuVec<T> {
    /// The exponentials, divided by their sum. The largest element is first subtracted from all, so none overflows.
    /// It is lazy.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// assert_eq!(GpuVec::full(&ctx, 4, 1000.0f32).softmax().to_vec()?, [0.25; 4]);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn softmax(&self) -> Self {
        Self::wrap(self.expr.clone().softmax(0))
    }

    /// The [`mean`](Self::mean) and the variance, from one pass over nearly all data. The variance has the
    /// same bits on every device, and is as exact as [`var`](Self::var), but its last bits can differ from that.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    #[doc(alias = "var_mean")]
    pub fn mean_var(&self, ddof: usize) -> Result<(T, T)> {
        let x = self.for_reduction()?;
        let Some([mean, variance]) = x.quick_mean_and_variance(ddof)? else {
            return Ok((T::from_scalar(x.mean(0).read_one()?), self.var(ddof)?));
        };
        Ok((T::from_scalar(mean.read_one()?), T::from_scalar(variance.read_one()?)))
    }
}

impl<T: Number> GpuVec<T> {
    /// The first position, from 0, of the largest absolute value.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    #[doc(alias = "isamax", alias = "idamax")]
    pub fn iamax(&self) -> Result<Option<usize>> {
        self.ordered().magnitudes().position_of_highest(Op::Rank, 0)
    }
}

impl GpuVec<bool> {
    /// How many elements are `true`.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    #[doc(alias = "count_nonzero")]
    pub fn count(&self) -> Result<usize> {
        Ok(self.cast::<u64>().sum()? as usize)
    }

    /// [`count`](Self::count), without waiting for it.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn count_on_device(&self) -> Result<GpuScalar<u64>> {
        self.cast::<u64>().sum_on_device()
    }

    /// Whether some element is `true`.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn any(&self) -> Result<bool> {
        Ok(self.max()?.unwrap_or(false))
    }

    /// [`any`](Self::any), without waiting for it.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn any_on_device(&self) -> Result<GpuScalar<bool>> {
        Ok(self.max_on_device()?.unwrap_or_else(|| GpuScalar::new(self.context(), false)))
    }

    /// [`all`](Self::all), without waiting for it.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn all_on_device(&self) -> Result<GpuScalar<bool>> {
        Ok(self.min_on_device()?.unwrap_or_else(|| GpuScalar::new(self.context(), true)))
    }

    /// Whether every element is `true`.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn all(&self) -> Result<bool> {
        Ok(self.min()?.unwrap_or(true))
    }
}
