//! Random programs that mix every kind of operation. They give what `ndarray` gives, and no spelling of
//! one falls off a cliff. Costs come from counters on the host, whose planner is that of every device.

mod cliffs;
mod generator;

use std::sync::Arc;

use gpuvec::seams::Faults;
use gpuvec::{Context, Device};

use self::generator::Program;
use crate::support::*;

fn run(mut program: Program, steps: usize) {
    program.start();
    program.run(steps);
    program.finish();
}

#[test]
fn short_programs() {
    let programs = if on_host() { 10 * affordable(4) } else { affordable(8) };
    (0..programs).for_each(|seed| run(Program::new(ctx(), seed, 3000), 6));
}

#[test]
fn long_programs() {
    (0..affordable(1))
        .for_each(|seed| run(Program::new(ctx(), seed, 3000), if on_host() { 150 } else { 20 }));
}

#[test]
fn programs_on_several_tiles() {
    (0..affordable(1)).for_each(|seed| run(Program::new(ctx(), seed, 6 * TILE), 8));
}

/// A context on the host, and its counters.
fn counted() -> (Context, Arc<Faults>) {
    let (builder, faults) = Faults::attach(Context::builder().device(&Device::host()));
    (builder.build().unwrap(), faults)
}

/// Checks so many seeds, or as many as `GPUVEC_TEST_PROGRAMS` says. A test on OpenCL takes only the first.
fn check_seeds(count: u32, complaint: impl Fn(u32) -> Option<String>) {
    let count = std::env::var("GPUVEC_TEST_PROGRAMS")
        .map_or(if on_host() { count } else { 1 }, |count| count.parse().unwrap());
    let complaints: Vec<_> = (0..count).filter_map(complaint).collect();
    assert!(complaints.is_empty(), "{} of {count}:\n{}", complaints.len(), complaints.join("\n"));
}

#[test]
fn a_program_costs_at_most_twice_its_eager_twin() {
    const WORK: u64 = 1 << 14;
    const BYTES: u64 = 1 << 17;
    check_seeds(400, |seed| {
        let [lazy, twin] = [false, true].map(|is_eager| {
            let (ctx, counters) = counted();
            let mut program = Program::new(&ctx, seed, if seed % 2 == 0 { 3000 } else { 6 * TILE });
            program.is_eager = is_eager;
            run(program, 1 + seed as usize % 15);
            [counters.costs().work, ctx.stats().bytes_peak, ctx.stats().launches]
        });
        let is_cheap = lazy[0] <= 2 * twin[0] + WORK && lazy[1] <= 2 * twin[1] + BYTES && lazy[2] <= twin[2];
        (!is_cheap)
            .then(|| format!("seed {seed}: work, bytes and launches are {lazy:?}, and the twin's {twin:?}"))
    });
}

#[test]
fn a_fixed_body_stops_compiling_and_is_planned_in_linear_time() {
    check_seeds(12, |seed| {
        let [short, long] = [1000, 10_000].map(|iterations| {
            let (ctx, counters) = counted();
            let mut program = Program::new(&ctx, seed, 64);
            (0..=seed % 3).for_each(|_| program.start());
            program.plain_loop(iterations, 1 + seed as usize % 4);
            program.finish();
            [ctx.stats().compiles, counters.costs().visits]
        });
        let is_steady = long[0] <= short[0] + 3 && long[1] <= 12 * short[1];
        (!is_steady).then(|| format!("seed {seed}: compiles and visits grow from {short:?} to {long:?}"))
    });
}

#[test]
fn threads_that_share_arrays_under_any_limit_end_with_their_values_or_out_of_memory() {
    check_seeds(150, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed.into());
        let (limit, threads) =
            (rng.u64(1..1 << rng.clone().u32(12..20)), if on_host() { rng.u32(1..=8) } else { 2 });
        let ctx = builder().memory_limit(limit).build().unwrap();
        let program = |seed| {
            let mut program = Program::new(&ctx, seed, 3000);
            program.may_run_out = true;
            program.history += &format!(" {threads} threads in {limit} bytes:");
            program
        };
        let mut first = program(seed);
        first.start();
        first.run(4);
        let mut programs: Vec<_> = (0..threads).map(|thread| program(1000 * seed + thread)).collect();
        programs.iter_mut().for_each(|program| program.pairs.clone_from(&first.pairs));
        drop(first);
        std::thread::scope(|scope| {
            for mut program in programs {
                scope.spawn(move || {
                    program.run(if on_host() { 20 } else { 4 });
                    program.finish();
                });
            }
        });
        ctx.trim();
        (ctx.stats().bytes_live > 0).then(|| format!("seed {seed} leaks: {:?}", ctx.stats()))
    });
}
