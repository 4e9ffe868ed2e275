//! Makes one group into a step: what its kernel stores beside the group, and which dying buffers it overwrites.

use super::cost::Purchase;
use super::lower::Lowering;
use super::space::{Space, TooLarge};
use super::values::{Ids, Values};
use super::{Fate, Kernel, Line, Output, Planner, Reason, Step, Task, cut, memory};
use crate::backend::pool::size_class;
use crate::graph::Recipe;
use crate::ir::{Id, Sink};
use crate::shape::{Affine, Few};

/// How many values a kernel stores in passing for their own sake.
const MAX_EXTRA_STORES: usize = 4;

/// An evictable node keeps its inputs alive. So that a loop builds no chain of them, a later one is kept for good.
const LAST_GENERATION: u8 = 2;

/// Why a group cannot be a step yet.
pub(super) enum Blocked {
    /// These must be stored first.
    Needs(Ids, Reason),
    /// It does not fit a kernel. These, if any, would make it smaller.
    TooLarge(Ids),
}

impl From<TooLarge> for Blocked {
    fn from(_: TooLarge) -> Self {
        Self::TooLarge(Ids::new())
    }
}

/// A kernel that is being put together.
pub(super) struct Draft<'a, 'b> {
    pub lowering: Lowering<'a, 'b>,
    /// One for each store so far.
    pub outputs: Few<Output, 1>,
}

impl Planner<'_> {
    /// Finds what a group needs. If that is nothing and it `is_next`, adds its step.
    pub(super) fn kernel(&mut self, mut ids: Ids, reason: Reason, is_next: bool) -> Result<(), Blocked> {
        for &id in ids.iter().filter(|_| is_next && reason != Reason::Needed) {
            if self.values[id].generation > 0 && !self.values[id].is_released {
                self.keep(id);
            }
        }
        let values = &mut self.values;
        ids.retain(|&mut id| {
            let has_place =
                if reason == Reason::Copy { values[id].is_stored } else { values.place(id).is_some() };
            !has_place && values[id].users > 0 && values[id].node.len() > 0
        });
        let bases = ids.iter().filter(|_| reason != Reason::Copy).map(|&id| values.next_to_store(id));
        // A rule must not store the whole for a small part's sake.
        let is_wanted = |&(base, &id): &(usize, &usize)| {
            let is_small = values[id].node.len() < values[base].node.len() / 8 && values[base].is_work();
            base != id && !(is_small && reason != Reason::Asked)
        };
        let bases: Ids = bases.zip(&ids).filter(is_wanted).map(|(base, _)| base).collect();
        if !bases.is_empty() {
            return Err(Blocked::Needs(
                bases,
                if reason == Reason::Asked { Reason::Release } else { reason },
            ));
        }
        if ids.is_empty() {
            return Ok(());
        }

        if let Some(tuple) = values.sink_of(ids[0]).filter(|&sink| sink != ids[0]) {
            ids = values.outcomes_of(tuple);
            if let Recipe::Call(_) = values[tuple].recipe {
                return self.call(tuple, &ids, is_next);
            }
        }

        let checkpoint = values.checkpoint();
        let has_extra_outputs = is_next && !self.extra_outputs.is_empty();
        let mut outcome = self.draft(&ids, reason, is_next, has_extra_outputs);
        if has_extra_outputs && outcome.is_err() {
            self.values.undo(checkpoint);
            outcome = self.draft(&ids, reason, is_next, false);
        }
        if outcome.is_err() || !is_next {
            self.values.undo(checkpoint);
        }
        outcome.map_err(|blocked| match blocked {
            Blocked::Needs(needs, Reason::Needed) if !ids.iter().all(|id| needs.contains(id)) => {
                Blocked::Needs(self.topmost(needs, &ids), Reason::Needed)
            }
            Blocked::Needs(_, Reason::Needed) | Blocked::TooLarge(_) => {
                Blocked::TooLarge(cut::smaller_part(&mut self.values, &ids))
            }
            other => other,
        })
    }

    /// Whether a need under another is one at all shows only in that one's kernel.
    fn topmost(&mut self, mut needs: Ids, roots: &[usize]) -> Ids {
        let values = &mut self.values;
        memory::add_partial_results(values, &mut needs, roots);
        if needs.len() > 1 {
            let mut covered = Ids::new();
            for id in values.fused.clone().into_iter().rev() {
                if values[id].visits.is_covered || needs.contains(&id) {
                    covered.extend(values[id].inputs().filter(|input| needs.contains(input)));
                    values[id].inputs().for_each(|input| values[input].visits.is_covered = true);
                }
            }
            needs.retain(|need| !covered.contains(need));
        }
        needs
    }

    /// Makes an evictable entry let go of its inputs.
    fn keep(&mut self, entry: usize) {
        let checkpoint = self.values.checkpoint();
        self.values.release(entry);
        let output = Output { entry, buffer: Ok(entry), positions: Affine::default(), fate: Fate::Stored(0) };
        self.add_step(Task::Keep, [output].into_iter().collect(), checkpoint);
    }

    fn draft(
        &mut self,
        ids: &[usize],
        reason: Reason,
        is_next: bool,
        has_extra_outputs: bool,
    ) -> Result<(), Blocked> {
        let values = &mut self.values;
        let checkpoint = values.checkpoint();
        let sink = values.sink_of(ids[0]);
        let mut draft = match sink.map(|sink| (sink, values[sink].recipe)) {
            Some((sink, Recipe::Scan(scan))) => Draft::of_scan(values, ids, sink, scan)?,
            Some((sink, _)) => Draft::of_sink(values, ids, sink)?,
            None => Draft::of_stores(values, ids, reason)?,
        };
        let sink = sink.filter(|_| draft.lowering.own_loop.is_none());
        if draft.lowering.needs.is_empty() && is_next && self.stores_extras {
            draft.add_extra_stores();
        }
        if draft.lowering.needs.is_empty() && is_next && reason == Reason::Needed {
            draft.add_retaining_scalars()?;
        }
        if draft.lowering.needs.is_empty() && has_extra_outputs {
            draft.add_extra_outputs(&self.extra_outputs)?;
        }
        if !draft.lowering.needs.is_empty() {
            draft.lowering.put_contraction_first();
            return Err(Blocked::Needs(draft.lowering.needs, Reason::Needed));
        }
        if !is_next {
            return Ok(());
        }
        draft.keep_inputs_of_evictable(ids, checkpoint);

        let (mut table, mut inner, mut route) = (None, 1, None);
        let is_asked = reason == Reason::Asked && !self.budget.is_replayed;
        if let Some(sink) = sink {
            let values = &*draft.lowering.values;
            let (operand, kind) = (values[sink].input(0), draft.lowering.space.program.sink);
            if kind.is_none_or(Sink::updates) {
                route = Some(draft.write_to_target(sink, is_asked, &mut self.plan)?);
            } else {
                table = values
                    .place(operand)
                    .map(|(base, at)| Line::new(base, &Affine::line(at.start, 1), values[operand].node));
                draft.add_results(ids, sink);
            }
            if let Recipe::Sink { inner: own, .. } = *draft.lowering.values[sink].recipe {
                inner = own;
            }
        }
        let Draft { lowering, mut outputs } = draft;
        let mut space = lowering.space;
        let views = space.program.sink.map_or(0, |_| 8 + 32 * 3);
        if space.finish(|id| self.values[id].capacity()) + 16 + views > self.budget.argument_bytes {
            return Err(TooLarge.into());
        }
        outputs.iter_mut().zip(&space.stores).for_each(|(output, positions)| output.positions = *positions);
        reuse_buffers(&self.values, &space, &mut outputs, checkpoint);
        for id in self.values.fused.clone() {
            let value = &mut self.values[id];
            value.computed = value.computed.saturating_add(value.visits.elements);
        }
        if let Some((sink, route)) = sink.zip(route) {
            self.prepare_target(sink, route)?;
        }
        let targets =
            (space.stores.len()..outputs.len()).map(|n| self.target(&space, n, &outputs[n])).collect();
        self.add_step(
            Task::Launch(Kernel { table, inner, targets, ..space.into_kernel() }),
            outputs,
            checkpoint,
        );
        Ok(())
    }

    /// The elements that a sink writes to the output with this number.
    fn target(&self, space: &Space, number: usize, Output { entry, positions, .. }: &Output) -> Line {
        let (node, offset) = (self.values[*entry].node, positions.start as usize);
        let (stride, len) = if space.program.sink.is_some_and(Sink::updates) {
            (positions.steps[node.shape.rank().max(1) - 1] as isize, node.len())
        } else {
            (1, node.len() - offset)
        };
        Line { entry: number, size: node.dtype.size(), offset, stride, len: Some(len) }
    }

    /// Adds a step that has released all since the checkpoint.
    pub(super) fn add_step(&mut self, task: Task, outputs: Few<Output, 1>, checkpoint: usize) {
        let values = &mut self.values;
        for Output { entry, buffer, fate, .. } in &outputs {
            let bytes = match *buffer {
                Ok(taken) => std::mem::take(&mut values[taken].owned_bytes),
                Err(len) => {
                    let bytes = size_class(len.saturating_mul(values[*entry].node.dtype.size()));
                    self.in_use = self.in_use.saturating_add_unsigned(bytes);
                    bytes
                }
            };
            let value = &mut values[*entry];
            (value.is_stored, value.owned_bytes) = (true, bytes);
            value.generation = if let Fate::Stored(generation) = *fate { generation } else { 0 };
            // The graph does not show what these make of their nodes.
            self.has_ended |= matches!(fate, Fate::Saved | Fate::Strided(_));
        }
        self.plan.peak = self.plan.peak.max(self.in_use.max(0).unsigned_abs());
        self.in_use = self.in_use.saturating_sub_unsigned(values.freed(checkpoint));
        values.is_stale = true;
        self.plan.steps.push(Step { task, outputs, dead: values.dead(checkpoint).collect() });
    }
}

/// Lets stores take over buffers that die with the launch.
fn reuse_buffers(values: &Values<'_>, space: &Space, outputs: &mut [Output], checkpoint: usize) {
    for dying in values.dead(checkpoint).filter(|&id| values[id].owned_bytes > 0) {
        let fits = |&n: &usize| {
            let Output { entry, buffer, fate, .. } = &outputs[n];
            // Not the large parent of a short slice, which should go back to the pool.
            let bytes = values[*entry].node.bytes();
            buffer.is_err()
                && matches!(fate, Fate::Stored(_))
                && values[dying].node.dtype == values[*entry].node.dtype
                && (bytes..=size_class(bytes)).contains(&values[dying].owned_bytes)
                && space.may_overwrite(dying, Some(n))
        };
        let is_free = outputs.iter().all(|output| output.buffer != Ok(dying));
        // A kernel that does not read it may still have it as its table, or have it copied first.
        if let Some(n) =
            (0..space.stores.len()).find(fits).filter(|_| is_free && !space.may_overwrite(dying, None))
        {
            outputs[n].buffer = Ok(dying);
        }
    }
}

impl<'a, 'b> Draft<'a, 'b> {
    fn of_stores(values: &'b mut Values<'a>, ids: &[usize], reason: Reason) -> Result<Self, Blocked> {
        values.begin_kernel();
        for &id in ids {
            values.fuse_stored(id)?;
            values.release(id);
        }
        // A reshape changes no position in a new buffer, and its input's axes need no dividing.
        let unshaped = |root: usize| {
            let is_reshape =
                |id: usize| !values[id].is_stored && matches!(values[id].recipe, Recipe::Reshape { .. });
            std::iter::successors(Some(root), |&id| is_reshape(id).then(|| values[id].input(0)))
                .last()
                .unwrap_or(root)
        };
        let mut tops: Ids = ids.iter().map(|&id| unshaped(id)).collect();
        if tops.iter().any(|&top| values[top].node.shape != values[tops[0]].node.shape) {
            tops = ids.into();
        }
        let (first, shape) = (&values[ids[0]], &values[tops[0]].node.shape);
        let own_loop = matches!(first.recipe, Recipe::Outcome(_)).then(|| first.input(0));
        let mut draft = Self { lowering: Lowering::new(values, shape, None), outputs: Few::new() };
        draft.lowering.own_loop = own_loop;
        for (&id, top) in ids.iter().zip(tops) {
            let value = draft.lowering.visit(top, Lowering::RESULT)?;
            let summary = &draft.lowering.values[id].summary;
            let keeps_little = summary.dead_bytes < draft.lowering.values[id].node.bytes() / 16;
            draft.store(id, (value, Affine::row_major(shape)), reason == Reason::Needed && keeps_little);
        }
        Ok(draft)
    }

    /// The kernel of an update, or of a sink, whose results `ids` are.
    fn of_sink(values: &'b mut Values<'a>, ids: &[usize], sink: usize) -> Result<Self, Blocked> {
        let (recipe, operand) = (values[sink].recipe, values[sink].input(0));
        let kind = if let Recipe::Sink { kind, .. } = *recipe { Some(kind) } else { None };
        let is_target = kind.is_none_or(Sink::updates);
        let is_blank = is_target && matches!(values[operand].recipe, Recipe::Blank);
        if !is_blank && values[operand].node.len() > 0 && values.place(operand).is_none() {
            return Err(Blocked::Needs([operand].into_iter().collect(), Reason::Release));
        }
        values.begin_kernel();
        values[sink].inputs().skip(1).try_for_each(|input| values.fuse(input))?;
        ids.iter().for_each(|&id| values.release(id));
        let shape = match recipe {
            Recipe::Update(spans) => crate::shape::Span::shape(spans),
            _ => values[values[sink].input(1)].node.shape,
        };
        let mut lowering = Lowering::new(values, &shape, kind);
        for input in lowering.values[sink].inputs().skip(1) {
            let id = lowering.visit(input, Lowering::RESULT)?;
            lowering.space.program.values.extend(kind.map(|_| id));
        }
        Ok(Self { lowering, outputs: Few::new() })
    }

    /// The new buffers that a sink fills. A scan leaves out any elements that its node has beyond its
    /// input's.
    fn add_results(&mut self, ids: &[usize], sink: usize) {
        let values = &self.lowering.values;
        for &entry in ids {
            let len = values[entry].node.len();
            let skipped = len.saturating_sub(values[values[sink].input(1)].node.len());
            let positions = Affine::line(skipped as i64, 1);
            self.outputs.push(Output { entry, buffer: Err(len), positions, fate: Fate::Stored(0) });
        }
        // A sort's pass can leave out its keys, but not a payload that has no use.
        if let [_, _, payload] = self.lowering.space.program.values[..]
            && !matches!(values[ids[ids.len() - 1]].recipe, Recipe::Outcome(1))
        {
            let buffer = Err(values[sink].node.len() * self.lowering.space.program.dtype(payload).size());
            self.outputs.push(Output {
                entry: sink,
                buffer,
                positions: Affine::line(0, 1),
                fate: Fate::Unfinished,
            });
        }
    }

    /// Adds a store of a value to a new buffer.
    pub fn store(&mut self, entry: usize, (id, positions): (Id, Affine), is_evictable: bool) {
        let value = &self.lowering.values[entry];
        // A small result would keep its large inputs from being updated in place.
        let is_evictable = is_evictable
            && !self.lowering.values.budget.is_replayed
            && value.node.shape.rank() > 0
            && value.node.bytes() >= value.summary.largest_read / 4
            && value.summary.generation < LAST_GENERATION
            && !value.entry.inputs.is_empty();
        let fate = Fate::Stored(if is_evictable { value.summary.generation + 1 } else { 0 });
        self.outputs.push(Output { entry, buffer: Err(value.node.len()), positions, fate });
        self.lowering.space.store(id, positions);
    }

    pub fn can_store(&self) -> bool {
        self.lowering.space.program.sink.is_none_or(Sink::can_store)
    }

    /// Stores in passing, from the top, what outlives the kernel and has paid enough rent or frees memory.
    fn add_extra_stores(&mut self) {
        let most = self.outputs.len() + MAX_EXTRA_STORES;
        for n in (0..self.lowering.values.fused.len()).rev() {
            let values = &mut *self.lowering.values;
            let id = values.fused[n];
            if values[id].is_released || values[id].visits.count == 0 || !values[id].is_work() {
                continue;
            }
            let is_storable = values[id].node.shape.rank() > 0 && values.is_storable(id);
            let frees = is_storable && values[id].is_visible && memory::pays_for_itself(values, id);
            let (value, budget) = (&values[id], values.budget);
            // All that outlives a kernel of a replayed function is needed again.
            let is_insured = is_storable
                && (value.is_visible || budget.is_replayed)
                && value.summary.reductions > 0
                && value.summary.cost >= budget.costly()
                && !value.is_broadcast()
                && budget.affords(value.node.bytes());
            let is_worth = |how| budget.should_buy(value, value.elements_so_far(), value.is_generator(), how);
            let (in_passing, by_itself) = (is_worth(Purchase::InPassing), is_worth(Purchase::OwnLaunch));
            if !(frees || is_insured || in_passing) || value.node.shape.rank() == 0 {
                continue;
            }
            let is_evictable =
                !frees && (value.is_visible || value.summary.dead_bytes < value.node.bytes() / 16);
            match self.lowering.store_for(id).filter(|_| self.can_store() && self.outputs.len() < most) {
                Some(store) => {
                    self.store(id, store, is_evictable);
                    self.lowering.values.release(id);
                }
                None if by_itself && self.outputs.len() < most => return self.lowering.needs.push(id),
                None => {}
            }
        }
    }

    /// Stores the scalars that it computes anyway, if they alone would keep a large dead buffer alive, as one element
    /// of a loop's earlier state does.
    fn add_retaining_scalars(&mut self) -> Result<(), TooLarge> {
        for id in self.lowering.values.fused.clone().into_iter().rev() {
            let values = &mut *self.lowering.values;
            let is_retainer = values[id].node.shape.rank() == 0
                && values[id].summary.dead_bytes >= memory::NEGLIGIBLE_BYTES
                && values[id].visits.count > 0
                && values.is_storable(id);
            if is_retainer && memory::freed_by(values, id) >= memory::NEGLIGIBLE_BYTES {
                self.add_extra_outputs(&[id])?;
            }
        }
        Ok(())
    }

    /// Stores those candidates that would outlive the launch, if the kernel goes through their shape anyway.
    fn add_extra_outputs(&mut self, candidates: &[usize]) -> Result<(), TooLarge> {
        for &id in candidates.iter().rev() {
            let value = &self.lowering.values[id];
            if !value.is_stored
                && !value.is_released
                && self.can_store()
                && let Some(store) = self.lowering.store_in_passing(id)?
            {
                self.store(id, store, false);
                self.lowering.values.release(id);
            }
        }
        Ok(())
    }

    /// All outputs were released, to see what outlives the kernel. An evictable one keeps its inputs after all.
    fn keep_inputs_of_evictable(&mut self, roots: &[usize], checkpoint: usize) {
        let is_evictable = |output: &&Output| matches!(output.fate, Fate::Stored(1..));
        let evictable: Ids = self.outputs.iter().filter(is_evictable).map(|output| output.entry).collect();
        if !evictable.is_empty() {
            let values = &mut *self.lowering.values;
            values.undo(checkpoint);
            for id in roots.iter().copied().chain(self.outputs.iter().map(|output| output.entry)) {
                if !evictable.contains(&id) && !values[id].is_released {
                    values.release(id);
                }
            }
        }
    }
}
