//! Fourier transforms. A row's name gives the call, the type and the shape.

use gpuvec::{DeviceKind, Element, Float, GpuArray, GpuVec, Rng};
use num_complex::Complex;
use rayon::prelude::*;
use std::f64::consts::TAU;

use crate::Result;
use crate::timer::Timer;

pub fn run(at: &Timer<'_>) -> Result {
    let (len, side) = (at.len(), 1 << (at.log_len / 2));
    let rows = |points: usize| [len / points, points];
    for points in [256, 1024, 4096, 1000, 1009, 1 << 20, len, 16, 360, 2187, 1 << 13, 1 << 16, 31 << 10] {
        row::<f32>(at, "fft", &rows(points))?;
    }
    for (call, points) in [("rfft", 4096), ("irfft", 4096), ("rfft", len), ("ifft", 1024), ("power", 1024)] {
        row::<f32>(at, call, &rows(points))?;
    }
    row::<f32>(at, "fft", &[1, 4096])?;
    row::<f32>(at, "fftn", &[side; 2])?;
    row::<f32>(at, "fftn", &[side / 8, side / 8])?;
    row::<f64>(at, "fft", &[len / 2048, 1024])?;
    row::<f64>(at, "fftn", &[1 << ((at.log_len - 1) / 3); 3])?;
    first_calls(at)
}

fn row<R: Float + rustfft::FftNum + Into<f64>>(at: &Timer<'_>, call: &str, shape: &[usize]) -> Result
where
    Complex<R>: Element,
{
    let (len, points) = (shape.iter().product::<usize>(), shape[shape.len() - 1]);
    let sizes: Vec<_> = shape.iter().map(usize::to_string).collect();
    let name = format!("{call} {} {}", std::any::type_name::<R>(), sizes.join("x"));
    let timer = Timer { ctx: at.ctx.clone(), log_len: len.ilog2(), ..*at };
    if !timer.wants(&[&name]) {
        return Ok(());
    }
    let mut rng = Rng::new(1);
    let mut draw = |len| rng.uniform::<R>(&timer.ctx, len) - R::of(0.5);
    let (x, window) = (draw(len).reshape(shape), draw(points));
    let z = GpuArray::from_parts(&x, draw(len).reshape(shape));
    let (half, size) = (x.rfft_axis(shape.len() - 1)?, size_of::<R>());
    gpuvec::eval_together(&[&x, &z, &window, &half])?;

    // Each result's element 1 is checked against a direct sum.
    let bin = |lane: &GpuArray<Complex<R>>, sign: f64| -> Result<Complex<f64>> {
        let terms = lane.to_vec()?.into_iter().enumerate();
        let turn = |j: usize| Complex::cis(sign * TAU * (j % points) as f64 / points as f64);
        Ok(terms.map(|(j, z)| Complex::new(z.re.into(), z.im.into()) * turn(j)).sum())
    };
    let first = |array: &GpuArray<Complex<R>>| array.slice_axis(0, 0);
    let (bytes, expected, transform): (_, _, &dyn Fn() -> gpuvec::Result<_>) = match call {
        "fft" => (4 * size, bin(&first(&z), -1.0)?, &|| stored(z.fft_axis(1)?)),
        "ifft" => (4 * size, bin(&first(&z), 1.0)? / points as f64, &|| stored(z.ifft_axis(1)?)),
        "fftn" => (4 * size, bin(&z, -1.0)?, &|| stored(z.fftn()?)),
        "rfft" => (2 * size, bin(&first(&x.cast()), -1.0)?, &|| stored(x.rfft_axis(1)?)),
        "irfft" => (2 * size, x.get([0, 1])?.into().into(), &|| stored(half.irfft_axis(1, points)?)),
        _ => (3 * size, bin(&first(&z).scale(&window), -1.0)?.norm_sqr().into(), &|| {
            let power = z.scale(&window).fft_axis(1)?.norm_sqr();
            stored(power)
        }),
    };
    timer.time_bytes("gpuvec", &name, bytes * len, || Ok(transform()?))?;
    let got = transform()?.flatten().get(1)?;
    let tolerance = 1e3 * R::epsilon().into() * expected.norm().max(0.1);
    assert!((got - expected).norm() < tolerance, "{name}: {got}, not {expected}");

    if timer.ctx.device().kind() == DeviceKind::Host && call == "fft" {
        let (plan, zs) = (rustfft::FftPlanner::new().plan_fft_forward(points), z.to_vec()?);
        let (mut out, share) = (zs.clone(), shape[0].div_ceil(rayon::current_num_threads()) * points);
        timer.time_bytes("rustfft", &name, bytes * len, || {
            zs.par_chunks(share).zip(out.par_chunks_mut(share)).for_each(|(from, to)| {
                plan.process_immutable_with_scratch(
                    from,
                    to,
                    &mut vec![zs[0]; plan.get_immutable_scratch_len()],
                )
            });
            Ok(())
        })?;
    }
    Ok(())
}

/// Evaluates, and gives a cast that costs nothing unless it is read.
fn stored<T: Element>(result: GpuArray<T>) -> gpuvec::Result<GpuArray<Complex<f64>>> {
    result.eval().map(|()| result.cast())
}

/// Set `CUDA_CACHE_DISABLE=1` or `POCL_KERNEL_CACHE=0`, or a second run finds these in the driver's cache.
fn first_calls(at: &Timer<'_>) -> Result {
    let cold = at.cold()?;
    for (kind, lengths) in
        [("short", [720, 2048, 3003]), ("long", [3 << 16, 500_000, 1 << 23]), ("prime", [509, 2503, 10_007])]
    {
        let name = format!("first fft {kind}");
        let ones = |len| Ok(GpuVec::from_slice(&cold.ctx, &vec![Complex::new(1.0f32, 0.0); len])?);
        cold.once_each("gpuvec", &name, 1, lengths.into_iter().map(ones), |x| {
            assert!((x.fft()?.get(0)?.re / x.len() as f32 - 1.0).abs() < 1e-5);
            Ok(())
        })?;
    }
    Ok(())
}
