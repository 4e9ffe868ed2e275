//! Times workloads through the public API, beside raw OpenCL kernels or, on the host, beside
//! `ndarray` and `rayon`. `benches/compare.py` adds the peers and makes a table of the output.
//!
//! Usage: `cargo bench --bench workloads -- [--sweep] [PART OF A NAME]...`

mod algorithms;
mod array_calls;
mod arrays;
mod check;
mod data;
mod elementwise;
#[cfg(feature = "complex")]
mod fourier;
mod functions;
mod gradients;
mod host;
mod linalg;
mod loops;
mod products;
mod programs;
mod raw;
mod solvers;
mod start_up;
mod teams;
mod time_loops;
mod timer;
mod transfers;
mod whole_programs;

use gpuvec::{Context, DeviceKind};

use crate::timer::Timer;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result {
    let (flags, filters): (Vec<_>, _) =
        std::env::args().skip(1).partition(|argument| argument.starts_with("--"));
    let has_flag = |name: &str| flags.iter().any(|flag| flag == name);
    if has_flag(start_up::FIRST_RESULT) {
        return start_up::first_result();
    }
    if let Some(evaluates) = start_up::PATHS.into_iter().position(has_flag) {
        return start_up::random_path(evaluates == 1);
    }
    let drivers = std::env::var_os(start_up::DRIVER_LIST);
    let ctx = Context::new()?;
    let is_gpu = ctx.device().kind() == DeviceKind::Gpu;
    println!("device\t{}\t{:?}", ctx.device(), ctx.device().kind());

    let largest = if is_gpu { 28 } else { 24 };
    let at = |log_len| Timer { ctx: ctx.clone(), log_len, is_decimal: false, filters: &filters };
    let sweep = (10..=largest + 2)
        .step_by(2)
        .filter(|&log_len| has_flag("--sweep") || [10, largest].contains(&log_len));
    let beside_baselines = |timer: &Timer<'_>| {
        elementwise::arithmetic(timer)?;
        elementwise::reductions(timer)?;
        if ctx.device().kind() == DeviceKind::Host { host::run(timer) } else { raw::run(timer) }
    };
    for timer in sweep.map(at) {
        // What the CPU bounds varies with its other load, so those rows take turns for several rounds.
        let (rounds, of_algorithms) = match (is_gpu, timer.log_len) {
            (true, 10) => (15, 5),
            (true, ..=22) => (5, 5),
            (false, 24) => (15, 1),
            _ => (1, 1),
        };
        for round in 0..rounds {
            beside_baselines(&timer)?;
            if round < of_algorithms {
                algorithms::run(&timer)?;
            }
        }
        ctx.trim();
    }
    elementwise::types_and_views(&at(largest))?;
    functions::run::<f32>(&at(largest), "")?;
    functions::run::<f64>(&at(largest), " f64")?;
    algorithms::without_targets(&at(largest - 2))?;
    [20, largest].into_iter().try_for_each(|log_len| elementwise::statistics(&at(log_len)))?;
    data::run(&Timer { is_decimal: true, ..at(if is_gpu { 8 } else { 6 }) })?;
    arrays::matrices(&at(largest))?;
    if ctx.device().kind() == DeviceKind::Host {
        host::matrices(&at(largest))?;
    }
    arrays::stencil(&at(largest / 3 * 3))?;
    arrays::nearest_and_filters(&at(largest - 2))?;
    arrays::n_body(&at(if is_gpu { 30 } else { 24 }))?;
    array_calls::run(&at(largest))?;
    products::dense(&at(largest))?;
    linalg::run(&at(largest))?;
    products::sparse(&at(if is_gpu { 24 } else { 21 }))?;
    #[cfg(feature = "complex")]
    fourier::run(&at(largest - 2))?;
    solvers::fused_steps(&at(largest - 2))?;
    [14, largest - 2].into_iter().try_for_each(|log_len| solvers::conjugate_gradient(&at(log_len)))?;
    teams::run(&at(largest - 2))?;
    solvers::long_loops(&at(10))?;
    programs::run(&at(if is_gpu { 22 } else { 18 }))?;
    time_loops::run(&at(24))?;
    whole_programs::run(&at(24))?;
    gradients::run(&at(24))?;
    loops::logistic_map(&at(24))?;
    loops::mandelbrot(&at(if is_gpu { 24 } else { 18 }))?;
    loops::lorenz(&at(if is_gpu { 22 } else { 14 }))?;
    transfers::run(&at(largest))?;
    start_up::first_calls(&at(22))?;
    if is_gpu {
        // A long sort has kernels of its own.
        start_up::first_calls(&at(26))?;
    }
    start_up::run(&at(10), drivers)
}
