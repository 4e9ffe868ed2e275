//! The peaks that `docs/troubleshooting.md` states. The host stands for all, but for a scatter.

use gpuvec::{Context, Device, GpuVec};

use crate::support::fresh_context;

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
