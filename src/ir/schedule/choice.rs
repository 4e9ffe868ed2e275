//! Chooses a schedule from a launch's extents and the device's limits.

use super::{Fit, Kept, Limits, Schedule, sweep};
use crate::dtype::{Class, DType};
use crate::ir::order::{ROW, RUN, SHORT, TILE};
use crate::ir::{Access, Axes, Carries, Code, Ending, Extents, Op, PACK_BYTES, Program, Role};

/// Enough `f32`s for a CPU's widest vector.
const CPU_LANES: usize = 16;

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

/// The host runs each instruction over a block of one axis, which gets many lanes here.
pub(super) fn for_host(program: &Program, extents: &Extents) -> Schedule {
    if program.sweep().is_some() {
        return sweep::for_host(program, extents);
    }
    let mut choice = Choice::new(program, extents, Limits::GPU);
    let outer = choice.schedule.outer_loops(program);
    let across = choice.block_axis().filter(|&axis| {
        let is_across = |main| {
            extents[axis] >= CPU_LANES && (extents[main] < 4 * CPU_LANES || choice.across(main).is_some())
        };
        program.ending.is_some() || choice.main_loop().is_none_or(is_across)
    });
    for axis in across.map_or(outer, Axes::one) {
        choice.set_lanes(axis, ROW, Fit::Any);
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
    if program.axes.len() > 1 || !program.folded().is_empty() {
        choice.varies = program.varies();
        choice.unroll_short_axes();
    }
    match (program.ending, choice.main_loop()) {
        _ if program.sweep().is_some() => sweep::share(&mut choice.schedule, program, extents, limits),
        (Some(ending), _) => choice.share_ending(ending),
        (None, Some(main)) => choice.share_folds(main),
        (None, None) => choice.share_map(),
    }
    for axis in choice.schedule.loops(program).rev() {
        choice.unroll_loop(axis);
    }
    let spare_bytes = limits.usable_local_bytes().saturating_sub(choice.column_bytes());
    choice.schedule.kept = Kept::find(program, extents, &choice.schedule, spare_bytes);
    if choice.schedule.team > 1 && choice.schedule.kept.is_none() && choice.streams_lightly() {
        choice.schedule.registers = Some(64);
    }
    for axis in choice.schedule.loops(program) & program.folded() {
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

/// How many chunks of its tile a relayed scan keeps in local memory between its two readings.
pub(crate) fn stashed_chunks(program: &Program) -> usize {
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

    fn set_lanes(&mut self, axis: usize, lanes: usize, fit: Fit) {
        let share = &mut self.schedule.shares[axis];
        (share.lanes, share.fit) = (lanes as u16, fit);
    }

    /// The parallel axes that can still get lanes. Each tile has its own length, so theirs cannot.
    fn free_axes(&self) -> Axes {
        (self.program.parallel() - self.program.tiles_of(self.program.folded()))
            .that(|axis| self.schedule.shares[axis].fit != Fit::Whole)
    }

    /// Whether it folds vectors, whose kernel serves every length.
    fn is_for_vectors(&self) -> bool {
        (self.program.parallel() - self.program.tiles_of(self.program.folded())).is_empty()
    }

    /// The axis along which a CPU computes many elements at a time.
    fn block_axis(&self) -> Option<usize> {
        let free = self.free_axes();
        let is_long = |&axis: &usize| self.program.ending.is_some() || self.extents[axis] >= CPU_LANES;
        free.rev().find(is_long).or(free.max_by_key(|&axis| self.extents[axis]))
    }

    /// The longest of the outermost folds.
    fn main_loop(&self) -> Option<usize> {
        (self.schedule.outer_loops(self.program) & self.program.folded())
            .max_by_key(|&axis| self.extents[axis])
    }

    /// The largest stream that moves along an axis.
    fn main_stream(&self, axis: usize) -> Option<Access> {
        let streams =
            self.program.streams().map(|(access, _)| access).filter(|access| access.moving.has(axis));
        streams.max_by_key(|access| self.program.count(access.moving, self.extents))
    }

    /// The parallel axis along which a fold's elements are neighbours in memory.
    fn across(&self, fold: usize) -> Option<usize> {
        (self.main_stream(fold)?.unit & self.free_axes()).next_back()
    }

    /// The elements that fill a GPU's widest access, for the widest type that moves.
    fn pack(&self) -> usize {
        let drawn = self
            .program
            .instrs
            .iter()
            .filter(|instr| matches!(instr.code, Code::Random(_)))
            .map(|instr| instr.dtype);
        let moved =
            self.program.streams().filter(|(access, _)| !access.moving.is_empty()).map(|(_, dtype)| dtype);
        let widest = moved.chain(drawn).map(|dtype| dtype.size()).max().unwrap_or(4);
        (PACK_BYTES / widest).min(round_down(UNROLLED / self.program.instrs.len()))
    }

    /// Whether all that has neighbours along an axis can move in aligned packs of them.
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
        instrs.map(|(instr, &varies)| weigh(&instr.code) * self.schedule.width(varies)).sum::<usize>().max(1)
    }

    fn widest_value(&self) -> usize {
        let stored = self.program.stores.iter().map(|store| store.access.moving);
        self.varies.iter().copied().chain(stored).map(|varies| self.schedule.width(varies)).max().unwrap_or(1)
    }

    fn unroll_short_axes(&mut self) {
        let (program, all) = (self.program, Axes::first(self.program.axes.len()));
        for axis in (all - program.tiles_of(all)).rev() {
            let longest = match program.axes[axis] {
                Role::Swept => 0,
                Role::Parallel if program.ending.is_some() || program.sweep().is_some() => 0,
                Role::Parallel => TINY,
                _ if self.is_for_vectors() && program.within(axis) - program.parallel() == Axes::NONE => 0,
                _ => SHORT,
            };
            if self.extents[axis] <= longest {
                self.set_lanes(axis, self.extents[axis], Fit::Whole);
                if self.weight(all) > 2 * UNROLLED || self.widest_value() > REGISTERS {
                    self.set_lanes(axis, 1, Fit::Any);
                }
            }
        }
    }

    fn share_ending(&mut self, ending: Ending) {
        let Some(axis) = self.program.parallel().next_back() else { return };
        let lanes = match ending {
            Ending::Scan { .. } | Ending::Compact => RUN,
            Ending::Scatter | Ending::Raise | Ending::Distribute(_) => 1,
            Ending::Count | Ending::Tally if self.is_cpu() => CPU_LANES,
            Ending::Count | Ending::Tally => {
                if self.is_packed(axis) {
                    self.pack()
                } else {
                    4
                }
            }
        };
        self.set_lanes(axis, lanes, Fit::Lanes);
        if matches!(ending, Ending::Scan { carries: Carries::Relayed, .. }) {
            // For three groups on a core, or two with wider values or more to compute.
            self.schedule.registers = Some(if stashed_chunks(self.program) > 1 { 80 } else { 128 });
        }
        if let Ending::Distribute(_) = ending {
            // In a wide group each work-item holds fewer elements, which compiles sooner. Keys alone
            // run faster as two groups on a core.
            let Limits { group, widest_group, .. } = self.limits;
            let has_pairs = self.program.values.len() > 2;
            self.schedule.group = if has_pairs { widest_group } else { group.max(widest_group / 2) };
            self.schedule.registers = (!has_pairs).then_some(64);
        }
        if matches!(ending, Ending::Scatter | Ending::Raise) && self.is_cpu() {
            self.schedule.turns = TILE;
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
    fn is_packed(&self, axis: usize) -> bool {
        let is_packed = |access: Access| access.unit.has(axis) && (access.is_aligned || access.is_padded);
        self.program.streams().all(|(access, _)| !access.moving.has(axis) || is_packed(access))
    }

    fn share_map(&mut self) {
        let mut free = self.free_axes();
        let Some(last) = (if self.is_cpu() { self.block_axis() } else { free.next_back() }) else { return };
        let (held, group) = (self.widest_value(), self.schedule.group);
        // What is written along the last axis may have been read along another.
        let transposed = self.program.streams().filter(|(access, _)| access.strided().has(last) && held == 1);
        let transposed =
            transposed.filter_map(|(access, _)| (access.unit & (free - Axes::one(last))).next_back()).next();
        let pack = round_down(self.pack() / held);
        let divides = |axis: usize, lanes| self.extents[axis].is_multiple_of(lanes) && self.is_aligned(axis);

        if self.is_cpu() {
            for axis in [last].into_iter().chain(transposed) {
                self.set_lanes(axis, CPU_LANES, Fit::Any);
            }
            self.schedule.turns = round_down(TILE / self.widest_value());
        } else if let Some(other) = transposed {
            // A square in registers, from a tile whose rows and columns are both whole sectors.
            let side = pack.min(4);
            let [across, down] = [last, other].map(|axis| divides(axis, side));
            self.set_lanes(last, if across { side } else { 1 }, Fit::Lanes);
            self.set_lanes(other, if down { side } else { 4 }, if down { Fit::Lanes } else { Fit::Any });
            let wide = if across { 16 } else { WARP }.min(group);
            let items = [(last, wide), (other, group / wide)];
            for (axis, most) in items {
                let needed = self.extents[axis].div_ceil(self.schedule.lanes(axis)).next_power_of_two();
                self.schedule.shares[axis].items = most.min(needed) as u16;
            }
        } else if let Some(before) = free.next_back() {
            if divides(last, pack) {
                self.set_lanes(last, pack, Fit::Lanes);
            } else {
                // Neighbouring work-items then read neighbours, and no row has a ragged end.
                self.set_lanes(before, round_down(self.pack().clamp(4, 8) / held), Fit::Any);
            }
        } else if held > 1 || self.is_packed(last) {
            let is_light = held == 1 && self.is_aligned(last) && self.is_light();
            let draws = |wanted: fn(DType) -> bool| {
                self.program.uses(|instr| matches!(instr.code, Code::Random(_)) && wanted(instr.dtype))
            };
            let draws_floats = draws(|dtype| dtype.class() == Class::Float);
            let packs = if is_light && (self.is_short_of_loads() || draws_floats) { 2 } else { 1 };
            // Turns share the generator's keys.
            self.schedule.turns = if is_light && draws(|_| true) { 8 } else { 1 };
            self.set_lanes(last, packs * pack, Fit::Any);
        } else {
            self.set_lanes(last, 4, Fit::Any);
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
                self.set_lanes(axis, if is_wide(axis) { 4 * CPU_LANES } else { CPU_LANES }, Fit::Any);
            }
            return;
        }
        // Lanes share a block of draws, or the counting of turns. But they wait for each other's tests.
        if draws || is_light && !has_test && program.count(all, self.extents) >= 4 * self.limits.busy_items {
            self.share_map();
        }
        // Unrolled turns run on past a failed test, where a user's function might never return.
        if !has_test || !program.uses(|instr| matches!(instr.code, Code::User(_))) {
            self.schedule.unrolled_turns =
                round_down(UNROLLED / self.weight(all) / (1 + usize::from(has_test))).min(16);
        }
    }

    fn share_folds(&mut self, main: usize) {
        let (program, extents, group) = (self.program, self.extents, self.schedule.group);
        let (len, pack) = (extents[main].min(TILE), if self.is_cpu() { CPU_LANES } else { self.pack() });
        let places = program.count(program.parallel(), extents) / self.schedule.width(program.parallel());
        let stream = self.main_stream(main);
        let has_nested_loops = self.schedule.loops(program) != self.schedule.outer_loops(program);
        let mut runs_along = stream.is_none_or(|stream| stream.unit.has(main)) && !has_nested_loops;
        // With so many work-items for each place, they would fill the device.
        let busy_items = self.limits.busy_items;
        let filling = |places: usize| (busy_items / places).next_power_of_two();

        let team = if self.is_for_vectors() {
            runs_along = true;
            let lanes = if self.is_cpu() || self.is_packed(main) { pack } else { 4 };
            self.schedule.group = group.min(ROW / lanes);
            self.schedule.outer_loops(program).for_each(|axis| self.set_lanes(axis, lanes, Fit::Any));
            group
        } else if let Some(axis) = self.across(main) {
            let lanes = if self.is_cpu() { 4 * pack } else { pack }.min(round_down(extents[axis]));
            let team_for =
                |lanes: usize| filling(places.div_ceil(lanes)).min(round_down(len / SHORT)).min(group);
            // A team has no way to treat a ragged end apart.
            let is_even = extents[axis].is_multiple_of(lanes);
            let lanes = if is_even || team_for(lanes) == 1 { lanes } else { 1 };
            self.set_lanes(axis, lanes, if is_even { Fit::Lanes } else { Fit::Any });
            // A cache line for each row of a cell, or a sector if that is what it takes to fill the device.
            let (team, line) = (team_for(lanes), 8 * pack / lanes);
            let items =
                line.min((group / team).max(line / 4)).min(extents[axis].div_ceil(lanes).next_power_of_two());
            self.schedule.shares[axis].items = if team == 1 { 1 } else { items.clamp(1, group) as u16 };
            runs_along &= !self.is_cpu();
            self.widened(team, len)
        } else if stream.is_some_and(|stream| stream.moving.meets(self.free_axes())) {
            // Each place has a lane of its own to read, a few packs for each of its work-items.
            let is_packed = runs_along && self.is_aligned(main);
            let width = len.next_power_of_two() / if is_packed { pack } else { 1 };
            (width / if is_packed { 4 } else { 8 }).max(filling(places).min(width))
        } else {
            // All places read the same, so a work-item takes several.
            let team = filling(places)
                .max(if len >= ROW / 4 { round_down(len / 128).max(WARP) } else { 1 })
                .min(round_down(len / 4));
            let lanes = if self.is_cpu() {
                CPU_LANES
            } else {
                round_down(UNROLLED / 4 / self.weight(Axes::one(main))).min(4)
            };
            let is_even = |&axis: &usize| {
                extents[axis].is_multiple_of(lanes) && places * team / lanes >= self.limits.busy_items
            };
            if let Some(axis) =
                if self.is_cpu() { self.block_axis() } else { self.free_axes().rfind(is_even) }
            {
                self.set_lanes(axis, lanes, if self.is_cpu() { Fit::Any } else { Fit::Lanes });
                runs_along = false;
            }
            team
        };

        if runs_along && !self.is_for_vectors() {
            let outer = self.schedule.outer_loops(program);
            for axis in outer.that(|axis| self.is_cpu() || self.is_aligned(axis)) {
                let lanes = pack
                    .min(round_down(REGISTERS / self.schedule.width(program.parallel())))
                    .min(round_down(extents[axis]));
                self.set_lanes(axis, lanes, Fit::Any);
            }
        }
        let lanes =
            self.schedule.outer_loops(program).map(|axis| self.schedule.lanes(axis)).max().unwrap_or(1);
        self.schedule.team = team.min(self.schedule.group / self.schedule.cell_items()).clamp(1, ROW / lanes);
        self.fit_local_memory();
        if self.is_cpu() && len < ROW && !self.is_for_vectors() {
            self.schedule.turns = 16;
        }
    }

    /// Widens the group and a team that goes across memory. Each group is then done sooner, so cores idle
    /// for less while the last ones run. Walks and heavy work would lack registers.
    fn widened(&mut self, team: usize, len: usize) -> usize {
        let is_light = self.weight(Axes::first(self.program.axes.len())) <= UNROLLED / 4;
        if team < 8 || !is_light || self.program.axes.contains(&Role::Walked) {
            return team;
        }
        let room = self.limits.usable_local_bytes() / self.column_bytes();
        let factor =
            round_down(room.min(self.limits.widest_group / self.schedule.group).min(len / SHORT / team));
        self.schedule.group *= factor;
        team * factor
    }

    /// Whether its time goes into waiting for memory, and it holds little else.
    fn streams_lightly(&self) -> bool {
        let (program, schedule) = (self.program, &self.schedule);
        let reads_its_own =
            |stream: Access| (program.parallel() - stream.moving).all(|axis| self.extents[axis] <= TINY);
        let held = |axis: usize| usize::from(schedule.shares[axis].packs) * self.sum_bytes(schedule, axis);
        self.main_loop().and_then(|main| self.main_stream(main)).is_some_and(reads_its_own)
            && self.weight(Axes::first(program.axes.len())) <= UNROLLED
            && (schedule.loops(program) & program.folded()).all(|axis| held(axis) <= 128)
    }

    /// The size of one set of a work-item's accumulators for an axis.
    fn sum_bytes(&self, schedule: &Schedule, axis: usize) -> usize {
        let bytes: usize = self.program.folds(axis).map(|(id, ..)| self.program.dtype(id).size()).sum();
        bytes * schedule.width(self.program.within(axis) | Axes::one(axis))
    }

    /// A team folds its columns in local memory.
    fn column_bytes(&self) -> usize {
        let folded = self.schedule.outer_loops(self.program) & self.program.folded();
        folded.map(|axis| self.sum_bytes(&self.schedule, axis)).sum::<usize>() * self.schedule.group
    }

    fn fit_local_memory(&mut self) {
        while self.schedule.team > 1 && self.column_bytes() > self.limits.usable_local_bytes() {
            self.schedule = self.schedule.halved();
        }
    }

    /// Several loads in flight hide the latency of memory. Inner loops come first.
    fn unroll_loop(&mut self, axis: usize) {
        let (program, schedule, extent) = (self.program, self.schedule, self.extents[axis]);
        let is_outer = schedule.outer_loops(program).has(axis);
        let (lanes, team) = (schedule.lanes(axis), if is_outer { schedule.team } else { 1 });
        let has_inner_loops = schedule.loops(program).any(|inner| program.within(inner).has(axis));
        let serves_all = is_outer && self.is_for_vectors();
        // Unrolling is slow to compile, above all with lookups, and a vector's fold has work-items enough.
        let looks_up = program.uses(|instr| instr.code == Code::Apply(Op::Gather));
        let weight = self.weight(Axes::one(axis));
        let budget = match (serves_all, looks_up) {
            (true, true) => UNROLLED / 4,
            (true, false) => (16 / lanes * weight).clamp(UNROLLED / 4, UNROLLED),
            (false, _) => UNROLLED,
        };
        let mut bodies =
            if has_inner_loops || self.is_cpu() { 1 } else { round_down(budget / weight).min(TILE / ROW) };
        let (len, columns) = (if serves_all { TILE } else { extent.min(TILE) }, team * lanes);
        let width = len.next_power_of_two().min(ROW);
        let is_cpu = self.is_cpu();
        let only_reads_across =
            self.across(axis).is_some() && !program.stores.iter().any(|store| store.access.moving.has(axis));
        let share = &mut self.schedule.shares[axis];
        if !serves_all && extent.is_multiple_of(lanes) {
            share.fit = Fit::Lanes;
        }
        if program.axes[axis] == Role::Walked {
            share.rows = bodies.min(round_down(extent / columns)).min(4) as u16;
            return;
        }
        let sums = program.folds(axis).count() * schedule.width(program.within(axis) | Axes::one(axis));
        let rows = if len < ROW { 0 } else { bodies.min(round_down(len / ROW)) };
        bodies /= rows.max(1);
        let packs = match (width / columns).max(1) {
            // A CPU streams along each row, and keeps the sums of all its columns.
            all if is_cpu && lanes > 1 => all,
            all @ ..=4 if serves_all => all,
            all => all.min(bodies).min(round_down(REGISTERS / 2 / sums)).min(8),
        };
        share.columns = width.max(columns) as u16;
        (share.packs, share.rows) = (packs as u16, if packs > 2 && serves_all { 1 } else { rows as u16 });
        if !serves_all && extent.is_multiple_of(width.max(columns)) {
            share.fit = Fit::Rows;
        }
        // Rows that are left over would wait for memory one by one, in each of many blocks.
        if only_reads_across && lanes == 1 && rows > 1 && extent / ROW % rows > 1 {
            share.fit = Fit::Masked;
        }
    }
}
