//! The second rule for stores: memory. A buffer is *dead* once only pending nodes keep it alive.
//!
//! What storing those nodes must free depends on what it costs. A launch of their own must free twice their
//! size. A store in passing must free its own size, or carry on a loop.

use super::Budget;
use super::values::{Ids, Value, Values};
use crate::backend::pool::size_class;

/// Dead buffers with fewer bytes than this are not worth a launch.
pub(crate) const NEGLIGIBLE_BYTES: usize = 1 << 16;

/// More values than this are no loop's state.
pub(super) const MAX_STATE: usize = 24;

impl Value<'_> {
    fn keeps_dead(&self) -> bool {
        self.summary.dead_bytes >= self.node.bytes().div_ceil(2)
    }

    /// Whether the user held it through an evaluation, and has since replaced it by a result of it.
    fn is_outdated(&self) -> bool {
        !self.is_visible && self.entry.has_waited
    }

    /// Whether it is outdated, and kernels still compute it. Left alone, it would make each iteration's kernel
    /// a new and longer one. A broadcast must show that twice, as all-pairs work has such steps too.
    fn is_computed_again(&self, values: &Values<'_>) -> bool {
        let (len, before) = (self.node.len() as u64, self.computed_before);
        self.is_outdated()
            && !self.is_stored
            && if self.is_broadcast() {
                before / 2 >= len && values.budget.affords(self.node.bytes())
            } else {
                before > 0
            }
    }
}

/// The held values that together keep more than twice their size in dead buffers alive, once the roots are
/// stored. An evictable one has its buffer already, and only needs to be kept.
pub(super) fn retainers(values: &mut Values<'_>, roots: &[usize]) -> Ids {
    let Budget { room, is_short, .. } = values.budget;
    let is_holder = |id: usize| {
        let value = &values[id];
        let is_evictable = value.is_stored && !value.is_released;
        let hidden = || {
            value.inputs().fold(0, |all: usize, input| all.saturating_add(values[input].summary.dead_bytes))
        };
        value.is_visible
            && if is_evictable {
                hidden() > value.node.bytes() / 2
            } else {
                value.keeps_dead() && values.is_storable(id)
            }
    };
    let holders: Ids = (0..values.len()).filter(|&id| is_holder(id) && !roots.contains(&id)).collect();
    if holders.is_empty() || room == 0 && !is_short {
        return Ids::new();
    }
    let start = values.checkpoint();
    roots.iter().for_each(|&root| values.release(root));
    let middle = values.checkpoint();
    holders.iter().for_each(|&holder| values.release(holder));
    let freed = values.freed(middle);
    values.undo(start);

    let [kept, stored] = [true, false].map(|kind| {
        let alike = holders.iter().filter(|&&id| values[id].is_stored == kind);
        alike.fold(0, |all, &id| size_class(values[id].node.bytes()).saturating_add(all))
    });
    let least = stored.saturating_add(if is_short { kept } else { stored.saturating_add(kept / 2) });
    if freed > least.max(if is_short { 0 } else { NEGLIGIBLE_BYTES }) { holders } else { Ids::new() }
}

/// The bytes that storing a value would free.
pub(super) fn freed_by(values: &mut Values<'_>, id: usize) -> usize {
    let checkpoint = values.checkpoint();
    values.release(id);
    let freed = values.freed(checkpoint);
    values.undo(checkpoint);
    freed
}

/// Whether storing a value in passing frees as much as it takes, or ends a chain that is computed again.
pub(super) fn pays_for_itself(values: &mut Values<'_>, id: usize) -> bool {
    let checkpoint = values.checkpoint();
    values.release(id);
    let (bytes, room) = (values[id].node.bytes(), values.budget.room);
    let ends_a_chain =
        |dead: usize| values[dead].is_computed_again(values) && values[dead].node.bytes() >= bytes;
    let pays =
        values.freed(checkpoint) >= bytes || bytes <= room / 2 && values.dead(checkpoint).any(ends_a_chain);
    values.undo(checkpoint);
    pays
}

/// The state of a loop that evaluates something in each iteration, or that has just been cut, among the first
/// `end` values. It is stored one evaluation late, as only then do temporaries show themselves by being gone.
pub(super) fn loop_state(values: &Values<'_>, end: usize, was_cut: bool) -> Ids {
    let is_state = |&id: &usize| {
        let value = &values[id];
        let has_waited = value.entry.has_waited || was_cut && value.is_visible;
        has_waited && values.is_storable(id) && (value.keeps_dead() || value.is_computed_again(values))
    };
    let state: Ids = (0..end).filter(is_state).collect();
    if state.len() <= 2 * MAX_STATE && values.bytes(&state) <= values.budget.room / 2 {
        state
    } else {
        Ids::new()
    }
}

/// A kernel that needs many values stored first would have all of them in memory at once. This adds to
/// those the fused values that each let go of more than twice their size.
pub(super) fn add_partial_results(values: &mut Values<'_>, needs: &mut Ids, roots: &[usize]) {
    let mut left = values.bytes(&*needs);
    if needs.len() < 3 || left <= NEGLIGIBLE_BYTES {
        return;
    }
    let start = values.checkpoint();
    needs.iter().for_each(|&need| values.release(need));
    for id in values.fused.clone() {
        if !values.is_storable(id) || roots.contains(&id) {
            continue;
        }
        let (checkpoint, bytes) = (values.checkpoint(), values[id].node.bytes());
        values.release(id);
        let freed =
            values.bytes(&values.dead(checkpoint).filter(|dead| needs.contains(dead)).collect::<Ids>());
        if freed / 2 > bytes && freed < left {
            needs.push(id);
            left -= freed - bytes;
        } else {
            values.undo(checkpoint);
        }
    }
    values.undo(start);
}
