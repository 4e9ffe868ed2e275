//! Fourier transforms of vectors, and along the axes of arrays.

use num_complex::Complex;

use crate::api::vec::{Handle, Storable, check_taps, unless_lost};
use crate::error::{Result, ensure};
use crate::ir::Op;
use crate::runtime::Expr;
use crate::{Context, Element, Float, FloatOrComplex, GpuArray, GpuVec, Overlap};

/// Checks that there is such an axis, and that it is not empty.
fn lanes(x: &Expr, axis: usize) -> Result<Expr> {
    let shape = x.shape();
    ensure!(
        axis < x.rank(),
        InvalidInput,
        "cannot transform along axis {axis} of an array of shape {shape:?}"
    );
    ensure!(
        shape[axis] > 0,
        InvalidInput,
        "cannot transform 0 elements: axis {axis} of the shape {shape:?} is empty"
    );
    Ok(x.clone())
}

fn complex(x: Expr) -> Expr {
    let dtype = x.dtype().real().complex();
    x.cast(dtype)
}

fn irfft(spectrum: &Expr, axis: usize, len: usize) -> Result<Expr> {
    let (spectrum, needed) = (lanes(spectrum, axis)?, len / 2 + 1);
    let found = spectrum.shape()[axis];
    ensure!(len > 0, InvalidInput, "cannot transform a spectrum of length {found} back to 0 elements");
    ensure!(
        found == needed,
        InvalidInput,
        "cannot transform a spectrum of length {found} back to {len} elements: they have a spectrum of length {needed}"
    );
    spectrum.irfft(axis, len)
}

/// The transform of a signal that is its own conjugate backwards, from its first half.
fn hfft(half: &Expr, axis: usize, len: usize) -> Result<Expr> {
    Ok(irfft(&half.clone().conjugated(), axis, len)?.with_float(Op::Mul, len as f64))
}

fn ihfft(spectrum: &Expr, axis: usize) -> Result<Expr> {
    let half = lanes(spectrum, axis)?.rfft(axis)?.conjugated();
    Ok(half.map_parts(|part| part.with_float(Op::Div, spectrum.shape()[axis] as f64)))
}

/// Checks that there is an axis, and that none is empty. Gives the last.
fn last_axis(x: &Expr) -> Result<usize> {
    (0..x.rank().max(1)).try_for_each(|axis| lanes(x, axis).map(drop)).map(|()| x.rank() - 1)
}

/// From the last axis to the first.
fn along_every_axis<H: Handle>(x: &Expr, transform: fn(Expr, usize) -> Result<Expr>) -> Result<H> {
    (0..x.rank()).try_for_each(|axis| lanes(x, axis).map(drop))?;
    (0..x.rank()).rev().try_fold(complex(x.clone()), transform).and_then(unless_lost)
}

/// With the `complex` feature. The [bits](crate::manual::semantics#fourier-transforms) are the same on
/// every device.
impl<T: FloatOrComplex> GpuVec<T>
where
    Complex<T::Real>: Element,
{
    /// The discrete Fourier transform, with NumPy's sign and order: element `k` is the sum of
    /// `self[j] * exp(-2πi j k / len)`. Every length takes O(n log n) steps, and needs no plan.
    ///
    /// ```
    /// # use gpuvec::{Context, GpuVec};
    /// # let ctx = Context::new()?;
    /// use num_complex::Complex;
    ///
    /// let spectrum = GpuVec::from_slice(&ctx, &[1.0f32, 2.0, 0.0, 0.0])?.fft()?;
    /// assert_eq!(spectrum.get(1)?, Complex::new(1.0, -2.0));
    /// assert_eq!(spectrum.ifft()?.re().to_vec()?, [1.0, 2.0, 0.0, 0.0]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the vector is empty, or [evaluation fails](GpuVec#errors). The last kernel may stay pending, so
    /// that what follows can join it.
    pub fn fft(&self) -> Result<GpuVec<Complex<T::Real>>> {
        along_every_axis(&self.expr, Expr::fft)
    }

    /// The inverse of [`fft`](Self::fft): the other sign, and divided by the length.
    ///
    /// # Errors
    ///
    /// As for [`fft`](Self::fft).
    pub fn ifft(&self) -> Result<GpuVec<Complex<T::Real>>> {
        along_every_axis(&self.expr, Expr::ifft)
    }

    /// What [`convolve`](Self::convolve) gives, but for rounding, in O(n log n) steps. Each element's error
    /// is relative to the whole result's size, and one NaN or infinity spoils all of them.
    ///
    /// # Errors
    ///
    /// If either is empty, the contexts differ, or [evaluation fails](GpuVec#errors).
    #[doc(alias = "fftconvolve")]
    pub fn fft_convolve(&self, taps: &Self, overlap: Overlap) -> Result<Self> {
        check_taps("convolve", &self.expr, &taps.expr)?;
        let [first, last] = overlap.left_out([self.len(), taps.len()], false);
        let full = self.expr.clone().fft_convolve(taps.expr.clone())?;
        unless_lost(full.part(first, 1, self.len() + taps.len() - 1 - first - last))
    }
}

impl<R: Float> GpuVec<R>
where
    Complex<R>: Element,
{
    /// The first `len / 2 + 1` elements of the [`fft`](Self::fft), whose others are their conjugates. An
    /// even length takes half the work, and so rounds differently.
    ///
    /// # Errors
    ///
    /// As for [`fft`](Self::fft).
    pub fn rfft(&self) -> Result<GpuVec<Complex<R>>> {
        lanes(&self.expr, 0)?.rfft(0).and_then(unless_lost)
    }

    /// The inverse of [`hfft`](GpuVec::hfft): the conjugate of [`rfft`](Self::rfft), divided by the length.
    ///
    /// # Errors
    ///
    /// As for [`fft`](Self::fft).
    pub fn ihfft(&self) -> Result<GpuVec<Complex<R>>> {
        ihfft(&self.expr, 0).and_then(unless_lost)
    }

    /// The frequency of each element of an [`fft`](Self::fft) of `len` samples, `spacing` apart: upwards
    /// from zero, and then the negative ones.
    pub fn fftfreq(ctx: &Context, len: usize, spacing: R) -> Self {
        let [up, below_zero] = [0, len as u64].map(|less| Expr::sequence(ctx, len, less.wrapping_neg(), 1));
        let cycles = up.clone().with(Op::Less, len.div_ceil(2)).select(up, below_zero);
        Self::frequencies(cycles, len, spacing)
    }

    /// The same for an [`rfft`](Self::rfft) of `len` samples.
    pub fn rfftfreq(ctx: &Context, len: usize, spacing: R) -> Self {
        Self::frequencies(Expr::sequence(ctx, len / 2 + 1, 0, 1), len, spacing)
    }

    fn frequencies(cycles: Expr, len: usize, spacing: R) -> Self {
        let lowest = (R::of(len as f64) * spacing).recip();
        Self::wrap(cycles.cast(i64::DTYPE).cast(R::DTYPE).with(Op::Mul, lowest.to_scalar()).into_generator())
    }
}

impl<R: Float> GpuVec<Complex<R>>
where
    Complex<R>: Element,
{
    /// The `len` reals that have this [`rfft`](GpuVec::rfft). As in NumPy, the imaginary part of the first
    /// element is ignored, and for an even `len` that of the last.
    ///
    /// # Errors
    ///
    /// If `len` is 0, this has not `len / 2 + 1` elements, or [evaluation fails](GpuVec#errors).
    pub fn irfft(&self, len: usize) -> Result<GpuVec<R>> {
        irfft(&self.expr, 0, len).and_then(unless_lost)
    }

    /// The real [`fft`](Self::fft) of the `len` elements that start with these, and go on with their conjugates backwards.
    ///
    /// # Errors
    ///
    /// As for [`irfft`](Self::irfft).
    pub fn hfft(&self, len: usize) -> Result<GpuVec<R>> {
        hfft(&self.expr, 0, len).and_then(unless_lost)
    }
}

/// A row names a transform along an axis, the vector's call that each lane gets, and its formula.
macro_rules! along_an_axis {
    ($(impl[$($generics:tt)*] $t:ty, $real:ty {$(
        $name:ident($($len:ident)?) -> $result:ty as $of_vector:ident = |$x:ident, $axis:ident| $value:expr;
    )*})*) => {$(
        impl<$($generics)*> GpuArray<$t> where Complex<$real>: Element {$(
            #[doc = concat!("The [`", stringify!($of_vector), "`](GpuVec::", stringify!($of_vector), ") of each lane along an axis.")]
            ///
            /// # Errors
            ///
            /// If the axis does not exist, or as for a vector.
            pub fn $name(&self, $axis: usize $(, $len: usize)?) -> Result<GpuArray<$result>> {
                let $x = &self.expr;
                $value.and_then(unless_lost)
            }
        )*}
    )*};
}
along_an_axis! {
    impl[T: FloatOrComplex] T, T::Real {
        fft_axis() -> Complex<T::Real> as fft = |x, axis| complex(lanes(x, axis)?).fft(axis);
        ifft_axis() -> Complex<T::Real> as ifft = |x, axis| complex(lanes(x, axis)?).ifft(axis);
    }
    impl[R: Float] R, R {
        rfft_axis() -> Complex<R> as rfft = |x, axis| lanes(x, axis)?.rfft(axis);
        ihfft_axis() -> Complex<R> as ihfft = |x, axis| ihfft(x, axis);
    }
    impl[R: Float] Complex<R>, R {
        irfft_axis(len) -> R as irfft = |x, axis| irfft(x, axis, len);
        hfft_axis(len) -> R as hfft = |x, axis| hfft(x, axis, len);
    }
}

impl<T: FloatOrComplex> GpuArray<T>
where
    Complex<T::Real>: Element,
{
    /// [`fft_axis`](Self::fft_axis) along every axis, from the last to the first.
    ///
    /// # Errors
    ///
    /// If an axis is empty, or [evaluation fails](GpuVec#errors).
    #[doc(alias = "fft2")]
    pub fn fftn(&self) -> Result<GpuArray<Complex<T::Real>>> {
        along_every_axis(&self.expr, Expr::fft)
    }

    /// [`ifft_axis`](Self::ifft_axis) along every axis, from the last to the first.
    ///
    /// # Errors
    ///
    /// As for [`fftn`](Self::fftn).
    #[doc(alias = "ifft2")]
    pub fn ifftn(&self) -> Result<GpuArray<Complex<T::Real>>> {
        along_every_axis(&self.expr, Expr::ifft)
    }
}

impl<R: Float> GpuArray<R>
where
    Complex<R>: Element,
{
    /// [`rfft_axis`](Self::rfft_axis) along the last axis, and then [`fft_axis`](Self::fft_axis) along the others, from
    /// the last to the first.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let image = GpuVec::<f32>::iota(&ctx, 8).reshape([2, 4]);
    /// let spectrum = image.rfftn()?;
    /// assert_eq!((spectrum.shape(), spectrum.irfftn(4)?), (&[2, 3][..], image));
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If there is no axis or an empty one, or [evaluation fails](GpuVec#errors).
    #[doc(alias = "rfft2")]
    pub fn rfftn(&self) -> Result<GpuArray<Complex<R>>> {
        let last = last_axis(&self.expr)?;
        (0..last).rev().try_fold(self.expr.clone().rfft(last)?, Expr::fft).and_then(unless_lost)
    }
}

impl<R: Float> GpuArray<Complex<R>>
where
    Complex<R>: Element,
{
    /// The inverse of [`rfftn`](GpuArray::rfftn), whose last axis had `len` elements.
    ///
    /// # Errors
    ///
    /// As for [`rfftn`](GpuArray::rfftn), or if the last axis has not `len / 2 + 1` elements.
    #[doc(alias = "irfft2")]
    pub fn irfftn(&self, len: usize) -> Result<GpuArray<R>> {
        let last = last_axis(&self.expr)?;
        irfft(&(0..last).try_fold(self.expr.clone(), Expr::ifft)?, last, len).and_then(unless_lost)
    }
}

fn rolled_by_half(x: &Expr, sign: isize) -> Expr {
    (0..x.rank()).fold(x.clone(), |x, axis| x.roll(axis, sign * (x.shape()[axis] / 2) as isize))
}

macro_rules! shifts {
    ($($handle:ident),*) => {$(
        impl<T: Element> $handle<T> {
            /// A spectrum with its frequencies in ascending order, and zero in the middle of every axis.
            pub fn fftshift(&self) -> Self {
                Self::wrap(rolled_by_half(&self.expr, 1))
            }

            /// The inverse of [`fftshift`](Self::fftshift), which differs from it for an odd length.
            pub fn ifftshift(&self) -> Self {
                Self::wrap(rolled_by_half(&self.expr, -1))
            }
        }
    )*};
}
shifts!(GpuVec, GpuArray);
