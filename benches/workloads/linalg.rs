//! Dense linear algebra on normal draws. Each row checks the residual of its last matrix in plain Rust, along one vector.

use std::marker::PhantomData;

use gpuvec::{DeviceKind, Field, Float, GpuArray, GpuVec, Rng, Triangle};

use crate::Result;
use crate::check::wide;
use crate::timer::Timer;

const FACTORISATIONS: &str = "cholesky lu substitute inv";

pub fn run(timer: &Timer<'_>) -> Result {
    let on_a_gpu: &[(&str, &[[usize; 3]])] = &[
        (FACTORISATIONS, &[[1, 1024, 1024], [1, 4096, 4096], [1, 8192, 8192], [1, 1500, 1500]]),
        (FACTORISATIONS, &[[1 << 18, 4, 4], [1 << 14, 32, 32], [512, 128, 128], [100_000, 6, 6]]),
        ("solve", &[[1, 100, 100], [1, 2048, 2048], [1 << 14, 12, 12]]),
        ("qr eigh svd", &[[1, 1024, 1024], [1, 4096, 4096], [32, 100, 100]]),
        ("qr lstsq svd", &[[1, 1 << 20, 64], [1, 20_000, 300]]),
        ("eigh svd", &[[1 << 14, 4, 4], [1 << 14, 32, 32]]),
    ];
    let on_a_cpu: &[(&str, &[[usize; 3]])] =
        &[(FACTORISATIONS, &[[1, 1024, 1024], [4096, 8, 8]]), ("qr eigh svd", &[[1, 512, 512]])];
    for (calls, shapes) in if timer.ctx.device().kind() == DeviceKind::Gpu { on_a_gpu } else { on_a_cpu } {
        for (call, &shape) in calls.split(' ').flat_map(|call| shapes.iter().map(move |shape| (call, shape)))
        {
            Row::<f32> { timer, call, shape, element: PhantomData }.run()?;
            Row::<f64> { timer, call, shape, element: PhantomData }.run()?;
        }
        timer.ctx.trim();
    }
    first_solve(timer)
}

/// Set `CUDA_CACHE_DISABLE=1`, or this finds its kernels in the driver's cache.
fn first_solve(timer: &Timer<'_>) -> Result {
    let (name, side) = ("first solve 2^20", 1024);
    if !timer.wants(&[name]) {
        return Ok(());
    }
    let cold = timer.cold()?;
    let elements: Vec<_> =
        (0..side * side).map(|n| if n % (side + 1) == 0 { 1025.0 } else { 1.0f64 }).collect();
    let a = GpuArray::from_slice(&cold.ctx, [side, side], &elements)?;
    cold.once_each("gpuvec", name, 1, [Ok(GpuVec::from_slice(&cold.ctx, &vec![2048.0; side])?)], |b| {
        assert!(a.solve(&b)?.to_vec()?.iter().all(|x| (x - 1.0).abs() < 1e-12));
        Ok(())
    })
}

struct Row<'a, T> {
    timer: &'a Timer<'a>,
    call: &'a str,
    shape: [usize; 3],
    element: PhantomData<T>,
}

/// The product of the last matrices of some batches, and a fixed vector.
fn image<T: Float>(factors: &[GpuArray<T>]) -> Result<Vec<f64>> {
    let mut x: Vec<_> = (0..factors[factors.len() - 1].shape()[2]).map(|n| (n as f64).cos()).collect();
    for factor in factors.iter().rev() {
        let elements = factor.slice(factor.shape()[0] - 1).to_vec()?;
        x = elements.chunks(x.len()).map(|row| row.iter().zip(&x).map(|(&a, x)| wide(a) * x).sum()).collect();
    }
    Ok(x)
}

impl<T: Float + Field<Real = T>> Row<'_, T> {
    fn run(&self) -> Result {
        let Self { timer, call, shape: shape @ [batch, rows, columns], .. } = *self;
        let (kind, len) = (std::any::type_name::<T>(), batch * rows * columns);
        let name = format!("linalg {call} {kind} {batch}x{rows}x{columns} 2^{}", len.ilog2());
        if !timer.wants(&[&name]) {
            return Ok(());
        }
        let (ctx, mut rng) = (&timer.ctx, Rng::new(1));
        let mut a = rng.normal_array::<T>(ctx, shape);
        let b = rng.normal_array::<T>(ctx, [batch, rows, if call == "substitute" { rows } else { 1 }]);
        let eye = |side| GpuArray::<T>::eye(ctx, side).insert_axis(0);
        match call {
            "eigh" => a = &a + a.t(),
            "cholesky" | "substitute" => a = &a + a.t() + eye(rows) * T::of(16.0 * (rows as f64).sqrt()),
            // Among so many, some would be singular in `f32`.
            "inv" | "solve" if batch > 1 => a += eye(rows).flip(1) * T::of(8.0 * (rows as f64).sqrt()),
            _ => {}
        }
        gpuvec::eval_together(&[&a, &b])?;

        let results = || {
            let results = match call {
                "cholesky" => vec![a.cholesky()?],
                "lu" => return a.lu().map(|lu| vec![lu.l(), lu.u()]),
                "substitute" => vec![a.solve_triangular(&b, Triangle::Lower)?],
                "inv" => vec![a.inv()?],
                "solve" => vec![a.solve(&b)?],
                "lstsq" => vec![a.lstsq(&b)?],
                "qr" => a.qr().map(|(q, r)| vec![q, r])?,
                "eigh" => a.eigh().map(|(values, vectors)| vec![vectors, values])?,
                _ => a.svd().map(|(u, s, vh)| vec![u, s, vh])?,
            };
            results.iter().try_for_each(GpuArray::eval).map(|()| results)
        };
        timer.time_bytes("gpuvec", &name, 0, || Ok(results()?))?;
        #[cfg(faer)]
        self.beside_faer(&name, &a)?;

        let [x, y, z] = results().map(|all| std::array::from_fn(|n| all[n.min(all.len() - 1)].clone()))?;
        let diagonal = |values: GpuArray<T>| eye(columns) * values.insert_axis(1);
        let (got, expected) = match call {
            "cholesky" => (vec![x.clone(), x.t()], vec![a]),
            "lu" => (vec![x, y], vec![a.take_along_axis(1, &a.lu()?.permutation().insert_axis(2))?]),
            "substitute" => (vec![a.tril(0), x], vec![b]),
            "inv" => (vec![a, x], vec![eye(rows)]),
            "solve" => (vec![a, x], vec![b]),
            "lstsq" => (vec![a.t(), a.clone(), x], vec![a.t(), b]),
            "qr" => (vec![x, y], vec![a]),
            "eigh" => (vec![x.clone(), diagonal(y), x.t()], vec![a]),
            _ => (vec![x, diagonal(y), z], vec![a]),
        };
        let (got, expected) = (image(&got)?, image(&expected)?);
        let error = got.iter().zip(&expected).map(|(a, b)| (a - b).abs()).fold(0.0, |sum, gap| sum + gap);
        // A solution's residual grows with the matrix's condition.
        let slack = if ["inv", "solve"].contains(&call) { 10 * columns } else { 30 } * columns;
        let bound = wide(T::epsilon()) * slack as f64 * expected.iter().map(|x| x.abs()).sum::<f64>();
        assert!(error <= bound, "{name} has the residual {error}, above {bound}");
        Ok(())
    }

    #[cfg(faer)]
    fn beside_faer(&self, name: &str, a: &GpuArray<T>) -> Result {
        let (elements, [batch, side, _]) = (a.to_vec()?, self.shape);
        macro_rules! time {
            ($t:ty) => {{
                let a = faer::Mat::from_fn(side, side, |i, j| wide(elements[i * side + j]) as $t);
                match self.call {
                    "cholesky" => self.timer.time_bytes("faer", name, 0, || Ok(a.llt(faer::Side::Lower)?)),
                    "lu" => self.timer.time_bytes("faer", name, 0, || Ok(a.partial_piv_lu())),
                    _ => Ok(()),
                }
            }};
        }
        match size_of::<T>() {
            _ if batch > 1 => Ok(()),
            4 => time!(f32),
            _ => time!(f64),
        }
    }
}
