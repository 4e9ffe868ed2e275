//! The integration tests, in one binary because compiling kernels is slow.
//!
//! They run on the device that `GPUVEC_DEVICE` picks. `GPUVEC_TEST_LIMITS` forces other limits on
//! it: see `CONTRIBUTING.md`.

#[macro_use]
mod support;

mod arithmetic;
mod array_interop;
mod arrays;
mod casts;
mod compiles;
mod devices;
mod disk_cache;
mod drivers;
mod errors;
mod faults;
mod first_steps;
#[cfg(feature = "complex")]
mod fourier;
mod frozen;
mod fusion;
mod generic;
mod gradients;
mod inexact;
mod interop;
mod kit;
mod lanes;
mod large;
#[cfg(feature = "complex")]
mod linalg;
mod loops;
#[cfg(feature = "matrix-market")]
mod market;
mod memory;
mod model;
mod process;
mod products;
mod programs;
mod random;
mod reductions;
mod released;
mod safety;
mod sampling;
#[cfg(all(feature = "matrix-market", feature = "npy"))]
mod saves;
mod scans;
mod selection;
#[cfg(feature = "argmin")]
mod solvers;
mod sorting;
mod sparse;
mod statistics;
mod teams;
mod templates;
mod threads;
mod totals;
mod transfers;
mod user_kernels;
mod views;
mod watchdogs;
