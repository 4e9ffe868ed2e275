//! A launch, shared out among threads in stretches of cells, and each sink.

use std::ops::Range;
use std::sync::Mutex;

use bytemuck::{Pod, cast_slice, cast_slice_mut};

use super::block::Block;
use super::compiled::{BLOCK, Compiled};
use super::loops::Operands;
use super::machine::{Machine, source};
use super::reduce;
use crate::backend::{Launch, Targets, View};
use crate::dtype::with_bits;
use crate::ir::order::{BUCKETS, CHUNK, COUNTED_PARTITION, FEW_PARTITIONS, FEW_TILES, PARTITION, RUN, TILE};
use crate::ir::{Axes, Carries, Code, Op};
use crate::os::threads::{WORK_PER_THREAD, cores, lock, share};
use crate::shape::Few;

/// Bins that a partition counts by itself before it takes the target's lock.
const PRIVATE_BINS: usize = 1 << 12;

pub(super) fn run(compiled: &Compiled, launch: &Launch<'_>) {
    let (work, program) = (Work { compiled, launch }, &compiled.program);
    match launch.targets {
        None => work.store(),
        Some(Targets::Scan { op, carries, out, totals, inner, .. }) => {
            let is_continued = carries == Carries::Given;
            with_bits!(program.value_dtype(0), work.scan::<B>(op, is_continued, out, totals, inner))
        }
        Some(Targets::Compact { out, counts }) => {
            with_bits!(program.value_dtype(1), work.compact::<B>(out, counts))
        }
        Some(Targets::Scatter { out }) => with_bits!(program.value_dtype(1), work.scatter::<B>(out)),
        Some(Targets::Raise { out }) => work.raise(out),
        Some(Targets::Count { bins }) => work.count(bins),
        Some(Targets::Tally { counts }) => work.tally(counts),
        Some(Targets::Distribute { tally, outputs, .. }) => work.distribute(tally, outputs),
    }
}

/// Writes elements of a target from `start` on.
fn write<B: Pod>(target: &View, start: usize, elements: &[B]) {
    assert!(start + elements.len() <= target.len);
    let block: &Block = target.buffer.memory();
    let place = |i: usize, count: usize| {
        let position = target.position(start + i);
        // SAFETY: a launch does not read its targets, and each sink here gives an element of a
        // target to one thread.
        unsafe { block.slice_mut(position..position + count) }
    };
    if target.stride == 1 {
        return place(0, elements.len()).copy_from_slice(elements);
    }
    elements.iter().enumerate().for_each(|(i, &element)| place(i, 1)[0] = element);
}

/// One thread's current share of a lane, which runs along the last parallel axis.
struct Stretch<'a, 'b> {
    machine: &'a mut Machine<'b>,
    axis: usize,
    lane: usize,
    /// Which stretch of the lane this is.
    number: usize,
    elements: Range<usize>,
}

impl Stretch<'_, '_> {
    fn for_each_block(self, mut consume: impl FnMut(&Machine<'_>, usize)) {
        for start in self.elements.clone().step_by(BLOCK) {
            self.machine.index[self.axis] = start;
            // SAFETY: stretches do not overlap.
            unsafe { self.machine.run(BLOCK.min(self.elements.end - start)) };
            consume(self.machine, start);
        }
    }
}

#[derive(Clone, Copy)]
struct Work<'a> {
    compiled: &'a Compiled,
    launch: &'a Launch<'a>,
}

impl Work<'_> {
    /// Instructions times elements, at most.
    fn amount(self) -> usize {
        let (program, extents) = (&self.compiled.program, self.launch.extents);
        let around =
            |axis| program.count(program.parallel() | program.within(axis) | Axes::one(axis), extents);
        let iterations = program
            .loops
            .iter()
            .map(|own| self.compiled.constant(self.launch, own.iterations).try_into().unwrap_or(usize::MAX));
        let elements = (0..program.scanned().unwrap_or(program.axes.len())).map(around).max().unwrap_or(1);
        let weights =
            program.instrs.iter().map(|instr| if let Code::Apply(op) = instr.code { op.weight() } else { 1 });
        iterations.fold(elements.saturating_mul(weights.sum::<usize>() + 1), usize::saturating_mul)
    }

    /// Hands out each of `count` pieces once. A thread's `state` lasts from piece to piece.
    fn share<S: Default>(self, count: usize, work: impl Fn(&mut Machine<'_>, &mut S, usize) + Sync) {
        let start = || (Machine::new(self.compiled, self.launch), S::default());
        share(count, self.amount(), start, |(machine, state), piece| work(machine, state, piece));
    }

    /// A program without a sink. A cell is one index of each parallel axis, or a block of a blocked one.
    fn store(self) {
        let (parallel, extents) = (self.compiled.program.parallel(), self.launch.extents);
        let (blocked, mut block) = ((parallel & self.compiled.blocked).next(), self.compiled.block);
        if let Some(axis) = blocked.filter(|_| parallel.count() == 1 && self.amount() > WORK_PER_THREAD) {
            // Few long reductions would otherwise leave cores idle.
            block = block.min(extents[axis].div_ceil(cores()).next_multiple_of(64));
        }
        let step = |axis| if Some(axis) == blocked { block } else { 1 };
        let cells: Few<_, 2> =
            parallel.rev().map(|axis| (axis, extents[axis].div_ceil(step(axis)))).collect();
        self.share(cells.iter().map(|&(_, cells)| cells).product(), |machine, (), mut cell| {
            for &(axis, cells) in &cells {
                machine.index[axis] = cell % cells * step(axis);
                cell /= cells;
            }
            // SAFETY: cells do not overlap.
            unsafe { machine.run(blocked.map_or(1, |axis| block.min(extents[axis] - machine.index[axis]))) };
        });
    }

    /// The last parallel axis, which a sink works along.
    fn axis(self) -> usize {
        self.compiled.program.parallel().count() - 1
    }

    fn len(self) -> usize {
        self.launch.extents[self.axis()]
    }

    fn share_lanes<S: Default>(self, stretch_len: usize, work: impl Fn(Stretch<'_, '_>, &mut S) + Sync) {
        let (axis, len, extents) = (self.axis(), self.len(), self.launch.extents);
        let stretches = len.div_ceil(stretch_len);
        self.share(extents[..axis].iter().product::<usize>() * stretches, |machine, state, piece| {
            let (lane, number) = (piece / stretches, piece % stretches);
            machine.move_to(Axes::first(axis), lane);
            work(
                Stretch {
                    machine,
                    axis,
                    lane,
                    number,
                    elements: number * stretch_len..len.min((number + 1) * stretch_len),
                },
                state,
            );
        });
    }

    fn share_out(self, stretch_len: usize, work: impl Fn(Stretch<'_, '_>) + Sync) {
        self.share_lanes(stretch_len, |stretch, ()| work(stretch));
    }

    fn scan<B: Pod + Sync>(self, op: Op, is_continued: bool, out: &View, totals: &View, inner: usize) {
        let (program, len, tiles) = (&self.compiled.program, self.len(), self.len().div_ceil(TILE));
        let (operation, finish) = self.compiled.scan.expect("a scan has an operation");
        let identity: B = op.identity(program.value_dtype(0)).get();
        // What is past the end changes nothing before it, so a short scan needs only a small tree.
        let scan = |values: &mut Vec<B>, carry, scratch: &mut Vec<B>| {
            values.resize(RUN.pow((values.len() - 1).max(1).ilog(RUN) + 1), identity);
            scratch.resize(scratch.len().max(reduce::SCRATCH * values.len()), identity);
            reduce::scan(operation, values, carry, true, scratch)
        };
        let carries_of = |lane: usize| {
            let mut carries: Vec<B> =
                (0..tiles - 1).map(|tile| source(totals).at(lane * tiles + tile)).collect();
            if tiles <= FEW_TILES {
                scan(&mut carries, identity, &mut Vec::new());
            }
            carries
        };
        let carries: Vec<_> =
            (0..if tiles > 1 && !is_continued { totals.len / tiles } else { 0 }).map(carries_of).collect();

        self.share_lanes(TILE, |stretch, (chunk, scratch, finished): &mut (Vec<B>, Vec<B>, Vec<B>)| {
            let Stretch { lane, number, elements: Range { end, .. }, .. } = stretch;
            let mut carry = match number {
                _ if is_continued => source(totals).at(number),
                0 => identity,
                _ => carries[lane][number - 1],
            };
            let out =
                &View { stride: inner as isize, ..out.part(lane / inner * len * inner + lane % inner, len) };
            stretch.for_each_block(|machine, start| {
                chunk.extend_from_slice(machine.value::<B>(0));
                let count = chunk.len();
                if count < CHUNK && start + BLOCK < end {
                    return;
                }
                carry = reduce::once(operation, carry, scan(chunk, carry, scratch));
                match finish {
                    None => write(out, start / CHUNK * CHUNK, &chunk[..count]),
                    // What finishes a scaled product halves its width.
                    Some(finish) => {
                        finished.resize(count, identity);
                        let bytes = &mut cast_slice_mut(finished)[..count * size_of::<B>() / 2];
                        finish(&Operands { blocks: [cast_slice(chunk), &[], &[]], source: None }, bytes);
                        match size_of::<B>() {
                            8 => write::<u32>(out, start / CHUNK * CHUNK, cast_slice(bytes)),
                            _ => write::<u64>(out, start / CHUNK * CHUNK, cast_slice(bytes)),
                        }
                    }
                }
                chunk.clear();
            });
        });
    }

    fn compact<B: Pod>(self, out: &View, counts: &View) {
        let end_of = |tile| source::<u64>(counts).at(tile) as usize;
        self.share_out(TILE, |stretch| {
            // The counts come from another evaluation of the mask, so this one is held to them.
            let (mut cursor, end) = (stretch.number.checked_sub(1).map_or(0, end_of), end_of(stretch.number));
            let mut kept = [B::zeroed(); BLOCK];
            stretch.for_each_block(|machine, _| {
                let mut count = 0;
                // Without a branch, which a random mask would defeat.
                for (&keep, &element) in machine.value::<u8>(0).iter().zip(machine.value(1)) {
                    kept[count] = element;
                    count += usize::from(keep != 0);
                }
                count = count.min(end - cursor);
                write(out, cursor, &kept[..count]);
                cursor += count;
            });
            write(out, cursor, &vec![B::zeroed(); end - cursor]);
        });
    }

    fn scatter<B: Pod>(self, target: &View) {
        // One stretch, as two threads may not write even the same value to one place.
        self.share_out(self.len(), |stretch| {
            stretch.for_each_block(|machine, _| {
                for (&index, &element) in machine.value::<u64>(0).iter().zip(machine.value::<B>(1)) {
                    if index < target.len as u64 {
                        write(target, index as usize, &[element]);
                    }
                }
            })
        });
    }

    fn raise(self, target: &View) {
        self.share_out(self.len(), |stretch| {
            // SAFETY: nothing else reads the target, and there is one stretch.
            let tops = unsafe { target.buffer.memory::<Block>().slice_mut::<u32>(0..target.len) };
            stretch.for_each_block(|machine, _| {
                for (&index, &element) in machine.value::<u64>(0).iter().zip(machine.value::<u32>(1)) {
                    if index < tops.len() as u64 {
                        tops[index as usize] = tops[index as usize].max(element);
                    }
                }
            })
        });
    }

    fn count(self, target: &View) {
        // SAFETY: nothing else reads the target, and the threads share it through this lock.
        let totals = Mutex::new(unsafe { target.buffer.memory::<Block>().slice_mut::<u64>(0..target.len) });
        self.share_out(COUNTED_PARTITION, |stretch| {
            let mut private = vec![0; target.len.min(PRIVATE_BINS)];
            let mut others = Vec::new();
            stretch.for_each_block(|machine, _| {
                for &bin in machine.value::<u64>(0).iter().filter(|&&bin| bin < target.len as u64) {
                    match private.get_mut(bin as usize) {
                        Some(count) => *count += 1,
                        None => others.push(bin as usize),
                    }
                }
            });
            let mut totals = lock(&totals);
            totals.iter_mut().zip(private).for_each(|(total, count)| *total += count);
            others.into_iter().for_each(|bin| totals[bin] += 1);
        });
    }

    fn tally(self, target: &View) {
        let partitions = self.len().div_ceil(PARTITION);
        self.share_out(PARTITION, |stretch| {
            let partition = stretch.number;
            let mut counts = [0u32; BUCKETS];
            stretch.for_each_block(|machine, _| {
                machine.value::<u8>(0).iter().for_each(|&bucket| counts[usize::from(bucket)] += 1)
            });
            for (bucket, count) in counts.into_iter().enumerate() {
                let slot = if partitions <= FEW_PARTITIONS {
                    partition * BUCKETS + bucket
                } else {
                    bucket * partitions + partition
                };
                write(target, slot, &[count]);
            }
        });
    }

    /// Where a partition's elements of each bucket start.
    fn cursors(self, tally: &View, partition: usize) -> [usize; BUCKETS] {
        let partitions = self.len().div_ceil(PARTITION);
        if partitions > FEW_PARTITIONS {
            let end_of = |slot| source::<u64>(tally).at(slot) as usize;
            return std::array::from_fn(|bucket| {
                (bucket * partitions + partition).checked_sub(1).map_or(0, end_of)
            });
        }
        let sum = |counts: &[u32]| {
            let mut sums = [0; BUCKETS];
            for row in counts.chunks_exact(BUCKETS) {
                sums.iter_mut().zip(row).for_each(|(sum, count)| *sum += count);
            }
            sums
        };
        let (earlier, rest) = source::<u32>(tally).buffer[..tally.len].split_at(partition * BUCKETS);
        let (earlier, rest, mut end) = (sum(earlier), sum(rest), 0);
        std::array::from_fn(|bucket| {
            end += earlier[bucket] + rest[bucket];
            (end - rest[bucket]) as usize
        })
    }

    fn distribute(self, tally: &View, outputs: &[View]) {
        self.share_out(PARTITION, |stretch| {
            let mut cursors = self.cursors(tally, stretch.number);
            let mut places = Vec::with_capacity(BLOCK);
            stretch.for_each_block(|machine, _| {
                places.clear();
                places.extend(machine.value::<u8>(0).iter().map(|&bucket| {
                    cursors[usize::from(bucket)] += 1;
                    cursors[usize::from(bucket)] - 1
                }));
                for (target, n) in outputs.iter().zip(1..).filter(|(target, _)| target.len > 0) {
                    let block: &Block = target.buffer.memory();
                    with_bits!(self.compiled.program.value_dtype(n), {
                        for (&place, &element) in places.iter().zip(machine.value::<B>(n)) {
                            // SAFETY: the tally gives each partition its own places in each bucket.
                            unsafe { block.slice_mut(place..place + 1)[0] = element };
                        }
                    });
                }
            });
        });
    }
}
