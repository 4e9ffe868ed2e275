//! Scans, sorting and selection.

use super::operand::unless_lost;
use super::{Element, Float, GpuVec, Handle, Integer, Number, Operand, operands, to_f64};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::ir::Op;
use crate::ops::{Grid, Nans, Order, Sort, check_fraction, interpolate};
use crate::runtime::Expr;

impl<T: Number> GpuVec<T> {
    /// The running sum, in [a fixed order](crate::manual::semantics#the-order-of-scans). Like every
    /// scan, it fuses with the pending expression.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    #[doc(alias = "scan", alias = "prefix_sum")]
    pub fn cumsum(&self) -> Result<Self> {
        self.expr.clone().scan(Op::Add, 0).and_then(unless_lost)
    }

    /// 0, followed by all but the last element of [`cumsum`](Self::cumsum).
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn exclusive_cumsum(&self) -> Result<Self> {
        self.expr.clone().exclusive_sum().and_then(unless_lost)
    }

    /// The running product, in the order of [`cumsum`](Self::cumsum).
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn cumprod(&self) -> Result<Self> {
        self.expr.clone().scan(Op::Mul, 0).and_then(unless_lost)
    }

    /// The sum of `self[offsets[k]..offsets[k + 1]]` for each `k`: one fewer than there are offsets.
    /// The [order of a sum](crate::manual::semantics#the-order-of-segment-sums) depends only on its
    /// segment's length. The host waits to check the offsets, once until they are written. The sums
    /// fuse with what feeds them, and with what uses them.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let (v, offsets) = (GpuVec::<i32>::iota(&ctx, 5), GpuVec::from_slice(&ctx, &[0u32, 2, 2, 5])?);
    /// assert_eq!(v.segment_sums(&offsets)?.to_vec()?, [1, 0, 9]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there are no offsets, they decrease or exceed the length, the contexts differ, or
    /// [evaluation fails](Self#errors).
    #[doc(alias = "reduceat")]
    pub fn segment_sums<I: Integer>(&self, offsets: &GpuVec<I>) -> Result<Self> {
        offsets.expr.check_context("sum segments with", self.context())?;
        self.expr.segment_sums(&offsets.expr).and_then(unless_lost)
    }

    /// Adds each value to the element at its index. The values for one index are added up first, in
    /// their given order as in [`segment_sums`](Self::segment_sums), so floats are reproducible.
    ///
    /// # Errors
    ///
    /// As for [`scatter`](Self::scatter).
    #[doc(alias = "index_add")]
    pub fn scatter_add<I: Integer>(&mut self, indices: &GpuVec<I>, values: impl Operand<T>) -> Result<()> {
        let values = self.values_for(indices, values)?;
        self.expr.scatter_add(&indices.expr, values)
    }
}

impl<T: Element> GpuVec<T> {
    /// The running [`minimum`](Self::minimum).
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn cummin(&self) -> Result<Self> {
        self.ordered().scan(Op::Minimum, 0).and_then(unless_lost)
    }

    /// The running [`maximum`](Self::maximum).
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn cummax(&self) -> Result<Self> {
        self.ordered().scan(Op::Maximum, 0).and_then(unless_lost)
    }

    /// The `k` largest elements, largest first, and their positions: the start of
    /// [`sorted_descending`](Self::sorted_descending). There are fewer if the vector is shorter. One
    /// pass rules out nearly all others, and only the rest are sorted.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let (values, positions) = GpuVec::from_slice(&ctx, &[1, 9, 5])?.top_k::<u32>(2)?;
    /// assert_eq!((values.to_vec()?, positions.to_vec()?), (vec![9, 5], vec![1, 2]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a position could be too large for `I`, or [evaluation fails](Self#errors).
    #[doc(alias = "topk")]
    pub fn top_k<I: Integer>(&self, k: usize) -> Result<(Self, GpuVec<I>)> {
        let [largest, positions] = self.ordered().top(0, k, I::DTYPE)?;
        Ok((Self::wrap(largest), unless_lost(positions)?))
    }

    /// For each needle, how many elements of this [sorted](Self::sorted) vector sort before it. The
    /// search fuses with what uses it.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let edges = GpuVec::from_slice(&ctx, &[10, 20, 30])?;
    /// assert_eq!(edges.searchsorted::<u32>(&GpuVec::from_slice(&ctx, &[20, 25])?)?.to_vec()?, [1, 2]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the contexts differ, a count is too large for `I`, or [evaluation fails](Self#errors).
    #[doc(alias = "lower_bound")]
    pub fn searchsorted<I: Integer>(&self, needles: &Self) -> Result<GpuVec<I>> {
        needles.expr.check_context("search among", self.context())?;
        self.ordered().search(needles.expr.clone(), I::DTYPE).and_then(unless_lost)
    }

    /// The elements at which `mask` holds, in order. The host waits for their number.
    ///
    /// # Errors
    ///
    /// If the lengths or contexts differ, or [evaluation fails](Self#errors).
    #[doc(alias = "compress", alias = "masked_select")]
    pub fn filter(&self, mask: &GpuVec<bool>) -> Result<Self> {
        Expr::check_fit("filter", [&self.expr, &mask.expr])?;
        self.expr.clone().filter(mask.expr.clone()).and_then(unless_lost)
    }

    /// The element at each index. It fuses with what uses it, but this vector is evaluated first. The
    /// host waits to check the indices, once until they are written.
    ///
    /// # Errors
    ///
    /// If an index is out of range, the contexts differ, or [evaluation fails](Self#errors).
    #[doc(alias = "take", alias = "index_select")]
    pub fn gather<I: Integer>(&self, indices: &GpuVec<I>) -> Result<Self> {
        indices.expr.check_context("gather among", self.context())?;
        self.expr.gather(&indices.expr).and_then(unless_lost)
    }

    /// Writes each value at its index. The last of duplicates wins.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let (mut v, indices) = (GpuVec::<i32>::zeros(&ctx, 3), GpuVec::from_slice(&ctx, &[2u32, 0, 2])?);
    /// v.scatter(&indices, GpuVec::from_slice(&ctx, &[5, 6, 7])?)?;
    /// assert_eq!((v.to_vec()?, v.gather(&indices)?.to_vec()?), (vec![6, 0, 7], vec![7, 6, 7]));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If an index is out of range, indices and values differ in length, the contexts differ, or
    /// [evaluation fails](Self#errors). The vector is then unchanged.
    #[doc(alias = "put")]
    pub fn scatter<I: Integer>(&mut self, indices: &GpuVec<I>, values: impl Operand<T>) -> Result<()> {
        let values = self.values_for(indices, values)?;
        self.expr.scatter(&indices.expr, values)
    }

    /// Lowers the element at each index to the [`minimum`](Self::minimum) of it and all the values for that index.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let (mut best, indices) = (GpuVec::full(&ctx, 2, 9), GpuVec::from_slice(&ctx, &[1u32, 1])?);
    /// best.scatter_min(&indices, GpuVec::from_slice(&ctx, &[4, 6])?)?;
    /// assert_eq!(best.to_vec()?, [9, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`scatter`](Self::scatter).
    pub fn scatter_min<I: Integer>(&mut self, indices: &GpuVec<I>, values: impl Operand<T>) -> Result<()> {
        let ((), values) = (T::IS_ORDERED, self.values_for(indices, values)?);
        self.expr.scatter_extreme(Op::Minimum, &indices.expr, values)
    }

    /// The same as [`scatter_min`](Self::scatter_min), with the [`maximum`](Self::maximum).
    ///
    /// # Errors
    ///
    /// As for [`scatter`](Self::scatter).
    pub fn scatter_max<I: Integer>(&mut self, indices: &GpuVec<I>, values: impl Operand<T>) -> Result<()> {
        let ((), values) = (T::IS_ORDERED, self.values_for(indices, values)?);
        self.expr.scatter_extreme(Op::Maximum, &indices.expr, values)
    }

    fn values_for<I: Integer>(&self, indices: &GpuVec<I>, values: impl Operand<T>) -> Result<Expr> {
        indices.expr.check_context("scatter among", self.context())?;
        operands!(Self, "scatter with index and value", indices.expr.clone(), values)
            .map(|[_, values]| values)
    }
}

macro_rules! sorts {
    ($($order:ident $sorted:ident $argsort:ident $by_key:ident $words:literal;)*) => {
        impl<T: Element> GpuVec<T> {$(
            #[doc = concat!("The elements in ", $words, " order, by a stable radix sort. `-0.0` is below `0.0`, and")]
            /// every NaN comes last.
            ///
            /// # Errors
            ///
            /// If [evaluation fails](Self#errors).
            pub fn $sorted(&self) -> Result<Self> {
                Sort::by(self.ordered(), Order::$order).keys().and_then(unless_lost)
            }

            #[doc = concat!("Where each element of [`", stringify!($sorted), "`](Self::", stringify!($sorted), ") comes from.")]
            ///
            /// # Errors
            ///
            /// If a position is too large for `I`, or [evaluation fails](Self#errors).
            pub fn $argsort<I: Integer>(&self) -> Result<GpuVec<I>> {
                Sort::by(self.ordered(), Order::$order).positions(I::DTYPE).and_then(unless_lost)
            }

            #[doc = concat!("The `keys` as [`", stringify!($sorted), "`](Self::", stringify!($sorted), ") gives them, and these")]
            /// elements in that same order.
            ///
            /// # Errors
            ///
            /// If the lengths or contexts differ, or [evaluation fails](Self#errors).
            pub fn $by_key<K: Element>(&self, keys: &GpuVec<K>) -> Result<(GpuVec<K>, Self)> {
                Expr::check_fit("sort by key", [&self.expr, &keys.expr])?;
                let (keys, values) = Sort::by(keys.ordered(), Order::$order).pairs(self.expr.clone())?;
                Ok((unless_lost(keys)?, Self::wrap(values)))
            }
        )*}
    };
}
sorts! {
    Ascending sorted argsort sorted_by_key "ascending";
    Descending sorted_descending argsort_descending sorted_by_key_descending "descending";
}

impl<T: Integer> GpuVec<T> {
    /// How often each of `0..bins` occurs.
    ///
    /// # Errors
    ///
    /// If an element is outside `0..bins`, or [evaluation fails](Self#errors).
    pub fn bincount(&self, bins: usize) -> Result<GpuVec<u64>> {
        self.expr.bincount(bins).and_then(unless_lost)
    }
}

impl GpuVec<bool> {
    /// The positions at which the mask holds, in order. The host waits for their number.
    ///
    /// # Errors
    ///
    /// If one is too large for `I`, or [evaluation fails](Self#errors).
    #[doc(alias = "flatnonzero", alias = "argwhere")]
    pub fn nonzero<I: Integer>(&self) -> Result<GpuVec<I>> {
        self.expr.true_positions(I::DTYPE).and_then(unless_lost)
    }
}

impl<T: Float> GpuVec<T> {
    /// How many elements fall in each of `bins` equal parts of `low..=high`. The edges are those of
    /// [`linspace(low, high, bins + 1)`](Self::linspace). An element is in the last bin that starts at
    /// or below it, so `high` is in the last of all. Elements outside the range, and NaNs, are not
    /// counted.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let v = GpuVec::from_slice(&ctx, &[0.1f32, 0.5, 1.0, 7.0])?;
    /// assert_eq!(v.histogram(2, 0.0, 1.0)?.to_vec()?, [1, 2]);
    /// assert_eq!(v.histogram_weighted(&GpuVec::full(&ctx, 4, 10), 2, 0.0, 1.0)?.to_vec()?, [10, 20]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Unless `low < high` and `high - low` is finite, or if [evaluation fails](Self#errors).
    pub fn histogram(&self, bins: usize, low: T, high: T) -> Result<GpuVec<u64>> {
        Self::edges(bins, low, high)?.histogram(self.expr.clone()).and_then(unless_lost)
    }

    /// For each bin of the [`histogram`](Self::histogram), the sum of its elements' weights, as
    /// [`scatter_add`](Self::scatter_add) gives it.
    ///
    /// # Errors
    ///
    /// As for [`histogram`](Self::histogram), or if the lengths or contexts differ.
    pub fn histogram_weighted<W: Number>(
        &self,
        weights: &GpuVec<W>,
        bins: usize,
        low: T,
        high: T,
    ) -> Result<GpuVec<W>> {
        Expr::check_fit("weigh", [&self.expr, &weights.expr])?;
        Self::edges(bins, low, high)?
            .weighted_histogram(self.expr.clone(), weights.expr.clone())
            .and_then(unless_lost)
    }

    fn edges(bins: usize, low: T, high: T) -> Result<Grid> {
        let [from, to] = [low, high].map(to_f64);
        ensure!(
            from < to && Scalar::float(T::DTYPE.computed_as(), to - from).to_f64().is_finite(),
            InvalidInput,
            "cannot divide the range {low}..={high} into {bins} bins: its width must be positive and finite"
        );
        Ok(Grid::new(T::DTYPE, from, to, bins))
    }

    /// For each fraction from 0 to 1, the value that far through the [sorted](Self::sorted) elements,
    /// interpolated linearly as NumPy does. It lies between its two neighbours, and never falls as the
    /// fraction rises. It is NaN if the vector is empty or holds a NaN.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// assert_eq!(GpuVec::from_slice(&ctx, &[4.0f32, 0.0, 8.0])?.quantiles(&[0.25, 1.0])?, [2.0, 8.0]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a fraction is outside `0.0..=1.0`, or [evaluation fails](Self#errors).
    #[doc(alias = "percentile")]
    pub fn quantiles(&self, fractions: &[f64]) -> Result<Vec<T>> {
        fractions.iter().copied().try_for_each(check_fraction)?;
        let sorted = self.sorted()?;
        if self.is_empty() || sorted.get(self.len() - 1)?.is_nan() {
            return Ok(vec![T::nan(); fractions.len()]);
        }
        let quantile = |&fraction: &f64| {
            let place = fraction * (self.len() - 1) as f64;
            let at =
                |place: f64| sorted.expr.get(place as usize).map(|end| Expr::scalar(self.context(), end));
            interpolate(at(place.floor())?, at(place.ceil())?, place.fract())
                .cast(T::DTYPE)
                .read_one()
                .map(T::from_scalar)
        };
        fractions.iter().map(quantile).collect()
    }

    /// One of the [`quantiles`](Self::quantiles).
    ///
    /// # Errors
    ///
    /// If `fraction` is outside `0.0..=1.0`, or [evaluation fails](Self#errors).
    pub fn quantile(&self, fraction: f64) -> Result<T> {
        Ok(self.quantiles(&[fraction])?[0])
    }

    /// The [`quantile`](Self::quantile) at one half.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn median(&self) -> Result<T> {
        self.quantile(0.5)
    }

    /// The [`quantile`](Self::quantile) of the elements that are not NaN.
    ///
    /// # Errors
    ///
    /// As for [`quantile`](Self::quantile).
    pub fn nanquantile(&self, fraction: f64) -> Result<T> {
        self.expr.quantile(0, fraction, Nans::Skip)?.read_one().map(T::from_scalar)
    }

    /// The [`median`](Self::median) of the elements that are not NaN.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn nanmedian(&self) -> Result<T> {
        self.nanquantile(0.5)
    }
}
