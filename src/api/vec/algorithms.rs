//! Scans, sorting and selection.

use super::operand::unless_lost;
use super::{Element, Float, GpuVec, Handle, Integer, Number, Operand, operands, to_f64};
use crate::dtype::Scalar;
use crate::error::{Result, ensure};
use crate::ir::Op;
use crate::ops::{Grid, Order, Sort, interpolate};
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
    /// [`sorted_descending`](Self::sorted_descending). There are fewer if the vector is shorter. The
    /// host waits for counts that rule out nearly all others, and only the rest are sorted.
    ///
    /// # Errors
    ///
    /// If a position could be too large for `I`, or [evaluation fails](Self#errors).
    #[doc(alias = "topk")]
    pub fn top_k<I: Integer>(&self, k: usize) -> Result<(Self, GpuVec<I>)> {
        let (sorted, positions) = self.ordered().at_least_top(k, I::DTYPE)?;
        let k = k.min(self.len());
        let (mut largest, mut positions) =
            (Self::wrap(sorted).slice(..k), GpuVec::wrap(positions).slice(..k));
        largest.shrink_to_fit()?;
        positions.shrink_to_fit()?;
        Ok((largest, positions))
    }

    /// The [sorted](Self::sorted) elements, each once. `-0.0` and `0.0` are two, and all NaNs are one.
    ///
    /// # Errors
    ///
    /// If [evaluation fails](Self#errors).
    pub fn unique(&self) -> Result<Self> {
        self.ordered().unique().and_then(unless_lost)
    }

    /// For each needle, how many elements of this [sorted](Self::sorted) vector sort before it. The
    /// search fuses with what uses it.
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
    /// # Errors
    ///
    /// If an index is out of range, indices and values differ in length, the contexts differ, or
    /// [evaluation fails](Self#errors). The vector is then unchanged.
    #[doc(alias = "put")]
    pub fn scatter<I: Integer>(&mut self, indices: &GpuVec<I>, values: impl Operand<T>) -> Result<()> {
        let values = self.values_for(indices, values)?;
        self.expr.scatter(&indices.expr, values)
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
    /// # Errors
    ///
    /// Unless `low < high` and `high - low` is finite, or if [evaluation fails](Self#errors).
    pub fn histogram(&self, bins: usize, low: T, high: T) -> Result<GpuVec<u64>> {
        let [from, to] = [low, high].map(to_f64);
        ensure!(
            from < to && Scalar::float(T::DTYPE.computed_as(), to - from).to_f64().is_finite(),
            InvalidInput,
            "cannot divide the range {low}..={high} into {bins} bins: its width must be positive and finite"
        );
        Grid::new(T::DTYPE, from, to, bins).histogram(self.expr.clone()).and_then(unless_lost)
    }

    /// For each fraction from 0 to 1, the value that far through the [sorted](Self::sorted) elements,
    /// interpolated linearly as NumPy does. It lies between its two neighbours, and never falls as the
    /// fraction rises. It is NaN if the vector is empty or holds a NaN.
    ///
    /// # Errors
    ///
    /// If a fraction is outside `0.0..=1.0`, or [evaluation fails](Self#errors).
    #[doc(alias = "percentile")]
    pub fn quantiles(&self, fractions: &[f64]) -> Result<Vec<T>> {
        for fraction in fractions {
            ensure!((0.0..=1.0).contains(fraction), InvalidInput, "the quantile {fraction} is not in 0..=1");
        }
        let sorted = self.sorted()?;
        if self.is_empty() || sorted.get(self.len() - 1)?.is_nan() {
            return Ok(vec![T::nan(); fractions.len()]);
        }
        let quantile = |&fraction: &f64| {
            let place = fraction * (self.len() - 1) as f64;
            let (below, above) = (sorted.get(place.floor() as usize)?, sorted.get(place.ceil() as usize)?);
            Ok(T::of(interpolate(to_f64(below), to_f64(above), place.fract())))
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
}
