//! The operations, with one file for each family. Each checks its shapes and adds nodes to the graph. A composite
//! has its gradient's rule beside it.

mod autodiff;
mod complex;
mod convolve;
mod digits;
mod einsum;
mod elementwise;
pub(crate) mod formulas;
#[cfg(feature = "complex")]
mod fourier;
mod lanes;
mod loops;
mod operators;
mod pad;
mod product;
mod quantile;
mod quotient;
mod random;
mod reduce;
mod sampling;
mod scan;
mod scatter;
mod segments;
mod select;
mod sets;
mod sink;
mod sort;
mod sparse;
mod statistics;
mod top;
#[cfg(feature = "complex")]
mod twiddles;
mod update;
mod view;

pub(crate) use self::autodiff::{Pullback, custom_gradient, jacobian, jvp};
#[cfg(feature = "__seams")]
pub use self::digits::sampled_bytes;
pub(crate) use self::loops::{Loop, Part, Recordings, scan_axis};
pub use self::pad::Edge;
pub(crate) use self::quantile::{Nans, check_fraction, interpolate};
pub(crate) use self::random::Stream;
pub(crate) use self::reduce::Along;
pub(crate) use self::sampling::Lottery;
use self::segments::Segments;
pub(crate) use self::sets::Runs;
pub(crate) use self::sort::{Order, Sort};
pub(crate) use self::sparse::Csr;
pub(crate) use self::statistics::Grid;
