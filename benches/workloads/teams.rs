//! Teams that share one device, against a plain vector with the same total work.

use std::time::{Duration, Instant};

use gpuvec::{Context, GpuVec, Rng, ShardedVec, Team};

use crate::Result;
use crate::timer::{Timer, median};

const NAMES: [&str; 3] = ["chain", "dot", "solver"];

/// A call's time and launches. All members must make the same calls, so the number of samples is fixed.
fn time(
    ctx: &Context,
    wait: &impl Fn() -> gpuvec::Result<()>,
    mut call: impl FnMut() -> gpuvec::Result<()>,
) -> gpuvec::Result<(Duration, f64)> {
    let mut sample = |_| {
        let start = Instant::now();
        (0..4).try_for_each(|_| call()).and_then(|()| wait()).map(|()| start.elapsed() / 4)
    };
    (0..2).try_for_each(|n| sample(n).map(drop))?;
    let (before, samples) = (ctx.stats().launches, (0..15).map(sample).collect::<gpuvec::Result<_>>()?);
    Ok((median(samples), (ctx.stats().launches - before) as f64 / 60.0))
}

/// The time of each row, and values that depend on all that it computed.
macro_rules! workloads {
    ($ctx:expr, $wait:expr, $draw:expr, |$v:ident, $offset:ident| $shift:expr) => {{
        let (wait, [a, b, c, d]) = ($wait, [(); 4].map($draw));
        [&a, &b, &c, &d].into_iter().try_for_each(|input| input.eval())?;
        let chain = || (&a * &b + &c) * (&a - &d) + 2.5f32 * &b;
        let (mut x, mut r, mut p, mut squares) = (a.clone(), b.clone(), b.clone(), b.dot(&b)?);
        let times = [
            time($ctx, &wait, || chain().eval())?,
            time($ctx, &wait, || a.dot(&b).map(drop))?,
            time($ctx, &wait, || {
                let [before, after] = [1, -1].map(|$offset| {
                    let $v = &p;
                    $shift
                });
                let ap = &p * 2.0 - before? - after?;
                let alpha = squares / p.dot(&ap)?;
                x.saxpy(alpha, &p);
                r = &r - ap * alpha;
                let earlier = std::mem::replace(&mut squares, r.dot(&r)?);
                p = &r + &p * (squares / earlier);
                p.eval()
            })?,
        ];
        (times, [chain().sum()?, a.dot(&b)?, x.sum()?].map(f32::to_bits))
    }};
}

pub fn run(timer: &Timer<'_>) -> Result {
    for size in [1, 4] {
        let (names, len) = (NAMES.map(|name| format!("{size} member {name}")), timer.len());
        if !timer.wants(&names.each_ref().map(String::as_str)) {
            continue;
        }
        let mut rng = Rng::new(1);
        let (plain, expected) = workloads!(
            &timer.ctx,
            || timer.ctx.finish(),
            |()| rng.uniform::<f32>(&timer.ctx, len),
            |v, offset| gpuvec::Result::Ok(GpuVec::shift(v, offset, 0.0))
        );
        let contexts =
            (0..size).map(|_| Context::on(timer.ctx.device())).collect::<gpuvec::Result<Vec<_>>>()?;
        let each = Team::run(&contexts, |team| {
            // A collective call with no work waits for the others.
            let wait =
                || team.context().finish().and_then(|()| ShardedVec::<bool>::zeros(team, 0).any().map(drop));
            let mut rng = Rng::new(1);
            Ok(workloads!(
                team.context(),
                wait,
                |()| ShardedVec::<f32>::uniform(team, len, &mut rng),
                |v, offset| v.shift(offset, 0.0)
            ))
        })?;
        assert!(each.iter().all(|(_, found)| *found == expected), "a team of {size}");
        for (n, (name, bytes)) in names.iter().zip([20, 8, 36]).enumerate() {
            let launches = each.iter().map(|(times, _)| times[n].1).sum();
            timer.report("gpuvec", name, each[0].0[n].0, bytes * len, launches);
            timer.report("plain", name, plain[n].0, bytes * len, plain[n].1);
        }
    }
    Ok(())
}
