//! Makes a loop of short launches into one [persistent kernel](PersistentKey).

use super::hazards::Hazards;
use super::{Command, CommandList, Kernel};
use crate::ir::Axes;
use crate::ir::schedule::{Item, Limits, PersistentKey, Workload};

/// With more phases or instructions, compiling would take longer than many launches.
const MAX_PHASES: usize = 48;
const MAX_INSTRUCTIONS: usize = 2048;

/// Fewer launches are not worth another kernel.
const FEWEST_LAUNCHES: usize = 8;

/// An element of a heavier program counts as several.
const LIGHT: usize = 48;

/// Beyond so many elements for each busy work-item, memory sets the time, and launches cost little.
const RESIDENT_ELEMENTS: usize = 6;

/// For a watchdog's sake, a phase is taken to last 2 µs, and that again for each round of its groups.
const PHASES_PER_LAUNCH: usize = 1 << 15;

/// A test takes a barrier of its own, so it comes after at least so many iterations.
const TESTED_ITERATIONS: usize = 4;

/// The most iterations after which a loop's swaps must have put all buffers back.
const MAX_PERIOD: usize = 64;

pub(crate) struct Persistent {
    pub key: PersistentKey,
    /// The slot of each of its buffers.
    pub slots: Vec<usize>,
    pub groups: usize,
    /// For each phase, the resident group that takes its first work-group.
    pub first_ranks: Vec<usize>,
    /// The most iterations in one launch.
    pub iterations: usize,
    /// For each loop in it, its iterations, and how many lie between its tests. So many leave each buffer in its
    /// slot, so the host need not know where the loop has ended.
    pub counts: Vec<[usize; 2]>,
}

/// For each slot, the one whose buffer it has afterwards.
type Moves = Vec<usize>;

fn repeated(mut moves: Moves, mut times: usize) -> Moves {
    let (mut all, then): (Moves, _) = ((0..moves.len()).collect(), |first: &Moves, second: &Moves| {
        second.iter().map(|&slot| first[slot]).collect()
    });
    while times > 0 {
        if times % 2 == 1 {
            all = then(&all, &moves);
        }
        (moves, times) = (then(&moves, &moves), times / 2);
    }
    all
}

impl Kernel {
    /// The most elements that one of its loops goes through, with those of a heavy program counted several times.
    fn elements(&self) -> usize {
        let Workload { program, extents, .. } = &self.workload;
        let around = |axis: usize| program.count(program.around(Axes::one(axis)), extents);
        let weight: usize = program.instrs.iter().map(|instr| instr.code.weight()).sum();
        // A product shares no loads there.
        let times = weight.div_ceil(LIGHT) * if program.contraction().is_some() { 4 } else { 1 };
        (0..program.axes.len()).map(around).max().unwrap_or(1).saturating_mul(times)
    }
}

impl CommandList {
    fn end_of(&self, begin: usize) -> usize {
        if let Command::Begin { end, .. } = self.commands[begin] { end } else { begin }
    }

    /// The launches of the loop that begins at this command, with how often each runs in an iteration.
    pub fn launches_in(&self, begin: usize) -> impl Iterator<Item = (&Kernel, usize)> {
        let mut times = vec![1usize];
        self.commands[begin + 1..self.end_of(begin)].iter().filter_map(move |command| {
            let now = times[times.len() - 1];
            match command {
                Command::Launch(kernel, _) => return Some((kernel, now)),
                Command::Begin { iterations, .. } => times.push(now.saturating_mul(*iterations)),
                Command::End { .. } => drop(times.pop()),
                Command::Matrix(..) => {}
            }
            None
        })
    }

    /// The memory traffic of one iteration of that loop.
    pub fn bytes_of_iteration(&self, begin: usize) -> u64 {
        self.launches_in(begin).fold(0, |all, (Kernel { workload, .. }, times)| {
            all.saturating_add(workload.program.bytes(&workload.extents).saturating_mul(times as u64))
        })
    }

    /// Where so many iterations of that loop leave the buffers.
    pub fn moves(&self, begin: usize, iterations: usize) -> Moves {
        let (mut moves, mut next): (Moves, _) = ((0..self.slots.len()).collect(), begin + 1);
        while next <= self.end_of(begin) {
            match self.commands[next] {
                Command::Launch(..) | Command::Matrix(..) => {}
                Command::Begin { iterations, .. } => {
                    moves = self.moves(next, iterations).into_iter().map(|slot| moves[slot]).collect();
                }
                Command::End { ref swaps, .. } => swaps.iter().for_each(|&[a, b]| moves.swap(a, b)),
            }
            next = self.end_of(next) + 1;
        }
        repeated(moves, iterations)
    }

    /// The elements of the loop's largest launch, if all of them can be phases and there are enough.
    pub fn phase_elements(&self, begin: usize) -> Option<usize> {
        let Command::Begin { iterations, .. } = self.commands[begin] else { return None };
        let launches = self.launches_in(begin).fold(0usize, |all, (_, times)| all.saturating_add(times));
        let kernels = || self.launches_in(begin).map(|(kernel, _)| kernel);
        let can_be = launches.saturating_mul(iterations) >= FEWEST_LAUNCHES
            && !self.commands[begin..self.end_of(begin)]
                .iter()
                .any(|command| matches!(command, Command::Matrix(..)))
            && kernels().all(|kernel| kernel.workload.can_be_a_phase())
            && kernels().count() <= MAX_PHASES
            && kernels().map(|kernel| kernel.workload.program.instrs.len()).sum::<usize>()
                <= MAX_INSTRUCTIONS;
        kernels().map(Kernel::elements).max().filter(|_| can_be)
    }

    /// The kernel for the loop that begins at this command, if launches would take most of its time.
    pub fn persistent(&self, begin: usize, limits: Limits) -> Option<Persistent> {
        let elements = self.phase_elements(begin)?;
        let is_resident = elements > limits.group_elements;
        if is_resident && !(limits.can_wait && elements <= RESIDENT_ELEMENTS * limits.busy_items) {
            return None;
        }
        // The widest groups would spread a short phase over too few cores.
        let widest = limits.group.max(limits.widest_group / 2);
        let groups =
            std::iter::successors(Some(widest), |&group| (group > limits.group).then_some(group / 2));
        let mut candidates = groups.map(|group| {
            let busy_items = if is_resident { limits.busy_items } else { group };
            Limits { group, widest_group: group, busy_items, ..limits }
        });
        candidates.find_map(|limits| self.with_phases(begin, limits, is_resident))
    }

    fn with_phases(&self, begin: usize, limits: Limits, is_resident: bool) -> Option<Persistent> {
        let key = PersistentKey { items: Vec::new(), buffers: 0, group: limits.group, is_resident };
        let (slots, first_ranks, counts) = Default::default();
        let mut kernel = Persistent { key, slots, groups: 1, first_ranks, iterations: 0, counts };
        // No more than the device has cores for, so that all can start at once.
        let most = match is_resident {
            true => (limits.speed.resident_items / 1024).clamp(2, limits.busy_items / limits.group),
            false => 1,
        };
        let is_narrow = self.slots.iter().all(|&bytes| bytes <= Workload::NARROW);
        let (mut hazards, mut groups_of_phases) = (Hazards::default(), Vec::new());
        for (n, command) in self.commands.iter().enumerate().take(self.end_of(begin) + 1).skip(begin) {
            let (item, follows_barrier) = match *command {
                Command::Launch(ref launch, ref outputs) => {
                    let key = launch.workload.phase_key(limits, is_narrow)?;
                    let touched = launch.touched(outputs);
                    let buffers = touched.iter().map(|touch| kernel.buffer(touch.slot)).collect();
                    let groups = key.groups(&launch.workload.extents);
                    groups_of_phases.push(groups);
                    let (waits, first) = hazards.add(touched, groups);
                    kernel.first_ranks.push(first % most);
                    kernel.groups = kernel.groups.max(most.min(first + groups));
                    (Item::Phase { key, buffers }, waits)
                }
                Command::Matrix(..) => return None,
                Command::Begin { iterations, .. } => {
                    let is_still = |&times: &usize| self.moves(n, times).into_iter().eq(0..self.slots.len());
                    kernel.counts.push([iterations, (TESTED_ITERATIONS..=MAX_PERIOD).find(is_still)?]);
                    (Item::Begin, hazards.clear())
                }
                Command::End { ref swaps, test } => {
                    let swaps = swaps.iter().map(|pair| pair.map(|slot| kernel.buffer(slot))).collect();
                    (Item::End { swaps, test: test.map(|slot| kernel.buffer(slot)) }, hazards.clear())
                }
            };
            kernel
                .key
                .items
                .extend((follows_barrier && is_resident).then_some(Item::Barrier).into_iter().chain([item]));
        }

        let rounds =
            self.launches_in(begin).zip(groups_of_phases).fold(0usize, |all, ((_, times), groups)| {
                all.saturating_add(times.saturating_mul(1 + groups.div_ceil(kernel.groups)))
            });
        kernel.iterations = if limits.speed.is_watched() { PHASES_PER_LAUNCH / rounds } else { usize::MAX };
        kernel.key.buffers = kernel.slots.len();
        (kernel.iterations > 0 && 8 * (kernel.key.buffers + 4) <= limits.argument_bytes).then_some(kernel)
    }
}

impl Persistent {
    fn buffer(&mut self, slot: usize) -> usize {
        self.slots.iter().position(|&known| known == slot).unwrap_or_else(|| {
            self.slots.push(slot);
            self.slots.len() - 1
        })
    }
}
