//! Time loops as NumPy's users write them, with slices, writes in place and no `eval`. A call runs all the
//! steps. Integers stand in for reals where that lets plain Rust check a result quickly.

use gpuvec::{GpuArray, GpuVec, ocl, record};
use ndarray::{Array2, s};

use crate::Result;
use crate::check::elements;
use crate::timer::Timer;

const STEPS: usize = 100;

pub fn run(timer: &Timer<'_>) -> Result {
    jacobi(timer)?;
    leapfrog(timer)?;
    wave(timer)?;
    shortest_paths(timer)?;
    running_rows(timer)?;
    heat(timer)
}

fn field(side: usize, seed: usize) -> Array2<i32> {
    Array2::from_shape_fn([side, side], |(i, j)| ((i * 31 + j * 17 + i * j * seed) % 1009) as i32)
}

fn upload(timer: &Timer<'_>, field: &Array2<i32>) -> Result<GpuArray<i32>> {
    Ok(GpuArray::from_slice(&timer.ctx, field.shape(), field.as_slice().ok_or("it is row-major")?)?)
}

fn matrix_row(
    timer: &Timer<'_>,
    name: &str,
    call: impl Fn() -> GpuArray<i32>,
    expected: &Array2<i32>,
) -> Result {
    let side = expected.ncols();
    timer.vector(name, 0, || Ok(call().flatten()), |i| Ok(expected[[i / side, i % side]]))
}

pub fn stencil(a: &GpuVec<f64>) -> GpuVec<f64> {
    (a.slice(..a.len() - 2) + a.slice(1..a.len() - 1) + a.slice(2..)) * 0.33333
}

/// Some points, and what so many sweeps of that stencil make of them.
pub fn jacobi_sweeps(len: usize, sweeps: usize) -> (Vec<f64>, Vec<f64>) {
    let first: Vec<_> = (0..len).map(|i| (i * i % 101) as f64).collect();
    let [mut a, mut b] = [first.clone(), first.clone()];
    for _ in 0..sweeps {
        b[1..]
            .iter_mut()
            .zip(a.windows(3))
            .for_each(|(b, near)| *b = (near[0] + near[1] + near[2]) * 0.33333);
        std::mem::swap(&mut a, &mut b);
    }
    (first, a)
}

/// 1,000 sweeps over so few points that only the cost of a launch shows.
fn jacobi(timer: &Timer<'_>) -> Result {
    const N: usize = 32_000;
    const NAME: &str = "Jacobi 2^15";
    const RECORDED: &str = "recorded Jacobi 2^15";
    if !timer.wants(&[NAME, RECORDED]) {
        return Ok(());
    }
    let (first, expected) = jacobi_sweeps(N, 10 * STEPS);
    let upload = || GpuVec::from_slice(&timer.ctx, &first);
    let sweeps = |(mut a, mut b): (GpuVec<f64>, GpuVec<f64>)| {
        for _ in 0..5 * STEPS {
            b.assign(1..N - 1, stencil(&a));
            a.assign(1..N - 1, stencil(&b));
        }
        Ok(a)
    };
    timer.vector(NAME, 0, || sweeps((upload()?, upload()?)), |i| Ok(expected[i]))?;
    let recorded = record(sweeps);
    timer.vector(RECORDED, 0, || recorded.call((upload()?, upload()?)), |i| Ok(expected[i]))?;

    let Ok(queue) = timer.ctx.ocl_queue() else { return Ok(()) };
    let program = ocl::Program::builder()
        .src(include_str!("loops.cl"))
        .devices(queue.device())
        .build(&queue.context())?;
    let (a, b) = (upload()?.into_ocl_buffer()?, upload()?.into_ocl_buffer()?);
    let kernel = |to, from| {
        let mut builder = ocl::Kernel::builder();
        builder
            .program(&program)
            .name("Jacobi")
            .queue(queue.clone())
            .global_work_size(N)
            .local_work_size(256);
        builder.arg(to).arg(from).build()
    };
    let kernels = [kernel(&b, &a)?, kernel(&a, &b)?];
    for name in [NAME, RECORDED] {
        timer.time_as("raw", name, 0, || {
            a.write(&first).enq()?;
            // SAFETY: there is a work-item for each element of the buffers.
            Ok(kernels.iter().cycle().take(10 * STEPS).try_for_each(|kernel| unsafe { kernel.enq() })?)
        })?;
    }
    // SAFETY: the kernels have finished, and do not run again.
    elements(NAME, &unsafe { GpuVec::from_ocl_buffer(&timer.ctx, a) }?, |i| Ok(expected[i]))
}

fn leapfrog(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["leapfrog"]) {
        return Ok(());
    }
    let first = timer.inputs::<f32, 2>()?;
    let steps = || {
        let [mut x, mut v] = first.clone();
        for _ in 0..STEPS {
            v -= &x * 0.1;
            x += &v * 0.1;
        }
        Ok(x)
    };
    let step = |(x, v): (f32, f32), _| (x + (v - x * 0.1) * 0.1, v - x * 0.1);
    timer.vector("leapfrog", 0, steps, |i| Ok((0..STEPS).fold((first[0].get(i)?, first[1].get(i)?), step).0))
}

/// Finite differences in time and two dimensions, with three updates of slices in each step.
fn wave(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["wave"]) {
        return Ok(());
    }
    let n = timer.len().isqrt();
    let [mut ex, mut ey, mut hz] = [1, 2, 3].map(|seed| field(n, seed));
    let first = [upload(timer, &ex)?, upload(timer, &ey)?, upload(timer, &hz)?];
    for _ in 0..STEPS {
        let down = (&hz.slice(s![1.., ..]) - &hz.slice(s![..n - 1, ..])) >> 1;
        let across = (&hz.slice(s![.., 1..]) - &hz.slice(s![.., ..n - 1])) >> 1;
        ey.slice_mut(s![1.., ..]).scaled_add(-1, &down);
        ex.slice_mut(s![.., 1..]).scaled_add(-1, &across);
        let inner = s![..n - 1, ..n - 1];
        let curl =
            &ex.slice(s![..n - 1, 1..]) - &ex.slice(inner) + ey.slice(s![1.., ..n - 1]) - ey.slice(inner);
        hz.slice_mut(inner).scaled_add(-1, &(curl >> 1));
    }
    let steps = || {
        let ([mut ex, mut ey, mut hz], inner) = (first.clone(), (..n - 1, ..n - 1));
        for _ in 0..STEPS {
            ey.assign(1.., ey.slice(1..) - ((hz.slice(1..) - hz.slice(..n - 1)) >> 1));
            ex.assign(
                (.., 1..),
                ex.slice((.., 1..)) - ((hz.slice((.., 1..)) - hz.slice((.., ..n - 1))) >> 1),
            );
            let curl =
                ex.slice((..n - 1, 1..)) - ex.slice(inner) + ey.slice((1.., ..n - 1)) - ey.slice(inner);
            hz.assign(inner, hz.slice(inner) - (curl >> 1));
        }
        hz
    };
    matrix_row(timer, "wave", steps, &hz)
}

/// The first steps of Floyd and Warshall's algorithm.
fn shortest_paths(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["shortest paths"]) {
        return Ok(());
    }
    let lengths = field(timer.len().isqrt(), 1);
    let first = upload(timer, &lengths)?;
    let expected = (0..STEPS)
        .fold(lengths, |d, k| Array2::from_shape_fn(d.dim(), |(i, j)| d[[i, j]].min(d[[i, k]] + d[[k, j]])));
    let step = |d: GpuArray<i32>, k: usize| d.minimum(d.slice((.., k..k + 1)) + d.slice(k));
    matrix_row(timer, "shortest paths", || (0..STEPS).fold(first.clone(), step), &expected)
}

/// A recursive filter, in which each row is written from the one before it.
fn running_rows(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["running rows"]) {
        return Ok(());
    }
    let n = timer.len().isqrt();
    let mut expected = field(n, 1);
    let x = upload(timer, &expected)?;
    for i in 1..n {
        let carried = &expected.row(i - 1) >> 1;
        expected.row_mut(i).scaled_add(1, &carried);
    }
    let rows = || {
        let mut y = x.clone();
        (1..n).for_each(|i| y.assign(i, x.slice(i) + (y.slice(i - 1) >> 1)));
        y
    };
    matrix_row(timer, "running rows", rows, &expected)
}

/// A periodic stencil whose first state is an outer product.
fn heat(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["heat"]) {
        return Ok(());
    }
    let n = timer.len().isqrt();
    let edge = field(n, 1).row(1).to_vec();
    let expected = (0..STEPS).fold(Array2::from_shape_fn([n, n], |(i, j)| edge[i] * edge[j]), |x, _| {
        let near = |i: usize, j: usize| x[[i % n, j % n]];
        let sum = |(i, j)| near(i + 1, j) + near(i + n - 1, j) + near(i, j + 1) + near(i, j + n - 1);
        Array2::from_shape_fn([n, n], |at| sum(at) >> 2)
    });
    let edge = GpuVec::from_slice(&timer.ctx, &edge)?;
    let step = |x: GpuArray<i32>, _| (x.roll(0, 1) + x.roll(0, -1) + x.roll(1, 1) + x.roll(1, -1)) >> 2;
    matrix_row(timer, "heat", || (0..STEPS).fold(edge.reshape([n, 1]) * &edge, step), &expected)
}
