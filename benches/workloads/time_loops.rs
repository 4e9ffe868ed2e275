//! Programs of many short steps, with `iterate`, `iterate_while`, `scan_axis` and `record`. A call runs all the steps.

#[path = "../../examples/solvers/cavity.rs"]
mod cavity;
#[path = "../../examples/solvers/implicit_heat.rs"]
mod implicit_heat;

use gpuvec::{DeviceKind, GpuArray, GpuVec, iterate, iterate_while, scan_axis};
use rayon::prelude::*;

use crate::Result;
use crate::check::{elements, is_near, stored};
use crate::programs::{jacobi_sweeps, stencil};
use crate::timer::Timer;

pub fn run(timer: &Timer<'_>) -> Result {
    let is_gpu = timer.ctx.device().kind() == DeviceKind::Gpu;
    [1000, 4096, 32_000, 250_000, 1 << 20]
        .into_iter()
        .try_for_each(|len| jacobi(timer, len, if is_gpu { 8000 } else { 100 }))?;
    lid_driven_cavity(timer)?;
    alternating_directions(timer)?;
    deriche(timer, if is_gpu { [7680, 4320] } else { [1920, 1080] })?;
    conjugate_gradient(timer)?;
    filters(timer, [1000, 10_000])?;
    filters(timer, [1 << if is_gpu { 18 } else { 14 }, 1001])?;
    recurrences(&Timer {
        log_len: if is_gpu { 8 } else { 7 },
        is_decimal: true,
        ctx: timer.ctx.clone(),
        ..*timer
    })
}

fn jacobi(timer: &Timer<'_>, len: usize, sweeps: usize) -> Result {
    let name = format!("iterated Jacobi {len}x{sweeps} 2^{}", len.next_power_of_two().ilog2());
    if !timer.wants(&[&name]) {
        return Ok(());
    }
    let (first, expected) = jacobi_sweeps(len, sweeps);
    let first = GpuVec::from_slice(&timer.ctx, &first)?;
    let body = |(mut a, mut b): (GpuVec<f64>, GpuVec<f64>)| {
        b.assign(1..len - 1, stencil(&a));
        a.assign(1..len - 1, stencil(&b));
        (a, b)
    };
    timer.vector(
        &name,
        0,
        || Ok(iterate(sweeps / 2, (first.clone(), first.clone()), body).0),
        |i| Ok(expected[i]),
    )
}

fn lid_driven_cavity(timer: &Timer<'_>) -> Result {
    const NAME: &str = "cavity 2^15";
    if !timer.wants(&[NAME]) {
        return Ok(());
    }
    let (cavity, steps) = (cavity::Cavity(201), 100);
    let [expected, ..] = cavity.in_rust(steps);
    timer.vector(NAME, 0, || Ok(cavity.on_device(&timer.ctx, steps)[0].flatten()), |i| Ok(expected[i]))
}

fn alternating_directions(timer: &Timer<'_>) -> Result {
    let (side, steps) = (500, 20);
    let (mode, factor) = implicit_heat::mode(side);
    let first = GpuArray::from_slice(&timer.ctx, [side, side], &mode)?;
    let is_right = |u: GpuArray<f64>| Ok((u - &first * factor.powi(steps as i32)).abs().max()? < Some(1e-12));
    timer.checked("ADI 2^18", 0, || Ok(implicit_heat::on_device(first.clone(), steps)), is_right)
}

/// Deriche's smoothing filter: a recursion of the second order from each end of each axis.
fn deriche(timer: &Timer<'_>, shape: [usize; 2]) -> Result {
    let name =
        format!("Deriche {}x{} 2^{}", shape[0], shape[1], (shape[0] * shape[1]).next_power_of_two().ilog2());
    if !timer.wants(&[&name]) {
        return Ok(());
    }
    const POLES: [f64; 2] = [1.56, -0.61];
    const WEIGHTS: [[f64; 2]; 2] = [[0.062, -0.036], [0.06, -0.038]];
    let pixel = |at: usize| ((at / shape[1] * 313 + at % shape[1] * 991) % 65_536) as f64 / 65_535.0;
    let pixels: Vec<_> = (0..shape[0] * shape[1]).map(pixel).collect();
    let image = GpuArray::from_slice(&timer.ctx, shape, &pixels)?;
    let recursion = |x: GpuArray<f64>, axis: usize, [a, b]: [f64; 2]| {
        let zeros = [(); 3].map(|()| GpuArray::zeros(&timer.ctx, [shape[1 - axis]]));
        let step = |[earlier, last, before]: [GpuArray<f64>; 3], x: GpuArray<f64>| {
            let y = &x * a + earlier * b + &last * POLES[0] + before * POLES[1];
            ([x, y.clone(), last], y)
        };
        scan_axis(axis, zeros, x, step).1
    };
    let both_ways = |x: GpuArray<f64>, axis: usize| {
        recursion(x.clone(), axis, WEIGHTS[0]) + recursion(x.flip(axis), axis, WEIGHTS[1]).flip(axis)
    };

    let in_rust = |lane: Vec<f64>| -> Vec<f64> {
        let run = |xs: &mut dyn Iterator<Item = &f64>, [a, b]: [f64; 2]| -> Vec<f64> {
            let step = |[earlier, last, before]: &mut [f64; 3], &x| {
                (*earlier, *before, *last) =
                    (x, *last, x * a + *earlier * b + *last * POLES[0] + *before * POLES[1]);
                Some(*last)
            };
            xs.scan([0.0; 3], step).collect()
        };
        let backwards = run(&mut lane.iter().rev(), WEIGHTS[1]);
        run(&mut lane.iter(), WEIGHTS[0]).iter().zip(backwards.iter().rev()).map(|(a, b)| a + b).collect()
    };
    let rows: Vec<_> = pixels.par_chunks(shape[1]).map(|row| in_rust(row.to_vec())).collect();
    let expected =
        |at: usize| Ok(in_rust(rows.iter().map(|row| row[at % shape[1]]).collect())[at / shape[1]]);
    timer.vector(&name, 0, || Ok([1, 0].into_iter().fold(image.clone(), both_ways).flatten()), expected)
}

/// A tridiagonal system, solved until the residual is small. That takes 500 iterations or so.
fn conjugate_gradient(timer: &Timer<'_>) -> Result {
    const DIAGONAL: f64 = 2.002;
    let b: Vec<_> = (0..1usize << 14).map(|i| (i * i % 101) as f64 / 101.0).collect();
    let b = GpuVec::from_slice(&timer.ctx, &b)?;
    let times_matrix = |x: &GpuVec<f64>| x * DIAGONAL - x.shift(1, 0.0) - x.shift(-1, 0.0);
    let dot = |a: &GpuVec<f64>, b: &GpuVec<f64>| a.dot_on_device(b).expect("the lengths are equal");
    let solve = || {
        let first = (GpuVec::zeros(&timer.ctx, b.len()), b.clone(), b.clone(), dot(&b, &b));
        let (x, ..) = iterate_while(
            10_000,
            first,
            |(.., squares)| squares.greater(1e-16),
            |(x, r, p, squares)| {
                let ap = times_matrix(&p);
                let alpha = &squares / dot(&p, &ap);
                let r = r - ap * &alpha;
                let following = dot(&r, &r);
                (x + &p * alpha, r.clone(), r + p * (&following / squares), following)
            },
        );
        stored(x)
    };
    timer.checked("conjugate gradient to the end 2^14", 0, solve, |x| {
        Ok((times_matrix(&x) - &b).norm()? < 1e-7)
    })
}

/// A filter of the first order in each of so many lanes of such a length, along either axis.
fn filters(timer: &Timer<'_>, [lanes, len]: [usize; 2]) -> Result {
    for (axis, shape) in [[len, lanes], [lanes, len]].into_iter().enumerate() {
        let name = format!("lane filter {}x{} along {axis} 2^{}", shape[0], shape[1], (lanes * len).ilog2());
        if !timer.wants(&[&name]) {
            continue;
        }
        let data: Vec<_> = (0..lanes * len).map(|i| (i % 1013) as f32).collect();
        let (x, mut expected) = (GpuArray::from_slice(&timer.ctx, shape, &data)?, data.clone());
        let in_rust = |out: &mut [f32]| match axis {
            0 => {
                // Each thread takes some columns of every row.
                let width = lanes.div_ceil(rayon::current_num_threads());
                let mut columns: Vec<Vec<&mut [f32]>> =
                    (0..lanes.div_ceil(width)).map(|_| Vec::new()).collect();
                out.chunks_mut(lanes).for_each(|row| {
                    columns.iter_mut().zip(row.chunks_mut(width)).for_each(|(own, part)| own.push(part))
                });
                columns.into_par_iter().enumerate().for_each(|(n, parts)| {
                    let mut state = vec![0.0; width];
                    for (part, row) in parts.into_iter().zip(data.chunks(lanes)) {
                        for ((out, y), x) in part.iter_mut().zip(&mut state).zip(&row[n * width..]) {
                            *y = *y * 0.9 + x;
                            *out = *y;
                        }
                    }
                });
            }
            _ => out.par_chunks_mut(len).zip(data.par_chunks(len)).for_each(|(out, row)| {
                out.iter_mut().zip(row).fold(0.0, |y, (out, x)| (*out = y * 0.9 + x, *out).1);
            }),
        };
        in_rust(&mut expected);
        let step = |y: GpuArray<f32>, x: GpuArray<f32>| {
            let y = y * 0.9 + x;
            (y.clone(), y)
        };
        let filter =
            || Ok(scan_axis(axis, GpuArray::zeros(&timer.ctx, [lanes]), x.clone(), step).1.flatten());
        elements(&name, &filter()?, |i| Ok(expected[i]))?;
        timer.time_bytes("gpuvec", &name, 8 * data.len(), filter)?;
        if timer.ctx.device().kind() == DeviceKind::Host {
            timer.time_bytes("rayon", &name, 8 * data.len(), || {
                in_rust(&mut expected);
                Ok(())
            })?;
        }
    }
    Ok(())
}

fn recurrences(timer: &Timer<'_>) -> Result {
    const NAMES: [&str; 2] = ["linear recurrence", "linear recurrence with factors"];
    if !timer.wants(&NAMES) {
        return Ok(());
    }
    let [a, b] = timer.inputs::<f32, 2>()?;
    let a = stored(a * 0.5)?;
    let (factors, terms) = (a.to_vec()?, b.to_vec()?);
    for (name, has_factors) in NAMES.into_iter().zip([false, true]) {
        let factor = |i: usize| if has_factors { f64::from(factors[i]) } else { 0.75 };
        let is_right = |y: GpuVec<f32>| {
            let exact =
                (0..terms.len()).scan(0.0, |y, i| Some((*y = factor(i) * *y + f64::from(terms[i]), *y).1));
            Ok(y.to_vec()?.into_iter().zip(exact).all(|(got, exact)| is_near(got, exact)))
        };
        let call = || if has_factors { b.linear_recurrence(&a) } else { b.linear_recurrence(0.75) };
        timer.checked(name, if has_factors { 12 } else { 8 }, call, is_right)?;
        timer.time_as("cumsum", name, 8, || Ok(b.cumsum()?))?;
    }
    Ok(())
}
