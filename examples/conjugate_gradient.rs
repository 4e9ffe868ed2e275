//! Solves a one-dimensional Poisson problem by conjugate gradients, for any float type.

use gpuvec::{Context, Float, GpuVec};

/// The matrix with 2 on its diagonal and -1 beside it, times `v`.
fn laplacian<T: Float>(v: &GpuVec<T>) -> GpuVec<T> {
    T::of(2.0) * v - v.shift(1, T::zero()) - v.shift(-1, T::zero())
}

/// The solution and the number of steps. The host waits only in every 16th, to check the residual.
fn solve<T: Float>(b: &GpuVec<T>) -> gpuvec::Result<(GpuVec<T>, usize)> {
    let (mut x, mut r, mut p) = (GpuVec::zeros(b.context(), b.len()), b.clone(), b.clone());
    let mut squares = r.dot_on_device(&r)?;
    let (enough, mut steps) = (squares.get()? * T::epsilon().powi(2), 0);
    while steps % 16 != 0 || squares.get()? > enough {
        let ap = laplacian(&p);
        let alpha = &squares / p.dot_on_device(&ap)?;
        x = &x + &p * &alpha;
        r = &r - ap * &alpha;
        let next = r.dot_on_device(&r)?;
        p = &r + &p * (&next / &squares);
        squares = next;
        gpuvec::eval_together(&[&x, &p])?;
        steps += 1;
    }
    Ok((x, steps))
}

/// `-u'' = 6t` with `u(0) = u(1) = 0` has the solution `t - t³`, at which the differences are exact.
fn check<T: Float>(ctx: &Context, len: usize, tolerance: f64) -> gpuvec::Result<()> {
    let h = 1.0 / (len + 1) as f64;
    let (u, steps) = solve(&((GpuVec::<T>::iota(ctx, len) + T::one()) * T::of(6.0 * h.powi(3))))?;

    let exact = (1..=len).map(|i| i as f64 * h).map(|t| t - t.powi(3));
    let errors: Vec<_> =
        u.to_vec()?.into_iter().zip(exact).map(|(u, exact)| (u - T::of(exact)).abs()).collect();
    assert!(errors.iter().all(|&error| error < T::of(tolerance)));
    let worst = errors.into_iter().fold(T::zero(), T::max);
    println!("{}: {len} unknowns in {steps} steps, off by at most {worst:?}", std::any::type_name::<T>());
    Ok(())
}

fn main() -> gpuvec::Result<()> {
    let ctx = Context::new()?;
    println!("device: {}", ctx.device());
    check::<f32>(&ctx, 200, 1e-4)?;
    check::<f64>(&ctx, 2000, 1e-10)
}
