//! Where an update or a scatter writes: into its target's buffer if that can be arranged, and else into a copy.

use super::kernel::{Blocked, Draft};
use super::lower::Lowering;
use super::memory::MAX_STATE;
use super::values::{Ids, Values};
use super::{Argument, Fate, Kernel, Output, Plan, Planner, Reason, Task};
use crate::graph::Recipe;
use crate::ir::{Code, Op};
use crate::shape::{Affine, Span};

/// The most patches that wait on one buffer. Reading the oldest takes a launch for each.
const MAX_PATCHES: u8 = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Route {
    /// The target is blank, so a new buffer will do.
    Fresh,
    InPlace,
    /// In place too, and the same kernel saves the old elements for the target's other readers.
    Patch,
    Copy,
}

impl Draft<'_, '_> {
    /// Adds the output of an update or a sink that has a target.
    pub fn write_to_target(
        &mut self,
        sink: usize,
        is_asked: bool,
        plan: &mut Plan,
    ) -> Result<Route, Blocked> {
        let values = &*self.lowering.values;
        let (node, target) = (values[sink].node, values[sink].input(0));
        let spans = if let Recipe::Update(spans) = values[sink].recipe { Some(&spans[..]) } else { None };
        let place = values.place(target);
        let route = match &place {
            Some((base, whole)) => self.choose_route(sink, (*base, whole), spans, is_asked, plan)?,
            None => Route::Fresh,
        };

        let (buffer, whole) = match (route, place) {
            (Route::InPlace | Route::Patch, Some((base, whole))) => (Ok(base), whole),
            _ => (
                if route == Route::Copy { Ok(sink) } else { Err(node.len()) },
                Affine::row_major(&node.shape),
            ),
        };
        let positions = spans.map_or(whole, |spans| whole.part(spans));
        if let (Route::Patch, Some(spans), Ok(base)) = (route, spans, buffer) {
            let (shape, lowering) = (Span::shape(spans), &mut self.lowering);
            let old = lowering.leaf(node.dtype, Argument::Load(base, positions))?;
            let (old, positions) =
                (lowering.push(Code::Apply(Op::Cast), node.dtype, &[old])?, Affine::row_major(&shape));
            lowering.space.store(old, positions);
            self.outputs.push(Output {
                entry: base,
                buffer: Err(shape.count()),
                positions,
                fate: Fate::Saved,
            });
        }
        if spans.is_some() {
            let value = self.lowering.visit(self.lowering.values[sink].input(1), Lowering::RESULT)?;
            self.lowering.space.store(value, positions);
        }
        let fate =
            if whole.is_row_major(&node.shape) { Fate::Stored(0) } else { Fate::Strided(Box::new(whole)) };
        self.outputs.push(Output { entry: sink, buffer, positions, fate });
        Ok(route)
    }

    fn choose_route(
        &mut self,
        sink: usize,
        (base, whole): (usize, &Affine),
        spans: Option<&[Span]>,
        is_asked: bool,
        plan: &mut Plan,
    ) -> Result<Route, Blocked> {
        let values = &*self.lowering.values;
        let (node, old) = (values[sink].node, &values[base]);
        // Two elements of a broadcast share a place.
        let is_writable =
            old.owned_bytes > 0 && old.node.dtype == node.dtype && whole.footprint(&node.shape) == node.len();
        let is_in_order = whole.is_row_major(&node.shape);
        // A patch that is being applied leaves alone whatever else reads the new value.
        if !is_writable || !is_asked && !is_in_order || values[sink].is_patch() && old.users > 0 {
            return Ok(Route::Copy);
        }
        let (part, patches) =
            (spans.map_or(usize::MAX, |spans| Span::shape(spans).count()), old.entry.patches);
        let can_patch = is_asked
            && is_in_order
            && old.node.len() == node.len()
            && patches < MAX_PATCHES
            && part <= node.len() / (usize::from(patches) + 1);
        let overlaps = |draft: &mut Self| -> Result<bool, Blocked> {
            let Some(spans) = spans else { return Ok(!draft.lowering.space.may_overwrite(base, None)) };
            let value = draft.lowering.visit(draft.lowering.values[sink].input(1), Lowering::RESULT)?;
            let space = &mut draft.lowering.space;
            space.store(value, whole.part(spans));
            let is_safe = space.may_overwrite(base, Some(space.stores.len() - 1));
            space.unstore();
            Ok(!is_safe)
        };

        let mut route = Route::InPlace;
        if self.lowering.values[base].users > 0 {
            let (readers, are_all) = readers(self.lowering.values, base, sink);
            plan.has_unseen_readers |= !are_all;
            // Saving a large region pays only for a slice that is about to go, and with no temporary to move as well.
            let values = &*self.lowering.values;
            let is_cloned = values[values[sink].input(0)].entry.is_held;
            if !are_all && !(can_patch && (part <= node.len() / 4 || !is_cloned && !overlaps(self)?)) {
                return Ok(Route::Copy);
            }
            self.store_readers(readers)?;
            route = if are_all { Route::InPlace } else { Route::Patch };
        }
        if !overlaps(self)? {
            return Ok(route);
        }
        let values = &*self.lowering.values;
        let reads = reads_of(values, base);
        let mut operands: Ids = values[sink].inputs().skip(1).filter(|&input| reads[input]).collect();
        for id in &mut operands {
            // A broadcast's input is the smaller temporary.
            while values[*id].is_free_view()
                && values[values[*id].input(0)].node.len() < values[*id].node.len()
            {
                *id = values[*id].input(0);
            }
        }
        match operands.iter().all(|&id| id != base && id != values[sink].input(0)) {
            true if operands.is_empty() => Err(Blocked::TooLarge(Ids::new())),
            true => Err(Blocked::Needs(operands, Reason::Copy)),
            false => Ok(Route::Copy),
        }
    }

    /// Stores the readers that this kernel computes anyway. Any others must be stored first.
    fn store_readers(&mut self, readers: Ids) -> Result<(), Blocked> {
        let mut others = Ids::new();
        for &id in readers.iter().rev() {
            let (value, can_store) = (&self.lowering.values[id], self.can_store());
            let (dtype, is_view) = (value.node.dtype, value.recipe.is_view());
            match self.lowering.store_for(id).filter(|_| can_store) {
                _ if value.is_released => {}
                Some((mut instr, positions)) => {
                    if is_view {
                        instr = self.lowering.push(Code::Apply(Op::Cast), dtype, &[instr])?;
                    }
                    self.store(id, (instr, positions), false);
                    self.lowering.values.release(id);
                }
                None => others.push(id),
            }
        }
        if others.is_empty() { Ok(()) } else { Err(Blocked::Needs(others, Reason::Copy)) }
    }
}

/// For each value, whether it is computed from the buffer of `base`. A patch is not: it is what stands in for that.
fn reads_of(values: &Values<'_>, base: usize) -> Vec<bool> {
    let mut reads = vec![false; values.len()];
    reads[base] = true;
    for (id, value) in values.iter().filter(|&(id, _)| id > base) {
        let is_apart = value.recipe.is_sink() || value.is_stored && value.generation == 0;
        reads[id] = !is_apart && value.inputs().any(|input| reads[input]);
    }
    reads
}

/// The values that read a buffer and are worth storing before an update overwrites it: pending work, as if it had
/// run when it was written, and small views. And whether nothing else would be left to read it.
fn readers(values: &mut Values<'_>, base: usize, update: usize) -> (Ids, bool) {
    let (reads, whole, now) = (reads_of(values, base), values[base].node.bytes(), values[update].order);
    let is_reader = |&id: &usize| {
        let value = &values[id];
        // In a traced function, an update is not the newest node.
        let is_used_later = value.last_use > now;
        if let Some(sink) = values.sink_of(id).map(|sink| &values[sink]) {
            return !sink.is_patch() && !value.recipe.is_tuple() && sink.inputs().any(|input| reads[input]);
        }
        let is_small_view =
            (value.entry.is_held || is_used_later) && value.is_free_view() && value.node.bytes() <= whole / 4;
        let is_work = (value.is_visible || is_used_later)
            && values.is_storable(id)
            && !value.is_broadcast()
            && !value.is_free_view();
        let is_evictable = value.is_visible && value.is_stored && id != base;
        reads[id] && (is_small_view || is_work || is_evictable)
    };
    let earlier = (base..values.len()).filter(|&id| values[id].order < now && !values[id].is_released);
    let mut readers: Ids = earlier.filter(is_reader).collect();
    if readers.len() > MAX_STATE || values.bytes(&readers) > values.budget.room / 2 {
        readers.clear();
    }
    let checkpoint = values.checkpoint();
    readers.iter().rev().for_each(|&id| values.release(id));
    let are_all = values[base].users == 0;
    values.undo(checkpoint);
    (readers, are_all)
}

impl Planner<'_> {
    /// Adds the step that copies a sink's target, if its route has one.
    pub(super) fn prepare_target(&mut self, sink: usize, route: Route) -> Result<(), Blocked> {
        let values = &mut self.values;
        let (node, target) = (values[sink].node, values[sink].input(0));
        let Some((base, from)) = values.place(target).filter(|_| route == Route::Copy) else { return Ok(()) };
        let ((kernel, positions), checkpoint) =
            (Kernel::copy(node.dtype, &node.shape, base, from, values[base].capacity()), values.checkpoint());
        let output = Output { entry: sink, buffer: Err(node.len()), positions, fate: Fate::Unfinished };
        self.add_step(Task::Launch(kernel), [output].into_iter().collect(), checkpoint);
        Ok(())
    }
}
