//! How much work a launch is, and how much of it a GPU may take at once.
//!
//! The system resets a GPU that drives a display if one launch takes too long: two seconds on Windows.
//! So a long launch is cut into pieces of whole work-groups, which changes no result.

use super::{KernelKey, Limits, Template};
use crate::dtype::{Class, DType};
use crate::ir::{Axes, Carries, Code, Contraction, Counts, Extents, Id, Nest, Program, Sink, Statement};
use crate::shape::Few;

/// The part of a second that a launch would take at the device's peak rate. A kernel can be 30 times slower
/// than its estimate before a watchdog ends it, and the gaps between pieces still cost nothing.
const LAUNCHES_PER_SECOND: u64 = 16;

/// The work-items that keep one ALU busy.
const ITEMS_PER_ALU: usize = 8;

/// What moving a byte costs, in operations, if it mostly comes from a cache.
const OPERATIONS_PER_BYTE: usize = 2;

/// A guess for a user's function, and for each element of a scan, a sort or a Fourier transform.
const OPAQUE_OPERATIONS: usize = 64;

/// An estimate of a device's speed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Speed {
    /// The simple operations on 32 bits that one launch may take.
    pub launch_work: u64,
    /// The work-items that run at once. A piece with fewer would end no sooner.
    pub resident_items: usize,
    /// How many such operations one on `f64` counts as.
    pub f64_cost: usize,
}

impl Speed {
    /// For a CPU, which has no watchdog.
    pub const UNWATCHED: Self = Self { launch_work: u64::MAX, resident_items: usize::MAX, f64_cost: 1 };

    /// For a GPU with so many ALUs in all.
    pub const fn of_gpu(alus: usize, megahertz: u64, f64_cost: usize) -> Self {
        let launch_work = (alus as u64).saturating_mul(megahertz * 1_000_000) / LAUNCHES_PER_SECOND;
        Self { launch_work, resident_items: alus.saturating_mul(ITEMS_PER_ALU), f64_cost }
    }

    pub fn is_watched(self) -> bool {
        self.launch_work != Self::UNWATCHED.launch_work
    }

    pub(super) fn cost(self, dtype: DType) -> usize {
        let real = if dtype.real() == DType::F64 { self.f64_cost } else { 1 };
        if dtype.class() == Class::Complex { 4 * real } else { real }
    }
}

impl Limits {
    /// The most iterations of a loop over `len` elements in one launch, if each has this weight.
    pub fn iterations_per_launch(self, len: usize, weight: usize) -> usize {
        if !self.speed.is_watched() {
            return usize::MAX;
        }
        // Iterations follow each other, so a few elements take as long as a device full of them.
        let iterations = self.speed.launch_work / len.max(self.busy_items) as u64 / weight.max(1) as u64;
        usize::try_from(iterations).unwrap_or(usize::MAX).max(1)
    }
}

/// A kernel's work, as a function of a launch's extents and its loops' iterations.
pub(crate) struct Work {
    terms: Vec<Term>,
    launch_work: f64,
    /// The bounds on the work-groups of one piece.
    fewest_groups: usize,
    most_groups: usize,
}

/// Operations that run for each index of some axes, in each iteration of some loops.
struct Term {
    axes: Axes,
    /// The launch's inputs that count those iterations.
    counts: Few<usize, 2>,
    operations: f64,
}

impl Work {
    pub fn new(key: &KernelKey, limits: Limits) -> Self {
        let KernelKey { program, schedule } = key;
        let most_groups = limits.launch_items / schedule.group;
        // Groups that wait for each other must share a launch. Such kernels are chosen only for short work.
        let waits = matches!(
            program.sink,
            Some(Sink::Scan { carries: Carries::LookBack, .. } | Sink::Distribute(Counts::Posted))
        );
        let resident_groups = limits.speed.resident_items.div_ceil(schedule.group);
        let mut work = Self {
            terms: Vec::new(),
            launch_work: limits.speed.launch_work as f64,
            fewest_groups: if waits { most_groups } else { resident_groups.min(most_groups) },
            most_groups,
        };
        work.add_program(key, limits.speed);
        work
    }

    /// How many of a launch's work-groups go into each piece. `constant` gives the value of the launch's
    /// input with a number, if that is a constant.
    #[inline]
    pub fn groups_per_piece(
        &self,
        groups: usize,
        extents: &Extents,
        constant: impl Fn(usize) -> Option<u64>,
    ) -> usize {
        if groups <= self.fewest_groups {
            return self.fewest_groups;
        }
        let pieces = (self.operations(extents, constant) / self.launch_work) as usize;
        groups.div_ceil(pieces.saturating_add(1)).clamp(self.fewest_groups, self.most_groups)
    }

    fn operations(&self, extents: &Extents, constant: impl Fn(usize) -> Option<u64>) -> f64 {
        let iterations = |&input: &usize| constant(input).map_or(1.0, |count| count as f64);
        let total = |term: &Term| {
            let indices = term.axes.map(|axis| extents[axis] as f64);
            term.operations * indices.chain(term.counts.iter().map(iterations)).product::<f64>()
        };
        self.terms.iter().map(total).sum()
    }

    fn add_program(&mut self, KernelKey { program, schedule }: &KernelKey, speed: Speed) {
        let (varies, counts) = (program.varies(), loop_counts(program));
        let mut add = |axes: Axes, counts: &[usize], operations: f64| {
            let axes = axes - program.tiles_of(axes);
            match self.terms.iter_mut().find(|term| term.axes == axes && term.counts[..] == *counts) {
                Some(term) => term.operations += operations,
                None => self.terms.push(Term { axes, counts: counts.iter().copied().collect(), operations }),
            }
        };
        let weigh = |id: usize| {
            let (code, dtype) = (&program.instrs[id].code, program.instrs[id].dtype);
            (match code {
                Code::Constant | Code::Source { .. } | Code::Carried { .. } | Code::Last(_) => 0,
                Code::Load(_) => OPERATIONS_PER_BYTE * dtype.size(),
                Code::User(_) | Code::Contract(Contraction::Fft(_) | Contraction::Sort { .. }) => {
                    OPAQUE_OPERATIONS * speed.cost(dtype)
                }
                _ => code.weight() * speed.cost(dtype),
            }) as f64
        };
        let needed = |wanted: &[Id]| {
            let is_needed = program.needed_for(wanted.iter().copied());
            (0..is_needed.len()).filter(move |&id| is_needed[id])
        };

        for id in needed(&program.outputs().collect::<Vec<_>>()) {
            let axes = match program.instrs[id].code {
                Code::Reduce(_, axis) => program.around(Axes::one(axis.into())),
                Code::Contract(_) => terms_of_contraction(program, &varies),
                _ => program.around(varies[id]),
            };
            add(axes, &counts[id], weigh(id));
        }
        for store in &program.stores {
            let bytes = program.dtype(store.value).size();
            add(program.around(store.access.moving), &[], (OPERATIONS_PER_BYTE * bytes) as f64);
        }
        if program.sink.is_some() {
            add(program.parallel(), &[], OPAQUE_OPERATIONS as f64);
        }
        for &operand in program.contraction().map_or(&[][..], |(contraction, ..)| contraction.operands()) {
            // A block of a dense product computes each factor once for all its rows or all its columns.
            let sides =
                if let Template::Gemm(blocking) = &schedule.template { &blocking.sides[..] } else { &[] };
            let sharing =
                sides.iter().filter(|side| side.factor != operand).flat_map(|side| side.share(schedule));
            let operations = needed(&[operand]).map(weigh).sum::<f64>() / sharing.product::<usize>() as f64;
            add(terms_of_contraction(program, &varies), &[], operations);
        }
    }
}

/// The axes that count the terms of a program's contraction.
fn terms_of_contraction(program: &Program, varies: &[Axes]) -> Axes {
    match program.contraction() {
        // The segments share the contracted axis among them.
        Some((sum, Contraction::SegmentedSum | Contraction::SerialSum, contracted)) => {
            (program.parallel() - varies[usize::from(sum.operands()[1])]) | Axes::one(contracted)
        }
        Some((.., contracted)) => program.lane_axes() | Axes::one(contracted),
        None => program.parallel(),
    }
}

/// For each instruction, the launch's inputs that count the iterations of the loops around it.
fn loop_counts(program: &Program) -> Vec<Vec<usize>> {
    let mut counts = vec![Vec::new(); program.instrs.len()];
    if program.loops.is_empty() {
        return counts;
    }
    for (innermost, body) in Nest::new(program, Axes::NONE).iterations.iter().enumerate() {
        let around = std::iter::successors(Some(&program.loops[innermost]), |inner| {
            inner.outer.map(|outer| &program.loops[usize::from(outer)])
        });
        let input = |id: Id| program.instrs[..id.into()].iter().filter(|instr| instr.takes_input()).count();
        let inputs: Vec<_> = around.map(|each| input(each.iterations)).collect();
        for statement in body {
            if let Statement::Value(id) = *statement {
                counts[usize::from(id)].clone_from(&inputs);
            }
        }
    }
    counts
}
