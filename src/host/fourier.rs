//! Passes of a Fourier transform. A thread copies a bundle of lanes into planes of real and imaginary
//! parts, with the lanes interleaved, and runs several butterflies side by side over those.

use std::array::from_fn;
use std::ops::{Add, Mul, Neg, Range, Sub};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_traits::{AsPrimitive, Float};

use super::compiled::BLOCK;
use super::loops::{self, Operands};
use super::machine::Machine;
use super::root;
use super::sweep::Swept;
use crate::backend::Launch;
use crate::inexact::{MAX_RADIX, Part, Point, butterfly};
use crate::program::{Op, Sweep};
use crate::threads::share;

/// The parts of `W` butterflies.
#[derive(Clone, Copy)]
struct Wide<R, const W: usize>([R; W]);

macro_rules! lane_by_lane {
    ($($trait:ident $method:ident($($other:ident),*) $rust:ident;)*) => {$(
        impl<R: Float, const W: usize> $trait for Wide<R, W> {
            lane_by_lane!(@output $trait);

            #[inline(always)]
            fn $method(mut self $(, $other: Self)*) -> Self {
                for n in 0..W {
                    self.0[n] = R::$rust($($other.0[n],)* self.0[n]);
                }
                self
            }
        }
    )*};
    (@output Part) => {};
    (@output $operator:ident) => { type Output = Self; };
}
lane_by_lane! {
    Add add(other) add;
    Mul mul(other) mul;
    Neg neg() neg;
    Part plus_product(a, b) mul_add;
}

impl<R: Float, const W: usize> Sub for Wide<R, W> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self.add(-other)
    }
}

/// Point `i` of lane `c` lies at `i * lanes + c`. There is room to read a [`Wide`] from any of them.
type Planes<R> = Point<Vec<R>>;

struct Pass<R, const W: usize> {
    /// How many neighbours in the planes have different twiddles, or belong to different lanes.
    span: usize,
    /// How far apart a butterfly's points lie.
    stride: usize,
    /// Where its twiddles start.
    twiddles: Option<usize>,
    roots: Vec<Point<Wide<R, W>>>,
}

pub(super) fn run<R: Float + Pod + Sync, const W: usize>(swept: &Swept, launch: &Launch<'_>)
where
    f64: AsPrimitive<R>,
{
    let (program, extents) = (&swept.routine.program, launch.extents);
    let (Some((sweep, Sweep::Fourier(passes), axis)), Some(bundle)) =
        (program.sweep(), swept.routine.schedule.bundle)
    else {
        return;
    };
    let (mut outer, points, results) = (program.lane_axes(), passes.points(), passes.results());
    let across = outer.next_back();
    let width = across.map_or(1, |across| extents[across]);
    let lanes = usize::from(bundle.lanes).min(width);
    let untangle = loops::find(Op::Untangle, sweep.dtype, sweep.dtype).expect("the points are complex");
    let shares_twiddles = !program.varies()[usize::from(sweep.operands()[1])].meets(program.parallel());
    assert!(shares_twiddles, "the host runs a whole leg at once");
    let all = passes.each().map(|(radix, done)| {
        let roots = (0..radix).map(|k| root(k, radix).map(|part| Wide([part.as_(); W])));
        Pass::<R, W> {
            span: done * lanes,
            stride: points / radix * lanes,
            twiddles: (done > 1).then_some((done - 1) * lanes),
            roots: roots.map(|[re, im]| Point { re, im }).collect(),
        }
    });
    let all: Vec<_> = all.collect();

    let place = |machine: &Machine<'_>, along: usize, own: &Range<usize>| Place {
        along,
        across,
        own: own.clone(),
        lanes,
        is_across: !machine.compiled.blocked.has(along),
    };
    let start = || {
        let mut machines: Vec<_> =
            swept.operands.iter().chain([&swept.finish]).map(|part| Machine::new(part, launch)).collect();
        let [from, to, mut twiddles] = from_fn(|_| Point {
            re: vec![R::zero(); results * lanes + W],
            im: vec![R::zero(); results * lanes + W],
        });
        place(&machines[1], axis, &(0..lanes)).read(&mut machines[1], points, &mut twiddles);
        (
            machines,
            [from, to, twiddles],
            [(); 3].map(|()| vec![[R::zero(); 2]; BLOCK.min(results.max(lanes))]),
        )
    };
    let (bundles, count) = (width.div_ceil(lanes), program.count(outer, extents));
    let amount = (count * width * points).saturating_mul(program.instrs.len() + 4 * all.len());
    share(
        count * bundles,
        amount,
        start,
        |(machines, [from, to, twiddles], [line, mirror, untangled]), cell| {
            machines.iter_mut().for_each(|machine| machine.move_to(outer, cell / bundles));
            let own = cell % bundles * lanes..width.min((cell % bundles + 1) * lanes);
            let [reader, _, factors @ .., finish] = &mut machines[..] else { return };
            place(reader, axis, &own).read(reader, points, from);
            for pass in &all {
                pass.run(from, to, twiddles);
                std::mem::swap(from, to);
            }
            if passes.are_paired {
                [&mut from.re, &mut from.im]
                    .into_iter()
                    .for_each(|plane| plane.copy_within(..lanes, points * lanes));
            }
            place(finish, passes.axis.into(), &own).each_line(
                finish,
                results,
                |finish, Line { first, step, len }| {
                    let mut line = gather(from, first, step as isize, &mut line[..len]);
                    if let [factors] = factors {
                        let (point, lane) = (first / lanes, first % lanes);
                        let backwards = if finish.compiled.blocked.has(passes.axis.into()) {
                            -(step as isize)
                        } else {
                            1
                        };
                        let mirror =
                            gather(from, (points - point) * lanes + lane, backwards, &mut mirror[..len]);
                        factors.index = finish.index;
                        let blocks = [cast_slice(line), cast_slice(mirror), factors.look(len).value(0)];
                        untangle(&Operands { blocks, source: None }, cast_slice_mut(&mut untangled[..len]));
                        line = &untangled[..len];
                    }
                    // SAFETY: bundles do not overlap, and two `R`s hold the sweep's type.
                    unsafe { finish.finish(line) };
                },
            );
        },
    );
}

/// A bundle as one machine goes through it.
struct Place {
    along: usize,
    across: Option<usize>,
    own: Range<usize>,
    lanes: usize,
    is_across: bool,
}

/// Where a machine's block lies in the planes.
struct Line {
    first: usize,
    step: usize,
    len: usize,
}

impl Place {
    fn each_line(
        &self,
        machine: &mut Machine<'_>,
        points: usize,
        mut visit: impl FnMut(&mut Machine<'_>, Line),
    ) {
        let (lanes, block) = if self.is_across { (1, 1) } else { (self.own.len(), BLOCK) };
        for lane in 0..lanes {
            self.across.inspect(|&across| machine.index[across] = self.own.start + lane);
            for point in (0..points).step_by(block) {
                machine.index[self.along] = point;
                let (step, len) = if self.is_across {
                    (1, self.own.len())
                } else {
                    (self.lanes, block.min(points - point))
                };
                visit(machine, Line { first: point * self.lanes + lane, step, len });
            }
        }
    }

    fn read<R: Pod>(&self, machine: &mut Machine<'_>, points: usize, planes: &mut Planes<R>) {
        self.each_line(machine, points, |machine, Line { first, step, len }| {
            let (line, re, im) =
                (machine.look(len).value::<[R; 2]>(0), &mut planes.re[first..], &mut planes.im[first..]);
            if step == 1 {
                line.iter().zip(re).zip(im).for_each(|((point, re), im)| [*re, *im] = *point);
            } else {
                line.iter().enumerate().for_each(|(n, point)| [re[n * step], im[n * step]] = *point);
            }
        });
    }
}

fn gather<'a, R: Copy>(
    planes: &Planes<R>,
    first: usize,
    step: isize,
    line: &'a mut [[R; 2]],
) -> &'a [[R; 2]] {
    if step == 1 {
        let parts = planes.re[first..].iter().zip(&planes.im[first..]);
        line.iter_mut().zip(parts).for_each(|(point, (&re, &im))| *point = [re, im]);
    } else {
        let places = (0..).map(|n| first.wrapping_add_signed(n * step));
        line.iter_mut().zip(places).for_each(|(point, at)| *point = [planes.re[at], planes.im[at]]);
    }
    line
}

impl<R: Float, const W: usize> Pass<R, W> {
    /// With the widest vectors that the processor has.
    fn run(&self, from: &Planes<R>, to: &mut Planes<R>, twiddles: &Planes<R>) {
        #[cfg(target_arch = "x86_64")]
        if loops::has_avx2() {
            #[target_feature(enable = "avx2,fma")]
            fn wide<R: Float, const W: usize>(
                pass: &Pass<R, W>,
                from: &Planes<R>,
                to: &mut Planes<R>,
                twiddles: &Planes<R>,
            ) {
                match pass.roots.len() {
                    16 => pass.of_radix(16, from, to, twiddles),
                    8 => pass.of_radix(8, from, to, twiddles),
                    5 => pass.of_radix(5, from, to, twiddles),
                    radix => pass.of_radix(radix, from, to, twiddles),
                }
            }
            // SAFETY: the processor has these features.
            return unsafe { wide(self, from, to, twiddles) };
        }
        self.of_radix(self.roots.len(), from, to, twiddles)
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn of_radix(&self, radix: usize, from: &Planes<R>, to: &mut Planes<R>, twiddles: &Planes<R>) {
        let (span, stride, roots) = (self.span, self.stride, &self.roots[..radix]);
        let x = &mut [roots[0]; MAX_RADIX][..radix];
        // The next butterfly is the `k`th of the span that starts at `start`.
        let (mut start, mut k) = (0, 0);
        while start < stride {
            // A span's last vector overlaps the one before. A short span's butterflies go their own ways.
            let is_whole = span >= W;
            k = if is_whole { k.min(span - W) } else { k };
            let (first, mut places) = (start + k, [(start * radix, k); W]);
            for place in &mut places[..if is_whole { 1 } else { W }] {
                *place = (start * radix, k);
                k += if is_whole { W } else { 1 };
                (start, k) = if k < span { (start, k) } else { (start + span, 0) };
            }
            for t in 0..radix {
                x[t] = load(from, first + t * stride);
            }
            if let Some(mut row) = self.twiddles {
                for t in 1..radix {
                    let apart = |plane: &[R]| Wide(from_fn(|n| plane[row + places[n].1]));
                    x[t] = x[t].times(match is_whole {
                        true => load(twiddles, row + places[0].1),
                        false => Point { re: apart(&twiddles.re), im: apart(&twiddles.im) },
                    });
                    row += span;
                }
            }
            butterfly(x, roots);
            if is_whole {
                for t in 0..radix {
                    let at = places[0].0 + places[0].1 + t * span;
                    to.re[at..][..W].copy_from_slice(&x[t].re.0);
                    to.im[at..][..W].copy_from_slice(&x[t].im.0);
                }
                continue;
            }
            for (n, (start, k)) in places.into_iter().enumerate().take(stride - first) {
                let own = start + k..start + k + (radix - 1) * span + 1;
                let (re, im) = (&mut to.re[own.clone()], &mut to.im[own]);
                for t in 0..radix {
                    (re[t * span], im[t * span]) = (x[t].re.0[n], x[t].im.0[n]);
                }
            }
        }
    }
}

#[inline(always)]
fn load<R: Copy, const W: usize>(planes: &Planes<R>, at: usize) -> Point<Wide<R, W>> {
    let part = |plane: &[R]| Wide(*plane[at..].first_chunk().expect("planes are padded"));
    Point { re: part(&planes.re), im: part(&planes.im) }
}
