//! The planner: from a graph, its liveness and a device's limits to a list of launches. It takes no lock and
//! touches no device. Of the past it reads only what each node has cost so far.
//!
//! Everything fuses, unless a kernel cannot hold it or one of three rules has it stored:
//!
//! 1. Rent or buy, in [`cost`]: computing it again has cost more than storing it.
//! 2. Memory, in [`memory`]: it keeps dead buffers alive.
//! 3. Size, in [`cut`]: the graph has outgrown a kernel.

mod aliasing;
mod commands;
mod contraction;
mod cost;
mod cut;
mod hazards;
mod kernel;
mod loops;
mod lower;
mod memo;
mod memory;
mod persistent;
mod position;
mod routines;
mod space;
mod step;
mod update;
mod values;

pub(crate) use self::commands::{Command, CommandList};
pub(crate) use self::cost::Budget;
use self::kernel::Blocked;
pub(crate) use self::memo::Memo;
pub(crate) use self::memory::NEGLIGIBLE_BYTES;
pub(crate) use self::persistent::Persistent;
pub(crate) use self::step::{Argument, Fate, Kernel, Line, Output, Step, Task};
use self::values::{Ids, Values};
use crate::error::{Result, error};
use crate::graph::{Graph, Recipe};
use crate::shape::{Affine, Few};

/// Whether an algorithm has been over the same values before, which is no sign of a loop.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) enum Pass {
    First,
    Later,
}

pub(crate) struct Request<'a> {
    /// The entries that must have a place in a buffer afterwards.
    pub roots: &'a [usize],
    /// The entries before the first number are under the roots. Those before the second are also the
    /// calling thread's recent work. Only memory is a reason to store any other.
    pub ends: [usize; 2],
    pub pass: Pass,
    /// Whether the user is in the middle of writing the graph.
    pub is_unfinished: bool,
}

#[derive(Default, PartialEq)]
pub(crate) struct Plan {
    pub steps: Vec<Step>,
    /// The entries that stay pending, with how many of their elements are computed, and whether the user holds them.
    pub pending: Few<(usize, u64, bool), 4>,
    /// For a plan that is replayed, each root's place afterwards.
    places: Vec<Option<(usize, Affine)>>,
    /// The most bytes that are in use at any time, beyond those at the start.
    pub peak: usize,
    /// How often the planner has added an entry to a kernel.
    pub visits: usize,
    /// Whether it stores something to free dead buffers.
    pub frees_memory: bool,
    /// Whether it saves or copies an update's target for a reader that the graph does not show.
    pub has_unseen_readers: bool,
}

/// Why entries are stored.
#[derive(Clone, Copy, PartialEq)]
enum Reason {
    /// The caller wants them in a buffer, and a view may stay in that of its input.
    Asked,
    /// A rule wants their inputs let go of.
    Release,
    /// The same, and a view gets a buffer of its own.
    Copy,
    /// Another kernel reads them. They may be evicted afterwards.
    Needed,
}

/// Entries of one shape, for one kernel to store.
struct Group {
    ids: Ids,
    reason: Reason,
    /// Whether all that it needs is stored, or comes earlier in the queue.
    is_examined: bool,
}

struct Planner<'a> {
    values: Values<'a>,
    budget: Budget,
    /// Whether kernels may store more than their groups.
    stores_extras: bool,
    /// Values, such as a loop's state, that any kernel may store as further outputs. The oldest comes first.
    extra_outputs: Ids,
    /// In the order in which the user wrote them, in which they take no more memory than if each ran at once.
    queue: Few<Group, 2>,
    plan: Plan,
    /// The bytes in use now, beyond those at the start.
    in_use: isize,
    /// Whether an update has turned its target into a patch, after which the graph is out of date.
    has_ended: bool,
}

pub(crate) fn plan(graph: &Graph, request: &Request<'_>, budget: Budget) -> Result<Plan> {
    for entry in &graph.0[..request.ends[0]] {
        if let Recipe::Lost(cause) = entry.recipe() {
            return Err(cause.clone());
        }
    }
    let values = Values::new(graph, budget, request.pass == Pass::First);
    let (extra_outputs, queue, plan) = Default::default();
    let mut planner = Planner {
        values,
        budget,
        stores_extras: false,
        extra_outputs,
        queue,
        plan,
        in_use: 0,
        has_ended: false,
    };
    planner.store_all(request)?;

    let Planner { values, mut plan, .. } = planner;
    plan.visits = values.visits;
    plan.places.extend(request.roots.iter().filter(|_| budget.is_replayed).map(|&root| values.place(root)));
    if request.pass == Pass::First {
        let pending = values.iter().filter(|(_, value)| value.is_work() && !value.is_released);
        plan.pending.extend(
            pending.map(|(id, value)| (id, value.computed, value.is_visible && id < request.ends[1])),
        );
    }
    Ok(plan)
}

impl Planner<'_> {
    fn store_all(&mut self, request: &Request<'_>) -> Result<()> {
        let pieces = cut::pieces(&self.values, request);
        let was_cut = !pieces.is_empty();
        for piece in pieces {
            self.store_with_scalars(&piece, Reason::Release, &[])?;
            self.extra_outputs.clear();
        }
        self.values.summarise_all();

        self.stores_extras = request.pass == Pass::First && !request.roots.is_empty() && self.budget.room > 0;
        let mut late = Ids::new();
        if self.stores_extras {
            self.extra_outputs = memory::loop_state(&self.values, request.ends[1], was_cut);
            late.extend(self.extra_outputs.iter().copied().filter(|&id| !self.values[id].is_visible));
        }
        // What the roots' kernels compute anyway gets its chance to be stored in passing.
        let mut retainers = memory::retainers(&mut self.values, request.roots);
        self.plan.frees_memory = !retainers.is_empty();
        let is_computed_anyway =
            |id: usize| self.stores_extras && id < request.ends[0] && !self.values[id].is_stored;
        late.extend(retainers.iter().copied().filter(|&id| is_computed_anyway(id)));
        retainers.retain(|id| !is_computed_anyway(*id));
        self.extra_outputs.extend_from_slice(&late);
        self.store_with_scalars(request.roots, Reason::Asked, &retainers)?;
        self.store(&late, Reason::Release)
    }

    /// Plans these entries, with the scalars among them in passing, and in their order those that free memory.
    fn store_with_scalars(&mut self, ids: &[usize], reason: Reason, retainers: &[usize]) -> Result<()> {
        let (scalars, others): (Ids, Ids) =
            ids.iter().copied().partition(|&id| self.values[id].node.shape.rank() == 0);
        self.extra_outputs
            .extend(scalars.iter().copied().filter(|&id| !others.is_empty() && self.values[id].is_work()));
        self.extra_outputs.sort_unstable();
        self.extra_outputs.dedup();
        self.enqueue(&others, reason, 0);
        self.store(retainers, Reason::Release)?;
        self.store(&scalars, reason)
    }

    /// Adds groups to the queue, somewhere before the place `end`.
    fn enqueue(&mut self, ids: &[usize], reason: Reason, mut end: usize) {
        let mut rest = Ids::from_slice(ids);
        while let Some(&first) = rest.first() {
            let (mut ids, values) = (Ids::new(), &self.values);
            rest.retain(|&mut id| {
                // A kernel has room for one contraction, and a need that waits for another only holds its
                // memory for longer.
                let is_apart = |id: usize| reason == Reason::Needed && values[id].summary.has_contraction;
                let joins =
                    id == first || values.can_share_a_kernel(first, id) && !is_apart(first) && !is_apart(id);
                ids.extend((joins && !ids.contains(&id)).then_some(id));
                !joins
            });
            // Generators and constants have no place in the user's order, and are stored as late as can be.
            let order = |ids: &Ids| ids.iter().map(|&id| values[id].order).max().filter(|&order| order > 0);
            let is_earlier = |group: &Group| order(&ids).is_none_or(|own| order(&group.ids) <= Some(own));
            let place = self.queue[..end].iter().rposition(is_earlier).map_or(0, |earlier| earlier + 1);
            self.queue.insert(place, Group { ids, reason, is_examined: false });
            end += 1;
        }
    }

    /// Plans these entries and all in the queue. Groups are examined from the newest, which finds all that must be
    /// stored, and then launched from the oldest.
    fn store(&mut self, ids: &[usize], reason: Reason) -> Result<()> {
        self.enqueue(ids, reason, self.queue.len());
        while !self.queue.is_empty() && !self.has_ended {
            let n = self.queue.iter().rposition(|group| !group.is_examined).unwrap_or(0);
            self.queue[n].is_examined = true;
            let (ids, reason) = match self.examine(n) {
                Ok(()) if n == 0 => {
                    self.queue.remove(0);
                    continue;
                }
                Ok(()) => continue,
                Err(Blocked::Needs(ids, reason)) => (ids, reason),
                Err(Blocked::TooLarge(part)) => {
                    self.queue[n].is_examined = false;
                    let no_space =
                        || error!(Unsupported, "the device has too little space for a kernel's arguments");
                    let is_own = part.iter().all(|id| self.queue[n].ids.contains(id));
                    let reason = if is_own { self.queue[n].reason } else { Reason::Release };
                    (Some(part).filter(|part| !part.is_empty()).ok_or_else(no_space)?, reason)
                }
            };
            self.enqueue(&ids, reason, n);
        }
        Ok(())
    }

    /// Lowers a group as if those before it were stored. The first in the queue becomes a step.
    fn examine(&mut self, n: usize) -> Result<(), Blocked> {
        let earlier = self.queue[..n].iter().flat_map(|group| &group.ids);
        let assumed: Ids =
            earlier.copied().filter(|&id| !std::mem::replace(&mut self.values[id].is_stored, true)).collect();
        let (ids, reason) = (self.queue[n].ids.clone(), self.queue[n].reason);
        self.values.is_stale |= n > 0;
        let outcome = self.kernel(ids, reason, n == 0);
        self.values.is_stale |= n > 0;
        assumed.into_iter().for_each(|id| self.values[id].is_stored = false);
        outcome
    }
}
