//! Chooses a schedule from a launch's extents and the device's limits.

use super::{Cached, Fit, Limits, Schedule, contraction};
use crate::dtype::{Class, DType};
use crate::ir::order::{ROW, RUN, SHORT, TILE};
use crate::ir::{Access, Axes, Carries, Code, Extents, Op, Program, Role, Sink, VECTOR_BYTES};

/// Enough `f32`s for a CPU's widest vector.
const CPU_WIDTH: usize = 16;

/// The weight that a work-item's unrolled code may grow to.
const UNROLLED: usize = 512;

/// A parallel axis this short is unrolled whole.
const TINY: usize = 4;

/// The most elements of one value that a work-item holds.
const REGISTERS: usize = 64;

/// Work-items that run in step, and so should touch nearby addresses.
const WARP: usize = 32;

/// The largest power of two that is no larger, or 1.
pub(super) fn round_down(number: usize) -> usize {
    1 << number.max(1).ilog2()
}

/// The host runs each instruction over a block of one axis, which gets a large width here.
pub(super) fn for_host(program: &Program, extents: &Extents) -> Schedule {
    if program.contraction().is_some() {
        return contraction::for_host(program, extents);
    }
    let mut choice = Choice::new(program, extents, Limits::GPU);
    let outer = choice.schedule.outer_loops(program);
    let across = choice.block_axis().filter(|&axis| {
        let is_across = |main| {
            extents[axis] >= CPU_WIDTH && (extents[main] < 4 * CPU_WIDTH || choice.across(main).is_some())
        };
        program.sink.is_some() || choice.main_loop().is_none_or(is_across)
    });
    for axis in across.map_or(outer, Axes::one) {
        choice.set_width(axis, ROW, Fit::Any);
    }
    choice.schedule
}

pub(super) fn for_device(program: &Program, extents: &Extents, limits: Limits) -> Schedule {
    let mut choice = Choice::new(program, extents, limits);
    choice.schedule.group = limits.group;
    if !program.loops.is_empty() {
        choice.share_loops();
        return choice.schedule;
    }
    if program.axes.len() > 1 || !program.reduced().is_empty() {
        choice.varies = program.varies();
        choice.unroll_short_axes();
    }
    match (program.sink, choice.main_loop()) {
        _ if program.contraction().is_some() => {
            contraction::share(&mut choice.schedule, program, extents, limits)
        }
        (Some(sink), _) => choice.share_sink(sink),
        (None, Some(main)) => choice.share_reductions(main),
        (None, None) => choice.share_map(),
    }
    for axis in choice.schedule.loops(program).rev() {
        choice.unroll_loop(axis);
    }
    let spare_bytes = limits.usable_local_bytes().saturating_sub(choice.column_bytes());
    choice.schedule.cached = Cached::find(program, extents, &choice.schedule, spare_bytes);
    if choice.schedule.reducers > 1 && choice.schedule.cached.is_none() && choice.streams_lightly() {
        choice.schedule.registers = Some(64);
    }
    for axis in choice.schedule.loops(program) & program.reduced() {
        // Any other stack is written to memory, which only much arithmetic hides.
        let bytes = choice.schedule.levels(program, axis) * choice.sum_bytes(&choice.schedule, axis);
        let room = if choice.schedule.shares[axis].rows == 0 {
            256
        } else if choice.schedule.registers.is_some() {
            96
        } else {
            0
        };
        choice.schedule.shares[axis].stacks_in_registers = !choice.is_cpu() && bytes <= room;
    }
    choice.schedule
}

/// How many chunks of its tile a scan with look-back caches in local memory between its two readings.
pub(crate) fn cached_chunks(program: &Program) -> usize {
    let is_cheap = program.instrs.iter().map(|instr| instr.code.weight()).sum::<usize>() <= 16;
    let size = program.value_dtype(0).size();
    if is_cheap && size <= 8 { 8 / size.max(4) } else { 0 }
}

struct Choice<'a> {
    program: &'a Program,
    extents: &'a Extents,
    limits: Limits,
    /// Empty for a vector's map, whose launch should cost little.
    varies: Vec<Axes>,
    schedule: Schedule,
}

impl<'a> Choice<'a> {
    fn new(program: &'a Program, extents: &'a Extents, limits: Limits) -> Self {
        Self { program, extents, limits, varies: Vec::new(), schedule: Schedule::SERIAL }
    }

    fn is_cpu(&self) -> bool {
        self.limits.group == 1
    }

    fn set_width(&mut self, axis: usize, width: usize, fit: Fit) {
        let share = &mut self.schedule.shares[axis];
        (share.width, share.fit) = (width as u16, fit);
    }

    /// The parallel axes that can still get a width. Each tile has its own length, so an axis of tiles
    /// cannot.
    fn free_axes(&self) -> Axes {
        (self.program.parallel() - self.program.tiles_of(self.program.reduced()))
            .that(|axis| self.schedule.shares[axis].fit != Fit::Whole)
    }

    /// Whether the program reduces 1-D arrays, whose kernel serves every length.
    fn is_for_vectors(&self) -> bool {
        (self.program.parallel() - self.program.tiles_of(self.program.reduced())).is_empty()
    }

    /// The axis along which a CPU computes many elements at a time.
    fn block_axis(&self) -> Option<usize> {
        let free = self.free_axes();
        let is_long = |&axis: &usize| self.program.sink.is_some() || self.extents[axis] >= CPU_WIDTH;
        free.rev().find(is_long).or(free.max_by_key(|&axis| self.extents[axis]))
    }

    /// The longest of the outermost reductions.
    fn main_loop(&self) -> Option<usize> {
        (self.schedule.outer_loops(self.program) & self.program.reduced())
            .max_by_key(|&axis| self.extents[axis])
    }

    /// The largest stream that moves along an axis.
    fn main_stream(&self, axis: usize) -> Option<Access> {
        let streams =
            self.program.streams().map(|(access, _)| access).filter(|access| access.moving.has(axis));
        streams.max_by_key(|access| self.program.count(access.moving, self.extents))
    }

    /// The parallel axis along which a reduction's elements are neighbours in memory.
    fn across(&self, reduced: usize) -> Option<usize> {
        (self.main_stream(reduced)?.unit & self.free_axes()).next_back()
    }

    /// The elements that fill a GPU's widest access, for the widest type that moves.
    fn vector_width(&self) -> usize {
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
    fn is_aligned(&self, axis: usize) -> bool {
        self.program.streams().all(|(access, _)| !access.unit.has(axis) || access.is_aligned)
    }

    /// The unrolled weight of all that varies along one of these axes.
    fn weight(&self, axes: Axes) -> usize {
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

    fn widest_value(&self) -> usize {
        let stored = self.program.stores.iter().map(|store| store.access.moving);
        self.varies
            .iter()
            .copied()
            .chain(stored)
            .map(|varies| self.schedule.elements(varies))
            .max()
            .unwrap_or(1)
    }

    fn unroll_short_axes(&mut self) {
        let (program, all) = (self.program, Axes::first(self.program.axes.len()));
        for axis in (all - program.tiles_of(all)).rev() {
            let longest = match program.axes[axis] {
                Role::Contracted => 0,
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

    fn share_sink(&mut self, sink: Sink) {
        let Some(axis) = self.program.parallel().next_back() else { return };
        let width = match sink {
            Sink::Scan { .. } | Sink::Compact => RUN,
            Sink::Scatter | Sink::Raise | Sink::Distribute(_) => 1,
            Sink::Count | Sink::Tally if self.is_cpu() => CPU_WIDTH,
            Sink::Count | Sink::Tally => {
                if self.is_contiguous(axis) {
                    self.vector_width()
                } else {
                    4
                }
            }
        };
        self.set_width(axis, width, Fit::Width);
        if matches!(sink, Sink::Scan { carries: Carries::LookBack, .. }) {
            // For three groups on a core, or two with wider values or more to compute.
            self.schedule.registers = Some(if cached_chunks(self.program) > 1 { 80 } else { 128 });
        }
        if let Sink::Distribute(_) = sink {
            // In a wide group each work-item holds fewer elements, which compiles sooner. Keys alone
            // run faster as two groups on a core.
            let Limits { group, widest_group, .. } = self.limits;
            let has_pairs = self.program.values.len() > 2;
            self.schedule.group = if has_pairs { widest_group } else { group.max(widest_group / 2) };
            self.schedule.registers = (!has_pairs).then_some(64);
        }
        if matches!(sink, Sink::Scatter | Sink::Raise) && self.is_cpu() {
            self.schedule.coarsening = TILE;
        }
        // A short sort has few elements and a long loop for each, so it spreads over more cores.
        if self.program.uses(|instr| instr.code == Code::Apply(Op::Place)) {
            self.schedule.group = self.schedule.group.min(WARP);
        }
        // A group would be mostly idle on a short lane, and would read a strided one a word at a time.
        let (len, lanes) =
            (self.extents[axis], self.program.count(self.program.parallel() - Axes::one(axis), self.extents));
        let is_strided = self.main_stream(axis).is_some_and(|access| !access.unit.has(axis));
        self.schedule.scans_serially = lanes > 1
            && (len <= ROW / 4 || len <= TILE && is_strided && lanes >= self.limits.busy_items / 16);
        if self.schedule.scans_serially && lanes < self.limits.busy_items {
            self.schedule.group = self.schedule.group.min(WARP);
        }
    }

    /// Whether all that moves along an axis has neighbours there.
    fn is_contiguous(&self, axis: usize) -> bool {
        let is_contiguous = |access: Access| access.unit.has(axis) && (access.is_aligned || access.is_padded);
        self.program.streams().all(|(access, _)| !access.moving.has(axis) || is_contiguous(access))
    }

    fn share_map(&mut self) {
        let mut free = self.free_axes();
        let Some(last) = (if self.is_cpu() { self.block_axis() } else { free.next_back() }) else { return };
        let (held, group) = (self.widest_value(), self.schedule.group);
        // What is written along the last axis may have been read along another.
        let transposed = self.program.streams().filter(|(access, _)| access.strided().has(last) && held == 1);
        let transposed =
            transposed.filter_map(|(access, _)| (access.unit & (free - Axes::one(last))).next_back()).next();
        let vector_width = round_down(self.vector_width() / held);
        let divides = |axis: usize, width| self.extents[axis].is_multiple_of(width) && self.is_aligned(axis);

        if self.is_cpu() {
            for axis in [last].into_iter().chain(transposed) {
                self.set_width(axis, CPU_WIDTH, Fit::Any);
            }
            self.schedule.coarsening = round_down(TILE / self.widest_value());
        } else if let Some(other) = transposed {
            // A square in registers, from a cell whose rows and columns are both whole sectors.
            let side = vector_width.min(4);
            let [across, down] = [last, other].map(|axis| divides(axis, side));
            self.set_width(last, if across { side } else { 1 }, Fit::Width);
            self.set_width(other, if down { side } else { 4 }, if down { Fit::Width } else { Fit::Any });
            let wide = if across { 16 } else { WARP }.min(group);
            let items = [(last, wide), (other, group / wide)];
            for (axis, most) in items {
                let needed = self.extents[axis].div_ceil(self.schedule.width(axis)).next_power_of_two();
                self.schedule.shares[axis].items = most.min(needed) as u16;
            }
        } else if let Some(before) = free.next_back() {
            if divides(last, vector_width) {
                self.set_width(last, vector_width, Fit::Width);
            } else {
                // Neighbouring work-items then read neighbours, and no row has a ragged end.
                self.set_width(before, round_down(self.vector_width().clamp(4, 8) / held), Fit::Any);
            }
        } else if held > 1 || self.is_contiguous(last) {
            let is_light = held == 1 && self.is_aligned(last) && self.is_light();
            let draws = |wanted: fn(DType) -> bool| {
                self.program.uses(|instr| matches!(instr.code, Code::Random(_)) && wanted(instr.dtype))
            };
            let draws_floats = draws(|dtype| dtype.class() == Class::Float);
            let vectors = if is_light && (self.is_short_of_loads() || draws_floats) { 2 } else { 1 };
            // The cells of a work-item share the generator's keys.
            self.schedule.coarsening = if is_light && draws(|_| true) { 8 } else { 1 };
            self.set_width(last, vectors * vector_width, Fit::Any);
        } else {
            self.set_width(last, 4, Fit::Any);
            (self.schedule.shares[last].items, self.schedule.is_spaced) = (group as u16, true);
        }
    }

    /// Whether arithmetic takes about as long as memory, which then idles unless more is read at a time.
    fn is_short_of_loads(&self) -> bool {
        let instrs = || self.program.instrs.iter().map(|instr| &instr.code);
        let loads = instrs().filter(|code| matches!(code, Code::Load(access) if !access.moving.is_empty()));
        (1..=2).contains(&loads.count())
            && instrs().any(|code| matches!(code, Code::Apply(op) if op.weight() > Op::Exp.weight()))
    }

    /// Whether it has few steps, beside any draws.
    fn is_light(&self) -> bool {
        let steps = self.program.instrs.iter().filter(|instr| !matches!(instr.code, Code::Random(_)));
        self.program.loops.is_empty() && steps.map(|instr| instr.code.weight()).sum::<usize>() <= UNROLLED / 8
    }

    /// Arithmetic takes all the time here, and the state should stay in registers.
    fn share_loops(&mut self) {
        let (program, all) = (self.program, self.program.parallel());
        self.varies = program.varies();
        let has_test = program.loops.iter().any(|own| own.test.is_some());
        let draws = program.uses(|instr| matches!(instr.code, Code::Random(_)));
        let is_light = self.weight(all) <= UNROLLED / 16;
        if self.is_cpu() {
            // Several vectors of a light body hide the latency of each.
            let is_wide = |axis: usize| is_light && !has_test && self.extents[axis] >= ROW;
            if let Some(axis) = self.block_axis() {
                self.set_width(axis, if is_wide(axis) { 4 * CPU_WIDTH } else { CPU_WIDTH }, Fit::Any);
            }
            return;
        }
        // A work-item's elements share a block of draws, or the counting of iterations. But they wait for
        // each other's tests.
        if draws || is_light && !has_test && program.count(all, self.extents) >= 4 * self.limits.busy_items {
            self.share_map();
        }
        // Unrolled iterations run on past a failed test, where a user's function might never return.
        if !has_test || !program.uses(|instr| matches!(instr.code, Code::User(_))) {
            self.schedule.unrolled_iterations =
                round_down(UNROLLED / self.weight(all) / (1 + usize::from(has_test))).min(16);
        }
    }

    fn share_reductions(&mut self, main: usize) {
        let (program, extents, group) = (self.program, self.extents, self.schedule.group);
        let (len, vector_width) =
            (extents[main].min(TILE), if self.is_cpu() { CPU_WIDTH } else { self.vector_width() });
        let places = program.count(program.parallel(), extents) / self.schedule.elements(program.parallel());
        let stream = self.main_stream(main);
        let has_nested_loops = self.schedule.loops(program) != self.schedule.outer_loops(program);
        let mut runs_along = stream.is_none_or(|stream| stream.unit.has(main)) && !has_nested_loops;
        // With so many work-items for each place, they would fill the device.
        let busy_items = self.limits.busy_items;
        let filling = |places: usize| (busy_items / places).next_power_of_two();

        let reducers = if self.is_for_vectors() {
            runs_along = true;
            let width = if self.is_cpu() || self.is_contiguous(main) { vector_width } else { 4 };
            self.schedule.group = group.min(ROW / width);
            self.schedule.outer_loops(program).for_each(|axis| self.set_width(axis, width, Fit::Any));
            group
        } else if let Some(axis) = self.across(main) {
            let width =
                if self.is_cpu() { 4 * vector_width } else { vector_width }.min(round_down(extents[axis]));
            let reducers_for =
                |width: usize| filling(places.div_ceil(width)).min(round_down(len / SHORT)).min(group);
            // Several reducers have no way to treat a ragged end apart.
            let is_even = extents[axis].is_multiple_of(width);
            let width = if is_even || reducers_for(width) == 1 { width } else { 1 };
            self.set_width(axis, width, if is_even { Fit::Width } else { Fit::Any });
            // A cache line for each row of a cell, or a sector if that is what it takes to fill the device.
            let (reducers, line) = (reducers_for(width), 8 * vector_width / width);
            let items = line
                .min((group / reducers).max(line / 4))
                .min(extents[axis].div_ceil(width).next_power_of_two());
            self.schedule.shares[axis].items = if reducers == 1 { 1 } else { items.clamp(1, group) as u16 };
            runs_along &= !self.is_cpu();
            self.widened(reducers, len)
        } else if stream.is_some_and(|stream| stream.moving.meets(self.free_axes())) {
            // Each place has a lane of its own to read, a few vector accesses for each of its work-items.
            let is_contiguous = runs_along && self.is_aligned(main);
            let accesses = len.next_power_of_two() / if is_contiguous { vector_width } else { 1 };
            (accesses / if is_contiguous { 4 } else { 8 }).max(filling(places).min(accesses))
        } else {
            // All places read the same, so a work-item takes several.
            let reducers = filling(places)
                .max(if len >= ROW / 4 { round_down(len / 128).max(WARP) } else { 1 })
                .min(round_down(len / 4));
            let width = if self.is_cpu() {
                CPU_WIDTH
            } else {
                round_down(UNROLLED / 4 / self.weight(Axes::one(main))).min(4)
            };
            let is_even = |&axis: &usize| {
                extents[axis].is_multiple_of(width) && places * reducers / width >= self.limits.busy_items
            };
            if let Some(axis) =
                if self.is_cpu() { self.block_axis() } else { self.free_axes().rfind(is_even) }
            {
                self.set_width(axis, width, if self.is_cpu() { Fit::Any } else { Fit::Width });
                runs_along = false;
            }
            reducers
        };

        if runs_along && !self.is_for_vectors() {
            let outer = self.schedule.outer_loops(program);
            for axis in outer.that(|axis| self.is_cpu() || self.is_aligned(axis)) {
                let width = vector_width
                    .min(round_down(REGISTERS / self.schedule.elements(program.parallel())))
                    .min(round_down(extents[axis]));
                self.set_width(axis, width, Fit::Any);
            }
        }
        let width =
            self.schedule.outer_loops(program).map(|axis| self.schedule.width(axis)).max().unwrap_or(1);
        self.schedule.reducers =
            reducers.min(self.schedule.group / self.schedule.cell_items()).clamp(1, ROW / width);
        self.fit_local_memory();
        if self.is_cpu() && len < ROW && !self.is_for_vectors() {
            self.schedule.coarsening = 16;
        }
    }

    /// Widens the group, and adds to the reducers that go across memory. Each group is then done sooner, so
    /// cores idle for less while the last ones run. Walks and heavy work would lack registers.
    fn widened(&mut self, reducers: usize, len: usize) -> usize {
        let is_light = self.weight(Axes::first(self.program.axes.len())) <= UNROLLED / 4;
        if reducers < 8 || !is_light || self.program.axes.contains(&Role::Walked) {
            return reducers;
        }
        let room = self.limits.usable_local_bytes() / self.column_bytes();
        let factor =
            round_down(room.min(self.limits.widest_group / self.schedule.group).min(len / SHORT / reducers));
        self.schedule.group *= factor;
        reducers * factor
    }

    /// Whether its time goes into waiting for memory, and it holds little else.
    fn streams_lightly(&self) -> bool {
        let (program, schedule) = (self.program, &self.schedule);
        let reads_its_own =
            |stream: Access| (program.parallel() - stream.moving).all(|axis| self.extents[axis] <= TINY);
        let held = |axis: usize| usize::from(schedule.shares[axis].vectors) * self.sum_bytes(schedule, axis);
        self.main_loop().and_then(|main| self.main_stream(main)).is_some_and(reads_its_own)
            && self.weight(Axes::first(program.axes.len())) <= UNROLLED
            && (schedule.loops(program) & program.reduced()).all(|axis| held(axis) <= 128)
    }

    /// The size of one set of a work-item's accumulators for an axis.
    fn sum_bytes(&self, schedule: &Schedule, axis: usize) -> usize {
        let bytes: usize = self.program.reductions(axis).map(|(id, ..)| self.program.dtype(id).size()).sum();
        bytes * schedule.elements(self.program.within(axis) | Axes::one(axis))
    }

    /// The reducers join their columns in local memory.
    fn column_bytes(&self) -> usize {
        let reduced = self.schedule.outer_loops(self.program) & self.program.reduced();
        reduced.map(|axis| self.sum_bytes(&self.schedule, axis)).sum::<usize>() * self.schedule.group
    }

    fn fit_local_memory(&mut self) {
        while self.schedule.reducers > 1 && self.column_bytes() > self.limits.usable_local_bytes() {
            self.schedule = self.schedule.halved();
        }
    }

    /// Several loads in flight hide the latency of memory. Inner loops come first.
    fn unroll_loop(&mut self, axis: usize) {
        let (program, schedule, extent) = (self.program, self.schedule, self.extents[axis]);
        let is_outer = schedule.outer_loops(program).has(axis);
        let (width, reducers) = (schedule.width(axis), if is_outer { schedule.reducers } else { 1 });
        let has_inner_loops = schedule.loops(program).any(|inner| program.within(inner).has(axis));
        let serves_all = is_outer && self.is_for_vectors();
        // Unrolling is slow to compile, above all with lookups, and a vector's reduction has work-items
        // enough.
        let looks_up = program.uses(|instr| instr.code == Code::Apply(Op::Gather));
        let weight = self.weight(Axes::one(axis));
        let budget = match (serves_all, looks_up) {
            (true, true) => UNROLLED / 4,
            (true, false) => (16 / width * weight).clamp(UNROLLED / 4, UNROLLED),
            (false, _) => UNROLLED,
        };
        let mut bodies =
            if has_inner_loops || self.is_cpu() { 1 } else { round_down(budget / weight).min(TILE / ROW) };
        let (len, columns) = (if serves_all { TILE } else { extent.min(TILE) }, reducers * width);
        let row = len.next_power_of_two().min(ROW);
        let is_cpu = self.is_cpu();
        let only_reads_across =
            self.across(axis).is_some() && !program.stores.iter().any(|store| store.access.moving.has(axis));
        let share = &mut self.schedule.shares[axis];
        if !serves_all && extent.is_multiple_of(width) {
            share.fit = Fit::Width;
        }
        if program.axes[axis] == Role::Walked {
            share.rows = bodies.min(round_down(extent / columns)).min(4) as u16;
            return;
        }
        let sums =
            program.reductions(axis).count() * schedule.elements(program.within(axis) | Axes::one(axis));
        let rows = if len < ROW { 0 } else { bodies.min(round_down(len / ROW)) };
        bodies /= rows.max(1);
        let vectors = match (row / columns).max(1) {
            // A CPU streams along each row, and keeps the sums of all its columns.
            all if is_cpu && width > 1 => all,
            all @ ..=4 if serves_all => all,
            all => all.min(bodies).min(round_down(REGISTERS / 2 / sums)).min(8),
        };
        share.columns = row.max(columns) as u16;
        (share.vectors, share.rows) =
            (vectors as u16, if vectors > 2 && serves_all { 1 } else { rows as u16 });
        if !serves_all && extent.is_multiple_of(row.max(columns)) {
            share.fit = Fit::Rows;
        }
        // Rows that are left over would wait for memory one by one, in each of many blocks.
        if only_reads_across && width == 1 && rows > 1 && extent / ROW % rows > 1 {
            share.fit = Fit::Masked;
        }
    }
}
