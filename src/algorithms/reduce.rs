//! Reductions along an axis. All are lazy, and a vector's is the one along its only axis.

use crate::dtype::{Class, DType, Scalar};
use crate::error::Result;
use crate::graph::Expr;
use crate::program::Op;

impl Expr {
    /// The operands for a fold or a scan by `op`, the operation to run on them, and any that gives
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
    fn wide_fold(self, op: Op, axis: usize) -> Self {
        let (values, op, finish) = self.prepared_for(op);
        finish.into_iter().fold(values.fold(op, axis), Self::unary)
    }

    pub fn reduce(self, op: Op, axis: usize) -> Self {
        let dtype = self.dtype();
        self.wide_fold(op, axis).cast(dtype)
    }

    /// The fold of all of a vector, which the host waits for.
    pub fn total(self, op: Op) -> Result<Scalar> {
        self.check_len()?;
        self.reduce(op, 0).read_one()
    }

    pub fn dot(self, other: Self) -> Self {
        let dtype = self.dtype();
        self.widened().binary(Op::Mul, other.widened()).flatten().fold(Op::Add, 0).cast(dtype)
    }

    /// The largest of these integers, as `u64`s. It waits, once for each value of the vector.
    pub(super) fn largest(&self) -> Result<u64> {
        if let Some(&known) = self.facts().largest.get() {
            return Ok(known);
        }
        let found = self.clone().cast(DType::U64).total(Op::Maximum)?.get();
        Ok(*self.facts().largest.get_or_init(|| found))
    }

    /// For each lane, a key whose low half says how far from the end its first element with the
    /// highest `rank` is. That is `Rank` or `RankDescending`.
    fn highest(self, rank: Op, axis: usize) -> Self {
        let len = self.shape()[axis];
        // Counting down, so that the first position is the largest.
        let countdown = Self::sequence(self.ctx(), len, len as u64 - 1, -1).along(axis, self.rank());
        let (join, half) = if self.dtype().size() <= 4 && len as u64 <= 1 << 32 {
            (Op::Join, DType::U32)
        } else {
            (Op::Pair, DType::U64)
        };
        self.widened().unary(rank).cast(half).binary(join, countdown.cast(half)).fold(Op::Maximum, axis)
    }

    /// For each lane, which is not empty, the first position with the highest `rank`, as an `index`.
    pub fn positions_of_highest(self, rank: Op, axis: usize, index: DType) -> Self {
        let last = Self::scalar(self.ctx(), Scalar::from_bits(index, self.shape()[axis] as u64 - 1));
        let key = self.highest(rank, axis);
        let from_end = if key.dtype() == DType::Pair { key.unary(Op::Second) } else { key.cast(DType::U32) };
        last.binary(Op::Sub, from_end.cast(index))
    }

    /// The same for a vector, which the host waits for.
    pub fn position_of_highest(self, rank: Op) -> Result<Option<usize>> {
        let Some(last) = self.len().checked_sub(1) else { return self.ctx().check_not_lost().map(|()| None) };
        self.check_len()?;
        let key = self.highest(rank, 0).read_one()?;
        let from_end = if key.dtype == DType::Pair {
            key.get::<[u64; 2]>()[1]
        } else {
            key.get::<u64>() & u64::from(u32::MAX)
        };
        Ok(Some(last - from_end as usize))
    }

    /// A result of each lane beside that lane's elements.
    fn beside(self, axis: usize) -> Self {
        if self.is_scalar() { self } else { self.insert_axis(axis) }
    }

    fn squared(self) -> Self {
        self.clone().binary(Op::Mul, self)
    }

    fn sum_scaled(&self, factor: f64, axis: usize) -> Self {
        self.clone().with_float(Op::Mul, factor).fold(Op::Add, axis)
    }

    /// Where the plain sum overflows, a sum of scaled elements from the same pass stands in.
    fn wide_mean(self, axis: usize) -> Self {
        const SCALE: f64 = (1u64 << 48) as f64;
        let (len, x) = (self.shape()[axis] as f64, self.widened());
        let plain = x.clone().fold(Op::Add, axis).with_float(Op::Div, len);
        let scaled = x.sum_scaled(SCALE.recip(), axis).with_float(Op::Div, len / SCALE);
        plain.clone().unary(Op::IsFinite).select(plain, scaled)
    }

    pub fn mean(self, axis: usize) -> Self {
        if self.is_complex() {
            return Self::of_parts(self.parts().map(|part| part.mean(axis)));
        }
        let dtype = self.dtype();
        self.wide_mean(axis).cast(dtype)
    }

    /// The variance, or if `is_root` its square root. Elements are first scaled, which is exact, so that the
    /// largest lies near 1.
    pub fn variance(self, axis: usize, ddof: usize, is_root: bool) -> Self {
        let (dtype, len, x) = (self.dtype(), self.shape()[axis], self.widened());
        let unit = x.clone().unary(Op::Abs).fold(Op::Maximum, axis).unary(Op::Binade);
        let scale = unit.float_like(1.0).binary(Op::Div, unit.clone());
        let centre = x.clone().wide_mean(axis).binary(Op::Mul, scale.clone());
        let deviations = x.binary(Op::Mul, scale.beside(axis)).binary(Op::Sub, centre.beside(axis));
        let (squares, drift) =
            (deviations.clone().squared().fold(Op::Add, axis), deviations.fold(Op::Add, axis));

        // The mean is rounded. Where that accounts for much of the sum, as for equal elements, it is taken out.
        let surplus = drift.squared().with_float(Op::Div, len as f64);
        let corrected = squares.clone().binary(Op::Sub, surplus.clone());
        let epsilon = if squares.dtype() == DType::F32 { f32::EPSILON.into() } else { f64::EPSILON };
        let is_noise = corrected.clone().binary(Op::Less, squares.clone().with_float(Op::Mul, 8.0 * epsilon));
        let corrected = is_noise.select(squares.float_like(0.0), corrected);
        let squares =
            squares.clone().binary(Op::Less, surplus.with_float(Op::Mul, 1024.0)).select(corrected, squares);

        let divisor = len.checked_sub(ddof).filter(|&count| count > 0).map_or(f64::NAN, |count| count as f64);
        let scaled = squares.with_float(Op::Div, divisor);
        if is_root { scaled.unary(Op::Sqrt) } else { scaled.binary(Op::Mul, unit.clone()) }
            .binary(Op::Mul, unit)
            .cast(dtype)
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
    pub fn norm(self, axis: usize) -> Self {
        if self.is_complex() {
            let [re, im] = self.parts().map(|part| part.norm(axis));
            return re.binary(Op::Hypot, im);
        }
        let (dtype, (smallest, scale), x) = (self.dtype(), self.safe_squares(), self.widened());
        let plain = x.clone().squared().fold(Op::Add, axis);
        let root_at = |factor: f64| {
            x.clone()
                .with_float(Op::Mul, factor)
                .squared()
                .fold(Op::Add, axis)
                .unary(Op::Sqrt)
                .with_float(Op::Mul, factor.recip())
        };
        let unless_small =
            plain.clone().unary(Op::IsInfinite).select(root_at(scale.recip()), plain.clone().unary(Op::Sqrt));
        plain.with_float(Op::Less, smallest).select(root_at(scale), unless_small).cast(dtype)
    }

    /// A real vector's mean, if its plain sum is in range. The host waits for that.
    pub fn quick_mean(&self) -> Result<Option<Self>> {
        let sum = self.clone().widened().total(Op::Add)?;
        let mean =
            Scalar::float(sum.dtype, sum.to_f64() / Scalar::float(sum.dtype, self.len() as f64).to_f64());
        Ok(sum.to_f64().is_finite().then(|| Self::scalar(self.ctx(), mean).cast(self.dtype())))
    }

    /// The same for the norm. Rounding its root to `f32`, like the mean's quotient, rounds correctly.
    pub fn quick_norm(&self) -> Result<Option<Self>> {
        let sum = self.clone().widened().squared().total(Op::Add)?;
        let root = Self::scalar(self.ctx(), Scalar::float(sum.dtype, sum.to_f64().sqrt()));
        Ok((self.safe_squares().0..f64::INFINITY).contains(&sum.to_f64()).then(|| root.cast(self.dtype())))
    }
}
