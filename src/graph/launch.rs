//! Launches a job's kernel. It is planned under the context's lock, where the job claims the nodes
//! that it will change. Allocating, compiling, launching and publishing all happen outside.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::job::{Goal, Job, Trail};
use super::node::{Node, Spare};
use super::plan::{Blocked, Keepers, Plan};
use super::snapshot::{Budget, Member, Snapshot};
use crate::backend::{Executable, Launch, Region};
use crate::context::Context;
use crate::error::{Result, ensure};
use crate::program::{Axes, Sweep};
use crate::schedule::Workload;
use crate::shape::Few;

/// The most that one kernel goes through, with all that it folds.
const MAX_WORK: u64 = 1 << 44;

/// The most terms of one dense product, each of which costs far less.
const MAX_TERMS: u64 = 1 << 48;

/// Other jobs wait before they compute these nodes. A kernel that overwrites an input claims all
/// that its launch lets go of, which is every way to that input.
struct Claim<'a> {
    ctx: &'a Context,
    nodes: Few<&'a Node, 8>,
}

impl<'a> Claim<'a> {
    /// The context's lock is held.
    fn new(ctx: &'a Context, snapshot: &'a Snapshot, plan: &Plan<'_>) -> Self {
        let mut ids: Few<_, 8> = plan.results.iter().map(|result| result.member).collect();
        if plan.results.iter().any(|result| result.overwrites.is_some()) {
            let is_private = |member: &Member| member.is_work() && !member.is_inner;
            ids.extend(
                (0..snapshot.members.len())
                    .filter(|&id| is_private(&snapshot.members[id]) && plan.keepers[id] == Keepers::Nobody),
            );
        }
        let nodes: Few<_, 8> = ids.into_iter().map(|id| &*snapshot.members[id].node).collect();
        nodes.iter().for_each(|node| node.claimant.store(this_thread(), Ordering::Relaxed));
        Self { ctx, nodes }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.ctx
            .release_claims(|| self.nodes.iter().for_each(|node| node.claimant.store(0, Ordering::Relaxed)));
    }
}

fn this_thread() -> usize {
    thread_local!(static PLACE: u8 = const { 0 });
    PLACE.with(|place| std::ptr::from_ref(place).addr())
}

impl Job<'_> {
    /// Launches the job's kernel, or names nodes that must be stored first.
    pub fn launch_when_ready(mut self, trail: &mut Trail) -> Result<Option<Vec<Arc<Node>>>> {
        loop {
            let mut snapshot = Snapshot::new(Budget::of(self.ctx));
            let mut kernels = self.ctx.lock();
            let wanted = self.take_snapshot(&mut snapshot);
            let pending = snapshot.members.iter().filter(|member| member.stored.is_none());
            if let Some(claimant) =
                pending.map(|member| member.node.claimant.load(Ordering::Relaxed)).find(|&thread| thread != 0)
            {
                ensure!(
                    claimant != this_thread(),
                    InvalidInput,
                    "cannot evaluate a vector from a tracing callback of its own launch"
                );
                self.ctx.wait_for_claims(kernels);
                continue;
            }
            let planned = match &wanted {
                Ok(wanted) => Plan::new(&self, &snapshot, wanted),
                Err(blocked) => Err(blocked.clone()),
            };
            let mut plan = match planned {
                Ok(Some(plan)) => plan,
                Ok(None) => return Ok(None),
                // Or two jobs might each wait for the other's company.
                Err(Blocked::Company(_)) if matches!(self.goal, Goal::Provide) => {
                    self.company = &[];
                    continue;
                }
                Err(blocked) => return self.first_for(blocked).map(Some),
            };
            trail.had_options |= snapshot.has_shared_work || snapshot.members.iter().any(Member::is_spare);
            let program = std::mem::take(&mut plan.space.program);
            let workload = Workload::new(
                program,
                plan.space.extents,
                &plan.space.inputs,
                self.largest_store(&snapshot, &plan),
            );
            let routine = || workload.routine(self.ctx.device().info().map(|info| info.limits));
            let slot = kernels.slot(&workload, routine).clone();
            let claim = Claim::new(self.ctx, &snapshot, &plan);
            drop(kernels);

            // Before compiling, which is wasted if there is no room for the result.
            let stores = self.regions_for(&snapshot, &plan, &workload)?;
            if let Some(executable) = slot.get() {
                self.launch(&**executable, &workload, &plan, &stores)?;
                self.publish(&snapshot, &plan, stores, &mut trail.spares);
                return Ok(None);
            }
            // The graph may change meanwhile, so the plan is made again.
            drop((claim, stores));
            slot.get_or_build(|| self.ctx.compile(&routine()))?;
        }
    }

    /// The bytes in the largest buffer that a store has, or will get.
    fn largest_store(self, snapshot: &Snapshot, plan: &Plan<'_>) -> usize {
        let own = if let Goal::Assign(target, _) = self.goal { target.buffer.capacity() } else { 0 };
        plan.results
            .iter()
            .fold(own, |largest, result| snapshot.members[result.member].node.bytes().max(largest))
    }

    fn regions_for(
        self,
        snapshot: &Snapshot,
        plan: &Plan<'_>,
        workload: &Workload,
    ) -> Result<Few<Region, 1>> {
        let (space, program) = (&plan.space, &workload.program);
        let product = program.sweep().filter(|&(_, sweep, _)| sweep == Sweep::Product);
        let folds = program.folded().map(|axis| (axis, MAX_WORK));
        for (axis, most) in folds.chain(product.map(|(.., axis)| (axis, MAX_TERMS))) {
            let work =
                program.count(program.around(Axes::one(axis)) - program.transformed(), &workload.extents);
            ensure!(
                work as u64 <= most,
                OutOfMemory,
                "cannot fold {work} elements in one pass: the limit is {most}"
            );
        }
        let mut regions = Few::new();
        for (n, &positions) in space.stores.iter().enumerate() {
            let buffer = match (plan.results.get(n), self.goal) {
                (Some(result), _) => {
                    let node = &snapshot.members[result.member].node;
                    result
                        .overwrites
                        .cloned()
                        .map_or_else(|| self.ctx.allocate(node.dtype, node.shape.count()), Ok)?
                }
                (None, Goal::Assign(target, _)) => target.buffer.clone(),
                (None, _) => unreachable!("only an assignment has a store that is no result"),
            };
            regions.push(Region { buffer, positions });
        }
        Ok(regions)
    }

    fn launch(
        self,
        executable: &dyn Executable,
        Workload { program, extents, .. }: &Workload,
        plan: &Plan<'_>,
        stores: &[Region],
    ) -> Result<()> {
        let (inputs, targets) = (&plan.space.inputs[..], self.goal.targets());
        self.ctx.launch(
            program,
            || program.bytes(extents),
            |timed| executable.launch(&Launch { extents, inputs, stores, targets, timed }),
        )
    }

    fn publish(
        self,
        snapshot: &Snapshot,
        plan: &Plan<'_>,
        stores: Few<Region, 1>,
        spares: &mut Vec<Weak<Node>>,
    ) {
        for (result, Region { buffer, .. }) in plan.results.iter().zip(stores) {
            let node = &snapshot.members[result.member].node;
            if result.generation == 0 {
                node.publish(buffer);
            } else {
                node.set_spare(Some(Spare { buffer, generation: result.generation }));
                spares.push(Arc::downgrade(node));
            }
        }
        for member in snapshot.members.iter().filter(|member| member.is_work()) {
            if member.node.computed_in.load(Ordering::Relaxed) == 0 {
                member.node.computed_in.store(self.number, Ordering::Relaxed);
            }
        }
    }
}
