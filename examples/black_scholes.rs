//! Prices European calls and puts in one kernel.

use std::f64::consts::FRAC_1_SQRT_2;

use gpuvec::{Context, GpuVec};

const RATE: f64 = 0.05;
const VOLATILITY: f64 = 0.2;

fn normal_cdf(x: &GpuVec<f64>) -> GpuVec<f64> {
    0.5 * (-FRAC_1_SQRT_2 * x).erfc()
}

fn calls_and_puts(spot: &GpuVec<f64>, strike: f64, years: f64) -> [GpuVec<f64>; 2] {
    let spread = VOLATILITY * years.sqrt();
    let d1 = ((spot / strike).ln() + (RATE + VOLATILITY * VOLATILITY / 2.0) * years) / spread;
    let d2 = &d1 - spread;
    let discounted = strike * (-RATE * years).exp();
    [
        spot * normal_cdf(&d1) - discounted * normal_cdf(&d2),
        discounted * normal_cdf(&-d2) - spot * normal_cdf(&-d1),
    ]
}

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    let spots: Vec<_> = (0..=1_000_000).map(|i| 50.0 + f64::from(i) / 10_000.0).collect();

    let [calls, puts] = calls_and_puts(&GpuVec::from_slice(&ctx, &spots)?, 100.0, 1.0);
    gpuvec::eval_together(&[&calls, &puts])?;
    assert_eq!(ctx.stats().launches, 1);

    let (calls, puts, middle) = (calls.to_vec()?, puts.to_vec()?, spots.len() / 2);
    let at_the_money = format!("call {:.4}, put {:.4}", calls[middle], puts[middle]);
    println!("S = K = {}: {at_the_money}", spots[middle]);
    assert_eq!(at_the_money, "call 10.4506, put 5.5735");
    for ((call, put), spot) in calls.iter().zip(&puts).zip(&spots) {
        assert!((call - put - (spot - 100.0 * (-RATE).exp())).abs() < 1e-11);
    }
    println!("put-call parity holds for all {} spot prices", spots.len());
    Ok(())
}
