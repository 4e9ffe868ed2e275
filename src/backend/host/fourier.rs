//! Passes of a Fourier transform. A thread copies a batch of lanes into its cache, interleaved, runs
//! all the passes there, and hands the results on.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::block::Block;
use super::compiled::BLOCK;
use super::contraction::Parts;
use super::executable;
use super::loops::{self, Operands};
use super::machine::Machine;
use super::passes::{Data, Pass, Real, WIDEST};
use crate::backend::{Executable, Launch};
use crate::dtype::DType;
use crate::error::Result;
use crate::ir::Op;
use crate::ir::schedule::{FftBatch, KernelKey};
use crate::os::threads::share;

pub(super) fn compile(key: &KernelKey, batch: FftBatch) -> Result<Box<dyn Executable>> {
    let (contraction, _, axis) = key.program.contraction().expect("the program has passes");
    let across = key.program.lane_axes().next_back();
    let written = across.filter(|_| batch.writes_across).or(Some(batch.passes.axis.into()));
    let read = across.filter(|_| batch.reads_across).or(Some(axis));
    let operands: Vec<_> = contraction.operands().chunks(1).zip([read, read, written]).collect();
    let parts = Parts::new(key, &operands, written)?;
    let run = if contraction.dtype == DType::C32 { run::<f32> } else { run::<f64> };
    Ok(executable(move |launch| run(&parts, batch, launch)))
}

fn run<R: Real>(parts: &Parts, batch: FftBatch, launch: &Launch<'_>) {
    let (program, extents, passes) = (&parts.program, launch.extents, batch.passes);
    let Some((contraction, _, axis)) = program.contraction() else { return };
    assert!(passes.are_first, "the host runs a whole stage at once");
    let (mut outer, points, results) = (program.lane_axes(), passes.points(), passes.results());
    let across = outer.next_back();
    let width = across.map_or(1, |across| extents[across]);
    let lanes = usize::from(batch.lanes).min(width);
    let untangle =
        loops::find(Op::Untangle, contraction.dtype, contraction.dtype).expect("the points are complex");
    let all: Vec<_> = passes.each().map(|pass| Pass::new(pass, points, lanes)).collect();
    let walk = |along, len, own| Walk { along, len, across, own, lanes };

    let start = || {
        let mut machines: Vec<_> =
            parts.operands.iter().chain([&parts.finish]).map(|part| Machine::new(part, launch)).collect();
        let room = |points: usize| Block::new(points * contraction.dtype.size()).expect("a batch is small");
        let mut batches = [results * lanes + WIDEST; 3].map(room);
        walk(axis, points, 0..lanes).read::<R>(&mut machines[1], batches[2].elements());
        (machines, batches, [BLOCK.min(results.max(lanes)); 3].map(room))
    };
    let (batches, count) = (width.div_ceil(lanes), program.count(outer, extents));
    let amount = (count * width * points).saturating_mul(program.instrs.len() + 4 * all.len());
    share(count * batches, amount, start, |(machines, planes, lines), cell| {
        let [[mut from, mut to, twiddles], [line, mirror, untangled]] =
            [planes, lines].map(|blocks| blocks.each_mut().map(Block::elements::<[R; 2]>));
        machines.iter_mut().for_each(|machine| machine.move_to(outer, cell / batches));
        let [reader, _, factors @ .., finish] = &mut machines[..] else { return };
        let own = cell % batches * lanes..width.min((cell % batches + 1) * lanes);
        walk(axis, points, own.clone()).read(reader, from);
        for pass in &all {
            R::run(pass, Data { from, twiddles, to });
            std::mem::swap(&mut from, &mut to);
        }
        if passes.are_paired {
            from.copy_within(..lanes, points * lanes);
        }
        walk(passes.axis.into(), results, own).each_block(
            finish,
            |finish, Stretch { point, lane, is_along, len }| {
                let step = |sign: isize| if is_along { sign * lanes as isize } else { 1 };
                let mut line = gather(from, point * lanes + lane, step(1), &mut line[..len]);
                if let [factors] = factors {
                    let mirror = gather(from, (points - point) * lanes + lane, step(-1), &mut mirror[..len]);
                    factors.index = finish.index;
                    let blocks = [cast_slice(line), cast_slice(mirror), factors.look(len).value(0)];
                    untangle(&Operands { blocks, source: None }, cast_slice_mut(&mut untangled[..len]));
                    line = &untangled[..len];
                }
                // SAFETY: batches do not overlap, and two `R`s hold the contraction's type.
                unsafe { finish.finish(line) };
            },
        );
    });
}

/// A batch's `own` lanes, each with `len` points along an axis.
struct Walk {
    along: usize,
    len: usize,
    across: Option<usize>,
    own: Range<usize>,
    lanes: usize,
}

/// Where in the batch a machine's block starts, and whether it goes along a lane or across all.
struct Stretch {
    point: usize,
    lane: usize,
    is_along: bool,
    len: usize,
}

impl Walk {
    fn each_block(&self, machine: &mut Machine<'_>, mut visit: impl FnMut(&mut Machine<'_>, Stretch)) {
        let is_along = machine.compiled.blocked.has(self.along);
        let (lanes, block) = if is_along { (self.own.len(), BLOCK) } else { (1, 1) };
        for lane in 0..lanes {
            self.across.inspect(|&across| machine.index[across] = self.own.start + lane);
            for point in (0..self.len).step_by(block) {
                machine.index[self.along] = point;
                let len = if is_along { block.min(self.len - point) } else { self.own.len() };
                visit(machine, Stretch { point, lane, is_along, len });
            }
        }
    }

    fn read<R: Real>(&self, machine: &mut Machine<'_>, batch: &mut [[R; 2]]) {
        self.each_block(machine, |machine, Stretch { point, lane, is_along, len }| {
            let (line, places) = (machine.look(len).value(0), &mut batch[point * self.lanes + lane..]);
            if is_along && self.lanes > 1 {
                places.iter_mut().step_by(self.lanes).zip(line).for_each(|(place, &point)| *place = point);
            } else {
                places[..len].copy_from_slice(line);
            }
        });
    }
}

/// As many evenly spaced points as there is `room` for, which neighbours do not need.
fn gather<'a, T: Copy>(batch: &'a [T], first: usize, step: isize, room: &'a mut [T]) -> &'a [T] {
    if step == 1 {
        return &batch[first..][..room.len()];
    }
    (0..).zip(&mut *room).for_each(|(n, point)| *point = batch[first.wrapping_add_signed(n * step)]);
    room
}
