//! Element-wise loops, plain and inside a kernel. A sample of each result must have plain Rust's bits.

use std::ops::{Add, Mul, Sub};

use gpuvec::{DeviceKind, GpuVec, Number, Rng, eval_together, iterate, iterate_while, ocl};
use rayon::prelude::*;

use crate::Result;
use crate::check::elements;
use crate::timer::Timer;

const ITERATIONS: usize = 1000;

/// Times a kernel of `loops.cl`, whose first argument is its result.
fn raw_row<T: Number + ocl::OclPrm, U: Number + ocl::OclPrm>(
    timer: &Timer<'_>,
    name: &str,
    inputs: &[GpuVec<U>],
    expected: impl Fn(usize) -> Result<T>,
) -> Result {
    let Some(queue) = timer.ctx.ocl_queue().ok().filter(|_| timer.wants(&[name])) else { return Ok(()) };
    let program = ocl::Program::builder()
        .src(include_str!("loops.cl"))
        .devices(queue.device())
        .build(&queue.context())?;
    let out = GpuVec::<T>::zeros(&timer.ctx, timer.len()).into_ocl_buffer()?;
    let inputs: Vec<_> =
        inputs.iter().map(|input| input.clone().into_ocl_buffer()).collect::<gpuvec::Result<_>>()?;
    let mut builder = ocl::Kernel::builder();
    builder
        .program(&program)
        .name(name)
        .queue(queue)
        .global_work_size(timer.len())
        .local_work_size(256)
        .arg(&out);
    let kernel = inputs
        .iter()
        .fold(&mut builder, |builder, input| builder.arg(input))
        .arg(ITERATIONS as u32)
        .build()?;
    // SAFETY: there is a work-item for each element of the buffers.
    timer.time_as("raw", name, 0, || Ok(unsafe { kernel.enq() }?))?;
    // SAFETY: the kernel has finished, and does not run again.
    elements(name, &unsafe { GpuVec::from_ocl_buffer(&timer.ctx, out) }?, expected)
}

pub fn logistic_map(timer: &Timer<'_>) -> Result {
    let is_gpu = timer.ctx.device().kind() == DeviceKind::Gpu;
    let (len, size) = if is_gpu { (100_000_000, "10^8") } else { (1_000_000, "10^6") };
    let [name, plain] = ["", "plain "].map(|kind| format!("{kind}logistic map {size}"));
    if !timer.wants(&[&plain]) {
        return Ok(());
    }
    let first = Rng::new(1).uniform::<f32>(&timer.ctx, len);
    first.eval()?;
    let iteration = |x: GpuVec<f32>| &x * 3.7 * (1.0 - &x);
    let last = |x: f32| (0..200).fold(x, |x, _| x * 3.7 * (1.0 - x));
    let expected = |i| Ok(last(first.get(i)?));
    timer.vector(&name, 0, || Ok(iterate(200, first.clone(), iteration)), expected)?;
    timer.vector(&plain, 0, || Ok((0..200).fold(first.clone(), |x, _| iteration(x))), expected)?;
    if timer.ctx.device().kind() == DeviceKind::Host {
        let (first, mut out) = (first.to_vec()?, Vec::new());
        timer.time_as("rayon", &name, 0, || {
            first.par_iter().with_min_len(1 << 10).map(|&x| last(x)).collect_into_vec(&mut out);
            Ok(out[0])
        })?;
    }
    Ok(())
}

pub fn mandelbrot(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["plain Mandelbrot"]) {
        return Ok(());
    }
    let (ctx, side) = (&timer.ctx, timer.len().isqrt() as u32);
    let pixel = GpuVec::<u32>::iota(ctx, timer.len());
    let c = [(&pixel % side, 2.0), (&pixel / side, 1.5)]
        .map(|(i, offset)| i.cast::<f32>() * (3.0 / side as f32) - offset);
    let [re, im] = &c;
    eval_together(&[re, im])?;
    let first =
        || (GpuVec::zeros(ctx, re.len()), GpuVec::zeros(ctx, re.len()), GpuVec::<u32>::zeros(ctx, re.len()));
    let is_near = |x: &GpuVec<f32>, y: &GpuVec<f32>| (x * x + y * y).less(4.0);
    let next = |x: GpuVec<f32>, y: GpuVec<f32>| (&x * &x - &y * &y + re, x * y * 2.0 + im);
    let nearness = |i| -> Result<_> {
        let (re, im) = (re.get(i)?, im.get(i)?);
        let orbit = std::iter::successors(Some((0f32, 0f32)), move |(x, y)| {
            Some((x * x - y * y + re, x * y * 2.0 + im))
        });
        Ok(orbit.take(ITERATIONS).map(|(x, y)| x * x + y * y < 4.0))
    };

    let until_far = |i| Ok(nearness(i)?.take_while(|&is_near| is_near).count() as u32);
    let in_a_kernel = || {
        let iteration = |(x, y, count): (_, _, GpuVec<u32>)| {
            let (x, y) = next(x, y);
            (x, y, count + 1)
        };
        Ok(iterate_while(ITERATIONS, first(), |(x, y, _)| is_near(x, y), iteration).2)
    };
    timer.vector("Mandelbrot", 0, in_a_kernel, until_far)?;
    raw_row(timer, "Mandelbrot", &c, until_far)?;

    let plain = || {
        let (mut x, mut y, mut count) = first();
        for _ in 0..ITERATIONS {
            count += is_near(&x, &y).cast::<u32>();
            (x, y) = next(x, y);
        }
        Ok(count)
    };
    timer.vector("plain Mandelbrot", 0, plain, |i| Ok(nearness(i)?.filter(|&is_near| is_near).count() as u32))
}

/// A step of the Lorenz system by the classical Runge-Kutta method, on vectors or on numbers.
fn lorenz_step<V>(state: [V; 3]) -> [V; 3]
where
    V: Clone + Add<Output = V> + Sub<Output = V> + Mul<Output = V> + Mul<f64, Output = V>,
    f64: Sub<V, Output = V>,
{
    const STEP: f64 = 0.005;
    let slope = |[x, y, z]: [V; 3]| {
        [(y.clone() - x.clone()) * 10.0, x.clone() * (28.0 - z.clone()) - y.clone(), x * y - z * (8.0 / 3.0)]
    };
    let ahead =
        |slope: &[V; 3], time: f64| std::array::from_fn(|n| state[n].clone() + slope[n].clone() * time);
    let a = slope(state.clone());
    let b = slope(ahead(&a, STEP / 2.0));
    let c = slope(ahead(&b, STEP / 2.0));
    let d = slope(ahead(&c, STEP));
    ahead(
        &std::array::from_fn(|n| a[n].clone() + (b[n].clone() + c[n].clone()) * 2.0 + d[n].clone()),
        STEP / 6.0,
    )
}

pub fn lorenz(timer: &Timer<'_>) -> Result {
    if !timer.wants(&["plain Lorenz"]) {
        return Ok(());
    }
    let mut rng = Rng::new(1);
    let first = [(); 3].map(|()| rng.uniform::<f64>(&timer.ctx, timer.len()));
    first.iter().try_for_each(GpuVec::eval)?;
    let expected = |i| {
        let first = [first[0].get(i)?, first[1].get(i)?, first[2].get(i)?];
        Ok((0..ITERATIONS).fold(first, |state, _| lorenz_step::<f64>(state))[0])
    };
    let step = lorenz_step::<GpuVec<f64>>;
    let in_a_kernel =
        || Ok(iterate(ITERATIONS, <(_, _, _)>::from(first.clone()), |state| step(state.into()).into()).0);
    timer.vector("Lorenz", 0, in_a_kernel, expected)?;
    raw_row(timer, "Lorenz", &first, expected)?;
    let plain = || {
        let [x, y, z] = (0..ITERATIONS).fold(first.clone(), |state, _| step(state));
        eval_together(&[&x, &y, &z]).map(|()| x)
    };
    timer.vector("plain Lorenz", 0, plain, expected)
}
