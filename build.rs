//! On 64-bit Linux, puts a stand-in for `libOpenCL` on the linker's path, so that a program builds
//! and starts without OpenCL. See `src/opencl/loader.c`.

use std::env::var;

const LOADER: &str = "src/opencl/loader.c";

fn main() {
    println!("cargo::rerun-if-changed={LOADER}");
    let is = |name, value| var(name).is_ok_and(|found| found == value);
    let applies = is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_POINTER_WIDTH", "64");
    if applies && var("CARGO_FEATURE_LINK_OPENCL").is_err() {
        // Only the search path: `ocl` asks for the library itself, at the right place in the link.
        cc::Build::new().file(LOADER).cargo_metadata(false).compile("OpenCL");
        println!("cargo::rustc-link-search=native={}", var("OUT_DIR").expect("cargo sets OUT_DIR"));
    }
}
