//! Fourier transforms of every length along any axis, composed from passes. No lane is empty.
//!
//! Between stages stands a product with one table for each earlier stage, so no table is as long as a long
//! transform, and none needs a lookup. Bluestein's convolution serves prime factors above 13. Reals of even length
//! are paired into complex points, and one operation untangles their spectrum.

use crate::dtype::{DType, Scalar};
use crate::error::Result;
use crate::graph::Recipe;
use crate::ir::fourier::{Passes, padded, radices, rough_part, stages};
use crate::ir::{Contraction, Op};
use crate::runtime::Context;
use crate::runtime::Expr;
use crate::shape::{Shape, Span};

/// From this smooth part on, only the rough one is transformed by chirps, which is more exact.
const SPLIT_FROM: usize = 16;

impl Expr {
    pub fn fft(self, axis: usize) -> Result<Self> {
        if self.is_tracked() {
            let back = move |_, _: &_, dy: Self| Ok(dy.conjugated().fft(axis)?.conjugated());
            return Ok(self.detached().fft(axis)?.with_linear_rule([&self], back));
        }
        self.transform(axis, &|result| result)
    }

    pub fn ifft(self, axis: usize) -> Result<Self> {
        if self.is_tracked() {
            let len = self.shape()[axis];
            return Ok(self
                .detached()
                .ifft(axis)?
                .with_linear_rule([&self], move |_, _, dy| Ok(dy.fft(axis)?.over(len))));
        }
        self.inverse(axis, &|result| result)
    }

    /// Swapping the parts before and after turns the roots the other way.
    fn inverse(self, axis: usize, finish: &dyn Fn(Self) -> Self) -> Result<Self> {
        let len = self.shape()[axis];
        self.swapped().transform(axis, &|result| finish(result.swapped().over(len)))
    }

    fn swapped(self) -> Self {
        let [re, im] = self.parts();
        Self::of_parts([im, re])
    }

    fn over(self, count: usize) -> Self {
        let (op, by) =
            if count.is_power_of_two() { (Op::Mul, 1.0 / count as f64) } else { (Op::Div, count as f64) };
        Self::of_parts(self.parts().map(|part| part.with_float(op, by)))
    }

    fn with_extent(&self, axis: usize, extent: usize) -> Result<Shape> {
        self.shape().spliced(axis..axis + 1, &[extent])
    }

    /// A table, whose elements in row-major order go along these of this value's axes.
    fn spread(&self, table: &Self, axes: &[usize]) -> Self {
        let extents = self.shape().iter().enumerate();
        table
            .reshape(&Shape::of(extents.map(|(axis, &extent)| if axes.contains(&axis) { extent } else { 1 })))
    }

    fn times(self, table: &Self, axes: &[usize]) -> Self {
        let factors = self.spread(table, axes);
        self.binary(Op::Mul, factors)
    }

    /// `finish` is element-wise, and joins the last kernel.
    fn transform(self, axis: usize, finish: &dyn Fn(Self) -> Self) -> Result<Self> {
        self.check_len()?;
        let (shape, len) = (*self.shape(), self.shape()[axis]);
        if len == 1 || self.len() == 0 {
            return Ok(finish(self));
        }
        if self.fits_one_kernel(axis) {
            return self.in_one_kernel(axis, None).map(finish);
        }
        let rough = rough_part(len);
        if rough > 1 && len / rough < SPLIT_FROM {
            let response = self.chirp_response(len)?;
            return self.by_chirps(axis, &response).map(finish);
        }
        let (outer, inner) = (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        let result = finish(if rough == 1 {
            self.in_stages([outer, len, inner])?
        } else {
            let response = self.chirp_response(rough)?;
            let x = self.reshape(&Shape::of([outer, len / rough, rough, inner]));
            let twiddles = x.twiddles_between(len / rough, rough, len)?;
            x.fft(1)?.times(&twiddles, &[1, 2]).by_chirps(2, &response)?.move_axis(2, 1)
        });
        // Left pending, the last kernel would be stored in its own order, and then be moved.
        result.eval()?;
        Ok(result.reshape(&shape))
    }

    /// Between kernels the axes are: outer, what is yet to be transformed, the results so far, and inner.
    fn in_stages(self, [outer, len, inner]: [usize; 3]) -> Result<Self> {
        let (stages, longest) = (stages(len), self.longest_lane(len));
        let (mut x, mut rest) = (self, len);
        for (n, &stage) in stages.iter().enumerate() {
            let (radices, mut earlier) = (radices(stage), 1);
            let mut left = &radices[..];
            rest /= stage;
            while earlier < stage {
                if (n, earlier) != (0, 1) {
                    x.eval()?;
                }
                let fits = |&count: &usize| left[..count].iter().product::<usize>() <= longest;
                let own = left.split_off(..(1..=left.len()).rfind(fits).unwrap_or(1)).unwrap_or_default();
                let passes = Passes::new(own, 1, earlier == 1);
                let (points, later) = (passes.points(), stage / earlier / passes.points());
                let middle = if passes.are_first { [later, rest] } else { [later * rest, earlier] };
                let finished = stages[..n].iter().rev().copied();
                x = x.reshape(&Shape::of(
                    [outer, points].into_iter().chain(middle).chain(finished).chain([inner]),
                ));
                for other in (0..n).filter(|_| passes.are_first) {
                    let twiddles =
                        x.twiddles_between(stage, stages[other], stages[other..=n].iter().product())?;
                    x = x.times(&twiddles, &[1, 2, 3 + n - other]);
                }
                let (axes, place) = if passes.are_first { (&[1][..], 3) } else { (&[1, 3][..], 2) };
                let twiddles = x.spread(&x.twiddles(stage, earlier, passes)?, axes);
                x = x.through_passes(passes, twiddles, None).move_axis(1, place);
                earlier *= points;
            }
        }
        Ok(x)
    }

    fn longest_lane(&self, neighbours: usize) -> usize {
        self.ctx()
            .device()
            .info()
            .map_or(usize::MAX, |info| info.limits.longest_lane(self.dtype(), neighbours))
    }

    fn fits_one_kernel(&self, axis: usize) -> bool {
        let (len, inner) = (self.shape()[axis], self.shape()[axis + 1..].iter().product());
        len > 1 && rough_part(len) == 1 && stages(len).len() == 1 && len <= self.longest_lane(inner)
    }

    /// The twiddles broadcast to this shape, and the factors of pairs to the result's.
    fn through_passes(self, mut passes: Passes, twiddles: Self, factors: Option<Self>) -> Self {
        passes.are_paired = factors.is_some();
        let (axis, dtype) = (usize::from(passes.axis), self.dtype());
        let shape = self.shape().spliced(axis..axis + 1, &[passes.results()]).expect("it held the reals");
        let (twiddles, factors) =
            (twiddles.broadcast_to(self.shape()), factors.map(|factors| factors.broadcast_to(&shape)));
        let recipe = Recipe::Contract(Contraction::Fft(passes));
        Self::derive(recipe, dtype, shape, [self, twiddles].into_iter().chain(factors))
    }

    /// It stays pending, so that what follows can join it.
    fn in_one_kernel(self, axis: usize, factors: Option<Self>) -> Result<Self> {
        let len = self.shape()[axis];
        let passes = Passes::new(&radices(len), axis, true);
        let twiddles = self.twiddles(len, 1, passes)?.along(axis, self.rank());
        Ok(self.through_passes(passes, twiddles, factors))
    }

    /// Bluestein's method: as `2jk = j² + k² - (k - j)²`, the transform is a convolution between two
    /// products with a chirp, and that can be padded to an easy length.
    fn by_chirps(self, axis: usize, response: &Self) -> Result<Self> {
        let len = self.shape()[axis];
        let (chirp, whole) = (self.chirp(len)?, response.len());
        let spectrum = self.times(&chirp, &[axis]).padded_to(axis, whole)?.fft(axis)?;
        let convolved = spectrum.times(response, &[axis]).swapped().fft(axis)?;
        convolved.eval()?;
        Ok(convolved.part_along(axis, Span::of(0..len)).swapped().times(&chirp, &[axis]))
    }

    /// The spectrum of the padded chirp, for this value's lanes of `len` points.
    fn chirp_response(&self, len: usize) -> Result<Self> {
        self.table("response", [len; 3], || {
            // A long table takes seconds. The convolution will hold the chirp, the table and two padded copies.
            let whole = padded(2 * len - 1);
            let padded_copy = whole.saturating_mul(self.len() / len);
            self.ctx().check_room_for(self.dtype(), [len, whole, padded_copy, padded_copy])?;
            // On the host it compiles nothing, and has `f64`.
            let wide = Self::empty(&Context::private_host()?, DType::C64);
            wide.ctx().check_room_for(DType::C64, [whole, whole])?;
            let taps = wide.chirp(len)?.gather_or_zero(distances_from_zero(&wide, whole)).conjugated();
            let spectrum = taps.fft(0)?;
            // It is symmetric, so the mean with its mirror image has less error.
            let mirrored = spectrum.flip(0).roll(0, 1);
            spectrum.binary(Op::Add, mirrored).over(2 * whole).cast(self.dtype()).sent_to(self.ctx())
        })
    }

    /// With zeros after each lane.
    fn padded_to(self, axis: usize, len: usize) -> Result<Self> {
        if len == self.shape()[axis] {
            return Ok(self);
        }
        if self.is_tracked() {
            let own = Span::of(0..self.shape()[axis]);
            let padded = self.detached().padded_to(axis, len)?;
            return Ok(padded.with_linear_rule([&self], move |_, _, dy| Ok(dy.part_along(axis, own))));
        }
        let places = Self::sequence(self.ctx(), len, 0, 1);
        let exists = places.clone().with(Op::Less, self.shape()[axis]).along(axis, self.rank());
        let picked = self.pick(axis, places, self.with_extent(axis, len)?).into_generator();
        Ok(exists.select(picked, Self::scalar(self.ctx(), Scalar::zero(self.dtype()))))
    }

    /// This half of a spectrum of `len` points, times one factor where an element is its own mirror image, and times
    /// another elsewhere.
    fn weighted(self, axis: usize, len: usize, [single, double]: [f64; 2]) -> Self {
        let doubled = Self::sequence(self.ctx(), self.shape()[axis], 0, 2).along(axis, self.rank());
        let is_single = doubled.clone().with(Op::Equal, 0u64).binary(Op::Or, doubled.with(Op::Equal, len));
        self.map_parts(|part| {
            &part * is_single.clone().select(part.float_like(single), part.float_like(double))
        })
    }

    /// Each two neighbours of an even length are one complex point.
    pub fn rfft(self, axis: usize) -> Result<Self> {
        if self.is_tracked() {
            let len = self.shape()[axis];
            let back = move |_, _: &_, dy: Self| {
                dy.weighted(axis, len, [len as f64, len as f64 / 2.0]).irfft(axis, len)
            };
            return Ok(self.detached().rfft(axis)?.with_linear_rule([&self], back));
        }
        self.check_len()?;
        let (len, complex) = (self.shape()[axis], self.dtype().complex());
        let (pairs, shape) = (len / 2, self.with_extent(axis, len / 2 + 1)?);
        if len % 2 == 1 || self.len() == 0 {
            return Ok(self
                .cast(complex)
                .fft(axis)?
                .part_along(axis, Span::of(0..pairs + 1))
                .real_at_zero(axis));
        }
        let paired =
            Self::of_parts([0, 1].map(|start| self.part_along(axis, Span { start, step: 2, len: pairs })));
        let factors = paired.pair_factors(pairs)?.along(axis, self.rank());
        drop(self);
        if paired.fits_one_kernel(axis) {
            return paired.in_one_kernel(axis, Some(factors));
        }
        let spectrum = paired.fft(axis)?;
        let [own, mirrored] = [(0, 1), (pairs as u64, -1)].map(|(start, step)| {
            // Where the second has not wrapped below zero, it is 0.
            let [places, wrapped] = [start, start.wrapping_sub(pairs as u64)]
                .map(|start| Self::sequence(spectrum.ctx(), pairs + 1, start, step));
            spectrum.pick(axis, places.binary(Op::Minimum, wrapped), shape)
        });
        Ok(Self::apply(Op::Untangle, [own, mirrored, factors]))
    }

    /// Without the imaginary part of each lane's first element.
    fn real_at_zero(self, axis: usize) -> Self {
        let is_first = Self::sequence(self.ctx(), self.shape()[axis], 0, 1).with(Op::Equal, 0u64);
        let ([re, im], rank) = (self.clone().parts(), self.rank());
        Self::of_parts([re, is_first.along(axis, rank).select(im.float_like(0.0), im)])
    }

    /// Of a spectrum with `len / 2 + 1` elements along the axis.
    pub fn irfft(self, axis: usize, len: usize) -> Result<Self> {
        if self.is_tracked() {
            let back = move |_, _: &_, dy: Self| {
                Ok(dy.rfft(axis)?.weighted(axis, len, [1.0, 2.0].map(|n| n / len as f64)))
            };
            return Ok(self.detached().irfft(axis, len)?.with_linear_rule([&self], back));
        }
        let (pairs, rank, shape) = (len / 2, self.rank(), self.with_extent(axis, len)?);
        let zeros = Self::filled(self.ctx(), shape, Scalar::zero(self.dtype().real()));
        zeros.check_len()?;
        if self.len() == 0 {
            return Ok(zeros);
        }
        if len % 2 == 1 {
            let is_lower = Self::sequence(self.ctx(), len, 0, 1).with(Op::LessEqual, pairs).along(axis, rank);
            let whole =
                self.pick(axis, distances_from_zero(&self, len), shape).into_generator().real_at_zero(axis);
            return is_lower.select(whole.clone(), whole.conjugated()).inverse(axis, &|z| z.unary(Op::Re));
        }
        let factors = self.pair_factors(pairs)?.part(0, 1, pairs).conjugated().along(axis, rank);
        let [own, mirrored] = [(0, 1), (pairs, -1)]
            .map(|(start, step)| self.part_along(axis, Span { start, step, len: pairs }).real_at_zero(axis));
        drop(self);
        let paired =
            Self::apply(Op::Untangle, [own, mirrored, factors]).ifft(axis)?.move_axis(axis, rank - 1);
        let shape = paired.with_extent(rank - 1, len)?;
        Ok(paired.reinterpreted(zeros.dtype(), shape)?.move_axis(rank - 1, axis))
    }

    /// The full convolution of two vectors, followed by padding.
    pub fn fft_convolve(self, taps: Self) -> Result<Self> {
        self.check_len().and_then(|()| taps.check_len())?;
        let (len, is_complex) = (2 * padded((self.len() + taps.len()) / 2), self.is_complex());
        let spectrum =
            |x: Self| x.padded_to(0, len).and_then(|x| if is_complex { x.fft(0) } else { x.rfft(0) });
        let product = spectrum(self)?.binary(Op::Mul, spectrum(taps)?);
        if is_complex { product.ifft(0) } else { product.irfft(0, len) }
    }
}

/// For each of `len` places on a circle, the shorter way to place 0.
fn distances_from_zero(beside: &Expr, len: usize) -> Expr {
    let [up, down] =
        [(0, 1), (len as u64, -1)].map(|(start, step)| Expr::sequence(beside.ctx(), len, start, step));
    up.binary(Op::Minimum, down)
}
