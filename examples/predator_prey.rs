//! Fits the four rates of the Lotka–Volterra equations to noisy counts of many populations. The derivatives pass
//! through the Runge–Kutta integrator, and Gauss–Newton steps find the rates.

use gpuvec::{Context, GpuVec, Result, Rng, grad, iterate, jacobian};

const POPULATIONS: usize = 2000;
const STEPS: usize = 100;
const STEP: f64 = 0.02;
const RATES: [f64; 4] = [1.1, 0.4, 0.1, 0.5];

type Counts = [GpuVec<f64>; 2];

/// The prey and then the predators, after all the steps.
fn simulate(first: &Counts, rates: &GpuVec<f64>) -> Result<GpuVec<f64>> {
    let rate = |n: usize| rates.slice(n..=n).sum_on_device();
    let [birth, predation, growth, death] = [rate(0)?, rate(1)?, rate(2)?, rate(3)?];
    let slope = |[prey, predators]: &Counts| {
        [prey * (&birth - predators * &predation), predators * (prey * &growth - &death)]
    };
    let moved = |from: &Counts, slope: &Counts, time: f64| [0, 1].map(|n| &from[n] + &slope[n] * time);
    let [prey, predators] = iterate(STEPS, first.clone(), |now| {
        let a = slope(&now);
        let b = slope(&moved(&now, &a, STEP / 2.0));
        let c = slope(&moved(&now, &b, STEP / 2.0));
        let d = slope(&moved(&now, &c, STEP));
        moved(&now, &[0, 1].map(|n| &a[n] + (&b[n] + &c[n]) * 2.0 + &d[n]), STEP / 6.0)
    });
    GpuVec::concat(&[&prey, &predators])
}

fn main() -> Result<()> {
    let (ctx, mut rng) = (Context::new()?, Rng::new(1));
    println!("device: {}", ctx.device());
    let first = [(); 2].map(|()| rng.uniform::<f64>(&ctx, POPULATIONS) * 4.0 + 1.0);
    let noise = rng.normal::<f64>(&ctx, 2 * POPULATIONS) * 0.05;
    let counted = simulate(&first, &GpuVec::from_slice(&ctx, &RATES)?)? + noise;
    let errors = |rates: GpuVec<f64>| Ok(simulate(&first, &rates)? - &counted);

    let mut rates = GpuVec::from_slice(&ctx, &[0.8, 0.3, 0.2, 0.3])?;
    for _ in 0..7 {
        let residual = errors(rates.clone())?;
        println!("rates {:.4?} miss by {:.4}", rates.to_vec()?, residual.square().mean()?.sqrt());
        rates -= jacobian(rates.clone(), errors)?.lstsq(&residual)?;
    }
    assert!(rates.to_vec()?.iter().zip(RATES).all(|(found, rate)| (found - rate).abs() < 0.005));
    let slope = grad(rates, |rates| errors(rates)?.square().mean_on_device())?;
    assert!(slope.norm()? < 1e-8, "the mean square error is at its minimum");
    Ok(())
}
