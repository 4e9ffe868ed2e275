//! Picks a program's template, and has what the families share in choosing their sizes from a launch's
//! extents and the device's limits.

use super::{Fit, Limits, Schedule, SortBatch, Template, fourier, gemm, segments};
use crate::ir::order::{ROW, SHORT};
use crate::ir::{Access, Axes, Code, Contraction, Extents, Op, Program, Role, VECTOR_BYTES};

/// Enough `f32`s for a CPU's widest vector.
pub(super) const CPU_WIDTH: usize = 16;

/// Several such vectors, which hide each other's latency.
pub(super) const CPU_UNROLLED_WIDTH: usize = 4 * CPU_WIDTH;

/// Elements that cannot move in one access, whose loads a GPU's work-item keeps in flight together.
pub(super) const STRIDED_WIDTH: usize = 4;

/// The weight that a work-item's unrolled code may grow to.
pub(super) const UNROLLED: usize = 512;

/// A parallel axis this short, such as three components, is unrolled whole into registers.
pub(super) const TINY: usize = 4;

/// The most elements of one value that a work-item holds.
pub(super) const REGISTERS: usize = 64;

/// Work-items that run in step, and so should touch nearby addresses.
pub(super) const WARP: usize = 32;

/// The largest power of two that is no larger, or 1.
pub(super) fn round_down(number: usize) -> usize {
    1 << number.max(1).ilog2()
}

pub(super) fn for_host(program: &Program, extents: &Extents) -> Schedule {
    let mut choice = Choice::new(program, extents, Limits::GPU);
    choice.schedule.template = match program.contraction() {
        Some((_, Contraction::Gemm, _)) => Template::Gemm(gemm::Blocking::new(program, extents)),
        Some((_, Contraction::SegmentedSum | Contraction::SerialSum, _)) => {
            segments::host_axis(program, extents).inspect(|&axis| choice.set_width(axis, ROW, Fit::Any));
            Template::Segments
        }
        Some((_, Contraction::Fft(passes), _)) => Template::Fft(fourier::for_host(program, extents, passes)),
        Some((_, Contraction::Sort { .. }, _)) => {
            Template::Sort(SortBatch { keys: 1, loads: 1, reads_across: false, writes_across: false })
        }
        None => {
            choice.host_axes().for_each(|axis| choice.set_width(axis, ROW, Fit::Any));
            let sink = program.sink.map(|sink| Template::Sink { sink, scans_serially: false });
            sink.unwrap_or(choice.schedule.template)
        }
    };
    choice.schedule
}

/// Unless the extents `are_exact`, they are [stand-ins](super::general).
pub(super) fn for_device(program: &Program, extents: &Extents, are_exact: bool, limits: Limits) -> Schedule {
    let mut choice = Choice::new(program, extents, limits);
    choice.schedule.group = limits.group;
    if !program.loops.is_empty() {
        match program.scanned() {
            Some(axis) => choice.share_scan(axis),
            None => choice.share_iterations(),
        }
        return choice.schedule;
    }
    if program.axes.len() > 1 || !program.reduced().is_empty() {
        choice.varies = program.varies();
        if are_exact {
            choice.unroll_short_axes();
        }
    }
    match (program.contraction(), program.sink, choice.main_loop()) {
        (Some((_, Contraction::Gemm, _)), ..) => choice.share_gemm(),
        (Some((_, Contraction::SegmentedSum | Contraction::SerialSum, _)), ..) => choice.share_segments(),
        (Some((fft, Contraction::Fft(passes), _)), ..) => choice.share_fft(passes, fft.dtype),
        (Some((_, Contraction::Sort { .. }, _)), ..) => choice.share_sort(),
        (None, Some(sink), _) => choice.share_sink(sink),
        (None, None, Some(main)) => choice.share_reductions(main),
        (None, None, None) => choice.share_map(),
    }
    choice.finish_loops(are_exact);
    choice.schedule
}

/// A schedule in the making.
pub(super) struct Choice<'a> {
    pub program: &'a Program,
    pub extents: &'a Extents,
    pub limits: Limits,
    /// Empty for a vector's map, whose launch should cost little.
    pub varies: Vec<Axes>,
    pub schedule: Schedule,
}

impl<'a> Choice<'a> {
    fn new(program: &'a Program, extents: &'a Extents, limits: Limits) -> Self {
        Self { program, extents, limits, varies: Vec::new(), schedule: Schedule::SERIAL }
    }

    /// The host runs each instruction over a block of these axes: a parallel one, or else the outermost
    /// loops.
    fn host_axes(&self) -> Axes {
        let across = self.block_axis().filter(|&axis| {
            let is_across = |main| {
                self.extents[axis] >= CPU_WIDTH
                    && (self.extents[main] < CPU_UNROLLED_WIDTH || self.across(main).is_some())
            };
            self.program.sink.is_some() || self.main_loop().is_none_or(is_across)
        });
        across.map_or(self.schedule.outer_loops(self.program), Axes::one)
    }

    fn unroll_short_axes(&mut self) {
        let (program, all) = (self.program, Axes::first(self.program.axes.len()));
        for axis in (all - program.tiles_of(all)).rev() {
            let longest = match program.axes[axis] {
                Role::Contracted | Role::Scanned => 0,
                Role::Parallel if program.sink.is_some() || program.contraction().is_some() => 0,
                Role::Parallel => TINY,
                _ if self.is_for_vectors() && program.within(axis) - program.parallel() == Axes::NONE => 0,
                _ => SHORT,
            };
            if self.extents[axis] <= longest {
                self.set_width(axis, self.extents[axis], Fit::Whole);
                if self.weight(all) > 2 * UNROLLED || self.widest_value() > REGISTERS {
                    self.set_width(axis, 1, Fit::Any);
                }
            }
        }
    }

    pub fn set_width(&mut self, axis: usize, width: usize, fit: Fit) {
        let share = &mut self.schedule.shares[axis];
        (share.width, share.fit) = (width as u16, fit);
    }

    /// The parallel axes that can still get a width. Each tile has its own length, so an axis of tiles
    /// cannot.
    pub fn free_axes(&self) -> Axes {
        (self.program.parallel() - self.program.tiles_of(self.program.reduced()))
            .that(|axis| self.schedule.shares[axis].fit != Fit::Whole)
    }

    /// Whether the program reduces 1-D arrays, whose kernel serves every length.
    pub fn is_for_vectors(&self) -> bool {
        (self.program.parallel() - self.program.tiles_of(self.program.reduced())).is_empty()
    }

    /// The axis along which a CPU computes many elements at a time.
    pub fn block_axis(&self) -> Option<usize> {
        let free = self.free_axes();
        let is_long = |&axis: &usize| self.program.sink.is_some() || self.extents[axis] >= CPU_WIDTH;
        free.rev().find(is_long).or(free.max_by_key(|&axis| self.extents[axis]))
    }

    /// The longest of the outermost reductions.
    pub fn main_loop(&self) -> Option<usize> {
        (self.schedule.outer_loops(self.program) & self.program.reduced())
            .max_by_key(|&axis| self.extents[axis])
    }

    /// The largest stream that moves along an axis.
    pub fn main_stream(&self, axis: usize) -> Option<Access> {
        let streams =
            self.program.streams().map(|(access, _)| access).filter(|access| access.moving.has(axis));
        streams.max_by_key(|access| self.program.count(access.moving, self.extents))
    }

    /// The parallel axis along which a reduction's elements are neighbours in memory.
    pub fn across(&self, reduced: usize) -> Option<usize> {
        (self.main_stream(reduced)?.unit & self.free_axes()).next_back()
    }

    /// The elements that fill a GPU's widest access, for the widest type that moves. Scalars, wider vectors
    /// and grid-stride loops are all slower.
    pub fn vector_width(&self) -> usize {
        let drawn = self
            .program
            .instrs
            .iter()
            .filter(|instr| matches!(instr.code, Code::Random(_)))
            .map(|instr| instr.dtype);
        let moved =
            self.program.streams().filter(|(access, _)| !access.moving.is_empty()).map(|(_, dtype)| dtype);
        let widest = moved.chain(drawn).map(|dtype| dtype.size()).max().unwrap_or(4);
        (VECTOR_BYTES / widest).min(round_down(UNROLLED / self.program.instrs.len()))
    }

    /// Whether all that has neighbours along an axis can move in aligned vector accesses.
    pub fn is_aligned(&self, axis: usize) -> bool {
        self.program.streams().all(|(access, _)| !access.unit.has(axis) || access.is_aligned)
    }

    /// The unrolled weight of all that varies along one of these axes.
    pub fn weight(&self, axes: Axes) -> usize {
        let weigh = |code: &Code| match code {
            // It waits for memory, which is what unrolling hides.
            Code::Apply(Op::Gather) => 2,
            _ => code.weight(),
        };
        let instrs = self.program.instrs.iter().zip(&self.varies).filter(|(_, varies)| varies.meets(axes));
        instrs
            .map(|(instr, &varies)| weigh(&instr.code) * self.schedule.elements(varies))
            .sum::<usize>()
            .max(1)
    }

    pub fn widest_value(&self) -> usize {
        let stored = self.program.stores.iter().map(|store| store.access.moving);
        self.varies
            .iter()
            .copied()
            .chain(stored)
            .map(|varies| self.schedule.elements(varies))
            .max()
            .unwrap_or(1)
    }

    /// Whether all that moves along an axis has neighbours there.
    pub fn is_contiguous(&self, axis: usize) -> bool {
        let is_contiguous = |access: Access| access.unit.has(axis) && (access.is_aligned || access.is_padded);
        self.program.streams().all(|(access, _)| !access.moving.has(axis) || is_contiguous(access))
    }
}
