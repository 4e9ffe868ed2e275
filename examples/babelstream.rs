//! The five steps of the BabelStream benchmark, and the memory speed of each.

use std::time::{Duration, Instant};

use gpuvec::{Context, DeviceKind, GpuVec};

const ROUNDS: usize = 100;
const SCALAR: f64 = 0.4;

/// Each step's name, and how many vectors it reads or writes.
const STEPS: [(&str, usize); 5] = [("copy", 2), ("mul", 2), ("add", 3), ("triad", 3), ("dot", 2)];

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    let len = if ctx.device().kind() == DeviceKind::Gpu { 1 << 27 } else { 1 << 21 };
    println!("device: {}; {len} f64s, best of {ROUNDS} rounds", ctx.device());

    let [mut a, mut b, mut c] = [0.1, 0.2, 0.0].map(|value| GpuVec::full(&ctx, len, value));
    gpuvec::eval_together(&[&a, &b, &c])?;
    let (mut dot, mut best) = (0.0, [Duration::MAX; STEPS.len()]);
    for _ in 0..ROUNDS {
        for (step, best) in best.iter_mut().enumerate() {
            let start = Instant::now();
            match step {
                // `a.clone()` would share the buffer and move nothing.
                0 => c = GpuVec::concat(&[&a])?,
                1 => b = SCALAR * &c,
                2 => c = &a + &b,
                3 => a = &b + SCALAR * &c,
                _ => dot = a.dot(&b)?,
            }
            gpuvec::eval_together(&[&a, &b, &c])?;
            ctx.finish()?;
            *best = start.elapsed().min(*best);
        }
    }
    for ((name, vectors), time) in STEPS.into_iter().zip(best) {
        println!(
            "{name:>6} {:>8.1} GB/s",
            (vectors * len * size_of::<f64>()) as f64 / time.as_nanos() as f64
        );
    }

    let [x, y, z] = (0..ROUNDS).fold([0.1, 0.2, 0.0], |[a, _, _], _| {
        let b = SCALAR * a;
        [b + SCALAR * (a + b), b, a + b]
    });
    for (vector, expected) in [(a, x), (b, y), (c, z)] {
        assert!(vector.to_vec()?.iter().all(|&got| got == expected));
    }
    assert!((dot / (x * y * len as f64) - 1.0).abs() < 1e-14);
    println!("every element matches the recurrence on scalars");
    Ok(())
}
