//! Heat leaves a plate, in steps too long for an explicit method: tridiagonal solves with `scan_axis`.

#[path = "solvers/implicit_heat.rs"]
mod solver;

use gpuvec::{Context, GpuArray};

const SIDE: usize = 100;
const STEPS: usize = 60;

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    let (mode, factor) = solver::mode(SIDE);
    let first = GpuArray::from_slice(&ctx, [SIDE, SIDE], &mode)?;
    let (last, left) = (solver::on_device(first.clone(), STEPS), factor.powi(STEPS as i32));
    let error = (last - first * left).abs().max()?.unwrap_or(0.0);
    assert!(error < 1e-12);
    println!(
        "after {STEPS} steps {:.1}% of the heat is left, within {error:.0e} of the exact answer",
        100.0 * left
    );
    Ok(())
}
