//! Decides what one kernel stores, and which dying buffers it overwrites.
//!
//! A plan counts references, so it is true only under the context's lock, or a claim made there.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::job::{Goal, Job, Wanted};
use super::lower::Lowering;
use super::node::{Node, Recipe};
use super::snapshot::{Snapshot, TooLarge};
use super::space::Space;
use crate::backend::Input;
use crate::pool::Buffer;
use crate::program::{Access, Axes, Code, Id, Store};
use crate::shape::{Affine, Few};

/// How many nodes a kernel may store without being asked.
const MAX_EXTRA_STORES: usize = 4;

/// A buffer so many times smaller than a node, such as a halo, is no reason to store that.
const SLIGHT: usize = 16;

/// A spare keeps its inputs alive. So that a loop builds no chain of them, a later one is kept for good.
const LAST_GENERATION: u8 = 2;

/// Why the nodes cannot be one kernel yet.
#[derive(Clone)]
pub(super) enum Blocked {
    TooLarge,
    /// These must be stored first.
    Needs(Vec<Arc<Node>>),
    /// The same, but only for the sake of the job's company.
    Company(Vec<Arc<Node>>),
}

impl From<TooLarge> for Blocked {
    fn from(_: TooLarge) -> Self {
        Self::TooLarge
    }
}

pub(super) struct Plan<'a> {
    pub space: Space<'a>,
    /// For each of the program's stores, but an assignment's, which is the last.
    pub results: Outcomes<'a>,
    /// For each member, if a result overwrites a buffer.
    pub keepers: Vec<Keepers>,
}

type Outcomes<'a> = Few<Outcome<'a>, 2>;

/// What becomes of a member that is stored.
pub(super) struct Outcome<'a> {
    pub member: usize,
    /// The input buffer that it takes over.
    pub overwrites: Option<&'a Arc<Buffer>>,
    /// Its generation as a spare, or 0 to keep it for good.
    pub generation: u8,
}

/// The nodes that stay pending after the launch and keep a member alive.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keepers {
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

impl<'a> Plan<'a> {
    /// `None` if there is nothing to do.
    pub fn new(job: &Job<'_>, snapshot: &'a Snapshot, wanted: &Wanted) -> Result<Option<Self>, Blocked> {
        let roots = &wanted.roots[..];
        if roots.is_empty() {
            return Ok(None);
        }
        if !snapshot.sources_needed.is_empty() {
            return Err(Blocked::Needs(snapshot.sources_needed.clone()));
        }
        let members = &snapshot.members;
        // Before the program's inputs take references of their own.
        let mut owned = Few::new();
        (0..members.len()).filter(|&id| snapshot.owns_buffer(id)).for_each(|id| owned.push(id));
        // A reshape changes no position in a new buffer, and its input's axes need no dividing.
        let unshaped = |root: usize| {
            let input = |&id: &usize| {
                matches!(members[id].recipe(), Some(Recipe::Reshape)).then(|| members[id].input(0))
            };
            std::iter::successors(Some(root), input).last().unwrap_or(root)
        };
        let shape_of = |id: usize| &members[id].node.shape;
        let is_unshaped = job.goal.stores_roots()
            && roots.iter().all(|&root| shape_of(unshaped(root)) == shape_of(unshaped(roots[0])));
        let shape = match job.goal {
            Goal::Assign(_, shape) => shape,
            _ if is_unshaped => shape_of(unshaped(roots[0])),
            _ => shape_of(roots[0]),
        };

        let mut lowering = Lowering::new(snapshot, shape, job.goal.ending());
        if job.goal.stores_roots() && matches!(members[roots[0]].recipe(), Some(Recipe::Outcome(_))) {
            lowering.own_loop = Some(members[roots[0]].input(0));
        }
        let (mut results, mut assigned) = (Outcomes::new(), None);
        for &root in roots {
            let id = lowering.visit(if is_unshaped { unshaped(root) } else { root }, Lowering::RESULT)?;
            match job.goal {
                Goal::Assign(target, _) => assigned = Some((id, target.positions)),
                Goal::End(_) => lowering.space.program.values.push(id),
                _ if results.iter().any(|result: &Outcome<'_>| result.member == root) => {}
                _ => results.push(lowering.space.store(root, (id, Affine::row_major(shape)))),
            }
        }
        let asked = if matches!(job.goal, Goal::Store) { results.len() } else { 0 };
        if lowering.needs.is_empty() && snapshot.has_shared_work && job.stores_extras {
            add_extra_stores(job, snapshot, &owned, &mut lowering, &mut results);
        }
        if !lowering.needs.is_empty() {
            return Err(Blocked::Needs(lowering.needs));
        }
        let crowded =
            || Blocked::Company(wanted.company.iter().map(|&id| members[id].node.clone()).collect());
        add_company(job, snapshot, &wanted.company, &mut lowering, &mut results).map_err(|_| crowded())?;
        if !lowering.needs.is_empty() {
            return Err(Blocked::Company(lowering.needs));
        }

        let mut plan = Self { space: lowering.space, results, keepers: Vec::new() };
        assigned.map(|assigned| plan.space.store(0, assigned));
        if shape.rank() > 1 {
            plan.space.collapse();
        }
        if plan.space.classify() + job.goal.argument_bytes() > job.ctx.limits().argument_bytes {
            return Err(if wanted.company.is_empty() { Blocked::TooLarge } else { crowded() });
        }
        plan.reuse_buffers(snapshot, owned, asked, &wanted.company);
        Ok(Some(plan))
    }

    /// Lets stores take over buffers that die with the launch. One that is neither among those `asked`
    /// for nor `company`, and that frees nothing, becomes a spare.
    fn reuse_buffers(
        &mut self,
        snapshot: &'a Snapshot,
        mut dying: Few<usize, 8>,
        asked: usize,
        company: &[usize],
    ) {
        let members = &snapshot.members;
        if !dying.is_empty() {
            let keepers = keepers(snapshot, &self.results);
            let is_dying = |id: usize| {
                members[id].buffer().is_some_and(|buffer| {
                    snapshot.readers_of(buffer).all(|id| keepers[id] == Keepers::Nobody)
                })
            };
            dying.retain(|id| is_dying(*id));
            self.keepers = keepers;
        }
        for n in asked..self.results.len() {
            if company.contains(&self.results[n].member) {
                continue;
            }
            let member = &members[self.results[n].member];
            let under = under(snapshot, self.results[n].member);
            let generation = 1 + under
                .iter()
                .filter_map(|&id| Some(members[id].stored.as_ref()?.generation))
                .max()
                .unwrap_or(0);
            let frees = dying.iter().any(|id| under.contains(id));
            if !frees && member.folds == 0 && member.node.shape.rank() > 0 && generation <= LAST_GENERATION {
                self.results[n].generation = generation;
            }
        }
        for n in 0..self.results.len() {
            let fits = |&id: &usize| {
                members[id].buffer().is_some_and(|buffer| {
                    self.can_overwrite(n, &members[self.results[n].member].node, buffer)
                })
            };
            self.results[n].overwrites =
                dying.iter().position(fits).and_then(|found| members[dying.swap_remove(found)].buffer());
        }
    }

    /// Whether the kernel reads a buffer only just before it would write the same place for store `n`.
    fn can_overwrite(&self, n: usize, stored: &Node, buffer: &Buffer) -> bool {
        let Space { program, inputs, stores, .. } = &self.space;
        let leaves = (0..).zip(&program.instrs).filter(|(_, instr)| instr.takes_input()).zip(inputs);
        let mut reads = leaves.filter_map(|((id, instr), input)| match input {
            Input::Load(read, positions) => {
                std::ptr::eq(*read, buffer).then_some((id, instr, Some(positions)))
            }
            Input::Source(view) => std::ptr::eq(&*view.buffer, buffer).then_some((id, instr, None)),
            _ => None,
        });
        let (Some((id, instr, Some(positions))), None) = (reads.next(), reads.next()) else { return false };
        *positions == stores[n]
            && program.stores[n].access.moving == Axes::first(program.axes.len())
            // C lets a compiler reorder a load and a store of different types.
            && instr.dtype == stored.dtype
            // Not the large parent of a short slice, which should go back to the pool.
            && buffer.is_snug_for(stored.bytes())
            // The host hands on a load's elements where they lie.
            && !program.values.contains(&id)
            && program.stores.iter().all(|store| store.value != id)
            && !program.uses(|user| matches!(user.code, Code::Fold(..)) && user.operands() == [id])
    }
}

impl Space<'_> {
    fn store<'b>(&mut self, member: usize, (value, positions): (Id, Affine)) -> Outcome<'b> {
        self.program.stores.push(Store { value, access: Access::default() });
        self.stores.push(positions);
        Outcome { member, overwrites: None, generation: 0 }
    }
}

/// A member, and all that it is computed from.
fn under(snapshot: &Snapshot, top: usize) -> Vec<usize> {
    let mut under = vec![top];
    for id in (0..=top).rev() {
        if under.contains(&id) {
            under.extend(snapshot.members[id].inputs());
        }
    }
    under
}

fn keepers(snapshot: &Snapshot, results: &[Outcome<'_>]) -> Vec<Keepers> {
    let mut keepers = vec![Keepers::Nobody; snapshot.members.len()];
    for (id, member) in snapshot.members.iter().enumerate().rev() {
        if !member.is_work() || results.iter().any(|result| result.member == id) {
            continue;
        }
        let keeper = if snapshot.is_held(id) { Keepers::One(id) } else { keepers[id] };
        member.inputs().for_each(|input| keepers[input] = keepers[input].and(keeper));
    }
    keepers
}

/// Stores a held node that an earlier job computed too, or that is too costly to wait for that. Or one
/// that alone keeps a buffer alive, which it can then take over.
fn add_extra_stores(
    job: &Job<'_>,
    snapshot: &Snapshot,
    owned: &[usize],
    lowering: &mut Lowering<'_>,
    results: &mut Outcomes<'_>,
) {
    let node = |id: usize| &snapshot.members[id].node;
    let has_axes = |id: usize| node(id).shape.rank() > 0;
    let most = results.len() + MAX_EXTRA_STORES;
    // What lies under one of these stores may well not be computed again.
    let mut covered = Vec::new();
    for (id, keepers) in keepers(snapshot, results).into_iter().enumerate().rev() {
        let holder = match keepers {
            _ if snapshot.is_held(id) => id,
            Keepers::One(keeper) => keeper,
            Keepers::Nobody | Keepers::Several => continue,
        };
        let is_storable =
            has_axes(holder) && snapshot.members[holder].is_work() && node(holder).is_storable();
        if results.len() == most || !is_storable || results.iter().any(|result| result.member == holder) {
            continue;
        }
        let is_repeated = id == holder
            && !covered.contains(&id)
            && (job.repeats(node(id)) || snapshot.members[id].has_sweep)
            && node(id).bytes() <= job.ctx.pool().room() / 2;
        let is_worth_freeing = |buffer: &Arc<Buffer>| buffer.capacity() >= node(holder).bytes() / SLIGHT;
        let frees = has_axes(id)
            && owned.contains(&id)
            && snapshot.members[id].buffer().is_some_and(is_worth_freeing);
        if !(is_repeated || frees) {
            continue;
        }
        match lowering.store_for(holder).filter(|_| job.goal.can_store()) {
            Some(store) => {
                results.push(lowering.space.store(holder, store));
                covered.extend(is_repeated.then(|| under(snapshot, holder)).into_iter().flatten());
            }
            None if is_repeated && lowering.has_visited(holder) => {
                return lowering.needs.push(node(holder).clone());
            }
            None => {}
        }
    }
}

/// Stores those of the job's company that would outlive the launch.
fn add_company(
    job: &Job<'_>,
    snapshot: &Snapshot,
    company: &[usize],
    lowering: &mut Lowering<'_>,
    results: &mut Outcomes<'_>,
) -> Result<(), TooLarge> {
    for &id in company.iter().rev() {
        let (member, is_result) = (&snapshot.members[id], results.iter().any(|result| result.member == id));
        if is_result
            || !member.is_work()
            || !snapshot.is_held(id) && keepers(snapshot, results)[id] == Keepers::Nobody
        {
            continue;
        }
        if job.goal.can_store()
            && let Some(store) = lowering.store_in_passing(id)?
        {
            results.push(lowering.space.store(id, store));
        }
    }
    Ok(())
}

impl Job<'_> {
    /// Whether an earlier job computed the node.
    fn repeats(&self, node: &Node) -> bool {
        ![0, self.number].contains(&node.computed_in.load(Ordering::Relaxed))
    }
}
