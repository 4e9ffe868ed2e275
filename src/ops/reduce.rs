//! Reductions along an axis, or over a vector that a team shares. A vector's is the one along its only axis.

use std::cell::RefCell;

use super::Order;
use crate::dtype::{Class, DType, Scalar};
use crate::error::Result;
use crate::ir::Op;
use crate::ir::order::ROW;
use crate::runtime::{Expr, Pass, Tracing};
use crate::shape::Shape;

const MEAN_SCALE: f64 = (1u64 << 48) as f64;

/// Where a reduction's lanes lie. A number is an axis, along which reductions are lazy. Formulas such as `var` are
/// written once over this, and so also serve a short vector, which is awaited, and a team.
pub(crate) trait Along: Copy {
    fn axis(self) -> usize {
        0
    }

    /// The length of a whole lane, of which `x` may have only a part.
    fn len(self, x: &Expr) -> usize;

    /// Where that part starts.
    fn first(self) -> usize {
        0
    }

    /// The reduction of each whole lane, for several values in one pass.
    fn reductions<const N: usize>(self, reductions: [(Op, Expr); N]) -> [Expr; N];

    fn reduce(self, op: Op, values: Expr) -> Expr {
        let [total] = self.reductions([(op, values)]);
        total
    }
}

impl Along for usize {
    fn axis(self) -> usize {
        self
    }

    fn len(self, x: &Expr) -> usize {
        x.shape()[self]
    }

    fn reductions<const N: usize>(self, reductions: [(Op, Expr); N]) -> [Expr; N] {
        reductions.map(|(op, values)| values.reduce_axis(op, self))
    }
}

/// A vector's lane, whose reductions the host waits for, so that no kernel has to work on their totals. After
/// a failure they give zeros.
struct Awaited(RefCell<Result<Pass>>);

impl Along for &Awaited {
    fn len(self, x: &Expr) -> usize {
        x.len()
    }

    fn reductions<const N: usize>(self, reductions: [(Op, Expr); N]) -> [Expr; N] {
        let reductions = 0.reductions(reductions);
        let totals =
            self.0.replace(Ok(Pass::Later)).and_then(|pass| Expr::read_together(reductions.each_ref(), pass));
        let totals = totals.unwrap_or_else(|cause| {
            *self.0.borrow_mut() = Err(cause);
            reductions.each_ref().map(|reduction| Scalar::zero(reduction.dtype()))
        });
        totals.map(|total| Expr::scalar(reductions[0].ctx(), total))
    }
}

impl Expr {
    /// The operands for a reduction or a scan by `op`, the operation to run on them, and any that gives
    /// back the type that the elements are computed in.
    pub(super) fn prepared_for(self, op: Op) -> (Self, Op, Option<Op>) {
        let wide = self.widened();
        match (op, wide.dtype().class()) {
            (Op::Mul, Class::Float) => (wide.unary(Op::Scaled), Op::Product, Some(Op::Unscaled)),
            (Op::Mul, Class::Complex) => (wide, Op::Product, None),
            _ => (wide, op, None),
        }
    }

    /// In the type that the elements are computed in.
    fn wide_reduction(self, op: Op, along: impl Along) -> Self {
        let (values, op, finish) = self.prepared_for(op);
        finish.into_iter().fold(along.reduce(op, values), Self::unary)
    }

    pub fn reduce(self, op: Op, along: impl Along) -> Self {
        let (dtype, axis) = (self.dtype(), along.axis());
        if op == Op::Mul && self.is_tracked() {
            return self.detached().reduce(op, along).with_rule([self], move |_, [x], y, dy| {
                let (y, reversed) = (y.insert_axis(axis), x.flip(axis));
                let others = x.products_before(axis)? * reversed.products_before(axis)?.flip(axis);
                // A part of the product may overflow where the whole does not.
                let is_normal = super::formulas::is_normal([y.detached().modulus()]);
                Ok(dy.insert_axis(axis).times_or_zero(is_normal.select(y / x, others).conjugated()))
            });
        }
        self.wide_reduction(op, along).cast(dtype)
    }

    /// These are the lanes' least or greatest elements, whose ties share a gradient equally.
    pub(super) fn with_rule_of_extreme(self, lanes: Self, axis: usize) -> Self {
        self.with_rule([lanes], move |_, [x], y, dy| {
            let is_tied = x.is_same_as(&y.insert_axis(axis));
            let count =
                is_tied.clone().cast(DType::index_for(x.shape()[axis] as u64)).reduce_axis(Op::Add, axis);
            let dy = dy.widened();
            Ok((&dy / count.cast(dy.dtype())).insert_axis(axis).only_where(is_tied))
        })
    }

    /// Whether each pair is equal, or both are NaN.
    pub(super) fn is_same_as(&self, other: &Self) -> Self {
        let [a, b] = [self, other].map(Self::detached);
        a.clone().unary(Op::IsNan).and(b.clone().unary(Op::IsNan)).binary(Op::Or, a.binary(Op::Equal, b))
    }

    /// The reduction of all of a vector, which the host waits for.
    pub fn total(self, op: Op) -> Result<Scalar> {
        self.check_len()?;
        self.reduce(op, 0).read_one()
    }

    /// The [dot](Self::dot) product of each pair of lanes along the last axis, with the first conjugated.
    pub fn vecdot(self, other: Self) -> Self {
        let (dtype, terms) = (self.dtype(), self.conjugated().widened().binary(Op::Mul, other.widened()));
        let last = terms.rank() - 1;
        terms.reduce_axis(Op::Add, last).cast(dtype)
    }

    pub fn dot(self, other: Self, along: impl Along) -> Self {
        let dtype = self.dtype();
        along.reduce(Op::Add, self.widened().binary(Op::Mul, other.widened()).flatten()).cast(dtype)
    }

    /// Whether this mask is false everywhere, and false if that cannot be read. The host waits.
    pub fn holds_nowhere(&self) -> bool {
        self.len() == 0 || self.flatten().total(Op::Maximum).is_ok_and(|any| any.to_bits() == 0)
    }

    /// The [largest](Self::largest), or in a trace this bound for it.
    pub(super) fn largest_up_to(&self, bound: usize) -> Result<u64> {
        if self.is_traced() { Ok(bound as u64) } else { self.largest() }
    }

    /// The largest of these integers, as `u64`s. It waits, once for each value of the vector.
    pub(super) fn largest(&self) -> Result<u64> {
        if let Some(&known) = self.facts().largest.get() {
            return Ok(known);
        }
        // Without a cast, one kernel serves the tiles and their totals.
        let unsigned = if self.dtype().class() == Class::Unsigned { self.dtype() } else { DType::U64 };
        let found = Tracing::unnoticed(|| self.flatten().cast(unsigned).total(Op::Maximum))?.to_bits();
        Ok(*self.facts().largest.get_or_init(|| found))
    }

    /// For each lane, a key whose low half says how far from the end its first element with the
    /// highest `rank` is. That is `Rank` or `RankDescending`.
    fn highest(self, rank: Op, along: impl Along) -> Self {
        let (len, axis) = (along.len(&self), along.axis());
        // Counting down, so that the first position is the largest.
        let countdown = Self::sequence(
            self.ctx(),
            self.shape()[axis],
            ((len - along.first()) as u64).wrapping_sub(1),
            -1,
        )
        .along(axis, self.rank());
        let (join, half) = if self.dtype().size() <= 4 && len as u64 <= 1 << 32 {
            (Op::Join, DType::U32)
        } else {
            (Op::Pair, DType::U64)
        };
        along.reduce(Op::Maximum, self.widened().unary(rank).cast(half).binary(join, countdown.cast(half)))
    }

    /// For each lane, which is not empty, the first position with the highest `rank`, as an `index`.
    pub fn positions_of_highest(self, rank: Op, axis: usize, index: DType) -> Self {
        let last = Self::scalar(self.ctx(), Scalar::from_bits(index, self.shape()[axis] as u64 - 1));
        let key = self.highest(rank, axis);
        let from_end = if key.dtype() == DType::Pair { key.unary(Op::Second) } else { key.cast(DType::U32) };
        last.binary(Op::Sub, from_end.cast(index))
    }

    /// The same for a vector, which the host waits for.
    pub fn position_of_highest(self, rank: Op, along: impl Along) -> Result<Option<usize>> {
        self.check_len()?;
        let (len, key) = (along.len(&self), self.highest(rank, along).read_one()?);
        let from_end = if key.dtype == DType::Pair {
            key.get::<[u64; 2]>()[1]
        } else {
            key.get::<u64>() & u64::from(u32::MAX)
        };
        Ok(len.checked_sub(1).map(|last| last.wrapping_sub(from_end as usize)))
    }

    /// Absolute values. As unsigned, that of an integer's `MIN` is right too.
    pub fn magnitudes(self) -> Self {
        let dtype = self.dtype();
        self.unary(Op::Abs).cast(if dtype.class() == Class::Signed { dtype.unsigned() } else { dtype })
    }

    /// A result of each lane beside that lane's elements.
    fn beside(self, axis: usize) -> Self {
        if self.is_scalar() { self } else { self.insert_axis(axis) }
    }

    pub fn squared(self) -> Self {
        self.clone().binary(Op::Mul, self)
    }

    /// Where the plain sum overflows, a sum of scaled elements from the same pass stands in.
    fn sums_for_mean(&self) -> [(Op, Self); 2] {
        [self.clone(), self.clone().with_float(Op::Mul, MEAN_SCALE.recip())].map(|x| (Op::Add, x))
    }

    fn mean_of_sums([plain, scaled]: [Self; 2], count: &Self) -> Self {
        let count = count.clone().cast(plain.dtype());
        let scaled = scaled.binary(Op::Div, count.clone().with_float(Op::Div, MEAN_SCALE));
        let plain = plain.binary(Op::Div, count);
        plain.clone().unary(Op::IsFinite).select(plain.clone(), scaled).with_gradient_of(&plain)
    }

    pub fn mean(self, along: impl Along) -> Self {
        if self.is_complex() {
            return Self::of_parts(self.parts().map(|part| part.mean(along)));
        }
        let (dtype, count) = (self.dtype(), Self::scalar(self.ctx(), along.len(&self).into()));
        Self::mean_of_sums(along.reductions(self.widened().sums_for_mean()), &count).cast(dtype)
    }

    /// The mask of the elements that are not NaN, and how many each lane has.
    pub(super) fn present(&self, axis: usize) -> (Self, Self) {
        let is_present = self.clone().unary(Op::IsNan).unary(Op::Not);
        let counter = DType::index_for(self.shape()[axis] as u64);
        (is_present.clone(), is_present.cast(counter).reduce_axis(Op::Add, axis))
    }

    /// In the type that they are computed in, and where the mask fails what leaves any sum as it is.
    fn addends(self, is_present: Option<&Self>) -> Self {
        let wide = self.widened();
        is_present.into_iter().fold(wide, |x, mask| mask.clone().select(x.clone(), x.float_like(-0.0)))
    }

    pub fn nansum(self, axis: usize) -> Self {
        let (dtype, is_nan) = (self.dtype(), self.clone().unary(Op::IsNan));
        is_nan.select(self.zeros_like(Shape::SCALAR), self).reduce(Op::Add, axis).cast(dtype)
    }

    pub fn nanmean(self, axis: usize) -> Self {
        let (dtype, (is_present, count)) = (self.dtype(), self.present(axis));
        Self::mean_of_sums(axis.reductions(self.addends(Some(&is_present)).sums_for_mean()), &count)
            .cast(dtype)
    }

    /// The first of each sorted lane, which is NaN only if all are.
    pub fn first_in_order(self, order: Order, axis: usize) -> Self {
        let first = self.ranks(order).reduce_axis(Op::Minimum, axis).unranked(order, self.dtype());
        if self.is_tracked() { first.with_rule_of_extreme(self, axis) } else { first }
    }

    /// The exponentials of the elements less their lane's shift, which is its maximum, and those shifts.
    fn shifted_exp(self, axis: usize, mend: impl FnOnce(Self) -> Self) -> (Self, Self) {
        let x = self.widened();
        let shifts = mend(x.detached().reduce_axis(Op::Maximum, axis));
        (x.binary(Op::Sub, shifts.clone().beside(axis)).unary(Op::Exp), shifts)
    }

    pub fn logsumexp(self, axis: usize) -> Self {
        let (dtype, unless_infinite) = (self.dtype(), |top: Self| {
            top.clone().unary(Op::IsFinite).select(top.clone(), top.float_like(0.0))
        });
        let (terms, shifts) = self.shifted_exp(axis, unless_infinite);
        terms.reduce_axis(Op::Add, axis).unary(Op::Ln).binary(Op::Add, shifts).cast(dtype)
    }

    pub fn softmax(self, axis: usize) -> Self {
        if self.is_tracked() {
            return self.detached().softmax(axis).with_rule([self.hollow()], move |_, _, y, dy| {
                let [y, dy] = [y.clone(), dy].map(Self::widened);
                let mean = y.clone().times_or_zero(dy.clone()).reduce_axis(Op::Add, axis);
                Ok(y.times_or_zero(dy - mean.beside(axis)))
            });
        }
        let (dtype, (terms, _)) = (self.dtype(), self.shifted_exp(axis, |top| top));
        terms.clone().binary(Op::Div, terms.reduce_axis(Op::Add, axis).beside(axis)).cast(dtype)
    }

    /// The variance, or if `is_root` its square root. Elements are first scaled, which is exact, so that the
    /// largest lies near 1.
    pub fn variance(self, along: impl Along, ddof: usize, is_root: bool) -> Self {
        let count = Self::scalar(self.ctx(), along.len(&self).into());
        self.variance_of(None, count, along, ddof, is_root)
    }

    pub fn nanvariance(self, axis: usize, ddof: usize, is_root: bool) -> Self {
        let (is_present, count) = self.present(axis);
        self.variance_of(Some(&is_present), count.cast(DType::U64), axis, ddof, is_root)
    }

    fn variance_of(
        self,
        is_present: Option<&Self>,
        count: Self,
        along: impl Along,
        ddof: usize,
        is_root: bool,
    ) -> Self {
        if self.is_tracked() {
            let (axis, skips_nans) = (along.axis(), is_present.is_some());
            let spread = self.detached().variance_of(is_present, count.clone(), along, ddof, is_root);
            return spread.with_rule([self, count], move |_, [x, count], y, dy| {
                let [x, y, dy] = [x.clone(), y.clone(), dy].map(Self::widened);
                let mean = if skips_nans { x.clone().nanmean(axis) } else { x.clone().mean(axis) };
                let deviations = &x - mean.beside(axis);
                let slopes =
                    if is_root { deviations.over_or_zero(&y.beside(axis)) } else { deviations * 2.0 };
                let divisor = (count.clone().cast(x.dtype()) - ddof as f64).with_float(Op::Maximum, 0.0);
                let gradient = dy.times_or_zero(divisor.reciprocal()).beside(axis).times_or_zero(slopes);
                Ok(if skips_nans { gradient.only_where(x.present(axis).0) } else { gradient })
            });
        }
        let (dtype, axis, x) = (self.dtype(), along.axis(), self.addends(is_present));
        let [plain, scaled] = x.sums_for_mean();
        let [largest, sums @ ..] = along.reductions([(Op::Maximum, x.clone().unary(Op::Abs)), plain, scaled]);
        let unit = largest.unary(Op::Binade);
        let scale = unit.float_like(1.0).binary(Op::Div, unit.clone());
        let centre = Self::mean_of_sums(sums, &count).binary(Op::Mul, scale.clone());
        let deviations =
            x.binary(Op::Mul, scale.beside(axis)).binary(Op::Sub, centre.beside(axis)).addends(is_present);
        let [squares, drift] =
            along.reductions([deviations.clone().squared(), deviations].map(|x| (Op::Add, x)));

        // The mean is rounded. Where that accounts for much of the sum, as for equal elements, it is taken out.
        let surplus = drift.squared().binary(Op::Div, count.clone().cast(squares.dtype()));
        let corrected = squares.clone().binary(Op::Sub, surplus.clone());
        let epsilon = squares.dtype().epsilon();
        let is_noise = corrected.clone().binary(Op::Less, squares.clone().with_float(Op::Mul, 8.0 * epsilon));
        let corrected = is_noise.select(squares.float_like(0.0), corrected);
        let squares =
            squares.clone().binary(Op::Less, surplus.with_float(Op::Mul, 1024.0)).select(corrected, squares);

        let divisor = count.clone().with(Op::Sub, ddof).cast(squares.dtype());
        let divisor = count.with(Op::LessEqual, ddof).select(squares.float_like(f64::NAN), divisor);
        let scaled = squares.binary(Op::Div, divisor);
        if is_root { scaled.unary(Op::Sqrt) } else { scaled.binary(Op::Mul, unit.clone()) }
            .binary(Op::Mul, unit)
            .cast(dtype)
    }

    /// The same for a vector, with a wait for each pass. There is none for a long one, whose device
    /// should not idle between them.
    pub fn quick_variance(&self, ddof: usize, is_root: bool) -> Result<Option<Self>> {
        let along = Awaited(RefCell::new(Ok(Pass::First)));
        let variance = (self.len() <= 1 << 23).then(|| self.clone().variance(&along, ddof, is_root));
        along.0.into_inner().and(Ok(variance))
    }

    /// Below the first, squares that underflowed could matter to their sum. The second lifts the smallest
    /// subnormal's square to a normal number, and its inverse keeps the largest sum finite.
    fn safe_squares(&self) -> (f64, f64) {
        if self.dtype().computed_as() == DType::F32 {
            (2f64.powi(-60), 2f64.powi(90))
        } else {
            (2f64.powi(-900), 2f64.powi(600))
        }
    }

    /// The Euclidean norm. One pass sums the squares at three scales, one of which is in range.
    pub fn norm(self, along: impl Along) -> Self {
        if self.is_tracked() {
            let axis = along.axis();
            return self.detached().norm(along).with_rule([self], move |_, [x], y, dy| {
                Ok(dy.beside(axis).cast(x.dtype()).times_or_zero(x.over_or_zero(&y.clone().beside(axis))))
            });
        }
        if self.is_complex() {
            let [re, im] = self.parts().map(|part| part.norm(along));
            return re.binary(Op::Hypot, im);
        }
        let (dtype, (smallest, scale), x) = (self.dtype(), self.safe_squares(), self.widened());
        let scaled = |factor: f64| x.clone().with_float(Op::Mul, factor);
        let [plain, lowered, raised] = along
            .reductions([x.clone(), scaled(scale.recip()), scaled(scale)].map(|x| (Op::Add, x.squared())));
        let root = |squares: Self, factor: f64| squares.unary(Op::Sqrt).with_float(Op::Mul, factor);
        let unless_small =
            plain.clone().unary(Op::IsInfinite).select(root(lowered, scale), plain.clone().unary(Op::Sqrt));
        plain.with_float(Op::Less, smallest).select(root(raised, scale.recip()), unless_small).cast(dtype)
    }

    /// A vector's mean, if it is real and its plain sum is in range. The host waits for that.
    pub fn quick_mean(&self, along: impl Along) -> Result<Option<Self>> {
        if self.is_complex() {
            return Ok(None);
        }
        Ok(self.mean_from(along.reduce(Op::Add, self.clone().widened()).read_one()?, along.len(self)))
    }

    fn mean_from(&self, sum: Scalar, len: usize) -> Option<Self> {
        let mean = || Self::scalar(self.ctx(), sum).with_float(Op::Div, len as f64).cast(self.dtype());
        sum.to_f64().is_finite().then(mean)
    }

    /// Up to a row of evenly spaced elements of a vector.
    pub(super) fn sample(&self) -> Self {
        let step = self.len().div_ceil(ROW).max(1);
        self.part(0, step as isize, self.len().div_ceil(step))
    }

    /// A vector's mean and variance from one pass, which sums the deviations from a sample's mean. There
    /// are none if that is far from the mean, or a sum is out of range. The host waits.
    pub fn quick_mean_and_variance(&self, ddof: usize) -> Result<Option<[Self; 2]>> {
        if self.len() <= ddof {
            return Ok(None);
        }
        let (len, x, sample) = (self.len() as f64, self.clone().widened(), self.sample().widened());
        // From the first element on, so that it is exact for equal ones.
        let (first, count) = (sample.part(0, 1, 1).reshape(&Shape::SCALAR), sample.len() as f64);
        let offset = sample.binary(Op::Sub, first.clone()).reduce_axis(Op::Add, 0).with_float(Op::Div, count);
        let deviations = x.clone().binary(Op::Sub, offset.binary(Op::Add, first));
        let sums = [x, deviations.clone(), deviations.squared()].map(|x| x.reduce_axis(Op::Add, 0));
        let [sum, drift, squares] = Self::read_together(sums.each_ref(), Pass::First)?;

        let (drift, squares, smallest) = (drift.to_f64(), squares.to_f64(), self.safe_squares().0);
        let surplus = drift * (drift / len);
        // No deviation from a mean this large has a square that underflows.
        let are_equal = squares == 0.0 && (sum.to_f64() / len).abs() >= smallest.sqrt();
        let is_sound = are_equal || (smallest..f64::INFINITY).contains(&squares) && surplus <= squares / 8.0;
        let variance = self.float_like((squares - surplus) / (len - ddof as f64));
        Ok(self.mean_from(sum, self.len()).filter(|_| is_sound).map(|mean| [mean, variance]))
    }

    /// As [`quick_mean`](Self::quick_mean), for the norm.
    pub fn quick_norm(&self, along: impl Along) -> Result<Option<Self>> {
        if self.is_complex() {
            return Ok(None);
        }
        let sum = along.reduce(Op::Add, self.clone().widened().squared()).read_one()?;
        let root = Self::scalar(self.ctx(), sum).unary(Op::Sqrt);
        Ok((self.safe_squares().0..f64::INFINITY).contains(&sum.to_f64()).then(|| root.cast(self.dtype())))
    }
}
