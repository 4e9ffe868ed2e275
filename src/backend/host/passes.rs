//! One Stockham pass over interleaved lanes, with several butterflies side by side under AVX2. Other
//! processors run one at a time.

use std::ops::{Add, Mul, Neg, Sub};

use bytemuck::Pod;

use super::root;
use crate::inexact::{MAX_RADIX, Part, Point, butterfly};

/// The most butterflies that run side by side. So many points of padding follow the data.
pub(super) const WIDEST: usize = 8;

pub(super) struct Pass {
    radix: usize,
    /// How many neighbouring butterflies differ in their twiddles or their lane.
    period: usize,
    /// How far apart a butterfly's points lie.
    stride: usize,
    /// Where its twiddles start.
    twiddles: Option<usize>,
    roots: [[f64; 2]; MAX_RADIX],
}

/// Points to read, their twiddles, and room for the results. Point `i` of lane `c` is at `i * lanes + c`.
pub(super) struct Data<'a, R> {
    pub from: &'a [[R; 2]],
    pub twiddles: &'a [[R; 2]],
    pub to: &'a mut [[R; 2]],
}

pub(super) trait Real: Pod + Sync {
    /// With the widest vectors that the processor has.
    fn run(pass: &Pass, data: Data<'_, Self>);
}

/// The parts of `WIDTH` neighbouring points, in any fixed order.
trait Vector: Part {
    type Real: Pod;
    const WIDTH: usize;

    fn splat(value: f64) -> Self;
    fn load(points: &[[Self::Real; 2]]) -> Point<Self>;
    fn store(point: Point<Self>, points: &mut [[Self::Real; 2]]);
}

/// Implements `Part` for a wrapper, from what the wrapped type does.
macro_rules! part {
    ($name:ident($inner:ty): |$a:ident, $b:ident, $c:ident| $add:expr, $sub:expr, $mul:expr, $neg:expr, $plus_product:expr) => {
        #[derive(Clone, Copy)]
        struct $name($inner);
        part!(@step $name Add add($a, $b) $add; type Output = Self;);
        part!(@step $name Sub sub($a, $b) $sub; type Output = Self;);
        part!(@step $name Mul mul($a, $b) $mul; type Output = Self;);
        part!(@step $name Neg neg($a) $neg; type Output = Self;);
        part!(@step $name Part plus_product($c, $a, $b) $plus_product;);
    };
    (@step $name:ident $trait:ident $method:ident($own:ident $(, $other:ident)*) $value:expr; $($output:tt)*) => {
        impl $trait for $name {
            $($output)*

            #[cfg_attr(optimised, inline(always))]
            #[allow(unused_unsafe)]
            fn $method(self $(, Self($other): Self)*) -> Self {
                let $own = self.0;
                // SAFETY: a wide vector is made only where the processor has its instructions.
                Self(unsafe { $value })
            }
        }
    };
}

/// A row gives a float, and its AVX vector with the instructions for that.
macro_rules! reals {
    ($($real:ty: $wide:ident, $splat:ident $add:ident $sub:ident $mul:ident $xor:ident $fma:ident $low:ident $high:ident, $re:expr, $im:expr;)*) => {$(const _: () = {
        #[cfg(target_arch = "x86_64")]
        use std::arch::x86_64::*;

        part!(One($real): |a, b, c| a + b, a - b, a * b, -a, a.mul_add(b, c));

        impl Vector for One {
            type Real = $real;
            const WIDTH: usize = 1;

            fn splat(value: f64) -> Self {
                Self(value as $real)
            }

            fn load(points: &[[$real; 2]]) -> Point<Self> {
                Point { re: Self(points[0][0]), im: Self(points[0][1]) }
            }

            fn store(point: Point<Self>, points: &mut [[$real; 2]]) {
                points[0] = [point.re.0, point.im.0];
            }
        }

        #[cfg(target_arch = "x86_64")]
        part!(Wide($wide): |a, b, c| $add(a, b), $sub(a, b), $mul(a, b), $xor(a, $splat(-0.0)), $fma(a, b, c));

        #[cfg(target_arch = "x86_64")]
        impl Vector for Wide {
            type Real = $real;
            const WIDTH: usize = size_of::<$wide>() / size_of::<$real>();

            #[cfg_attr(optimised, inline(always))]
            fn splat(value: f64) -> Self {
                // SAFETY: only `wide` below uses this type.
                Self(unsafe { $splat(value as $real) })
            }

            #[cfg_attr(optimised, inline(always))]
            fn load(points: &[[$real; 2]]) -> Point<Self> {
                // SAFETY: as above, and the points have the size of two vectors.
                unsafe {
                    let [first, second] = points[..Self::WIDTH].as_ptr().cast::<[$wide; 2]>().read_unaligned();
                    Point { re: Self($re(first, second)), im: Self($im(first, second)) }
                }
            }

            #[cfg_attr(optimised, inline(always))]
            fn store(Point { re, im }: Point<Self>, points: &mut [[$real; 2]]) {
                let place = points[..Self::WIDTH].as_mut_ptr().cast::<[$wide; 2]>();
                // SAFETY: as for `load`.
                unsafe { place.write_unaligned([$low(re.0, im.0), $high(re.0, im.0)]) }
            }
        }

        impl Real for $real {
            fn run(pass: &Pass, data: Data<'_, Self>) {
                #[cfg(target_arch = "x86_64")]
                if super::loops::has_avx2() {
                    #[target_feature(enable = "avx2,fma")]
                    fn wide(pass: &Pass, data: Data<'_, $real>) {
                        match pass.radix {
                            16 => pass.run::<Wide>(16, data),
                            9 => pass.run::<Wide>(9, data),
                            8 => pass.run::<Wide>(8, data),
                            5 => pass.run::<Wide>(5, data),
                            radix => pass.run::<Wide>(radix, data),
                        }
                    }
                    // SAFETY: the processor has these features.
                    return unsafe { wide(pass, data) };
                }
                pass.run::<One>(pass.radix, data)
            }
        }
    };)*};
}
reals! {
    f32: __m256, _mm256_set1_ps _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_xor_ps _mm256_fmadd_ps
        _mm256_unpacklo_ps _mm256_unpackhi_ps, _mm256_shuffle_ps::<0x88>, _mm256_shuffle_ps::<0xdd>;
    f64: __m256d, _mm256_set1_pd _mm256_add_pd _mm256_sub_pd _mm256_mul_pd _mm256_xor_pd _mm256_fmadd_pd
        _mm256_unpacklo_pd _mm256_unpackhi_pd, _mm256_unpacklo_pd, _mm256_unpackhi_pd;
}

impl Pass {
    /// For a pass of [`Passes::each`](crate::ir::fourier::Passes::each), of a whole stage.
    pub fn new((radix, done): (usize, usize), points: usize, lanes: usize) -> Self {
        Self {
            radix,
            period: done * lanes,
            stride: points / radix * lanes,
            twiddles: (done > 1).then_some((done - 1) * lanes),
            roots: std::array::from_fn(|k| if k < radix { root(k, radix) } else { [0.0; 2] }),
        }
    }

    #[cfg_attr(optimised, inline(always))]
    #[allow(clippy::needless_range_loop)]
    fn run<V: Vector>(&self, radix: usize, Data { from, twiddles, to }: Data<'_, V::Real>) {
        let (period, stride) = (self.period, self.stride);
        let [mut roots, mut x] = [[V::load(from); MAX_RADIX]; 2];
        let (roots, x) = (&mut roots[..radix], &mut x[..radix]);
        for k in 0..radix {
            roots[k] = Point { re: V::splat(self.roots[k][0]), im: V::splat(self.roots[k][1]) };
        }
        if period >= V::WIDTH {
            for start in (0..stride).step_by(period) {
                // A period's last vector overlaps the one before.
                for k in (0..period).step_by(V::WIDTH).map(|k| k.min(period - V::WIDTH)) {
                    x[0] = V::load(&from[start + k..]);
                    for t in 1..radix {
                        x[t] = V::load(&from[start + k + t * stride..]);
                        if let Some(first) = self.twiddles {
                            x[t] = x[t].times(V::load(&twiddles[first + (t - 1) * period + k..]));
                        }
                    }
                    butterfly(x, roots);
                    for t in 0..radix {
                        V::store(x[t], &mut to[start * radix + k + t * period..]);
                    }
                }
            }
            return;
        }
        // Neighbours then have their twiddles and their results apart.
        let mut apart = [[from[0]; WIDEST]; MAX_RADIX];
        let (mut start, mut k, mut places) = (0, 0, [(0, 0); WIDEST]);
        for j in (0..stride).step_by(V::WIDTH) {
            for place in &mut places[..V::WIDTH] {
                *place = (start * radix + k, k);
                (start, k) = if k + 1 < period { (start, k + 1) } else { (start + period, 0) };
            }
            for t in 0..radix {
                x[t] = V::load(&from[j + t * stride..]);
            }
            if let Some(first) = self.twiddles {
                for t in 1..radix {
                    (0..V::WIDTH)
                        .for_each(|n| apart[t][n] = twiddles[first + (t - 1) * period + places[n].1]);
                }
                for t in 1..radix {
                    x[t] = x[t].times(V::load(&apart[t]));
                }
            }
            butterfly(x, roots);
            for t in 0..radix {
                V::store(x[t], &mut apart[t]);
            }
            for n in 0..V::WIDTH.min(stride - j) {
                let own = &mut to[places[n].0..];
                if period == 1 {
                    own[..radix].iter_mut().zip(&apart).for_each(|(point, results)| *point = results[n]);
                } else {
                    (0..radix).for_each(|t| own[t * period] = apart[t][n]);
                }
            }
        }
    }
}
