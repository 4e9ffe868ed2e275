//! Gravity between all pairs of bodies, in memory that grows only with their number.

use gpuvec::{Context, GpuArray};

const BODIES: usize = 2000;
const STEPS: usize = 3;
const DT: f32 = 0.02;
/// Added to each squared distance, so that a close pair has a finite force, and a body none on itself.
const SOFTENING: f32 = 0.05;

/// From each body to each other: the `[n, n, 3]` gaps and the `[n, n]` distances. Neither is stored.
fn pairs(positions: &GpuArray<f32>) -> (GpuArray<f32>, GpuArray<f32>) {
    let gap = positions - positions.insert_axis(1);
    let distance = ((&gap * &gap).sum_axis(2) + SOFTENING).sqrt();
    (gap, distance)
}

fn accelerations(positions: &GpuArray<f32>, masses: &GpuArray<f32>) -> GpuArray<f32> {
    let (gap, distance) = pairs(positions);
    (gap * (masses / distance.powi(3)).insert_axis(2)).sum_axis(1)
}

/// The kinetic and the potential energy. The latter includes a constant: each body's with itself.
fn energies(
    positions: &GpuArray<f32>,
    velocities: &GpuArray<f32>,
    masses: &GpuArray<f32>,
) -> gpuvec::Result<[f32; 2]> {
    let (_, distance) = pairs(positions);
    let kinetic = 0.5 * masses.dot((velocities * velocities).sum_axis(1))?;
    Ok([kinetic, -0.5 * masses.dot((masses / distance).sum_axis(1))?])
}

fn accelerations_in_rust(positions: &[f32], masses: &[f32]) -> Vec<f64> {
    let pull_on = |body: &[f32]| {
        positions.chunks(3).zip(masses).fold([0.0; 3], |total, (other, &mass)| {
            let gap = [0, 1, 2].map(|c| f64::from(other[c]) - f64::from(body[c]));
            let squared = gap.iter().map(|gap| gap * gap).sum::<f64>() + f64::from(SOFTENING);
            let pull = f64::from(mass) / (squared * squared.sqrt());
            [0, 1, 2].map(|c| total[c] + gap[c] * pull)
        })
    };
    positions.chunks(3).flat_map(pull_on).collect()
}

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    // A cloud at rest, whose mass is about 1.
    let mut rng = fastrand::Rng::with_seed(1);
    let positions: Vec<_> = (0..BODIES * 3).map(|_| rng.f32()).collect();
    let masses: Vec<_> = (0..BODIES).map(|_| (rng.f32() + 0.5) / BODIES as f32).collect();
    let expected = accelerations_in_rust(&positions, &masses);

    let mut positions = GpuArray::from_slice(&ctx, [BODIES, 3], &positions)?;
    let mut velocities = GpuArray::from_slice(&ctx, [BODIES, 3], &[0.0; BODIES * 3])?;
    let masses = GpuArray::from_slice(&ctx, [BODIES], &masses)?;
    for (got, expected) in accelerations(&positions, &masses).to_vec()?.into_iter().zip(expected) {
        assert!((f64::from(got) - expected).abs() < 1e-5, "got {got}, expected {expected}");
    }

    let [_, start] = energies(&positions, &velocities, &masses)?;
    for _ in 0..STEPS {
        positions += &velocities * (DT / 2.0);
        velocities += accelerations(&positions, &masses) * DT;
        positions += &velocities * (DT / 2.0);
    }
    let [kinetic, potential] = energies(&positions, &velocities, &masses)?;
    let (released, bytes) = (start - potential, ctx.stats().bytes_peak as usize / BODIES);
    println!(
        "{BODIES} bodies turned {released:.6} of potential into {kinetic:.6} of kinetic energy, in {bytes} bytes each"
    );
    assert!((kinetic / released - 1.0).abs() < 0.01);
    // One `f32` for each pair would be 8,000.
    assert!(bytes < 128);
    Ok(())
}
