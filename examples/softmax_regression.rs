//! Trains a softmax regression on generated clusters, by gradient descent.

use gpuvec::{Context, Device, GpuArray, GpuVec, Rng, grad, try_iterate};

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

    let cross_entropy = |(weights, bias): (GpuArray<f32>, GpuArray<f32>)| {
        let scores = x.matmul(&weights) + bias;
        (scores.logsumexp_axis(1) - scores.vecdot(&wanted)).mean_on_device()
    };
    let first = (GpuArray::zeros(ctx, [FEATURES, CLASSES]), GpuArray::zeros(ctx, [CLASSES]));
    let (weights, bias) = try_iterate(STEPS, first, |(weights, bias)| {
        let slopes = grad((weights.clone(), bias.clone()), cross_entropy)?;
        Ok((weights - slopes.0, bias - slopes.1))
    })?;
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
