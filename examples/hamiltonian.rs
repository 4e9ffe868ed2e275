//! Hamiltonian Monte Carlo on a banana-shaped density, in many chains at once. The forces are gradients, and a whole
//! transition is planned once and replayed.

use gpuvec::{Context, GpuVec, Result, Rng, grad, try_iterate};

const CHAINS: usize = 20_000;
const TRANSITIONS: usize = 60;
const LEAPS: usize = 12;
const STEP: f32 = 0.15;

type Pair = [GpuVec<f32>; 2];

/// Minus the log density: `x` is normal, and so is `y` around `x² / 2`.
fn potential([x, y]: &Pair) -> GpuVec<f32> {
    (x.square() + (y - x.square() * 0.5).square()) * 0.5
}

fn energy(place: &Pair, [u, v]: &Pair) -> GpuVec<f32> {
    potential(place) + (u.square() + v.square()) * 0.5
}

fn moved(from: &Pair, by: &Pair, time: f32) -> Pair {
    [0, 1].map(|n| &from[n] + &by[n] * time)
}

fn leapfrog((place, momentum): (Pair, Pair)) -> Result<(Pair, Pair)> {
    let middle = moved(&place, &momentum, STEP / 2.0);
    // The chains are independent, so the gradient of the sum has each one's own.
    let slope = grad(middle.clone(), |place| potential(&place).sum_on_device())?;
    let momentum = moved(&momentum, &slope, -STEP);
    Ok((moved(&middle, &momentum, STEP / 2.0), momentum))
}

fn main() -> Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    let zeros = || GpuVec::<f32>::zeros(&ctx, CHAINS);
    let first = ([zeros(), zeros()], zeros(), Rng::new(1));
    let ([x, y], accepted, _) = try_iterate(TRANSITIONS, first, |(place, accepted, mut rng)| {
        let momentum = [(); 2].map(|()| rng.normal(&ctx, CHAINS));
        let before = energy(&place, &momentum);
        let (proposal, momentum) = try_iterate(LEAPS, (place.clone(), momentum), leapfrog)?;
        let accepts = rng.uniform::<f32>(&ctx, CHAINS).less((before - energy(&proposal, &momentum)).exp());
        Ok(([0, 1].map(|n| accepts.select(&proposal[n], &place[n])), accepted + accepts.cast::<f32>(), rng))
    })?;

    let (share, (x_mean, x_var), (y_mean, y_var)) =
        (accepted.mean()? / TRANSITIONS as f32, x.mean_var(1)?, y.mean_var(1)?);
    println!(
        "{:.1}% accepted; x {x_mean:.3} ± {:.3}, y {y_mean:.3} ± {:.3}",
        100.0 * share,
        x_var.sqrt(),
        y_var.sqrt()
    );
    assert!(share > 0.95);
    for (found, exact) in [(x_mean, 0.0), (x_var, 1.0), (y_mean, 0.5), (y_var, 1.5)] {
        assert!((found - exact).abs() < 0.07, "{found} is not {exact}");
    }
    Ok(())
}
