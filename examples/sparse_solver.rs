//! Conjugate gradients with a diagonal preconditioner. Usage: `sparse_solver [FILE.mtx]`
//!
//! The matrix must be symmetric and positive definite. Without a file, it is Poisson's on a square.

use std::error::Error;

use gpuvec::{Context, GpuCsr, GpuVec};

const SIDE: usize = 100;
const TOLERANCE: f64 = 1e-10;

fn poisson(ctx: &Context) -> gpuvec::Result<GpuCsr<f64>> {
    let mut triplets = Vec::new();
    for point in 0..SIDE * SIDE {
        triplets.push((point, point, 4.0));
        for step in [1, SIDE].into_iter().filter(|step| point / step % SIDE > 0) {
            triplets.extend([(point, point - step, -1.0), (point - step, point, -1.0)]);
        }
    }
    GpuCsr::from_triplets(ctx, [SIDE * SIDE; 2], &triplets)
}

/// The solution and the number of steps.
fn solve(a: &GpuCsr<f64>, b: &GpuVec<f64>) -> Result<(GpuVec<f64>, usize), Box<dyn Error>> {
    let (diagonal, enough) = (a.diagonal(), TOLERANCE * b.norm()?);
    diagonal.eval()?;
    let (mut x, mut r, mut p) = (GpuVec::zeros(b.context(), b.len()), b.clone(), b / &diagonal);
    let mut rz = r.dot_on_device(&p)?;
    for steps in 0..100 * b.len() + 1 {
        match r.norm()? {
            left if left <= enough => return Ok((x, steps)),
            left if !left.is_finite() => break,
            _ => {}
        }
        let ap = a.matvec(&p);
        let alpha = &rz / p.dot_on_device(&ap)?;
        x += &p * &alpha;
        r -= ap * &alpha;
        let z = &r / &diagonal;
        let next = r.dot_on_device(&z)?;
        (p, rz) = (z + p * (&next / &rz), next);
    }
    Err("no solution was found: is the matrix symmetric and positive definite?".into())
}

fn main() -> Result<(), Box<dyn Error>> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    let a = std::env::args_os()
        .nth(1)
        .map_or_else(|| poisson(&ctx), |path| GpuCsr::load_matrix_market(&ctx, path))?;
    let [rows, columns] = a.shape();
    if rows != columns {
        return Err(format!("the matrix must be square, but has {rows} rows and {columns} columns").into());
    }
    let (x, steps) = solve(&a, &GpuVec::full(&ctx, rows, 1.0))?;

    let (xs, mut residuals) = (x.to_vec()?, vec![1.0; rows]);
    a.to_sprs()?.iter().for_each(|(value, (row, column))| residuals[row] -= value * xs[column]);
    let worst = residuals.iter().fold(0.0, |worst, residual| residual.abs().max(worst));
    println!("{rows} unknowns and {} entries in {steps} steps; no residual is over {worst:.1e}", a.nnz());
    assert!(worst < 1e-4);
    Ok(())
}
