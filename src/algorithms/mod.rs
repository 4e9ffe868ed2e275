//! Reductions, scans, sorts and selections, composed from the back ends' endings. Each is written
//! once, for every element type and device.

mod complex;
mod convolve;
pub(crate) mod digits;
#[cfg(feature = "complex")]
mod fourier;
mod lanes;
#[cfg(feature = "complex")]
mod quotient;
mod reduce;
mod sampling;
mod scan;
mod scatter;
mod segments;
mod select;
mod sort;
mod sparse;
mod statistics;
mod top;
#[cfg(feature = "complex")]
mod twiddles;

pub(crate) use reduce::Along;
pub(crate) use sampling::Lottery;
use segments::Segments;
pub(crate) use sort::{Order, Sort};
pub(crate) use sparse::Csr;
pub(crate) use statistics::{Grid, interpolate};
