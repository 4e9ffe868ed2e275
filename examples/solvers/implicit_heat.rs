//! The heat equation on a square with cold edges, by alternating directions (Peaceman and Rachford). Each half step is
//! explicit along one axis, and solves a tridiagonal system in each lane along the other.

use gpuvec::{GpuArray, iterate, scan_axis};

/// Half the time step over the square of the spacing. An explicit step would need less than an eighth.
pub const RATE: f64 = 4.0;

/// Solves `(1 + 2 RATE) x[i] - RATE (x[i - 1] + x[i + 1]) = b[i]` by Thomas's algorithm: elimination along the axis, and
/// substitution back along it.
fn solve(axis: usize, b: GpuArray<f64>) -> GpuArray<f64> {
    let zeros = GpuArray::zeros(b.context(), [b.shape()[1 - axis]]);
    let (_, (c, d)) = scan_axis(axis, (zeros.clone(), zeros.clone()), b, |(c, d), b| {
        let pivot = (1.0 + 2.0 * RATE) - c * RATE;
        let row = (RATE / &pivot, (b + d * RATE) / pivot);
        (row.clone(), row)
    });
    let (_, x) = scan_axis(axis, zeros, (c.flip(axis), d.flip(axis)), |x, (c, d)| {
        let x = d + c * x;
        (x.clone(), x)
    });
    x.flip(axis)
}

pub fn on_device(first: GpuArray<f64>, steps: usize) -> GpuArray<f64> {
    let half_step = |u: GpuArray<f64>, axis: usize| {
        let neighbours = u.shift(1 - axis, 1, 0.0) + u.shift(1 - axis, -1, 0.0);
        solve(axis, u * (1.0 - 2.0 * RATE) + neighbours * RATE)
    };
    iterate(steps, first, |u| [0, 1].into_iter().fold(u, half_step))
}

/// The slowest mode of a grid with this side, in row-major order, and what each step multiplies it by.
pub fn mode(side: usize) -> (Vec<f64>, f64) {
    let angle = std::f64::consts::PI / (side + 1) as f64;
    let wave = |i: usize| ((i + 1) as f64 * angle).sin();
    let loss = RATE * (2.0 - 2.0 * angle.cos());
    (
        (0..side * side).map(|at| wave(at / side) * wave(at % side)).collect(),
        ((1.0 - loss) / (1.0 + loss)).powi(2),
    )
}
