//! Classifies points by a vote of their k nearest neighbours. The distances are never stored: they fuse into the search.

use gpuvec::{Context, GpuArray, GpuVec, Result, Rng};

const KNOWN: usize = 6000;
const UNKNOWN: usize = 400;
const FEATURES: usize = 8;
const CLASSES: usize = 4;
const K: usize = 7;

/// Points scattered around a centre for each class, and their classes.
fn sample(rng: &mut Rng, centres: &GpuArray<f32>, count: usize) -> Result<(GpuArray<f32>, GpuVec<u32>)> {
    let ctx = centres.context();
    let classes = rng.integers(ctx, count, 0..CLASSES as u32);
    // Sixteenths, so that plain Rust gets the same distances in any order.
    let points =
        ((centres.take(0, &classes)? + rng.normal_array(ctx, [count, FEATURES])) * 16.0).round() / 16.0;
    Ok((points, classes))
}

fn main() -> Result<()> {
    let (ctx, mut rng) = (Context::new()?, Rng::new(1));
    println!("device: {}", ctx.device());
    let centres = rng.normal_array(&ctx, [CLASSES, FEATURES]) * 2.0;
    let (known, labels) = sample(&mut rng, &centres, KNOWN)?;
    let (unknown, truth) = sample(&mut rng, &centres, UNKNOWN)?;

    let distances = (unknown.insert_axis(1) - &known).square().sum_axis(2);
    let (_, nearest) = (-distances).top_k_axis::<u32>(1, K)?;
    let votes = labels.reshape([1, KNOWN]).take_along_axis(1, &nearest)?;
    let counts = votes.insert_axis(2).equal(GpuVec::iota(&ctx, CLASSES)).count_axis(1);
    let correct = counts.argmax_axis::<u32>(1).equal(&truth).count()?;
    println!("{correct} of {UNKNOWN} points are in the right class");
    assert!(correct > UNKNOWN * 9 / 10);

    let (known, unknown, nearest) = (known.to_vec()?, unknown.to_vec()?, nearest.to_vec()?);
    for (point, nearest) in unknown.chunks(FEATURES).zip(nearest.chunks(K)) {
        let distance = |other: &[f32]| point.iter().zip(other).map(|(a, b)| (a - b) * (a - b)).sum::<f32>();
        let mut all: Vec<_> = known.chunks(FEATURES).map(distance).zip(0u32..).collect();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        assert!(all[..K].iter().map(|(_, position)| position).eq(nearest));
    }
    println!("the neighbours are those that plain Rust finds");
    Ok(())
}
