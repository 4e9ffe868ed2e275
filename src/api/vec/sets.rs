//! Different elements, membership and interpolation, for vectors and arrays alike.

use super::{Element, Float, GpuVec, Handle, Integer, unless_lost};
use crate::api::array::GpuArray;
use crate::dtype::DType;
use crate::error::Result;
use crate::ops::Runs;
use crate::runtime::Expr;

fn runs<T: Element>(elements: &Expr, index: Option<DType>) -> Result<Runs> {
    let () = T::IS_ORDERED;
    Runs::of(elements.flatten(), index)
}

macro_rules! sets {
    ($($handle:ident),*) => {$(
        impl<T: Element> $handle<T> {
            /// The [sorted](GpuVec::sorted) elements, each once. `-0.0` and `0.0` are two, and all NaNs are one. The
            /// host waits for their number.
            ///
            /// # Errors
            ///
            /// If [evaluation fails](GpuVec#errors).
            #[doc(alias = "unique_values")]
            pub fn unique(&self) -> Result<GpuVec<T>> {
                unless_lost(runs::<T>(&self.expr, None)?.values()?)
            }

            /// The [`unique`](Self::unique) values, and how often each occurs.
            ///
            /// # Errors
            ///
            /// If [evaluation fails](GpuVec#errors).
            pub fn unique_counts(&self) -> Result<(GpuVec<T>, GpuVec<u64>)> {
                let runs = runs::<T>(&self.expr, None)?;
                Ok((Handle::wrap(runs.values()?), unless_lost(runs.counts()?)?))
            }

            /// The [`unique`](Self::unique) values, and for each element the position of its value among them.
            ///
            /// # Errors
            ///
            /// If the elements are too many for `I`, or [evaluation fails](GpuVec#errors).
            pub fn unique_inverse<I: Integer>(&self) -> Result<(GpuVec<T>, $handle<I>)> {
                let runs = runs::<T>(&self.expr, Some(I::DTYPE))?;
                Ok((Handle::wrap(runs.values()?), unless_lost(runs.inverse()?.reshape(self.expr.shape()))?))
            }

            /// The [`unique`](Self::unique) values, where each first occurs in row-major order, the
            /// [inverse](Self::unique_inverse) and the [counts](Self::unique_counts).
            ///
            /// ```
            /// # use gpuvec::*;
            /// # let ctx = Context::new()?;
            /// let (values, firsts, inverse, counts) = GpuVec::from_slice(&ctx, &[7, 3, 7])?.unique_all::<u32>()?;
            /// assert_eq!((values.to_vec()?, firsts.to_vec()?), (vec![3, 7], vec![1, 0]));
            /// assert_eq!((inverse.to_vec()?, counts.to_vec()?), (vec![1, 0, 1], vec![1, 2]));
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            ///
            /// If the elements are too many for `I`, or [evaluation fails](GpuVec#errors).
            #[allow(clippy::type_complexity)]
            pub fn unique_all<I: Integer>(&self) -> Result<(GpuVec<T>, GpuVec<I>, $handle<I>, GpuVec<u64>)> {
                let runs = runs::<T>(&self.expr, Some(I::DTYPE))?;
                let inverse = Handle::wrap(runs.inverse()?.reshape(self.expr.shape()));
                Ok((Handle::wrap(runs.values()?), Handle::wrap(runs.firsts()?), inverse, unless_lost(runs.counts()?)?))
            }

            /// Whether each element is [`equal`](Self::equal) to one of `set`, so a NaN never is. The set is sorted
            /// for this. A complex one cannot be, and each element is compared with all of it.
            ///
            /// ```
            /// # use gpuvec::*;
            /// # let ctx = Context::new()?;
            /// let found = GpuVec::<i32>::iota(&ctx, 4).isin(&GpuVec::from_slice(&ctx, &[3, 1])?)?;
            /// assert_eq!(found.to_vec()?, [false, true, false, true]);
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            ///
            /// If the contexts differ, or [evaluation fails](GpuVec#errors).
            pub fn isin(&self, set: &GpuVec<T>) -> Result<$handle<bool>> {
                set.expr.check_context("search among", self.context())?;
                unless_lost(self.expr.is_in(&set.expr)?)
            }
        }

        impl<T: Float> $handle<T> {
            /// At each element, the function that is linear between the points `(xs[i], ys[i])`, and constant
            /// beyond them. The host waits to check `xs`.
            ///
            /// ```
            /// # use gpuvec::*;
            /// # let ctx = Context::new()?;
            /// let (xs, ys) = (GpuVec::from_slice(&ctx, &[1.0f32, 3.0])?, GpuVec::from_slice(&ctx, &[10.0, 20.0])?);
            /// assert_eq!(GpuVec::iota(&ctx, 5).interp(&xs, &ys)?.to_vec()?, [10.0, 10.0, 15.0, 20.0, 20.0]);
            /// # Ok::<(), Error>(())
            /// ```
            ///
            /// # Errors
            ///
            /// If there are no points, `xs` decrease or hold a NaN, the lengths or contexts differ, or
            /// [evaluation fails](GpuVec#errors).
            pub fn interp(&self, xs: &GpuVec<T>, ys: &GpuVec<T>) -> Result<Self> {
                Expr::check_fit("interpolate between", [&xs.expr, &ys.expr])?;
                xs.expr.check_context("interpolate between", self.context())?;
                unless_lost(self.expr.interp(&xs.expr, &ys.expr)?)
            }
        }
    )*};
}
sets!(GpuVec, GpuArray);
