//! Failures of memory, the compiler and the driver never give a wrong value, a panic or a leak.

use gpuvec::seams::Faults;
use gpuvec::{Context, ErrorKind, GpuVec, Module, PinnedVec, Result};

use crate::support::*;

const MIB: usize = 1 << 20;

#[test]
fn at_the_memory_limit_a_read_fails_and_later_succeeds() {
    let ctx = builder().memory_limit(3 * MIB as u64).build().unwrap();
    let filled = |value| GpuVec::from_slice(&ctx, &vec![value; MIB]).unwrap();
    drop(GpuVec::from_slice(&ctx, &[0u8; 1000]).unwrap());
    let (a, mut b, c) = (filled(1u8), filled(2), filled(3));
    assert_eq!(ctx.stats().bytes_pooled, 0);

    let (sum, old_b) = (&a + &b, b.clone());
    b += &a;
    b.saxpy(2, &a);
    b.assign(..1, 9);
    let tail = sum.slice(MIB - 2..);
    for pending in [&sum, &b, &tail] {
        assert_error(pending.to_vec(), ErrorKind::OutOfMemory, &["asked for ", "with 3145728 in use"]);
    }
    assert_error(sum.eval(), ErrorKind::OutOfMemory, &["asked for 1048576 bytes"]);
    assert_same_bits(&old_b, &vec![2; MIB]);

    drop(c);
    assert_eq!(sum.to_vec().unwrap(), vec![3; MIB]);
    drop((sum, tail, old_b));
    assert_eq!(b.slice(..3).to_vec().unwrap(), [9, 5, 5]);
}

#[test]
fn a_store_that_nobody_asked_for_gives_way_to_the_limit() {
    let ctx = builder().memory_limit(MIB as u64 + 4096).build().unwrap();
    let wide = GpuVec::from_slice(&ctx, &vec![1u8; MIB]).unwrap().cast::<u64>();
    for _ in 0..3 {
        assert_eq!(wide.sum().unwrap(), MIB as u64);
    }
}

#[test]
fn a_loop_that_keeps_failing_loses_nothing_and_overflows_no_stack() {
    for is_read in [true, false] {
        let ctx = builder().memory_limit(1024).build().unwrap();
        let ballast = GpuVec::from_slice(&ctx, &[0u8; 1024]).unwrap();
        let mut y = GpuVec::<i32>::zeros(&ctx, 10);
        for _ in 0..30_000 {
            y += 1;
            y = &y + 1;
        }
        assert_error(y.to_vec(), ErrorKind::OutOfMemory, &[]);
        drop(ballast);
        if is_read {
            assert_same_bits(&y, &[60_000; 10]);
        }
    }
}

/// Repeats a call that failed and says that it changed nothing.
fn persist<R>(mut call: impl FnMut() -> Result<R>) -> Result<R> {
    let is_transient =
        |result: &Result<R>| result.as_ref().is_err_and(|error| error.kind() != ErrorKind::ContextLost);
    std::iter::repeat_with(&mut call).take(4).find(|result| !is_transient(result)).expect("a failure lasted")
}

/// A bit of everything, checked at each step. It fails only if the context is lost.
fn workload(ctx: &Context) -> Result<()> {
    let x = persist(|| GpuVec::from_slice(ctx, &[5u8, 3, 8, 1]))?;
    let mut y = &x * 2;
    y += &x;
    let before = y.clone();
    y.assign(1.., y.slice(..3) + 1);
    assert_eq!(persist(|| y.to_vec())?, [15, 16, 10, 25]);
    assert_eq!(persist(|| before.sum())?, 51);

    let order = persist(|| x.argsort::<u8>())?;
    persist(|| y.scatter(&order, 7))?;
    y.saxpy(2, persist(|| x.cumsum())?);
    assert_eq!(persist(|| y.to_vec())?, [17, 23, 39, 41]);

    let mut pinned = persist(|| PinnedVec::zeros(ctx, 4))?;
    persist(|| y.download(&mut pinned))?.wait()?;
    persist(|| y.write(&[0, 1, 2, 3]))?;
    let back = persist(|| pinned.upload())?.wait()?;
    assert_eq!(persist(|| (&back + &y).to_vec())?, [17, 24, 41, 44]);

    if !on_host() {
        let clear = Module::from_source("kernel void clear(global T *v) { v[0] = 0; }").kernel("clear");
        let mut cleared = x.clone();
        // SAFETY: one work-item writes the first of four elements.
        persist(|| unsafe { clear.call::<u8>(ctx).write(&mut cleared).global_size(1).launch() })?;
        assert_eq!(persist(|| cleared.to_vec())?, [0, 3, 8, 1]);
    }
    assert_eq!(persist(|| x.to_vec())?, [5, 3, 8, 1]);
    ctx.event()?.wait()
}

#[test]
fn a_failure_at_each_call_in_turn() {
    let folder = tempfile::tempdir().unwrap();
    let make = || {
        let (builder, faults) = Faults::attach(builder().cache_dir(folder.path()));
        (builder.build().unwrap(), faults)
    };
    let mut seen = std::collections::HashSet::new();
    let (mut ctx, mut faults) = make();
    // Two in a row, so that the retry after running out of memory fails too.
    for (failures, first) in (0..).flat_map(|first| [(1, first), (2, first)]) {
        // Only a new context compiles. On OpenCL that is slow, so only some iterations get one.
        if on_host() || first % 16 == 1 && failures == 1 || ctx.finish().is_err() {
            (ctx, faults) = make();
        }
        ctx.trim();
        faults.fail(first..first + failures);
        let outcome = workload(&ctx);
        let injected = faults.injected();
        faults.fail(0..0);

        assert_eq!(ctx.stats().bytes_live, 0, "a leak after failure {first}");
        if outcome.is_err() {
            let later =
                [ctx.finish(), GpuVec::full(&ctx, 1, 1).eval(), GpuVec::from_slice(&ctx, &[1]).map(drop)];
            for result in later.into_iter().chain([outcome]) {
                assert_error(result, ErrorKind::ContextLost, &["is lost", "injected"]);
            }
        }
        let Some(kind) = injected else { break };
        seen.insert(kind);
    }
    assert_eq!(
        seen,
        [ErrorKind::OutOfMemory, ErrorKind::Compile, ErrorKind::Driver, ErrorKind::ContextLost].into()
    );
}

#[test]
fn every_call_on_a_lost_context_says_so() {
    let (builder, faults) = Faults::attach(builder());
    let ctx = builder.build().unwrap();
    let vectors = [&[0u8, 1][..], &[0], &[]].map(|data| GpuVec::from_slice(&ctx, data).unwrap());
    // Indices that were checked before need no kernel.
    vectors.iter().for_each(|v| drop(v.gather(v).unwrap()));
    let offsets = GpuVec::<u8>::zeros(&ctx, 2);
    faults.fail(0..1);
    assert_error(vectors[0].to_vec(), ErrorKind::ContextLost, &["is lost"]);

    macro_rules! outcomes {
        ($($call:expr),*) => { [$((stringify!($call), $call.err().map(|error| error.kind()))),*] };
    }
    for v in &vectors {
        let (mut y, x, mask) = (v.clone(), v.cast::<f32>(), v.less(1));
        // A lost context is no mistake of the caller's, so these do not panic.
        y += v.slice(..).mul_add(v, 1);
        y.saxpy(2, v);
        y.assign(.., 1);
        #[rustfmt::skip]
        let outcomes = outcomes!(
            v.try_add(v), v.try_mul_add(v, v), v.try_slice(..), y.try_saxpy(2, v), y.try_assign(.., v),
            vectors[0].clone().set(0, 1), y.shrink_to_fit(), y.write(&vec![0; v.len()]), GpuVec::concat(&[v]),
            v.eval(), v.to_vec(), v.to_context(&ctx), v.sum(), v.sum_on_device(), v.min(), v.max_on_device(),
            v.argmax(), x.norm(), x.norm_on_device(), x.var(0), x.iamax(), x.median(), x.histogram(1, 0.0, 1.0),
            mask.count(), mask.count_on_device(), mask.any(), mask.all(), mask.nonzero::<u8>(), v.cumsum(),
            v.exclusive_cumsum(), v.cumprod(), v.cummin(), v.cummax(), v.sorted(), v.argsort::<u8>(),
            v.sorted_by_key(v), v.top_k::<u8>(0), v.unique(), v.searchsorted::<u8>(v), v.filter(&mask),
            v.gather(v), y.scatter(v, 1), y.scatter_add(v, 1), v.bincount(2), v.segment_sums(&offsets),
            PinnedVec::<u8>::zeros(&ctx, v.len()), ctx.event(), ctx.finish()
        );
        let silent: Vec<_> =
            outcomes.iter().filter(|(_, kind)| *kind != Some(ErrorKind::ContextLost)).collect();
        assert!(silent.is_empty(), "at length {}: {silent:?}", v.len());
    }
}

#[cfg(target_os = "linux")]
fn resident_bytes() -> u64 {
    let pages = std::fs::read_to_string("/proc/self/statm").unwrap();
    pages.split(' ').nth(1).unwrap().parse::<u64>().unwrap() * 4096
}

/// On the host every iteration may bring a new program. OpenCL would take days to compile that many.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "slow: scripts/test runs it"]
fn a_soak_of_a_million_operations_stays_bounded() {
    if child_role().is_none() {
        // Alone in a process, whose memory is then ours to measure.
        return print!("{}", pass(&mut child("soak")));
    }
    let (ctx, mut rng) = (fresh_context(), fastrand::Rng::with_seed(1));
    let data = tame::<i32>(20_000, 1);
    let (mut operations, mut settled) = (0, None);
    while operations < 1_000_000 {
        let len = 1 + rng.usize(..data.len()) * rng.usize(..100) / 100;
        let x = GpuVec::from_slice(&ctx, &data[..len]).unwrap();
        let (mut y, mut last) = (x.clone(), data[len - 1]);
        let mut shape = fastrand::Rng::with_seed(rng.u64(..if on_host() { u64::MAX } else { 4 }));
        for _ in 0..50 {
            let k = rng.i32(1..100);
            (y, last) = match shape.u8(..8) {
                0 => (&y * k, last.wrapping_mul(k)),
                1 => (y ^ &x, last ^ data[len - 1]),
                2 => (y.maximum(-k), last.max(-k)),
                _ => (y - k, last.wrapping_sub(k)),
            };
        }
        y += &x;
        y.assign(..len / 2, x.sum_on_device().unwrap());
        assert_eq!(y.get(len - 1).unwrap(), last.wrapping_add(data[len - 1]));
        operations += 55;
        settled = settled.or((operations > 300_000).then(resident_bytes));
    }
    let (stats, growth) = (ctx.stats(), resident_bytes().saturating_sub(settled.unwrap()));
    eprintln!("{stats:?}; the process grew by {growth} bytes");
    assert!(stats.kernels <= 512 && (!on_host() || stats.compiles > 5000));
    assert!(stats.bytes_live == 0 && stats.bytes_peak < MIB as u64 && stats.bytes_pooled <= 16 * MIB as u64);
    assert!(growth < 16 * MIB as u64);
}

#[test]
fn the_pool_is_bounded_when_sizes_keep_changing() {
    let ctx = fresh_context();
    for len in (0..300).map(|n| 1000 + n * 7000) {
        GpuVec::<u8>::zeros(&ctx, len).eval().unwrap();
        assert!(ctx.stats().bytes_pooled <= 16 * MIB as u64);
    }
    assert!(ctx.stats().allocations < 150);
}
