//! Decides what one kernel stores, and which dying buffers it overwrites.
//!
//! A plan is true only while the context's lock is held: it counts references.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::node::{Node, Shape};
use super::snapshot::{Blocked, Budget, Entry, Snapshot};
use crate::backend::{Input, View};
use crate::pool::{Buffer, Pool};
use crate::program::{Code, Ending, Id, Layout, Program};

/// How many nodes a kernel may store without being asked.
const MAX_EXTRA_STORES: usize = 4;

/// What a kernel is wanted for.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub ending: Ending,
    /// The nodes to store, or else the ending's values. For values, these references count as gone
    /// once the kernel is launched.
    pub roots: &'a [Arc<Node>],
    pub targets: &'a [View],
    pub budget: Budget,
    /// Whether to store other nodes that the user still holds, where that is likely to pay.
    pub stores_extras: bool,
    /// Only to save computing a node again, a store may take half of this pool's room.
    pub pool: &'a Pool,
}

pub(super) struct Plan {
    pub program: Program,
    pub inputs: Vec<Input>,
    pub entries: Vec<Entry>,
    /// For each store, the input buffer that it overwrites. It may be empty if none does.
    pub overwritten: Vec<Option<Arc<Buffer>>>,
}

/// The nodes that stay pending after the launch and keep an entry alive.
#[derive(Clone, Copy, PartialEq)]
enum Keepers {
    Nobody,
    One(usize),
    Several,
}

impl Keepers {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nobody, only) | (only, Self::Nobody) => only,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

impl Plan {
    /// `None` if there is nothing left to do.
    pub fn new(request: Request<'_>) -> Result<Option<Self>, Blocked> {
        let mut snapshot = Snapshot::new(request.budget);
        let (mut stores, mut values) = (Vec::new(), Vec::new());
        for root in request.roots {
            if request.ending != Ending::Store {
                values.push(snapshot.add(root)?);
            } else if root.cost().depth > 0 {
                stores.push(snapshot.add_stored(root)?);
            }
        }
        if snapshot.instrs.is_empty() {
            return Ok(None);
        }
        if request.stores_extras && snapshot.has_shared_work {
            add_extra_stores(&snapshot, request, &mut stores)?;
        }
        stores.sort_unstable();
        stores.dedup();
        let assigned = request.targets.first().filter(|_| request.ending == Ending::Assign);
        let (mut layout, mut dying) = (assigned.map_or(Layout::Whole, View::layout), Vec::new());
        for (id, instr) in snapshot.instrs.iter().enumerate() {
            if let Code::Load = instr.code
                && let Some(view) = snapshot.view(id)
            {
                layout = layout.max(view.layout());
                if snapshot.owns_buffer(id) && !values.contains(&(id as Id)) {
                    dying.push((id, view));
                }
            }
        }
        let overwritten =
            if dying.is_empty() { Vec::new() } else { choose_overwritten(&snapshot, &stores, dying) };
        let Snapshot { instrs, entries, inputs, .. } = snapshot;
        let program = Program { instrs, stores, values, ending: request.ending, layout };
        Ok(Some(Self { program, inputs, entries, overwritten }))
    }
}

fn keepers(snapshot: &Snapshot, stores: &[Id]) -> Vec<Keepers> {
    let mut keepers = vec![Keepers::Nobody; snapshot.instrs.len()];
    for (id, instr) in snapshot.instrs.iter().enumerate().rev() {
        if instr.operands().is_empty() || stores.contains(&(id as Id)) {
            continue;
        }
        let keeper = if snapshot.is_held(id) { Keepers::One(id) } else { keepers[id] };
        for &operand in instr.operands() {
            keepers[usize::from(operand)] = keepers[usize::from(operand)].and(keeper);
        }
    }
    keepers
}

/// Stores a held node that is, or alone keeps alive, something that was computed before, so that a
/// loop's graph does not grow. Or one that alone keeps a buffer alive, which it can then take over.
fn add_extra_stores(snapshot: &Snapshot, request: Request<'_>, stores: &mut Vec<Id>) -> Result<(), Blocked> {
    let node = |id: usize| &snapshot.entries[id].node;
    let is_vector = |id: usize| node(id).shape != Shape::Scalar;
    let is_work =
        |id: usize| is_vector(id) && !snapshot.instrs[id].operands().is_empty() && !node(id).is_generator;
    let can_add =
        |id: usize, stores: &[Id]| is_work(id) && snapshot.is_held(id) && !stores.contains(&(id as Id));
    let most = stores.len() + MAX_EXTRA_STORES;
    for (id, keepers) in keepers(snapshot, stores).into_iter().enumerate().rev() {
        let holder = match keepers {
            _ if snapshot.is_held(id) => id,
            Keepers::One(keeper) => keeper,
            Keepers::Nobody | Keepers::Several => continue,
        };
        if stores.len() == most || !can_add(holder, stores) {
            continue;
        }
        let has_room =
            node(holder).shape.len().saturating_mul(node(holder).dtype.size()) <= request.pool.room() / 2;
        let is_repeated = is_work(id) && node(id).was_computed.load(Ordering::Relaxed) && has_room;
        if request.ending.can_store() && (is_repeated || is_vector(id) && snapshot.owns_buffer(id)) {
            stores.push(holder as Id);
        } else if is_repeated {
            return Err(Blocked::Needs(node(holder).clone()));
        }
    }
    Ok(())
}

/// Gives each store, if there is one, the buffer of a load that only the snapshot holds, and that
/// nothing can reach after the launch.
fn choose_overwritten(
    snapshot: &Snapshot,
    stores: &[Id],
    mut dying: Vec<(usize, &View)>,
) -> Vec<Option<Arc<Buffer>>> {
    let keepers = keepers(snapshot, stores);
    dying.retain(|&(id, view)| {
        keepers[id] == Keepers::Nobody && view.is_whole() && snapshot.views_of(view).count() == 1
    });
    let dtype = |id: usize| snapshot.instrs[id].dtype;
    let mut take_over = |store: usize| {
        // Not the large parent of a short slice, which should go back to the pool.
        let fits = |&(id, view): &(usize, &View)| {
            // C lets a compiler reorder a load and a store of different types.
            dtype(id) == dtype(store) && view.buffer.is_snug_for(view.len * dtype(id).size())
        };
        Some(dying.swap_remove(dying.iter().position(fits)?).1.buffer.clone())
    };
    stores.iter().map(|&store| take_over(store.into())).collect()
}
