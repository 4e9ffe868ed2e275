//! Chooses how reductions and walked axes are spread over work-items, and how their loops are unrolled.

use super::choice::{
    CPU_UNROLLED_WIDTH, CPU_WIDTH, Choice, REGISTERS, STRIDED_WIDTH, TINY, UNROLLED, WARP, round_down,
};
use super::{Cached, Fit, LoopNest, Stack, Template};
use crate::ir::order::{ROW, SHORT, TILE};
use crate::ir::{Access, Axes, Code, Op, Role};

/// Up to this weight, a reduction's body leaves registers for more results or a wider group.
const LIGHT: usize = UNROLLED / 4;

/// The vector accesses in a GPU's cache line.
const VECTORS_PER_LINE: usize = 8;

/// The vector accesses, or else the single loads, that repay one more reducer of a lane.
const VECTORS_PER_REDUCER: usize = 4;
const LOADS_PER_REDUCER: usize = 8;

/// Where all results read the same, a reducer's loads mostly hit the cache, so it takes this many terms. It
/// takes at least the fewest, and works on at most so many results.
const BROADCAST_TERMS: usize = 128;
const FEWEST_BROADCAST_TERMS: usize = 4;
const BROADCAST_RESULTS: usize = 4;

/// With fewer reducers, the results nearly fill the device, and a wider group gains nothing.
const WIDENED_FROM: usize = 8;

/// The fewest work-items in a group that reduces lanes and then writes them.
const WALKING_GROUP: usize = 64;

/// The cells of a CPU's work-item if lanes are shorter than a row, as each group has a cost.
const CPU_SHORT_CELLS: usize = 16;

/// The registers of a reduction that only streams, if its accumulators take at most so many bytes. NVIDIA's
/// compiler otherwise aims for full occupancy, and keeps too few loads in flight.
const STREAMING_REGISTERS: u8 = 64;
const STREAMING_SUM_BYTES: usize = 128;

/// The bytes of a stack of totals that fit the registers, beside short lanes' work and beside streaming.
/// Any other stack is written to memory, which only much arithmetic hides.
const SHORT_STACK_BYTES: usize = 256;
const STREAMING_STACK_BYTES: usize = 96;

/// With more bytes of accumulators for a whole vector of lanes, as a variance has, their stack would not fit the
/// registers. A work-item then takes half a vector.
const ACROSS_SUM_BYTES: usize = 32;

/// The most copies of a short lane's body, and their weight in all, for which no stack is kept.
const UNROLLED_COPIES: usize = 32;
const UNROLLED_LANE: usize = 4 * UNROLLED;

/// The elements of a tile that a work-item should have in flight, to hide the latency of memory.
const ELEMENTS_IN_FLIGHT: usize = 16;

/// The most copies of a walk's body, and of a reduction's body for one row. Each lengthens the compile.
const MOST_WALKED_ROWS: usize = 4;
const MOST_VECTORS: usize = 8;

/// The longest of a program's outermost reductions, which decides how all are shared.
#[derive(Clone, Copy)]
struct MainLoop {
    axis: usize,
    /// Its extent, or a tile.
    len: usize,
    /// The results that no work-item holds together yet.
    results: usize,
    vector_width: usize,
    /// Whether its elements are neighbours in memory, and it has no loop inside it.
    runs_along: bool,
}

impl Choice<'_> {
    pub fn share_reductions(&mut self, axis: usize) {
        let (program, schedule, stream) = (self.program, &self.schedule, self.main_stream(axis));
        let has_nested_loops = schedule.loops(program) != schedule.outer_loops(program);
        let main = MainLoop {
            axis,
            len: self.extents[axis].min(TILE),
            results: program.count(program.parallel(), self.extents) / schedule.elements(program.parallel()),
            vector_width: if self.limits.is_cpu() { CPU_WIDTH } else { self.vector_width() },
            runs_along: stream.is_none_or(|stream| stream.unit.has(axis)) && !has_nested_loops,
        };
        let wanted = if self.is_for_vectors() {
            self.share_tiles(main)
        } else if let Some(across) = self.across(axis) {
            self.share_across(main, across)
        } else if stream.is_some_and(|stream| stream.moving.meets(self.free_axes())) {
            self.share_along(main)
        } else {
            self.share_broadcast(main)
        };

        let schedule = &self.schedule;
        let width = schedule.outer_loops(program).map(|axis| schedule.width(axis)).max().unwrap_or(1);
        let reducers = wanted.min(schedule.group / schedule.cell_items()).clamp(1, ROW / width);
        self.schedule.template = Template::Loops(LoopNest { reducers, ..LoopNest::SERIAL });
        while self.schedule.reducers() > 1
            && self.schedule.column_bytes(self.program) > self.limits.usable_local_bytes()
        {
            self.schedule = self.schedule.halved();
        }
        if self.limits.is_cpu() && main.len < ROW && !self.is_for_vectors() {
            self.schedule.coarsening = CPU_SHORT_CELLS;
        }
    }

    /// A group takes each tile of a 1-D array. Like the next three, this gives the reducers that it wants.
    fn share_tiles(&mut self, main: MainLoop) -> usize {
        let is_vectorised = self.limits.is_cpu() || self.is_contiguous(main.axis);
        let width = if is_vectorised { main.vector_width } else { STRIDED_WIDTH };
        self.schedule.group = self.limits.group.min(ROW / width);
        self.schedule.outer_loops(self.program).for_each(|axis| self.set_width(axis, width, Fit::Any));
        self.limits.group
    }

    /// Across memory, neighbouring work-items take neighbouring lanes. More reducers join in only to fill
    /// the device.
    fn share_across(&mut self, main: MainLoop, axis: usize) -> usize {
        let (extent, group, is_cpu) = (self.extents[axis], self.schedule.group, self.limits.is_cpu());
        let loops = self.schedule.outer_loops(self.program) & self.program.reduced();
        let is_crowded =
            |reduced| self.schedule.sum_bytes(self.program, reduced) * main.vector_width > ACROSS_SUM_BYTES;
        let width = match is_cpu {
            true => CPU_UNROLLED_WIDTH,
            false => main.vector_width.div_ceil(if loops.into_iter().any(is_crowded) { 2 } else { 1 }),
        };
        let width = width.min(round_down(extent));
        let reducers_for = |width: usize| {
            self.filling(main.results.div_ceil(width)).min(round_down(main.len / SHORT)).min(group)
        };
        // Several reducers have no way to treat a ragged end apart.
        let is_even = extent.is_multiple_of(width);
        let width = if is_even || reducers_for(width) == 1 { width } else { 1 };
        // A cache line for each row of a cell, or a sector if that is what it takes to fill the device.
        let (reducers, line) = (reducers_for(width), VECTORS_PER_LINE * main.vector_width / width);
        let items =
            line.min((group / reducers).max(line / 4)).min(extent.div_ceil(width).next_power_of_two());
        self.set_width(axis, width, if is_even { Fit::Width } else { Fit::Any });
        self.schedule.shares[axis].items = if reducers == 1 { 1 } else { items.clamp(1, group) as u16 };
        let reducers = self.widened(reducers, main.len);
        if !is_cpu {
            self.vectorise_loops(main);
        }
        reducers
    }

    /// Along memory, each result has a lane of its own to read, which its reducers share.
    fn share_along(&mut self, main: MainLoop) -> usize {
        let is_vectorised = main.runs_along && self.is_aligned(main.axis);
        let (width, each) =
            if is_vectorised { (main.vector_width, VECTORS_PER_REDUCER) } else { (1, LOADS_PER_REDUCER) };
        let accesses = main.len.next_power_of_two() / width;
        self.vectorise_loops(main);
        let reducers = (accesses / each).max(self.filling(main.results).min(accesses));
        // Each pass over a lane ends in barriers, at which a small group waits for fewer others.
        if self.program.axes.contains(&Role::Walked)
            && main.results >= self.limits.busy_items / self.limits.group
        {
            self.schedule.group = self.schedule.group.min(reducers.max(WALKING_GROUP));
        }
        reducers
    }

    /// All results read the same, as in N-body, so a work-item takes several.
    fn share_broadcast(&mut self, main: MainLoop) -> usize {
        let MainLoop { len, results, .. } = main;
        let for_length =
            if len >= 2 * BROADCAST_TERMS { round_down(len / BROADCAST_TERMS).max(WARP) } else { 1 };
        let reducers = self.filling(results).max(for_length).min(round_down(len / FEWEST_BROADCAST_TERMS));
        let (axis, width, fit) = if self.limits.is_cpu() {
            (self.block_axis(), CPU_WIDTH, Fit::Any)
        } else {
            let width = round_down(LIGHT / self.weight(Axes::one(main.axis))).min(BROADCAST_RESULTS);
            let is_even = |&axis: &usize| {
                self.extents[axis].is_multiple_of(width)
                    && results * reducers / width >= self.limits.busy_items
            };
            (self.free_axes().rfind(is_even), width, Fit::Width)
        };
        match axis {
            Some(axis) => self.set_width(axis, width, fit),
            None => self.vectorise_loops(main),
        }
        reducers
    }

    /// The work-items for each of so many results that would fill the device.
    fn filling(&self, results: usize) -> usize {
        (self.limits.busy_items / results).next_power_of_two()
    }

    /// Gives the outermost loops vector accesses, if the main one runs along memory.
    fn vectorise_loops(&mut self, main: MainLoop) {
        let outer = self.schedule.outer_loops(self.program);
        for axis in outer.that(|axis| main.runs_along && (self.limits.is_cpu() || self.is_aligned(axis))) {
            let room = round_down(REGISTERS / self.schedule.elements(self.program.parallel()));
            self.set_width(axis, main.vector_width.min(room).min(round_down(self.extents[axis])), Fit::Any);
        }
    }

    /// Widens the group, and adds to the reducers that go across memory. Each group is then done sooner, so
    /// cores idle for less while the last ones run. Walks and heavy work would lack registers.
    fn widened(&mut self, reducers: usize, len: usize) -> usize {
        let is_light = self.weight(Axes::first(self.program.axes.len())) <= LIGHT;
        if reducers < WIDENED_FROM || !is_light || self.program.axes.contains(&Role::Walked) {
            return reducers;
        }
        let room = self.limits.usable_local_bytes() / self.schedule.column_bytes(self.program);
        let factor =
            round_down(room.min(self.limits.widest_group / self.schedule.group).min(len / SHORT / reducers));
        self.schedule.group *= factor;
        reducers * factor
    }

    /// Settles the reduced and walked axes of any template, once its widths are known.
    pub fn finish_loops(&mut self, are_exact: bool) {
        let program = self.program;
        self.schedule.loops(program).rev().for_each(|axis| self.unroll_loop(axis));
        if self.schedule.reducers() > 1 {
            let spare_bytes =
                self.limits.usable_local_bytes().saturating_sub(self.schedule.column_bytes(self.program));
            let cached =
                Cached::find(program, self.extents, &self.schedule, spare_bytes).filter(|_| are_exact);
            self.schedule.template = Template::Loops(LoopNest { cached, ..self.schedule.loop_nest() });
            if cached.is_none() && self.streams_lightly() {
                self.schedule.registers = Some(STREAMING_REGISTERS);
            }
        }
        let reduced = self.schedule.loops(program) & program.reduced();
        reduced.for_each(|axis| self.schedule.shares[axis].stack = self.stack(axis, are_exact));
        // After a rolled loop over blocks, warp shuffles are up to four times slower than local memory.
        let is_flat = |axis: usize| {
            self.schedule.shares[axis].stack == Stack::Unrolled || self.schedule.levels(program, axis) == 0
        };
        let (reducers, items) = (self.schedule.reducers(), self.schedule.cell_items());
        if self.limits.ptx && reducers > 1 && reducers * items <= WARP && reduced.into_iter().all(is_flat) {
            self.schedule.template =
                Template::Loops(LoopNest { shuffles: true, ..self.schedule.loop_nest() });
        }
    }

    fn stack(&self, axis: usize, are_exact: bool) -> Stack {
        let (share, levels) = (self.schedule.shares[axis], self.schedule.levels(self.program, axis));
        let copies = usize::from(share.vectors) << levels;
        let is_short = are_exact && self.extents[axis] <= ROW && !self.is_for_vectors();
        let room = match (share.rows, self.schedule.registers) {
            (0, _) => SHORT_STACK_BYTES,
            (_, Some(_)) => STREAMING_STACK_BYTES,
            _ => 0,
        };
        if self.limits.is_cpu() {
            Stack::Memory
        } else if is_short
            && self.bodies(axis, false) > 1
            && copies <= UNROLLED_COPIES
            && copies * self.weight(Axes::one(axis)) <= UNROLLED_LANE
        {
            Stack::Unrolled
        } else if levels * self.schedule.sum_bytes(self.program, axis) <= room {
            Stack::Registers
        } else {
            Stack::Memory
        }
    }

    /// Whether the kernel's time goes into waiting for memory, and it holds little else.
    fn streams_lightly(&self) -> bool {
        let (program, schedule) = (self.program, &self.schedule);
        let reads_its_own =
            |stream: Access| (program.parallel() - stream.moving).all(|axis| self.extents[axis] <= TINY);
        let held =
            |axis: usize| usize::from(schedule.shares[axis].vectors) * self.schedule.sum_bytes(program, axis);
        self.main_loop().and_then(|main| self.main_stream(main)).is_some_and(reads_its_own)
            && self.weight(Axes::first(program.axes.len())) <= UNROLLED
            && (schedule.loops(program) & program.reduced()).all(|axis| held(axis) <= STREAMING_SUM_BYTES)
    }

    /// How many copies of a loop's body to make, as several loads in flight hide the latency of memory.
    /// `serves_all` says that the kernel is for lanes of every length.
    fn bodies(&self, axis: usize, serves_all: bool) -> usize {
        let program = self.program;
        if self.limits.is_cpu() || self.schedule.loops(program).any(|inner| program.within(inner).has(axis)) {
            return 1;
        }
        // Unrolling is slow to compile, above all with lookups, and a vector's reduction has work-items
        // enough.
        let looks_up = program.uses(|instr| instr.code == Code::Apply(Op::Gather));
        let weight = self.weight(Axes::one(axis));
        let budget = match (serves_all, looks_up) {
            (true, true) => LIGHT,
            (true, false) => (ELEMENTS_IN_FLIGHT / self.schedule.width(axis) * weight).clamp(LIGHT, UNROLLED),
            (false, _) => UNROLLED,
        };
        round_down(budget / weight).min(TILE / ROW)
    }

    /// Inner loops come first.
    fn unroll_loop(&mut self, axis: usize) {
        let (program, schedule, extent) = (self.program, self.schedule, self.extents[axis]);
        let (width, reducers) = (schedule.width(axis), schedule.reducers_for(program, axis));
        let serves_all = schedule.outer_loops(program).has(axis) && self.is_for_vectors();
        let mut bodies = self.bodies(axis, serves_all);
        let (len, columns) = (if serves_all { TILE } else { extent.min(TILE) }, reducers * width);
        let row = len.next_power_of_two().min(ROW);
        let only_reads_across =
            self.across(axis).is_some() && !program.stores.iter().any(|store| store.access.moving.has(axis));
        let share = &mut self.schedule.shares[axis];
        if !serves_all && extent.is_multiple_of(width) {
            share.fit = Fit::Width;
        }
        if program.axes[axis] == Role::Walked {
            share.rows = bodies.min(round_down(extent / columns)).min(MOST_WALKED_ROWS) as u16;
            return;
        }
        let sums =
            program.reductions(axis).count() * schedule.elements(program.within(axis) | Axes::one(axis));
        let rows = if len < ROW { 0 } else { bodies.min(round_down(len / ROW)) };
        bodies /= rows.max(1);
        let vectors = match (row / columns).max(1) {
            // A CPU streams along each row, and keeps the sums of all its columns.
            all if self.limits.is_cpu() && width > 1 => all,
            all @ ..=4 if serves_all => all,
            all => all.min(bodies).min(round_down(REGISTERS / 2 / sums)).min(MOST_VECTORS),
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
