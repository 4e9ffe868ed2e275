//! An ensemble of Lorenz systems under the classical Runge-Kutta method. The equations are an ordinary
//! Rust function, which runs on vectors inside one kernel, and on numbers for the check.

use std::ops::{Add, Mul, Sub};

use gpuvec::{Context, GpuVec, Rng, iterate};

const SYSTEMS: usize = 1 << 14;
const STEPS: usize = 3000;
const STEP: f32 = 0.01;

trait Value:
    Clone + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Mul<f32, Output = Self>
{
}

impl Value for f32 {}
impl Value for GpuVec<f32> {}

fn lorenz<V: Value>([x, y, z]: [V; 3]) -> [V; 3] {
    [
        (y.clone() - x.clone()) * 10.0,
        x.clone() * 28.0 - x.clone() * z.clone() - y.clone(),
        x * y - z * (8.0 / 3.0),
    ]
}

fn runge_kutta<V: Value>(slope: impl Fn([V; 3]) -> [V; 3], state: [V; 3]) -> [V; 3] {
    let ahead =
        |slope: &[V; 3], time: f32| std::array::from_fn(|n| state[n].clone() + slope[n].clone() * time);
    let a = slope(state.clone());
    let b = slope(ahead(&a, STEP / 2.0));
    let c = slope(ahead(&b, STEP / 2.0));
    let d = slope(ahead(&c, STEP));
    let total = std::array::from_fn(|n| a[n].clone() + (b[n].clone() + c[n].clone()) * 2.0 + d[n].clone());
    ahead(&total, STEP / 6.0)
}

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());

    let mut rng = Rng::new(1963);
    let first = [(); 3].map(|()| rng.uniform::<f32>(&ctx, SYSTEMS) * 0.001 + 1.0);
    let state = <(_, _, _)>::from(first.clone());
    let (x, y, z) = iterate(STEPS, state, |state| runge_kutta(lorenz, state.into()).into());
    println!("the spread of x grew from {:.1e} to {:.1}", first[0].std(0)?, x.std(0)?);

    // The system is chaotic, so one wrong bit in any step would show.
    for i in (0..SYSTEMS).step_by(257) {
        let start = [first[0].get(i)?, first[1].get(i)?, first[2].get(i)?];
        let expected = (0..STEPS).fold(start, |state, _| runge_kutta(lorenz, state));
        assert_eq!([x.get(i)?, y.get(i)?, z.get(i)?], expected);
    }
    println!("after {STEPS} steps, the systems that were checked have Rust's bits");
    Ok(())
}
