//! Conversions and traits for other crates' types, a file for each.

#[cfg(any(feature = "approx", feature = "approx-05"))]
mod approx;
#[cfg(feature = "argmin")]
mod argmin;
#[cfg(feature = "complex")]
mod complex;
#[cfg(any(feature = "matrix-market", feature = "npy"))]
mod entries;
#[cfg(any(feature = "matrix-market", feature = "npy"))]
mod file;
#[cfg(feature = "half")]
mod half;
#[cfg(feature = "matrix-market")]
mod market;
#[cfg(any(feature = "ndarray", feature = "ndarray-016"))]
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

#[cfg(feature = "npy")]
pub use self::npy::save_npz;
