//! Conversions and traits for other crates' types, a file for each.

#[cfg(feature = "approx")]
mod approx;
#[cfg(feature = "argmin")]
mod argmin;
#[cfg(feature = "complex")]
mod complex;
#[cfg(feature = "half")]
mod half;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
mod npy;
mod ocl;
#[cfg(feature = "proptest")]
pub mod proptest;
#[cfg(feature = "serde")]
mod serde;
#[cfg(feature = "sprs")]
mod sprs;
mod standard;
