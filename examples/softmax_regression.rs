//! Trains a softmax regression on generated clusters, by gradient descent.

use gpuvec::{Context, Device, GpuArray, GpuVec, Rng};

const POINTS: usize = 4000;
const FEATURES: usize = 20;
const CLASSES: usize = 5;
const STEPS: usize = 50;

/// The weights, and the share of fresh points that they put into the right class.
fn train(ctx: &Context) -> gpuvec::Result<(Vec<f32>, f64)> {
    let mut rng = Rng::new(1);
    let centres = rng.normal::<f32>(ctx, CLASSES * FEATURES).reshape([CLASSES, FEATURES]);
    let mut draw = || -> gpuvec::Result<_> {
        let labels = rng.integers::<u32>(ctx, POINTS, 0..CLASSES as u32);
        let points =
            centres.take(0, &labels)? + rng.normal::<f32>(ctx, POINTS * FEATURES).reshape([POINTS, FEATURES]);
        points.eval().map(|()| (points, labels))
    };
    let ((x, labels), (fresh, fresh_labels)) = (draw()?, draw()?);
    let wanted = labels.reshape([POINTS, 1]).equal(GpuVec::<u32>::iota(ctx, CLASSES)).cast::<f32>();

    let (mut weights, mut bias) =
        (GpuArray::zeros(ctx, [FEATURES, CLASSES]), GpuArray::zeros(ctx, [CLASSES]));
    for _ in 0..STEPS {
        let scores = x.matmul(&weights) + &bias;
        let odds = (&scores - scores.max_axis(1).insert_axis(1)).exp();
        let slope = (&odds / odds.sum_axis(1).insert_axis(1) - &wanted) / POINTS as f32;
        slope.eval()?;
        weights -= x.t().matmul(&slope);
        bias -= slope.sum_axis(0);
    }
    let guesses = (fresh.matmul(&weights) + bias).argmax_axis::<u32>(1);
    Ok((weights.to_vec()?, guesses.equal(fresh_labels).count()? as f64 / POINTS as f64))
}

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    let (weights, accuracy) = train(&ctx)?;
    println!("after {STEPS} steps, {:.1}% of fresh points are put into their class", 100.0 * accuracy);
    assert!(accuracy > 0.97);
    assert_eq!(weights, train(&Context::on(&Device::host())?)?.0, "training gives the same bits everywhere");
    Ok(())
}
