//! Convolution and correlation.

use super::{GpuVec, Handle, Number};
use crate::api::array::GpuArray;
use crate::error::{Result, ensure, error, or_panic};
use crate::runtime::Expr;

/// How far taps may hang over the ends of a signal. These are NumPy's modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Overlap {
    /// Wherever the two meet: one less than the sum of their lengths.
    Full,
    /// The middle of that, as long as the longer of the two.
    Same,
    /// Only where the shorter lies wholly within the longer.
    Valid,
}

impl Overlap {
    /// How many of the full result's elements are left out at each end of an axis, given the extents of the signal and
    /// the taps. A middle that falls between two places starts at the earlier, unless it `leans_late`.
    pub(crate) fn left_out(self, [len, taps]: [usize; 2], leans_late: bool) -> [usize; 2] {
        let short = len.min(taps);
        let before = (short - usize::from(!leans_late)) / 2;
        match self {
            Self::Full => [0, 0],
            Self::Same => [before, short - 1 - before],
            Self::Valid => [short - 1; 2],
        }
    }
}

/// Checks that taps fit the last axes of a signal. `action` completes "cannot".
pub(crate) fn check_taps(action: &str, signal: &Expr, taps: &Expr) -> Result<()> {
    taps.check_context(action, signal.ctx())?;
    let (own, other) = (signal.shape(), taps.shape());
    let operands = match (&**own, &**other) {
        ([len], [taps]) => format!("vectors of lengths {len} and {taps}"),
        _ => format!("an array of shape {own:?} with a kernel of shape {other:?}"),
    };
    let batch = own.rank().checked_sub(other.rank());
    let batch =
        batch.ok_or_else(|| error!(InvalidInput, "cannot {action} {operands}: the kernel has more axes"))?;
    ensure!(
        !own[batch..].contains(&0) && taps.len() > 0,
        InvalidInput,
        "cannot {action} {operands}: neither may be empty"
    );
    Ok(())
}

fn filtered(signal: &Expr, taps: &Expr, overlap: Overlap, is_convolution: bool) -> Result<Expr> {
    check_taps(if is_convolution { "convolve" } else { "correlate" }, signal, taps)?;
    let extents = signal.shape()[signal.rank() - taps.rank()..].iter().zip(&**taps.shape());
    let widths = extents.map(|(&len, &taps)| {
        // NumPy's `correlate` swaps the two if the taps are longer, and reverses the result.
        overlap
            .left_out([len, taps], !is_convolution && taps > len)
            .map(|left_out| taps - 1 - left_out)
            .into()
    });
    let weights = match is_convolution {
        true => (0..taps.rank()).fold(taps.clone(), |weights, axis| weights.flip(axis)),
        false => taps.clone().conjugated(),
    };
    signal.correlate(weights, &widths.collect::<Vec<_>>(), || taps.is_known_finite())
}

impl<T: Number> GpuVec<T> {
    /// The [sum](crate::GpuArray::sum_axis) of each [window](Self::windows) times the reversed taps,
    /// with zeros beyond the ends, which add 0 even under a tap that is infinite or NaN. It is lazy, but
    /// where taps hang over an end it makes a padded copy of this vector, and checks float taps once.
    ///
    /// ```
    /// # use gpuvec::{Context, GpuVec, Overlap};
    /// # let ctx = Context::new()?;
    /// let (v, taps) = (GpuVec::from_slice(&ctx, &[1, 2, 4])?, GpuVec::from_slice(&ctx, &[1, -1])?);
    /// assert_eq!(v.convolve(&taps, Overlap::Full).to_vec()?, [1, 1, 2, -4]);
    /// # Ok::<(), gpuvec::Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// If either is empty, or the contexts differ.
    #[track_caller]
    pub fn convolve(&self, taps: &Self, overlap: Overlap) -> Self {
        Self::wrap(or_panic(filtered(&self.expr, &taps.expr, overlap, true)))
    }

    /// [`convolve`](Self::convolve) with the taps in their own order, and conjugated if they are complex.
    ///
    /// # Panics
    ///
    /// If either is empty, or the contexts differ.
    #[track_caller]
    pub fn correlate(&self, taps: &Self, overlap: Overlap) -> Self {
        Self::wrap(or_panic(filtered(&self.expr, &taps.expr, overlap, false)))
    }
}

impl<T: Number> GpuArray<T> {
    /// [`GpuVec::convolve`] over as many last axes as the kernel has. Any others are a batch, and the overlap holds for
    /// each axis as for a vector.
    ///
    /// # Panics
    ///
    /// If the kernel has more axes, one of those axes is empty in either, or the contexts differ.
    #[doc(alias = "convolve2d")]
    #[track_caller]
    pub fn convolve(&self, kernel: &Self, overlap: Overlap) -> Self {
        Self::wrap(or_panic(filtered(&self.expr, &kernel.expr, overlap, true)))
    }

    /// The same for [`GpuVec::correlate`]. For other edges than zeros, [`pad`](Self::pad) first.
    ///
    /// ```
    /// # use gpuvec::*;
    /// # let ctx = Context::new()?;
    /// let (image, kernel) = (GpuVec::<i32>::iota(&ctx, 9).reshape([3, 3]), GpuArray::eye(&ctx, 2));
    /// assert_eq!(image.correlate(&kernel, Overlap::Valid).to_vec()?, [4, 6, 10, 12]);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Panics
    ///
    /// As for [`convolve`](Self::convolve).
    #[doc(alias = "conv2d", alias = "correlate2d")]
    #[track_caller]
    pub fn correlate(&self, kernel: &Self, overlap: Overlap) -> Self {
        Self::wrap(or_panic(filtered(&self.expr, &kernel.expr, overlap, false)))
    }
}
