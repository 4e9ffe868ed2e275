//! Arithmetic for real and complex numbers alike, with the steps of `kernels/linalg/matrix.cl`.

use std::ops::{Add, Div, Mul, Neg, Sub};

use num_traits::Float;

use super::super::contraction::Summand;
use crate::dtype::DType;

pub(super) trait Number:
    Summand
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
    + Mul<Self::Real, Output = Self>
    + Div<Self::Real, Output = Self>
{
    type Real: Real;

    fn of(re: Self::Real) -> Self;
    fn re(self) -> Self::Real;
    fn conjugate(self) -> Self;
    /// The sum of its parts' sizes.
    fn magnitude(self) -> Self::Real;
    fn squared(self) -> Self::Real;
    fn modulus(self) -> Self::Real;
    fn quotient(self, divisor: Self) -> Self;

    #[inline(always)]
    fn fused(self, factor: Self, addend: Self) -> Self {
        addend.plus_product(self, factor, false)
    }
}

pub(super) trait Real: Summand + Float {
    const DTYPE: DType;

    fn constant(value: f64) -> Self;
    fn bits(self) -> u64;
    fn of_bits(bits: u64) -> Self;
}

macro_rules! numbers {
    ($($t:ident $dtype:ident),*) => {$(
        impl Real for $t {
            const DTYPE: DType = DType::$dtype;

            fn constant(value: f64) -> Self { value as Self }
            fn bits(self) -> u64 { self.to_bits().into() }
            fn of_bits(bits: u64) -> Self { Self::from_bits(bits as _) }
        }

        impl Number for $t {
            type Real = Self;

            fn of(re: Self) -> Self { re }
            fn re(self) -> Self { self }
            fn conjugate(self) -> Self { self }
            fn magnitude(self) -> Self { self.abs() }
            fn squared(self) -> Self { self * self }
            fn modulus(self) -> Self { self.abs() }
            fn quotient(self, divisor: Self) -> Self { self / divisor }
        }

        #[cfg(feature = "complex")]
        impl Number for num_complex::Complex<$t> {
            type Real = $t;

            fn of(re: $t) -> Self { Self::new(re, 0.0) }
            fn re(self) -> $t { self.re }
            fn conjugate(self) -> Self { self.conj() }
            fn magnitude(self) -> $t { self.l1_norm() }
            fn squared(self) -> $t { self.norm_sqr() }

            fn modulus(self) -> $t {
                let unit = self.magnitude();
                if unit == 0.0 { 0.0 } else { unit * (self / unit).squared().sqrt() }
            }

            fn quotient(self, Self { re: c, im: d }: Self) -> Self {
                use super::super::scalar::Scale;
                let dot = |pairs: [[$t; 2]; 2]| {
                    let [(x, of_x), (y, of_y)] = pairs.map(|[a, b]| {
                        (a.ldexp(-a.exponent()) * b.ldexp(-b.exponent()), a.exponent() + b.exponent())
                    });
                    let larger = of_x.max(of_y);
                    (x.ldexp(of_x - larger) + y.ldexp(of_y - larger), larger)
                };
                let (below, of_below) = dot([[c, c], [d, d]]);
                let [re, im] = [[[self.re, c], [self.im, d]], [[self.im, c], [-self.re, d]]]
                    .map(dot)
                    .map(|(above, exponent)| (above / below).ldexp(exponent - of_below));
                Self::new(re, im)
            }
        }
    )*};
}
numbers!(f32 F32, f64 F64);

/// Defines loops that are compiled for the processor's widest vectors too.
macro_rules! wide_loops {
    ($($(#[$doc:meta])* fn $name:ident($($parameter:ident: $t:ty),*) $body:block)*) => {$(
        $(#[$doc])*
        pub(super) fn $name<T: Number>($($parameter: $t),*) {
            #[cfg(target_arch = "x86_64")]
            if super::super::loops::has_avx2() {
                #[target_feature(enable = "avx2,fma")]
                fn wide<T: Number>($($parameter: $t),*) $body
                // SAFETY: the processor has these features.
                return unsafe { wide::<T>($($parameter),*) };
            }
            $body
        }
    )*};
}

wide_loops! {
    /// `target[i] = (-column[i]).mul_add(factor, target[i])`, or `(-factor).mul_add(column[i], ..)` if `is_swapped`.
    fn subtract_multiple(target: &mut [T], column: &[T], factor: T, is_swapped: bool) {
        for (sum, &x) in target.iter_mut().zip(column) {
            *sum = if is_swapped { (-factor).fused(x, *sum) } else { (-x).fused(factor, *sum) };
        }
    }

    /// Adds `conj(xs[i]) ys[i]` to lane `first + i` of a sum, which comes round again.
    fn add_products(lanes: &mut [T], first: usize, xs: &[T], ys: &[T]) {
        let (mut lane, mut done) = (first % lanes.len(), 0);
        while done < xs.len() {
            for ((sum, &x), &y) in lanes[lane..].iter_mut().zip(&xs[done..]).zip(&ys[done..]) {
                *sum = x.conjugate().fused(y, *sum);
            }
            (lane, done) = (0, done + lanes.len() - lane);
        }
    }

    fn rotate(xs: &mut [T], ys: &mut [T], cosine: T::Real, sine: T) {
        for (x, y) in xs.iter_mut().zip(ys) {
            (*x, *y) = ((-sine.conjugate()).fused(*y, *x * cosine), sine.fused(*x, *y * cosine));
        }
    }
}

/// The total of a sum's lanes, joined eight at a time.
pub(super) fn join_lanes<T: Copy>(lanes: &mut [T], combine: impl Fn(T, T) -> T) -> T {
    let mut live = lanes.len();
    while live > 1 {
        let left = live.div_ceil(8);
        (left..live).for_each(|lane| lanes[lane % left] = combine(lanes[lane % left], lanes[lane]));
        live = left;
    }
    lanes[0]
}

/// The sum of `conj(xs[i]) ys[i]` in these lanes, from lane `first` on.
pub(super) fn dot<T: Number>(lanes: &mut [T], first: usize, xs: &[T], ys: &[T]) -> T {
    lanes.fill(T::zeroed());
    add_products(lanes, first, xs, ys);
    join_lanes(lanes, T::add)
}
