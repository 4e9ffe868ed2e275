//! Chooses how element-wise work is spread over work-items: maps, and loops that carry a state.

use super::choice::{CPU_UNROLLED_WIDTH, CPU_WIDTH, Choice, STRIDED_WIDTH, UNROLLED, WARP, round_down};
use super::{Fit, LoopNest, Template};
use crate::dtype::{Class, DType};
use crate::ir::order::{ROW, TILE};
use crate::ir::{Axes, Code, Op};

/// The side of the square that a work-item transposes in its registers.
const SQUARE: usize = 4;

/// The work-items along a row of such squares. The rest of the group goes down the columns.
const SQUARES_ACROSS: usize = 16;

/// The most rows that a work-item takes one element of, where rows do not start on a vector access.
const MOST_ROWS: usize = 8;

/// The cells that a work-item of a light map with draws takes, as they share the generator's keys.
const DRAWING_CELLS: usize = 8;

/// Up to these weights, a map and a loop's body leave room for more elements in each work-item.
const LIGHT_MAP: usize = UNROLLED / 8;
const LIGHT_BODY: usize = UNROLLED / 16;

/// More iterations in a row would save little counting, and take longer to compile.
const MOST_UNROLLED_ITERATIONS: usize = 16;

impl Choice<'_> {
    pub fn share_map(&mut self) {
        let (mut free, is_cpu) = (self.free_axes(), self.limits.is_cpu());
        let Some(last) = (if is_cpu { self.block_axis() } else { free.next_back() }) else { return };
        let held = self.widest_value();
        // What is written along the last axis may have been read along another.
        let transposed = self.program.streams().filter(|(access, _)| access.strided().has(last) && held == 1);
        let transposed =
            transposed.filter_map(|(access, _)| (access.unit & (free - Axes::one(last))).next_back()).next();
        let vector_width = round_down(self.vector_width() / held);

        if is_cpu {
            // One work-item walks a whole tile, as strided loops do not vectorise there.
            for axis in [last].into_iter().chain(transposed) {
                self.set_width(axis, CPU_WIDTH, Fit::Any);
            }
            self.schedule.coarsening = round_down(TILE / self.widest_value());
        } else if let Some(other) = transposed {
            self.share_squares([last, other], vector_width.min(SQUARE));
        } else if self
            .program
            .streams()
            .any(|(access, _)| access.unit.has(last) && access.unit.meets(self.program.reduced()))
        {
            // Neighbouring windows share most of their elements.
            self.set_width(last, self.vector_width(), Fit::Any);
        } else if let Some(before) = free.next_back() {
            if self.divides(last, vector_width) {
                self.set_width(last, vector_width, Fit::Width);
            } else {
                // Neighbouring work-items then read neighbours, and no row has a ragged end.
                let shared = self
                    .program
                    .streams()
                    .filter(|(access, _)| access.offsets.get(before).is_some_and(|&offset| offset != 0));
                let rows = self.vector_width().max(shared.count()).clamp(STRIDED_WIDTH, MOST_ROWS);
                self.set_width(before, round_down(rows / held), Fit::Any);
            }
        } else if held > 1 || self.is_contiguous(last) {
            let is_light = held == 1 && self.is_aligned(last) && self.is_light();
            let draws = |wanted: fn(DType) -> bool| {
                self.program.uses(|instr| matches!(instr.code, Code::Random(_)) && wanted(instr.dtype))
            };
            let draws_floats = draws(|dtype| dtype.class() == Class::Float);
            // With a second vector, loads overlap the arithmetic.
            let vectors = if is_light && (self.is_short_of_loads() || draws_floats) { 2 } else { 1 };
            self.schedule.coarsening = if is_light && draws(|_| true) { DRAWING_CELLS } else { 1 };
            self.set_width(last, vectors * vector_width, Fit::Any);
        } else {
            self.set_width(last, STRIDED_WIDTH, Fit::Any);
            self.schedule.shares[last].items = self.schedule.group as u16;
            self.schedule.template = Template::Loops(LoopNest { is_spaced: true, ..LoopNest::SERIAL });
        }
    }

    /// Whether an axis is made of whole aligned vectors of this width.
    fn divides(&self, axis: usize, width: usize) -> bool {
        self.extents[axis].is_multiple_of(width) && self.is_aligned(axis)
    }

    /// A transpose goes through squares in registers, in a cell whose rows and columns are both whole sectors.
    fn share_squares(&mut self, [last, other]: [usize; 2], side: usize) {
        let [across, down] = [last, other].map(|axis| self.divides(axis, side));
        self.set_width(last, if across { side } else { 1 }, Fit::Width);
        self.set_width(other, if down { side } else { SQUARE }, if down { Fit::Width } else { Fit::Any });
        let wide = if across { SQUARES_ACROSS } else { WARP }.min(self.schedule.group);
        for (axis, most) in [(last, wide), (other, self.schedule.group / wide)] {
            let needed = self.extents[axis].div_ceil(self.schedule.width(axis)).next_power_of_two();
            self.schedule.shares[axis].items = most.min(needed) as u16;
        }
    }

    /// Whether arithmetic takes about as long as memory, which then idles unless more is read at a time.
    fn is_short_of_loads(&self) -> bool {
        let instrs = || self.program.instrs.iter().map(|instr| &instr.code);
        let loads = instrs().filter(|code| matches!(code, Code::Load(access) if !access.moving.is_empty()));
        (1..=2).contains(&loads.count())
            && instrs().any(|code| matches!(code, Code::Apply(op) if op.weight() > Op::Exp.weight()))
    }

    /// Whether the map has few steps, beside any draws.
    fn is_light(&self) -> bool {
        let steps = self.program.instrs.iter().filter(|instr| !matches!(instr.code, Code::Random(_)));
        self.program.loops.is_empty() && steps.map(|instr| instr.code.weight()).sum::<usize>() <= LIGHT_MAP
    }

    /// Arithmetic takes all the time here, and the state should stay in registers. A GPU's work-item mostly
    /// takes one element, so that it waits for no other's test.
    pub fn share_iterations(&mut self) {
        let (program, all) = (self.program, self.program.parallel());
        self.varies = program.varies();
        let has_test = program.loops.iter().any(|own| own.test.is_some());
        let draws = program.uses(|instr| matches!(instr.code, Code::Random(_)));
        let is_light = self.weight(all) <= LIGHT_BODY;
        if self.limits.is_cpu() {
            let is_wide = |axis: usize| is_light && !has_test && self.extents[axis] >= ROW;
            if let Some(axis) = self.block_axis() {
                self.set_width(axis, if is_wide(axis) { CPU_UNROLLED_WIDTH } else { CPU_WIDTH }, Fit::Any);
            }
            return;
        }
        // A work-item's elements share a block of draws, or the counting of iterations. But they wait for
        // each other's tests.
        if draws || is_light && !has_test && program.count(all, self.extents) >= self.limits.busy_elements() {
            self.share_map();
        }
        // Unrolled iterations run on past a failed test, where a user's function might never return.
        if !has_test || !program.uses(|instr| matches!(instr.code, Code::User(_))) {
            let unrolled_iterations = round_down(UNROLLED / self.weight(all) / (1 + usize::from(has_test)))
                .min(MOST_UNROLLED_ITERATIONS);
            self.schedule.template =
                Template::Loops(LoopNest { unrolled_iterations, ..self.schedule.loop_nest() });
        }
    }
}
