//! On 64-bit Linux and Windows, puts a stand-in for OpenCL's library on the linker's path, so that a
//! program builds and starts without OpenCL. See `src/backend/opencl/loader.c`. Also sets `cfg(optimised)`.

use std::env::var;

const LOADER: &str = "src/backend/opencl/loader.c";

fn main() {
    println!("cargo::rerun-if-changed={LOADER}");
    println!("cargo::rustc-check-cfg=cfg(optimised)");
    // Inlining the inexact functions would double the time of a build that gains nothing from it.
    if var("OPT_LEVEL").is_ok_and(|level| level != "0") {
        println!("cargo::rustc-cfg=optimised");
    }
    let is = |name, value| var(name).is_ok_and(|found| found == value);
    let is_known = ["linux", "windows"].into_iter().any(|system| is("CARGO_CFG_TARGET_OS", system));
    if is_known && is("CARGO_CFG_TARGET_POINTER_WIDTH", "64") && var("CARGO_FEATURE_LINK_OPENCL").is_err() {
        // Only the search path: `ocl` asks for the library itself, at the right place in the link.
        match cc::Build::new().file(LOADER).cargo_metadata(false).try_compile("OpenCL") {
            Ok(()) => {
                println!("cargo::rustc-link-search=native={}", var("OUT_DIR").expect("cargo sets OUT_DIR"))
            }
            // Rust's GNU toolchain for Windows comes without a C compiler.
            Err(cause) => {
                println!("cargo::warning=the program will need OpenCL's library to link and start: {cause}")
            }
        }
    }
}
