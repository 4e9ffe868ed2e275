//! Convolution and correlation.

use super::{GpuVec, Handle, Number};
use crate::error::{Result, ensure, or_panic};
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
    /// How many of the full result's elements are left out at each end. With a `lean` of 1, a middle
    /// that falls between two places starts at the earlier.
    pub(crate) fn left_out(
        self,
        action: &str,
        signal: &Expr,
        taps: &Expr,
        lean: usize,
    ) -> Result<[usize; 2]> {
        taps.check_context(action, signal.ctx())?;
        let (len, taps) = (signal.len(), taps.len());
        let short = len.min(taps);
        ensure!(
            short > 0,
            InvalidInput,
            "cannot {action} vectors of lengths {len} and {taps}: neither may be empty"
        );
        Ok(match self {
            Self::Full => [0, 0],
            Self::Same => [(short - lean) / 2, short - 1 - (short - lean) / 2],
            Self::Valid => [short - 1; 2],
        })
    }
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
        self.filter_by("convolve", taps, taps.expr.flip(0), overlap, 1)
    }

    /// [`convolve`](Self::convolve) with the taps in their own order, and conjugated if they are complex.
    ///
    /// # Panics
    ///
    /// If either is empty, or the contexts differ.
    #[track_caller]
    pub fn correlate(&self, taps: &Self, overlap: Overlap) -> Self {
        let weights = taps.expr.clone().conjugated();
        // NumPy swaps the two if the taps are longer, and reverses the result.
        self.filter_by("correlate", taps, weights, overlap, usize::from(taps.len() <= self.len()))
    }

    /// `weights` are the taps as each window meets them.
    #[track_caller]
    fn filter_by(&self, action: &str, taps: &Self, weights: Expr, overlap: Overlap, lean: usize) -> Self {
        let padding = or_panic(overlap.left_out(action, &self.expr, &weights, lean))
            .map(|left_out| weights.len() - 1 - left_out);
        Self::wrap(or_panic(self.expr.correlate(weights, padding, || taps.expr.is_known_finite())))
    }
}
