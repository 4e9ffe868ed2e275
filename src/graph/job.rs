//! Runs kernels: plans one under the context's lock, compiles it outside, launches it and
//! publishes what it stored.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::Expr;
use super::cut::split_point;
use super::node::{Cost, Node, Spare, load_bytes};
use super::plan::{Blocked, Plan};
use super::snapshot::{Budget, Member, Snapshot};
use crate::backend::{Executable, Launch, Region, Targets};
use crate::context::Context;
use crate::error::{ErrorKind, Result, ensure, error};
use crate::program::{Axes, Ending};
use crate::schedule::{Limits, Routine, Workload};
use crate::shape::{Few, Shape};

/// The most elements that are computed, even if they never need a buffer.
const MAX_LEN: u64 = 1 << 40;

/// The most that one kernel goes through, with all that it folds.
const MAX_WORK: u64 = 1 << 44;

/// What a kernel is wanted for.
#[derive(Clone, Copy)]
pub(super) enum Goal<'a> {
    /// To make the roots, which have one shape, ready.
    Store,
    /// To store them for another kernel.
    Provide,
    /// To write the root, which has this shape or none, to a region that nothing else reads.
    Assign(&'a Region, &'a Shape),
    /// To hand the roots to an ending. They have the first one's shape, or none.
    End(Targets<'a>),
}

impl Goal<'_> {
    pub fn stores_roots(self) -> bool {
        matches!(self, Self::Store | Self::Provide)
    }

    pub fn targets(&self) -> Option<Targets<'_>> {
        if let Self::End(targets) = self { Some(*targets) } else { None }
    }

    pub fn ending(self) -> Option<Ending> {
        self.targets().map(Targets::ending)
    }

    /// For the targets, a scan's spacing and the number of the first group.
    pub fn argument_bytes(self) -> usize {
        16 + self.targets().map_or(0, |targets| 32 * targets.views().count())
    }
}

/// Whether an algorithm has been over the same values before, which is no sign of a loop.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pass {
    First,
    Later,
}

/// One kernel, and all that must run before it.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub ctx: &'a Context,
    /// Unless they are stored, these references count as gone once the kernel is launched.
    pub roots: &'a [Arc<Node>],
    pub goal: Goal<'a>,
    /// Whether to store other nodes that the user still holds, where that is likely to pay.
    pub stores_extras: bool,
    pub number: u64,
}

impl Expr {
    /// Queues the work that makes this value ready.
    pub fn eval(&self) -> Result<()> {
        self.eval_in(Pass::First)
    }

    pub fn eval_in(&self, pass: Pass) -> Result<()> {
        Job::new(&self.ctx, std::slice::from_ref(&self.node), Goal::Store, pass).run()
    }

    /// Runs an ending on values that are not empty. One that the caller wants to keep must be a clone.
    pub fn feed(values: impl IntoIterator<Item = Self>, targets: Targets<'_>, pass: Pass) -> Result<()> {
        let (contexts, roots): (Few<_, 3>, Few<_, 3>) =
            values.into_iter().map(|value| (value.ctx, value.node)).unzip();
        let shape = &roots[0].shape;
        let len = shape[shape.rank() - 1];
        assert!(
            roots.iter().all(|root| root.shape.rank() == 0 || root.shape == *shape)
                && targets.fit(shape.count() / len, len)
        );
        Job::new(&contexts[0], &roots, Goal::End(targets), pass).run()
    }

    /// Refuses a length that would take hours, before any memory is asked for.
    pub fn check_len(&self) -> Result<()> {
        check_len(&self.ctx, &self.node)
    }

    /// What evaluating this value would run first on a device with these limits. `None` if it is ready.
    pub fn next_routine(&self, limits: Limits) -> Option<Routine> {
        let _lock = self.ctx.lock();
        let mut first = vec![self.node.clone()];
        loop {
            let job = Job::new(&self.ctx, &first, Goal::Store, Pass::First);
            let routine = |_: &Snapshot, Plan { space, .. }: Plan<'_>| {
                Ok(Workload::new(space.program, space.extents, &space.inputs, &[]).routine(Some(limits)))
            };
            match job.with_plan(routine).ok()? {
                Next::Done(routine) => return routine,
                Next::First(nodes) => first = nodes,
            }
        }
    }
}

fn check_len(ctx: &Context, node: &Node) -> Result<()> {
    let (len, bytes) = (node.shape.count(), node.shape.count() as u128 * node.dtype.size() as u128);
    ensure!(
        len as u64 <= MAX_LEN,
        OutOfMemory,
        "cannot compute {len} elements ({bytes} bytes, with {} in use): the limit is {MAX_LEN} elements",
        ctx.pool().usage().live
    );
    Ok(())
}

/// Evaluates values of the same context and shape in one kernel, as far as they fit.
pub(crate) fn eval_together<'a>(values: impl IntoIterator<Item = &'a Expr>) -> Result<()> {
    let mut rest: Few<_, 4> = values.into_iter().collect();
    while let Some(&first) = rest.first() {
        let is_alike = |other: &Expr| other.ctx == first.ctx && other.shape() == first.shape();
        let roots: Few<_, 4> =
            rest.iter().filter(|other| is_alike(other)).map(|value| value.node.clone()).collect();
        rest.retain(|other| !is_alike(other));
        let mut waiting = &roots[..];
        while !waiting.is_empty() {
            let (batch, later) = waiting.split_at(count_that_fit(&first.ctx, waiting));
            Job::new(&first.ctx, batch, Goal::Store, Pass::First).run()?;
            waiting = later;
        }
    }
    Ok(())
}

/// At least one.
fn count_that_fit(ctx: &Context, roots: &[Arc<Node>]) -> usize {
    let budget = Budget::new(ctx.limits().argument_bytes);
    let estimate = roots.iter().fold(Cost::default(), |all, root| all.and(root.cost()));
    let stores: usize = roots.iter().map(|root| load_bytes(&root.shape)).sum();
    if roots.len() == 1 || budget.covers(estimate.instrs, estimate.argument_bytes.saturating_add(stores)) {
        return roots.len();
    }
    let mut snapshot = Snapshot::new(budget);
    roots.iter().take_while(|root| snapshot.add_stored(root).is_ok()).count().max(1)
}

/// What a job has done so far.
#[derive(Default)]
struct Trail {
    /// These reach the ledger only at the end, or one that the job still needs might be given up.
    spares: Vec<Weak<Node>>,
    /// Whether it may have held or asked for memory that it can do without.
    had_options: bool,
}

impl Trail {
    fn give_up_spares(&mut self) {
        self.spares.drain(..).filter_map(|node| node.upgrade()).for_each(|node| node.set_spare(None));
    }
}

enum Next<T> {
    /// With nothing, if there was nothing to do.
    Done(Option<T>),
    /// These nodes, which have one shape, must be stored first.
    First(Vec<Arc<Node>>),
}

impl<'a> Job<'a> {
    pub fn new(ctx: &'a Context, roots: &'a [Arc<Node>], goal: Goal<'a>, pass: Pass) -> Self {
        Self { ctx, roots, goal, stores_extras: pass == Pass::First, number: ctx.ledger().next_job() }
    }

    pub fn run(self) -> Result<()> {
        self.ctx.check_not_lost()?;
        self.ctx.start_deferred();
        let mut trail = Trail::default();
        let mut result = self.run_after_needs(&mut trail);
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory) && trail.had_options {
            // What was only to save work is gone by now, and is not tried again.
            trail.give_up_spares();
            result = Self { stores_extras: false, ..self }.run_after_needs(&mut trail);
        }
        result.inspect_err(|_| trail.give_up_spares())?;
        self.ctx.ledger().note_spares(trail.spares);
        self.ctx.pace()
    }

    /// What it needs can be a long chain, so there is no recursion.
    fn run_after_needs(self, trail: &mut Trail) -> Result<()> {
        let mut needed: Vec<Vec<Arc<Node>>> = Vec::new();
        loop {
            let job = needed.last().map_or(self, |roots| Job { roots, goal: Goal::Provide, ..self });
            if let Some(first) = job.attempt(trail)? {
                needed.push(first);
            } else if needed.pop().is_none() {
                return Ok(());
            }
        }
    }

    /// Launches the job's kernel, or names nodes that must be stored first.
    fn attempt(self, trail: &mut Trail) -> Result<Option<Vec<Arc<Node>>>> {
        let is_done = self.goal.stores_roots() && self.roots.iter().all(|root| root.region().is_some());
        if is_done || self.roots[0].shape.count() == 0 {
            return Ok(None);
        }
        check_len(self.ctx, &self.roots[0])?;
        loop {
            let mut kernels = self.ctx.lock();
            let next = self.with_plan(|snapshot, mut plan| {
                trail.had_options |=
                    snapshot.has_shared_work || snapshot.members.iter().any(Member::is_spare);
                // Before compiling, which is wasted if there is no room for the result.
                let stores = self.regions_for(snapshot, &plan)?;
                let program = std::mem::take(&mut plan.space.program);
                let workload = Workload::new(program, plan.space.extents, &plan.space.inputs, &stores);
                let routine = || workload.routine(self.ctx.device().info().map(|info| info.limits));
                let slot = kernels.slot(&workload, routine);
                let Some(executable) = slot.get() else { return Ok(Some((slot.clone(), routine()))) };
                self.launch(&**executable, &workload, &plan, &stores)?;
                self.publish(snapshot, &plan, stores, &mut trail.spares);
                Ok(None)
            })?;
            drop(kernels);
            match next {
                Next::First(nodes) => return Ok(Some(nodes)),
                Next::Done(None | Some(None)) => return Ok(None),
                // The graph may change meanwhile, so the plan is made again.
                Next::Done(Some(Some((slot, routine)))) => {
                    _ = slot.get_or_build(|| self.ctx.compile(&routine))?
                }
            }
        }
    }

    fn with_plan<T>(self, work: impl FnOnce(&Snapshot, Plan<'_>) -> Result<T>) -> Result<Next<T>> {
        let (mut snapshot, mut roots) =
            (Snapshot::new(Budget::new(self.ctx.limits().argument_bytes)), Few::<_, 4>::new());
        let added = self.roots.iter().try_for_each(|root| {
            if matches!(self.goal, Goal::Store) {
                root.keep_spare();
            }
            match self.goal.stores_roots() {
                true if root.cost().depth == 0 => Ok(()),
                true => snapshot.add_stored(root).map(|member| roots.push(member)),
                false => snapshot.add(root).map(|member| roots.push(member)),
            }
        });
        let first = match added
            .map_err(Blocked::from)
            .and_then(|()| (!roots.is_empty()).then(|| Plan::new(&self, &snapshot, &roots)).transpose())
        {
            Ok(plan) => return plan.map(|plan| work(&snapshot, plan)).transpose().map(Next::Done),
            Err(Blocked::Needs(nodes)) => Some(self.first_of(nodes)),
            Err(Blocked::TooLarge) => self.smaller_part().map(|node| vec![node]),
        };
        first.map(Next::First).ok_or_else(|| {
            error!(Unsupported, "{} has too little space for a kernel's arguments", self.ctx.device())
        })
    }

    /// Those that can share a kernel with the first. If there is room for them only one at a time, a
    /// smaller part of the job instead, which will let go of its share of them.
    fn first_of(self, mut needs: Vec<Arc<Node>>) -> Vec<Arc<Node>> {
        let room = self.ctx.pool().room().checked_sub(if self.goal.stores_roots() {
            self.roots[0].bytes()
        } else {
            0
        });
        let together = needs.iter().fold(0, |bytes: usize, node| bytes.saturating_add(node.bytes()));
        if room.is_some_and(|room| (needs[0].bytes()..together).contains(&room))
            && let Some(part) = self.smaller_part()
        {
            return vec![part];
        }
        let shape = needs[0].shape;
        needs.retain(|node| node.shape == shape);
        needs.truncate(count_that_fit(self.ctx, &needs));
        needs
    }

    /// The largest of several pending roots, or else a node under the only one.
    fn smaller_part(self) -> Option<Arc<Node>> {
        let pending = || self.roots.iter().filter(|root| root.cost().depth > 0);
        let largest = pending().max_by_key(|root| root.cost().instrs)?;
        if pending().all(|root| Arc::ptr_eq(root, largest)) {
            split_point(largest)
        } else {
            Some(largest.clone())
        }
    }

    fn regions_for(self, snapshot: &Snapshot, plan: &Plan<'_>) -> Result<Few<Region, 1>> {
        let space = &plan.space;
        for axis in space.program.folded() {
            let work = space.count(space.around(Axes::one(axis)));
            ensure!(
                work as u64 <= MAX_WORK,
                OutOfMemory,
                "cannot fold {work} elements in one pass: the limit is {MAX_WORK}"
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
