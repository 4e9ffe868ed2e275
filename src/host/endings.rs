//! Each ending of a program, shared out among threads in stretches of elements.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;

use super::block::Block;
use super::fold::{self, Columns};
use super::machine::{BLOCK, Compiled, Machine, source};
use crate::backend::{Launch, View};
use crate::dtype::with_bits;
use crate::program::Ending;
use crate::program::order::{BUCKETS, CHUNK, FEW_SPANS, FEW_TILES, TILE};
use crate::threads::{in_parallel, lock};

/// Instructions times elements that repay waking a thread.
const WORK_PER_THREAD: usize = 1 << 18;

/// Bins that a span counts by itself before it takes the target's lock.
const PRIVATE_BINS: usize = 1 << 12;

pub(super) fn run(compiled: &Compiled, launch: &Launch<'_>) {
    let job = Job { compiled, launch };
    let program = &compiled.program;
    match program.ending {
        Ending::Store => job.share_out(4 * TILE, |stretch| stretch.for_each_block(|_, _| {})),
        Ending::Assign => with_bits!(program.value_dtype(0), job.assign::<B>()),
        Ending::Reduce(_) => with_bits!(program.value_dtype(0), job.reduce::<B>()),
        Ending::Scan(_) => with_bits!(program.value_dtype(0), job.scan::<B>()),
        Ending::Compact => with_bits!(program.value_dtype(1), job.compact::<B>()),
        Ending::Scatter => with_bits!(program.value_dtype(1), job.scatter::<B>()),
        Ending::Count => job.count(),
        Ending::Tally => job.tally(),
        Ending::Distribute => job.distribute(),
    }
}

/// Writes elements of a target from `start` on.
fn write<B: Pod>(target: &View, start: usize, elements: &[B]) {
    assert!(start + elements.len() <= target.len);
    let block: &Block = target.buffer.memory();
    let place = |i: usize, count: usize| {
        let position = target.position(start + i);
        // SAFETY: a launch does not read its targets, and each ending here gives an element of a
        // target to one thread.
        unsafe { block.slice_mut(position..position + count) }
    };
    if target.stride == 1 {
        return place(0, elements.len()).copy_from_slice(elements);
    }
    elements.iter().enumerate().for_each(|(i, &element)| place(i, 1)[0] = element);
}

/// One thread's current share of the elements.
struct Stretch<'a, 'b> {
    machine: &'a mut Machine<'b>,
    /// Which stretch of the launch this is.
    number: usize,
    elements: Range<usize>,
}

impl Stretch<'_, '_> {
    fn for_each_block(self, mut consume: impl FnMut(&Machine<'_>, usize)) {
        let block = self.machine.block();
        for start in self.elements.clone().step_by(block) {
            // SAFETY: stretches do not overlap.
            unsafe { self.machine.run(start..self.elements.end.min(start + block)) };
            consume(self.machine, start);
        }
    }
}

#[derive(Clone, Copy)]
struct Job<'a> {
    compiled: &'a Compiled,
    launch: &'a Launch<'a>,
}

impl Job<'_> {
    fn share_out(self, stretch_len: usize, work: impl Fn(Stretch<'_, '_>) + Sync) {
        let len = self.launch.len;
        let stretches = len.div_ceil(stretch_len);
        let threads = len.saturating_mul(self.compiled.program.instrs.len()) / WORK_PER_THREAD;
        let next = AtomicUsize::new(0);
        in_parallel(threads.min(stretches), || {
            let machine = &mut Machine::new(self.compiled, self.launch);
            let claimed = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for number in claimed.take_while(|&number| number < stretches) {
                let elements = number * stretch_len..len.min((number + 1) * stretch_len);
                work(Stretch { machine, number, elements });
            }
        });
    }

    fn setting<B: Pod>(self) -> B {
        self.launch.setting.expect("this ending has a setting").get()
    }

    fn span(self) -> usize {
        self.setting::<u64>() as usize
    }

    fn assign<B: Pod>(self) {
        self.share_out(4 * TILE, |stretch| {
            stretch
                .for_each_block(|machine, start| write(&self.launch.targets[0], start, machine.value::<B>(0)))
        });
    }

    fn reduce<B: Pod>(self) {
        let fold = self.compiled.fold.expect("a reduction has a fold");
        self.share_out(TILE, |stretch| {
            let tile = stretch.number;
            let mut columns = Columns::new(fold, self.setting::<B>());
            stretch.for_each_block(|machine, _| columns.add_row(machine.value(0)));
            write(&self.launch.targets[0], tile, &[columns.total()]);
        });
    }

    /// The totals of all tiles but the last, as the launch gives them.
    fn totals<B: Pod>(self) -> Vec<B> {
        (0..self.launch.len.div_ceil(TILE) - 1).map(|tile| source(&self.launch.targets[1]).at(tile)).collect()
    }

    fn scan<B: Pod + Sync>(self) {
        let fold = self.compiled.fold.expect("a scan has a fold");
        let scratch = || vec![B::zeroed(); fold::SCAN_SCRATCH];
        let mut carries = self.totals();
        if (1..FEW_TILES).contains(&carries.len()) {
            carries.resize(FEW_TILES, B::zeroed());
            fold::scan(fold, &mut carries, self.setting(), true, &mut scratch());
        }
        carries.insert(0, self.setting());
        self.share_out(TILE, |stretch| {
            let mut carry = carries[stretch.number];
            let end = stretch.elements.end;
            let mut chunk = Vec::with_capacity(CHUNK);
            let mut scratch = scratch();
            stretch.for_each_block(|machine, start| {
                chunk.extend_from_slice(machine.value::<B>(0));
                let count = chunk.len();
                if count == CHUNK || start + BLOCK >= end {
                    chunk.resize(CHUNK, B::zeroed());
                    let total = fold::scan(fold, &mut chunk, carry, true, &mut scratch);
                    carry = fold::once(fold, carry, total);
                    write(&self.launch.targets[0], start / CHUNK * CHUNK, &chunk[..count]);
                    chunk.clear();
                }
            });
        });
    }

    fn compact<B: Pod>(self) {
        let end_of = |tile| source::<u64>(&self.launch.targets[1]).at(tile) as usize;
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
                write(&self.launch.targets[0], cursor, &kept[..count]);
                cursor += count;
            });
            write(&self.launch.targets[0], cursor, &vec![B::zeroed(); end - cursor]);
        });
    }

    fn scatter<B: Pod>(self) {
        let target = &self.launch.targets[0];
        // One stretch, as two threads may not write even the same value to one place.
        self.share_out(self.launch.len, |stretch| {
            stretch.for_each_block(|machine, _| {
                for (&index, &element) in machine.value::<u64>(0).iter().zip(machine.value::<B>(1)) {
                    if index < target.len as u64 {
                        write(target, index as usize, &[element]);
                    }
                }
            })
        });
    }

    fn count(self) {
        let target = &self.launch.targets[0];
        // SAFETY: nothing else reads the target, and the threads share it through this lock.
        let totals = Mutex::new(unsafe { target.buffer.memory::<Block>().slice_mut::<u64>(0..target.len) });
        self.share_out(self.span(), |stretch| {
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

    fn tally(self) {
        let spans = self.launch.len.div_ceil(self.span());
        self.share_out(self.span(), |stretch| {
            let span = stretch.number;
            let mut counts = [0u32; BUCKETS];
            stretch.for_each_block(|machine, _| {
                machine.value::<u8>(0).iter().for_each(|&bucket| counts[usize::from(bucket)] += 1)
            });
            for (bucket, count) in counts.into_iter().enumerate() {
                let slot = if spans <= FEW_SPANS { span * BUCKETS + bucket } else { bucket * spans + span };
                write(&self.launch.targets[0], slot, &[count]);
            }
        });
    }

    /// Where a span's elements of each bucket start.
    fn cursors(self, span: usize) -> [usize; BUCKETS] {
        let (spans, tally) = (self.launch.len.div_ceil(self.span()), &self.launch.targets[0]);
        if spans > FEW_SPANS {
            let end_of = |slot| source::<u64>(tally).at(slot) as usize;
            return std::array::from_fn(|bucket| (bucket * spans + span).checked_sub(1).map_or(0, end_of));
        }
        let sum = |counts: &[u32]| {
            let mut sums = [0; BUCKETS];
            for row in counts.chunks_exact(BUCKETS) {
                sums.iter_mut().zip(row).for_each(|(sum, count)| *sum += count);
            }
            sums
        };
        let (earlier, rest) = source::<u32>(tally).buffer[..tally.len].split_at(span * BUCKETS);
        let (earlier, rest, mut end) = (sum(earlier), sum(rest), 0);
        std::array::from_fn(|bucket| {
            end += earlier[bucket] + rest[bucket];
            (end - rest[bucket]) as usize
        })
    }

    fn distribute(self) {
        self.share_out(self.span(), |stretch| {
            let mut cursors = self.cursors(stretch.number);
            let mut places = Vec::with_capacity(BLOCK);
            stretch.for_each_block(|machine, _| {
                places.clear();
                places.extend(machine.value::<u8>(0).iter().map(|&bucket| {
                    cursors[usize::from(bucket)] += 1;
                    cursors[usize::from(bucket)] - 1
                }));
                for (n, target) in self.launch.targets.iter().enumerate().skip(1) {
                    let block: &Block = target.buffer.memory();
                    with_bits!(self.compiled.program.value_dtype(n), {
                        for (&place, &element) in places.iter().zip(machine.value::<B>(n)) {
                            // SAFETY: the tally gives each span its own places in each bucket.
                            unsafe { block.slice_mut(place..place + 1)[0] = element };
                        }
                    });
                }
            });
        });
    }
}
