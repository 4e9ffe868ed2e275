//! Programs as NumPy's users write them. Each is a step on some arrays, which runs in a plain `for` loop, and is replayed
//! by `iterate`, or by `record` if there is only one. The peers' checksums check the results.

use gpuvec::{DeviceKind, Float, GpuArray, GpuVec, record, try_iterate};

use crate::Result;
use crate::check::pattern;
use crate::timer::Timer;

type Step<T, const N: usize> = fn([GpuArray<T>; N], &[GpuArray<T>]) -> gpuvec::Result<[GpuArray<T>; N]>;
type Array = GpuArray<f64>;
type Single = GpuArray<f32>;

const WIDTH: usize = 384;
const HEADS: usize = 12;

pub fn run(timer: &Timer<'_>) -> Result {
    let is_gpu = timer.ctx.device().kind() == DeviceKind::Gpu;
    // A CPU takes shorter sides and fewer steps.
    let [side, few] =
        [4, 10].map(|share| move |full: usize| if is_gpu { full } else { full.div_ceil(share) });
    let (n, cube, wide) = (side(2048), [side(200); 3], [side(8000); 2]);
    program(timer, "Jacobi 2-D", few(100), [&[n, n]; 2], &[], jacobi)?;
    program(timer, "heat 3-D", few(100), [&cube; 2], &[], heat)?;
    program(timer, "FDTD", few(200), [&[side(1000), side(1200)]; 3], &[], maxwell)?;
    let field = [side(256), side(256), 160];
    program(timer, "diffusion", 1, [&[field[0] + 4, field[1] + 4, 160]], &[&field], diffusion)?;
    program(timer, "Gray-Scott", few(200), [&[n / 2, n / 2]; 2], &[], gray_scott)?;
    program(timer, "N bodies", few(1000), [&[100, 3], &[100, 3], &[]], &[&[100, 1]], bodies)?;
    program(timer, "covariance", 1, [&[side(8000), side(1200)]], &[], covariance)?;
    program(timer, "power iteration", few(50), [&wide[..1]], &[&wide], power_iteration)?;
    program(timer, "gemver", 1, [&wide, &wide[..1]], &[&wide[..1]; 5], gemver)?;
    program(timer, "k-means", few(20), [&[32, 16]], &[&[side(400_000), 16]], k_means)?;
    program(timer, "Sinkhorn", few(20), [&[2 * n]; 2], &[&[2 * n, 2 * n]], sinkhorn)?;
    let kernels: [&[usize]; 2] = [&[3, 3, 32, 64], &[3, 3, 64, 64]];
    program(timer, "convolution layers", 1, [&[side(32), 68, 68, 32]], &kernels, convolution_layers)?;
    let layer: [&[usize]; 4] =
        [&[WIDTH, 3 * WIDTH], &[WIDTH, WIDTH], &[WIDTH, 4 * WIDTH], &[4 * WIDTH, WIDTH]];
    program(timer, "encoder 1x16", 1, [&[1, 16, WIDTH]], &layer.repeat(6), encoder)?;
    program(timer, "encoder 64x128", 1, [&[few(64), side(128), WIDTH]], &layer.repeat(6), encoder)
}

/// From the shapes of the state, and those of the arrays that stay the same, which are in [-0.5, 0.5).
fn program<T: Float, const N: usize>(
    timer: &Timer<'_>,
    name: &str,
    steps: usize,
    state: [&[usize]; N],
    fixed: &[&[usize]],
    step: Step<T, N>,
) -> Result {
    let [plain, replayed] = ["for", "replayed"].map(|how| format!("{how} {name}"));
    if !timer.wants(&[&plain, &replayed]) {
        return Ok(());
    }
    let shapes = state.iter().chain(fixed).enumerate();
    let mut first: Vec<_> =
        shapes.map(|(seed, shape)| pattern(&timer.ctx, shape, seed)).collect::<gpuvec::Result<_>>()?;
    let fixed: Vec<_> = first.drain(N..).map(|x| x - T::of(0.5)).collect();
    fixed.iter().try_for_each(GpuArray::eval)?;
    let (first, step) = (|| std::array::from_fn(|n| first[n].clone()), |state| step(state, &fixed));
    timer.with_checksum(&plain, || (0..steps).try_fold(first(), |state, _| step(state)).map(Vec::from))?;
    let recorded = record(step);
    let replay = || if steps == 1 { recorded.call(first()) } else { try_iterate(steps, first(), step) };
    timer.with_checksum(&replayed, || replay().map(Vec::from))
}

fn jacobi([mut a, mut b]: [Array; 2], _: &[Array]) -> gpuvec::Result<[Array; 2]> {
    let n = a.shape()[0];
    let mean = |x: &Array| {
        let at = |i: usize, j: usize| x.slice((i..n - 2 + i, j..n - 2 + j));
        (at(1, 1) + at(1, 0) + at(1, 2) + at(2, 1) + at(0, 1)) * 0.2
    };
    b.assign((1..n - 1, 1..n - 1), mean(&a));
    a.assign((1..n - 1, 1..n - 1), mean(&b));
    Ok([a, b])
}

fn heat([mut a, mut b]: [Array; 2], _: &[Array]) -> gpuvec::Result<[Array; 2]> {
    let n = a.shape()[0];
    let part = |i: usize, j: usize, k: usize| (i..n - 2 + i, j..n - 2 + j, k..n - 2 + k);
    let next = |x: &Array| {
        let curve = |up, down| (x.slice(up) - x.slice(part(1, 1, 1)) * 2.0 + x.slice(down)) * 0.125;
        curve(part(2, 1, 1), part(0, 1, 1))
            + curve(part(1, 2, 1), part(1, 0, 1))
            + curve(part(1, 1, 2), part(1, 1, 0))
            + x.slice(part(1, 1, 1))
    };
    b.assign(part(1, 1, 1), next(&a));
    a.assign(part(1, 1, 1), next(&b));
    Ok([a, b])
}

fn maxwell([mut ex, mut ey, mut hz]: [Array; 3], _: &[Array]) -> gpuvec::Result<[Array; 3]> {
    let (m, n) = (hz.shape()[0] - 1, hz.shape()[1] - 1);
    ey.assign(0, 1.0);
    ey.update(1.., |own| own - hz.diff_axis(0) * 0.5);
    ex.update((.., 1..), |own| own - hz.diff_axis(1) * 0.5);
    let curl = ex.slice((..m, 1..)) - ex.slice((..m, ..n)) + ey.slice((1.., ..n)) - ey.slice((..m, ..n));
    hz.update((..m, ..n), |own| own - curl * 0.7);
    Ok([ex, ey, hz])
}

/// The horizontal diffusion of a weather model, with limited fluxes.
fn diffusion([x]: [Array; 1], fixed: &[Array]) -> gpuvec::Result<[Array; 1]> {
    let (m, n) = (fixed[0].shape()[0], fixed[0].shape()[1]);
    let at = |i: usize, j: usize| x.slice((i..m + 2 + i, j..n + 2 + j));
    let laplacian = at(1, 1) * 4.0 - (at(2, 1) + at(0, 1) + at(1, 2) + at(1, 0));
    let limited = |flux: Array, slope: Array| (&flux * slope).greater(0.0).select(0.0, &flux);
    let down =
        limited(laplacian.slice((.., 1..n + 1)).diff_axis(0), x.slice((1..m + 3, 2..n + 2)).diff_axis(0));
    let across = limited(laplacian.slice(1..m + 1).diff_axis(1), x.slice((2..m + 2, 1..n + 3)).diff_axis(1));
    Ok([x.slice((2..m + 2, 2..n + 2)) - &fixed[0] * (down.diff_axis(0) + across.diff_axis(1))])
}

fn gray_scott([u, v]: [Array; 2], _: &[Array]) -> gpuvec::Result<[Array; 2]> {
    let laplacian = |x: &Array| x.roll(0, 1) + x.roll(0, -1) + x.roll(1, 1) + x.roll(1, -1) - x * 4.0;
    let reaction = &u * &v * &v;
    let feed = laplacian(&u) * 0.16 - &reaction + (1.0 - &u) * 0.035;
    let kill = laplacian(&v) * 0.08 + reaction - &v * 0.1;
    Ok([u + feed * 0.25, v + kill * 0.25])
}

/// A kick and a drift, with the sum of the energies so far.
fn bodies([place, speed, energy]: [Array; 3], fixed: &[Array]) -> gpuvec::Result<[Array; 3]> {
    let mass = (&fixed[0] + 1.0) * 0.01;
    let gaps = [0, 1, 2].map(|k| place.slice((.., k..k + 1))).map(|x| x.t() - x);
    let squares = gaps[0].square() + gaps[1].square() + gaps[2].square() + 0.1;
    let cubes = squares.powf(-1.5);
    let [x, y, z] = gaps.map(|gap| (gap * &cubes).matmul(&mass));
    let speed = speed + Array::concat(1, &[&x, &y, &z])? * 0.001;
    let kinetic = (speed.square() * &mass).sum_on_device()? * 0.5;
    let potential = (&mass * mass.t() / squares.sqrt()).triu(1).sum_on_device()?;
    Ok([place + &speed * 0.001, speed, energy + kinetic - potential])
}

fn covariance([x]: [Array; 1], _: &[Array]) -> gpuvec::Result<[Array; 1]> {
    let centred = &x - x.mean_axis(0);
    Ok([centred.t().matmul(&centred) / (x.shape()[0] - 1) as f64])
}

fn power_iteration([x]: [Array; 1], fixed: &[Array]) -> gpuvec::Result<[Array; 1]> {
    let y = fixed[0].t().matvec(&fixed[0].matvec(&x.flatten()));
    Ok([(&y / y.norm_on_device()?).into()])
}

fn gemver([a, x]: [Array; 2], fixed: &[Array]) -> gpuvec::Result<[Array; 2]> {
    let [u, v, p, q, y] = std::array::from_fn(|n| fixed[n].flatten());
    let a = a + u.outer(&v) + p.outer(&q);
    let x = x.flatten() + y.vecmat(&a) * 1.2;
    Ok([a.clone(), (a.matvec(&x) * 1.5).into()])
}

fn k_means([centres]: [Single; 1], fixed: &[Single]) -> gpuvec::Result<[Single; 1]> {
    let points = &fixed[0] + 0.5;
    let nearest = (points.insert_axis(1) - &centres).square().sum_axis(2).argmin_axis::<u32>(1);
    let members =
        nearest.insert_axis(1).equal(GpuVec::iota(points.context(), centres.shape()[0])).cast::<f32>();
    Ok([members.t().matmul(&points) / (members.sum_axis(0).insert_axis(1) + 1.0)])
}

fn sinkhorn([_, g]: [Single; 2], fixed: &[Single]) -> gpuvec::Result<[Single; 2]> {
    let f = -(g - &fixed[0] * 10.0).logsumexp_axis(1);
    Ok([f.clone(), -(f.insert_axis(1) - &fixed[0] * 10.0).logsumexp_axis(0)])
}

/// Each is a sum of products of slices, then a ramp and the largest of each 2 × 2 pixels.
fn convolution_layers([mut x]: [Single; 1], kernels: &[Single]) -> gpuvec::Result<[Single; 1]> {
    for kernel in kernels {
        let (count, side) = (x.shape()[0], (x.shape()[1] - 2) / 2);
        let term = |n: usize| {
            x.slice((.., n / 3..n / 3 + 2 * side, n % 3..n % 3 + 2 * side))
                .matmul(&kernel.slice((n / 3, n % 3)))
        };
        let sum = (1..9).fold(term(0), |sum, n| sum + term(n));
        x = sum.maximum(0.0).reshape([count, side, 2, side, 2, kernel.shape()[3]]).max_axes([2, 4]);
    }
    Ok([x])
}

fn encoder([mut x]: [Single; 1], weights: &[Single]) -> gpuvec::Result<[Single; 1]> {
    let (count, len) = (x.shape()[0], x.shape()[1]);
    let normed =
        |x: Single| (&x - x.mean_axis(2).insert_axis(2)) / (x.var_axis(2, 0).insert_axis(2) + 1e-5).sqrt();
    for layer in weights.chunks(4) {
        let mixed = (x.matmul(&layer[0]) * 0.1).reshape([count, len, 3, HEADS, WIDTH / HEADS]);
        let [q, k, v] = [0, 1, 2].map(|n| mixed.slice_axis(2, n).permute([0, 2, 1, 3]));
        let heads = (q.matmul(&k.t()) * 0.125).softmax_axis(3).matmul(&v);
        x = normed(&x + heads.permute([0, 2, 1, 3]).reshape([count, len, WIDTH]).matmul(&layer[1]) * 0.1);
        let hidden = x.matmul(&layer[2]) * 0.1;
        let gelu = &hidden * 0.5 * (((&hidden + hidden.powi(3) * 0.044715) * 0.797_884_6).tanh() + 1.0);
        x = normed(&x + gelu.matmul(&layer[3]) * 0.05);
    }
    Ok([x])
}
