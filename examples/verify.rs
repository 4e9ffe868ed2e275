//! A property test finds a planted bug in a GPU function, and shrinks its input.

use gpuvec::testing::{compare, vectors};
use gpuvec::{Context, GpuVec};
use proptest::test_runner::{Config, RngSeed, TestError, TestRunner};

/// The mean of two numbers, rounded down. The bug: the sum wraps.
fn midpoint(a: &GpuVec<u32>, b: &GpuVec<u32>) -> GpuVec<u32> {
    (a + b) / 2
}

fn fixed_midpoint(a: &GpuVec<u32>, b: &GpuVec<u32>) -> GpuVec<u32> {
    (a & b) + (a ^ b) / 2
}

type Midpoint = fn(&GpuVec<u32>, &GpuVec<u32>) -> GpuVec<u32>;

fn verify(ctx: &Context, function: Midpoint) -> Result<(), TestError<[Vec<u32>; 2]>> {
    let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    TestRunner::new(config).run(&vectors(0..=2000), |[xs, ys]| {
        let got = function(&GpuVec::from_slice(ctx, &xs)?, &GpuVec::from_slice(ctx, &ys)?).to_vec()?;
        let expected: Vec<_> = xs.iter().zip(&ys).map(|(x, y)| x.midpoint(*y)).collect();
        Ok(compare(&got, &expected, 0)?)
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());

    let Err(TestError::Fail(reason, [xs, ys])) = verify(&ctx, midpoint) else {
        panic!("the bug went unseen")
    };
    println!("midpoint({xs:?}, {ys:?}): {reason}");
    assert!(xs.len() == 1 && xs[0].checked_add(ys[0]).is_none());

    verify(&ctx, fixed_midpoint)?;
    println!("fixed_midpoint passes");
    Ok(())
}
