//! The typed handles, with their operators and traits. They only check operands and wrap results, so a user's
//! build does not grow with each element type.

pub(crate) mod array;
#[cfg(feature = "complex")]
mod fourier;
pub(crate) mod gradient;
pub(crate) mod loops;
pub mod math;
pub(crate) mod sharded;
pub(crate) mod sparse;
pub(crate) mod user;
pub(crate) mod vec;
