//! Memory limits, and the peaks that `docs/troubleshooting.md` states. The host mostly stands for all devices.

use gpuvec::{Context, Device, ErrorKind, GpuVec};

use crate::support::*;

const LEN: usize = 1 << 21;

/// Shuffled, in order, all alike, and a thousand of them alike.
fn patterns() -> [Vec<u32>; 4] {
    let mut shuffled: Vec<_> = (0..LEN as u32).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    let heavy = shuffled.iter().map(|&i| if i < 1000 { 0 } else { i }).collect();
    [shuffled, (0..LEN as u32).collect(), vec![70_000; LEN], heavy]
}

type Call = fn(&mut GpuVec<f32>, &GpuVec<f32>, &GpuVec<u32>) -> gpuvec::Result<()>;

#[test]
fn no_algorithm_needs_more_than_its_stated_vectors() {
    let calls: [(&str, f64, Call); 13] = [
        ("var", 0.1, |_, x, _| x.var(0).map(drop)),
        ("histogram", 0.1, |_, x, _| x.histogram(100, 0.0, 1e6).map(drop)),
        ("top_k", 0.1, |_, x, _| x.top_k::<u32>(3).map(drop)),
        ("cumsum", 1.1, |_, x, _| x.cumsum().map(drop)),
        ("filter", 1.1, |_, x, _| x.filter(&x.greater(0.0)).map(drop)),
        ("sorted", 2.1, |_, x, _| x.sorted().map(drop)),
        ("median", 2.1, |_, x, _| x.median().map(drop)),
        ("unique", 2.1, |_, x, _| x.unique().map(drop)),
        ("argsort", 4.1, |_, x, _| x.argsort::<u32>().map(drop)),
        ("wide argsort", 4.1, |_, x, _| x.argsort::<u64>().map(drop)),
        ("sorted_by_key", 4.1, |_, x, i| x.sorted_by_key(i).map(drop)),
        ("scatter", 3.6, |target, x, i| target.scatter(i, x)),
        ("scatter_add", 5.0, |target, x, i| target.scatter_add(i, x)),
    ];
    for (pattern, indices) in patterns().iter().enumerate() {
        let floats: Vec<_> = indices.iter().map(|&i| i as f32).collect();
        for (name, most, call) in calls {
            let ctx = if name == "scatter" { fresh_context() } else { Context::on(&Device::host()).unwrap() };
            let [mut target, x] = [(); 2].map(|()| GpuVec::from_slice(&ctx, &floats).unwrap());
            call(&mut target, &x, &GpuVec::from_slice(&ctx, indices).unwrap()).unwrap();
            let vectors = ctx.stats().bytes_peak as f64 / size_of_val(&floats[..]) as f64 - 3.0;
            assert!(vectors <= most, "{name} needs {vectors} vectors for pattern {pattern}");
        }
    }
}

#[test]
fn a_scatter_needs_no_more_on_either_side_of_the_cache() {
    for len in [LEN, 3 << 20] {
        let ctx = fresh_context();
        let indices = GpuVec::<u32>::iota(&ctx, len).rev() * 3 / 2;
        let (mut target, values) = (GpuVec::<f32>::zeros(&ctx, len / 2 * 3), GpuVec::<f32>::iota(&ctx, len));
        gpuvec::eval_together(&[&indices, &target, &values]).unwrap();
        let before = ctx.stats().bytes_live;
        target.scatter(&indices, &values).unwrap();
        assert_eq!(target.get(0).unwrap(), (len - 1) as f32);
        let vectors = (ctx.stats().bytes_peak - before) as f64 / (4 * len) as f64;
        assert!(vectors <= 3.6, "{vectors} vectors for {len} indices");
    }
}

fn host_with(limit: u64) -> Context {
    Context::builder().device(&Device::host()).memory_limit(limit).build().unwrap()
}

#[test]
fn the_last_buffer_under_an_odd_limit_holds_whole_elements() {
    for limit in [1_000_000, 1_000_001, 1_000_002, 1_000_003] {
        let ctx = builder().memory_limit(limit).build().unwrap();
        let ballast = GpuVec::from_slice(&ctx, &vec![0u8; 900_000]).unwrap();
        let x = GpuVec::from_slice(&ctx, &vec![1.0f32; 20_600]).unwrap();
        drop(ballast);
        assert_eq!(x.roll(1).sum().unwrap(), 20_600.0);
    }
}

#[test]
fn at_every_limit_a_call_gives_its_value_or_an_error() {
    type Call = fn(&GpuVec<f64>, &GpuVec<u16>) -> gpuvec::Result<Vec<f64>>;
    let calls: &[Call] = &[
        |x, _| (x.roll(1) + x.shift(-3, 1.0)).to_vec(),
        |x, i| x.gather(i)?.to_vec(),
        |x, _| x.cumprod()?.to_vec(),
        |x, _| x.sorted()?.to_vec(),
        |x, i| x.sorted_by_key(i)?.1.to_vec(),
        |x, _| x.filter(&x.greater(0.0))?.to_vec(),
        |x, _| x.unique()?.to_vec(),
        |x, _| Ok(vec![x.median()?, x.var(1)?]),
        |_, i| i.bincount(301)?.cast().to_vec(),
        |x, i| {
            let mut y = x.clone();
            y.scatter_add(i, x).and_then(|()| y.to_vec())
        },
        |x, _| x.reshape([7, 43]).matmul(&x.reshape([43, 7])).sum_axis(0).to_vec(),
        #[cfg(feature = "complex")]
        |x, _| x.rfft()?.irfft(301)?.to_vec(),
        #[cfg(feature = "complex")]
        |x, _| x.slice(1..).rfft()?.irfft(300)?.to_vec(),
    ];
    let (data, indices) = (tame(301, 1), (0..301).map(|i| i * 7 % 301).collect::<Vec<_>>());
    for (n, call) in calls.iter().enumerate() {
        let at = |limit| {
            let ctx = host_with(limit);
            call(&GpuVec::from_slice(&ctx, &data)?, &GpuVec::from_slice(&ctx, &indices)?)
        };
        let (expected, mut outcomes) = (at(u64::MAX).unwrap(), [0; 2]);
        for limit in (0..80_000).step_by(83) {
            match at(limit).inspect(|_| outcomes[0] += 1).inspect_err(|_| outcomes[1] += 1) {
                Ok(got) => assert!(compare(&got, &expected).is_ok(), "call {n} at {limit}"),
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "call {n} at {limit}: {error}")
                }
            }
        }
        assert!(!outcomes.contains(&0), "call {n}: {outcomes:?}");
    }
}

#[track_caller]
fn assert_is_refused_at_once<R>(ctx: &Context, call: impl FnOnce() -> gpuvec::Result<R>) {
    assert_error(call(), ErrorKind::OutOfMemory, &["asked for"]);
    assert_eq!((ctx.stats().launches, ctx.stats().bytes_peak), (0, 0));
}

#[test]
#[cfg(target_pointer_width = "64")]
fn a_sharded_scan_that_cannot_fit_is_refused_at_once() {
    let ctx = builder().memory_limit((1 << 30) + 1).build().unwrap();
    let scan = |team: &gpuvec::Team| gpuvec::ShardedVec::<f32>::zeros(team, 1 << 36).cumsum();
    assert_is_refused_at_once(&ctx, || gpuvec::Team::run(&[ctx.clone(), ctx.clone()], scan));
}

#[test]
#[cfg(feature = "complex")]
fn a_transform_that_cannot_fit_is_refused_at_once() {
    for limit in [1_000_000_000, 1_000_000_007] {
        let ctx = host_with(limit);
        let zeros = |len| GpuVec::<f64>::zeros(&ctx, len);
        // A prime, a multiple of a prime, and a power of two.
        assert_is_refused_at_once(&ctx, || zeros(10_000_019).fft());
        assert_is_refused_at_once(&ctx, || zeros(16 * 1_000_003).ifft());
        assert_is_refused_at_once(&ctx, || zeros(1 << 26).rfft());
    }
}

#[test]
#[cfg(feature = "complex")]
fn a_transform_that_just_fits_is_not_refused() {
    for len in [17, 1009, 10_007, 16 * 17, 64 * 1009, 1 << 16] {
        let round_trip = |ctx: &Context| {
            let x = GpuVec::<f32>::iota(ctx, len);
            (x.fft().unwrap().to_vec().unwrap(), x.rfft().unwrap().irfft(len).unwrap().to_vec().unwrap())
        };
        let roomy = host_with(u64::MAX);
        assert_eq!(round_trip(&roomy), round_trip(&host_with(roomy.stats().bytes_peak)));
    }
}
