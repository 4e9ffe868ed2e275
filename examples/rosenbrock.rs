//! argmin's own L-BFGS on the extended Rosenbrock function of a million variables. Every device takes the
//! same steps as the host, to the last bit. Usage: `rosenbrock [PAIRS OF VARIABLES]`

use argmin::core::{CostFunction, Error, Executor, Gradient, State};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;
use gpuvec::{Context, Device, GpuScalar, GpuVec, grad};

/// The sum of `100 (y - x²)² + (1 - x)²` over pairs, with all the `x`s before the `y`s.
fn height(point: GpuVec<f64>) -> gpuvec::Result<GpuScalar<f64>> {
    let (x, y) = (point.slice(..point.len() / 2), point.slice(point.len() / 2..));
    ((y - x.square()).square() * 100.0 + (1.0 - x).square()).sum_on_device()
}

struct Rosenbrock;

impl CostFunction for Rosenbrock {
    type Param = GpuVec<f64>;
    type Output = f64;

    fn cost(&self, point: &GpuVec<f64>) -> Result<f64, Error> {
        Ok(height(point.clone())?.get()?)
    }
}

impl Gradient for Rosenbrock {
    type Param = GpuVec<f64>;
    type Gradient = GpuVec<f64>;

    fn gradient(&self, point: &GpuVec<f64>) -> Result<GpuVec<f64>, Error> {
        Ok(grad(point.clone(), height)?)
    }
}

/// The number of iterations, and the minimum's place.
fn minimise(ctx: &Context, pairs: usize) -> Result<(u64, Vec<f64>), Error> {
    let spread = GpuVec::<f64>::iota(ctx, pairs) * (0.01 / pairs as f64);
    let first = GpuVec::concat(&[&(&spread - 1.2), &(spread + 1.0)])?;
    let solver = LBFGS::new(MoreThuenteLineSearch::new(), 7).with_tolerance_grad(1e-6)?;
    let start = std::time::Instant::now();
    let state =
        Executor::new(Rosenbrock, solver).configure(|state| state.param(first).max_iters(500)).run()?.state;
    let (iterations, cost, stats) = (state.get_iter(), state.get_best_cost(), ctx.stats());
    println!(
        "{}: {iterations} iterations to {cost:e}, in {:.2?} with {} compiles",
        ctx.device(),
        start.elapsed(),
        stats.compiles
    );
    Ok((iterations, state.get_best_param().expect("there was an iteration").to_vec()?))
}

fn main() -> Result<(), Error> {
    let ctx = Context::new()?;
    let given = std::env::args().nth(1).unwrap_or_else(|| "500000".to_owned());
    let usage =
        || Error::msg(format!("usage: rosenbrock [PAIRS], with a whole number from 1, not {given:?}"));
    let pairs = given.parse().ok().filter(|&pairs| pairs > 0).ok_or_else(usage)?;
    let (iterations, point) = minimise(&ctx, pairs)?;
    assert!(point.iter().all(|part| (part - 1.0).abs() < 1e-6), "the minimum is where every variable is 1");
    if *ctx.device() != Device::host() {
        assert!(
            (iterations, point) == minimise(&Context::on(&Device::host())?, pairs)?,
            "the host takes other steps"
        );
    }
    Ok(())
}
