//! Tracks 100,000 targets in a plane, each with a Kalman filter of its own. A step is recorded once, and then replayed.

use gpuvec::{Context, GpuArray, Result, Rng, record};

const TARGETS: usize = 100_000;
const STEPS: usize = 20;

type Batch = GpuArray<f32>;

fn main() -> Result<()> {
    let (ctx, mut rng) = (Context::new()?, Rng::new(1));
    println!("device: {}", ctx.device());
    // A state is a position and a velocity, and only the position is seen.
    let eye = Batch::eye(&ctx, 4);
    let (motion, sensor, jolt) = (&eye + eye.shift(1, 2, 0.0), eye.slice(..2), 0.1);
    let blur = rng.uniform_array::<f32>(&ctx, [TARGETS, 1, 1]) + 0.5;
    let sensor_noise = Batch::eye(&ctx, 2) * blur.square();

    let filter = record(|(mean, covariance, seen): (Batch, Batch, Batch)| {
        let mean = motion.matmul(&mean);
        let covariance = motion.matmul(&covariance).matmul(&motion.t()) + &eye * (jolt * jolt);
        let projected = sensor.matmul(&covariance);
        let surprise = projected.matmul(&sensor.t()) + &sensor_noise;
        let gain = surprise.cholesky()?.cholesky_solve(&projected)?.t();
        Ok((&mean + gain.matmul(&(seen - sensor.matmul(&mean))), covariance - gain.matmul(&projected)))
    });

    let mut truth = rng.normal_array::<f32>(&ctx, [TARGETS, 4, 1]);
    let (mut mean, mut covariance) = (Batch::zeros(&ctx, [TARGETS, 4, 1]), eye.broadcast_to([TARGETS, 4, 4]));
    for _ in 0..STEPS {
        truth = motion.matmul(&truth) + rng.normal_array(&ctx, [TARGETS, 4, 1]) * jolt;
        let seen = sensor.matmul(&truth) + rng.normal_array(&ctx, [TARGETS, 2, 1]) * &blur;
        (mean, covariance) = filter.call((mean, covariance, seen))?;
    }

    // If the filters know their own errors, this has the mean of a chi-square with four degrees of freedom.
    let errors = mean - truth;
    let score = covariance.solve(&errors)?.dot(&errors)? / TARGETS as f32;
    println!("the mean squared error, in units of each filter's covariance, is {score:.3}");
    assert!((score - 4.0).abs() < 0.05);
    Ok(())
}
