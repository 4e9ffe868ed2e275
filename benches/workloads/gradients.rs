//! A value and its gradient, with `record`. The peers' checksums check the results.

use gpuvec::{DeviceKind, Float, GpuArray, GpuScalar, Triangle, iterate, record, value_and_grad};

use crate::Result;
use crate::check::pattern;
use crate::timer::Timer;

type Loss<T> = fn(&[GpuArray<T>], &[GpuArray<T>]) -> gpuvec::Result<GpuScalar<T>>;
type Array = GpuArray<f64>;
type Single = GpuArray<f32>;

pub fn run(timer: &Timer<'_>) -> Result {
    let share = if timer.ctx.device().kind() == DeviceKind::Gpu { 1 } else { 16 };
    row(timer, "Rosenbrock", &[&[(1 << 26) / share]], &[], rosenbrock)?;
    let points = (1 << 22) / share;
    row(timer, "logistic", &[&[64], &[]], &[&[points, 64], &[points]], logistic)?;
    for [batch, width] in [[4096 / share; 2], [32, 64]] {
        let (layer, data): ([&[usize]; 2], _) = ([&[width, width], &[width]], [batch, width]);
        row(timer, &format!("perceptron {batch}x{width}"), &layer.repeat(3), &[&data, &data], perceptron)?;
    }
    row(timer, "Gaussian process", &[&[3]], &[&[4096 / share], &[4096 / share, 1]], gaussian_process)?;
    row(timer, "pendulums", &[&[(1 << 16) / share / share][..]; 2], &[], pendulums)
}

/// From the shapes of the variables and of the data, all of which are in [-0.5, 0.5).
fn row<T: Float>(
    timer: &Timer<'_>,
    name: &str,
    variables: &[&[usize]],
    data: &[&[usize]],
    loss: Loss<T>,
) -> Result {
    let name = format!("gradient {name}");
    if !timer.wants(&[&name]) {
        return Ok(());
    }
    let centred = |(seed, shape): (usize, &&[usize])| {
        let x = pattern::<T>(&timer.ctx, shape, seed)? - T::of(0.5);
        x.eval().map(|()| x)
    };
    let all: Vec<_> = variables.iter().chain(data).enumerate().map(centred).collect::<gpuvec::Result<_>>()?;
    let (variables, data) = all.split_at(variables.len());
    let recorded = record(|x: Vec<GpuArray<T>>| value_and_grad(x, |x| loss(&x, data)));
    timer.with_checksum(&name, || {
        recorded.call(variables.into()).map(|(value, gradient)| [vec![value.into()], gradient].concat())
    })
}

fn rosenbrock(x: &[Array], _: &[Array]) -> gpuvec::Result<GpuScalar<f64>> {
    let (earlier, later) = (x[0].slice(..x[0].len() - 1), x[0].slice(1..));
    ((later - earlier.square()).square() * 100.0 + (1.0 - earlier).square()).sum_on_device()
}

fn logistic(x: &[Single], data: &[Single]) -> gpuvec::Result<GpuScalar<f32>> {
    let scores = &x[1] + data[0].matvec(&x[0].flatten());
    (scores.logaddexp(0.0) - &scores * (&data[1] + 0.5)).mean_on_device()
}

fn perceptron(x: &[Single], data: &[Single]) -> gpuvec::Result<GpuScalar<f32>> {
    let layer =
        |input: &Single, n: usize| input.matmul(&x[n]) * (input.shape()[1] as f32).powf(-0.5) + &x[n + 1];
    (layer(&layer(&layer(&data[0], 0).tanh(), 2).tanh(), 4) - &data[1]).square().mean_on_device()
}

/// Minus the log likelihood, for the logarithms of the kernel's height, its rate and the noise.
fn gaussian_process(x: &[Array], data: &[Array]) -> gpuvec::Result<GpuScalar<f64>> {
    let ([height, rate, noise], points) = ([0, 1, 2].map(|n| x[0].slice(n).exp()), &data[0] * 20.0);
    let kernel = (-(points.insert_axis(1) - &points).square() * rate).exp() * height;
    let factor = (kernel + Array::eye(points.context(), points.len()) * noise).cholesky()?;
    let whitened = factor.solve_triangular(&data[1], Triangle::Lower)?;
    Ok(whitened.square().sum_on_device()? * 0.5 + factor.diagonal().ln().sum_on_device()?)
}

/// From each one's first angle and its stiffness, through 10,000 steps.
fn pendulums(x: &[Single], _: &[Single]) -> gpuvec::Result<GpuScalar<f32>> {
    let stiffness = &x[1] + 1.0;
    let (angle, _) = iterate(10_000, (x[0].clone(), x[0].zeros_like()), |(angle, speed)| {
        let speed = speed - angle.sin() * &stiffness * 0.001;
        (angle + &speed * 0.001, speed)
    });
    angle.square().sum_on_device()
}
