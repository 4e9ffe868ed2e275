//! Users' own OpenCL C: whole kernels, and functions that fuse.

mod call;
mod function;
mod module;

pub use self::call::{KernelCall, WorkSize};
pub use self::function::Function;
pub use self::module::{Kernel, Module};

/// Source text as compilers expect it, whichever editor saved it.
fn normalised(source: &str) -> String {
    source.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}
