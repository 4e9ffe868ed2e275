//! Fourier transforms of up to 16 points, from which longer ones are made.

use std::ops::{Add, Mul, Neg, Sub};

use super::real::{Exact, Real};

/// The largest radix.
pub(crate) const MAX_RADIX: usize = 16;

/// A real or imaginary part, or those of several butterflies side by side.
pub(crate) trait Part:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    /// `self + a * b`, rounded once.
    fn plus_product(self, a: Self, b: Self) -> Self;
}

impl<E: Exact> Part for Real<E> {
    fn plus_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Point<P> {
    pub re: P,
    pub im: P,
}

impl<P: Part> Point<P> {
    #[cfg_attr(optimised, inline(always))]
    pub fn times(self, root: Self) -> Self {
        Self {
            re: (-self.im * root.im).plus_product(self.re, root.re),
            im: (self.re * root.im).plus_product(self.im, root.re),
        }
    }

    #[cfg_attr(optimised, inline(always))]
    fn times_minus_i(self) -> Self {
        Self { re: self.im, im: -self.re }
    }

    #[cfg_attr(optimised, inline(always))]
    fn plus_multiple(self, other: Self, factor: P) -> Self {
        Self { re: self.re.plus_product(other.re, factor), im: self.im.plus_product(other.im, factor) }
    }

    #[cfg_attr(optimised, inline(always))]
    fn plus(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }

    #[cfg_attr(optimised, inline(always))]
    fn sum_and_difference(self, other: Self) -> [Self; 2] {
        [self.plus(other), Self { re: self.re - other.re, im: self.im - other.im }]
    }
}

/// Transforms an odd number of points, or a power of two. `roots` has as many roots of unity, clockwise.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn butterfly<P: Part>(x: &mut [Point<P>], roots: &[Point<P>]) {
    match x.len() {
        2 => [x[0], x[1]] = x[0].sum_and_difference(x[1]),
        4 => x.copy_from_slice(&column(x, 0)),
        8 => {
            let (a, b) = (column(x, 0), column(x, 1));
            [x[0], x[4]] = a[0].sum_and_difference(b[0]);
            [x[1], x[5]] = a[1].sum_and_difference(b[1].times(roots[1]));
            [x[2], x[6]] = a[2].sum_and_difference(b[2].times_minus_i());
            [x[3], x[7]] = a[3].sum_and_difference(b[3].times(roots[3]));
        }
        16 => {
            let (a, b, c, d) = (column(x, 0), column(x, 1), column(x, 2), column(x, 3));
            [x[0], x[4], x[8], x[12]] = four(a[0], b[0], c[0], d[0]);
            [x[1], x[5], x[9], x[13]] =
                four(a[1], b[1].times(roots[1]), c[1].times(roots[2]), d[1].times(roots[3]));
            [x[2], x[6], x[10], x[14]] =
                four(a[2], b[2].times(roots[2]), c[2].times_minus_i(), d[2].times(roots[6]));
            [x[3], x[7], x[11], x[15]] =
                four(a[3], b[3].times(roots[3]), c[3].times(roots[6]), d[3].times(roots[9]));
        }
        _ => odd(x, roots),
    }
}

/// The transform of a column, where the points stand in four rows.
#[cfg_attr(optimised, inline(always))]
fn column<P: Part>(x: &[Point<P>], first: usize) -> [Point<P>; 4] {
    let width = x.len() / 4;
    four(x[first], x[first + width], x[first + 2 * width], x[first + 3 * width])
}

#[cfg_attr(optimised, inline(always))]
fn four<P: Part>(a: Point<P>, b: Point<P>, c: Point<P>, d: Point<P>) -> [Point<P>; 4] {
    let (even, odd) = (a.sum_and_difference(c), b.sum_and_difference(d));
    let ([first, third], [second, fourth]) =
        (even[0].sum_and_difference(odd[0]), even[1].sum_and_difference(odd[1].times_minus_i()));
    [first, second, third, fourth]
}

/// Points that mirror each other have conjugate roots, so their sums and differences serve.
#[cfg_attr(optimised, inline(always))]
fn odd<P: Part>(x: &mut [Point<P>], roots: &[Point<P>]) {
    let (radix, first) = (x.len(), x[0]);
    let mut pairs = [[first; 2]; MAX_RADIX / 2];
    for t in 1..radix.div_ceil(2) {
        pairs[t] = x[t].sum_and_difference(x[radix - t]);
        x[0] = x[0].plus(pairs[t][0]);
    }
    for k in 1..radix.div_ceil(2) {
        let ([sum, difference], mut turn) = (pairs[1], k);
        let mut cosines = first.plus_multiple(sum, roots[k].re);
        let mut sines = Point { re: difference.re * roots[k].im, im: difference.im * roots[k].im };
        for &[sum, difference] in &pairs[2..radix.div_ceil(2)] {
            turn = if turn + k < radix { turn + k } else { turn + k - radix };
            cosines = cosines.plus_multiple(sum, roots[turn].re);
            sines = sines.plus_multiple(difference, roots[turn].im);
        }
        [x[radix - k], x[k]] = cosines.sum_and_difference(sines.times_minus_i());
    }
}
