//! The Navier-Stokes equations in a square whose lid moves, by finite differences and Chorin's projection. The formulas
//! are written once, for arrays on a device and for single numbers in plain Rust.

use std::ops::{Add, Mul, Sub};

use gpuvec::{Context, GpuArray, iterate};

const VISCOSITY: f64 = 0.02;

/// Jacobi sweeps for the pressure in each step.
const SWEEPS: usize = 50;

trait Field:
    Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Mul<f64, Output = Self> + Sized
{
}
impl Field for f64 {}
impl Field for GpuArray<f64> {}

/// A field at an offset of 0, 1 or 2 along each axis. The point itself is at (1, 1).
type Near<'a, F> = &'a dyn Fn(usize, usize) -> F;

/// The side of the grid.
#[derive(Clone, Copy)]
pub struct Cavity(pub usize);

impl Cavity {
    fn spacing(self) -> f64 {
        1.0 / (self.0 - 1) as f64
    }

    /// Short enough for diffusion and for the flow.
    fn time_step(self) -> f64 {
        (0.15 * self.spacing() / VISCOSITY).min(0.25) * self.spacing()
    }

    fn source<F: Field>(self, u: Near<'_, F>, v: Near<'_, F>) -> F {
        let (across, down) = (|f: Near<'_, F>| f(1, 2) - f(1, 0), |f: Near<'_, F>| f(2, 1) - f(0, 1));
        let strain = across(u) * across(u) + down(u) * across(v) * 2.0 + down(v) * down(v);
        (across(u) + down(v)) * (self.spacing() / self.time_step() / 8.0) - strain * (1.0 / 16.0)
    }

    fn pressure<F: Field>(p: Near<'_, F>, source: F) -> F {
        (p(1, 2) + p(1, 0) + p(2, 1) + p(0, 1)) * 0.25 - source
    }

    fn velocity<F: Field>(self, own: Near<'_, F>, u: F, v: F, push: F) -> F {
        let rate = self.time_step() / self.spacing();
        let flow = u * (own(1, 2) - own(1, 0)) + v * (own(2, 1) - own(0, 1));
        let friction = own(1, 2) + own(1, 0) + own(2, 1) + own(0, 1) - own(1, 1) * 4.0;
        own(1, 1) - (flow + push) * (rate / 2.0) + friction * (VISCOSITY * rate / self.spacing())
    }

    /// The velocities across and down, and the pressure. The lid is the first row.
    pub fn on_device(self, ctx: &Context, steps: usize) -> [GpuArray<f64>; 3] {
        let n = self.0;
        let near = |f: &GpuArray<f64>| {
            let f = f.clone();
            move |i: usize, j: usize| f.slice((i..n - 2 + i, j..n - 2 + j))
        };
        let (inner, mut first) = (|| (1..n - 1, 1..n - 1), [(); 3].map(|()| GpuArray::zeros(ctx, [n, n])));
        first[0].assign(0, 1.0);
        iterate(steps, first, |[mut u, mut v, p]| {
            let (old_u, old_v) = (near(&u), near(&v));
            let source = self.source(&old_u, &old_v);
            let p = iterate(SWEEPS, p, |mut p| {
                p.assign(inner(), Self::pressure(&near(&p), source.clone()));
                p.assign((.., n - 1), p.slice((.., n - 2)));
                p.assign(n - 1, p.slice(n - 2));
                p.assign((.., 0), p.slice((.., 1)));
                p.assign(0, 0.0);
                p
            });
            let new = near(&p);
            u.assign(inner(), self.velocity(&old_u, old_u(1, 1), old_v(1, 1), new(1, 2) - new(1, 0)));
            v.assign(inner(), self.velocity(&old_v, old_u(1, 1), old_v(1, 1), new(2, 1) - new(0, 1)));
            [u, v, p]
        })
    }

    pub fn in_rust(self, steps: usize) -> [Vec<f64>; 3] {
        let n = self.0;
        let with_inner = |old: &[f64], new: &dyn Fn(usize) -> f64| {
            let mut all = old.to_vec();
            (1..n - 1).flat_map(|row| row * n + 1..(row + 1) * n - 1).for_each(|at| all[at] = new(at));
            all
        };
        let near = |f: &[f64], at: usize, i: usize, j: usize| f[at + i * n + j - n - 1];
        let [mut u, mut v, mut p] = [(); 3].map(|()| vec![0.0; n * n]);
        u[..n].fill(1.0);
        for _ in 0..steps {
            let source =
                with_inner(&p, &|at| self.source(&|i, j| near(&u, at, i, j), &|i, j| near(&v, at, i, j)));
            for _ in 0..SWEEPS {
                p = with_inner(&p, &|at| Self::pressure(&|i, j| near(&p, at, i, j), source[at]));
                p.chunks_mut(n).for_each(|row| (row[0], row[n - 1]) = (row[1], row[n - 2]));
                p.copy_within((n - 2) * n..(n - 1) * n, (n - 1) * n);
                p[..n].fill(0.0);
            }
            let moved = |own: &[f64], apart: usize| {
                with_inner(own, &|at| {
                    self.velocity(&|i, j| near(own, at, i, j), u[at], v[at], p[at + apart] - p[at - apart])
                })
            };
            (u, v) = (moved(&u, 1), moved(&v, n));
        }
        [u, v, p]
    }
}
