//! A request for one kernel: finds what must run before it, and recovers from a lack of memory.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use super::cut::split_point;
use super::node::{Node, Recipe};
use super::plan::{Blocked, Plan};
use super::snapshot::{Budget, Snapshot};
use super::{Expr, journal};
use crate::backend::{Region, Targets};
use crate::context::Context;
use crate::error::{ErrorKind, Result, ensure, error};
use crate::program::Ending;
use crate::schedule::{Limits, Routine, Workload};
use crate::shape::{Few, Shape};

/// The most elements that are computed, even if they never need a buffer.
const MAX_LEN: u64 = 1 << 40;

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

    pub fn can_store(self) -> bool {
        self.ending().is_none_or(Ending::can_store)
    }

    /// For the targets, their numbers, and the number of the first group.
    pub fn argument_bytes(self) -> usize {
        16 + self.targets().map_or(0, |targets| 8 + 32 * targets.views().count())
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
    /// Nodes to store as well, where a kernel of the job goes through their shape anyway.
    pub company: &'a [Weak<Node>],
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

    /// Evaluates if that is possible. If not, the value stays pending, and its next read reports the error.
    pub fn settle(&self) {
        if self.is_worth_a_try() {
            self.node.has_failed.store(self.eval().is_err(), Ordering::Relaxed);
        }
    }

    /// A failed attempt walks the whole chain, so attempts get rarer as failures pile up.
    pub(super) fn is_worth_a_try(&self) -> bool {
        let backlog = self.node.summary().backlog;
        backlog <= Budget::MAX_NODES || backlog.is_power_of_two()
    }

    /// Runs an ending on values that are not empty. One that the caller wants to keep must be a clone.
    pub fn feed(values: impl IntoIterator<Item = Self>, targets: Targets<'_>, pass: Pass) -> Result<()> {
        let (contexts, roots): (Few<_, 3>, Few<_, 3>) =
            values.into_iter().map(|value| (value.ctx, value.node)).unzip();
        let shape = &roots[0].shape;
        let len = shape[shape.rank() - 1];
        assert!(
            roots.iter().all(|root| root.shape.rank() == 0 || root.shape == *shape)
                && targets.fit(shape.count() / len, len, roots[0].dtype.size())
        );
        Job::new(&contexts[0], &roots, Goal::End(targets), pass).run()
    }

    /// Refuses a length that would take hours, before any memory is asked for.
    pub fn check_len(&self) -> Result<()> {
        check_len(&self.ctx, &self.node)
    }

    /// What evaluating this value would run first on a device with these limits. `None` if it is ready.
    pub fn next_routine(&self, limits: Limits) -> Option<Routine> {
        let mut first = vec![self.node.clone()];
        loop {
            let job = Job::new(&self.ctx, &first, Goal::Store, Pass::First);
            let routine = |Plan { space, .. }: Plan<'_>| {
                Workload::new(space.program, space.extents, &space.inputs, 0).routine(Some(limits))
            };
            match job.rehearse(routine).ok()? {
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
    eval_together_in(values, Pass::First)
}

pub(super) fn eval_together_in<'a>(values: impl IntoIterator<Item = &'a Expr>, pass: Pass) -> Result<()> {
    let mut rest: Few<_, 4> = values.into_iter().collect();
    while let Some(&Expr { ctx, .. }) = rest.first().as_ref() {
        let roots: Few<_, 4> =
            rest.iter().filter(|value| value.ctx == *ctx).map(|value| value.node.clone()).collect();
        rest.retain(|value| value.ctx != *ctx);
        in_company(ctx, &roots, |company| store_all(ctx, &roots, pass, company))?;
    }
    Ok(())
}

/// Runs jobs on `roots` after all that was put off, or along with that.
fn in_company(
    ctx: &Context,
    roots: &[Arc<Node>],
    run: impl FnOnce(&[Weak<Node>]) -> Result<()>,
) -> Result<()> {
    ctx.check_not_lost()?;
    ctx.start_deferred();
    let company = journal::review(ctx, roots, Vec::new());
    let result = run(&company.nodes);
    company.finish(ctx);
    result
}

/// Stores nodes with a job for each shape. Scalars come along with one of the others.
pub(super) fn store_all(
    ctx: &Context,
    nodes: &[Arc<Node>],
    pass: Pass,
    company: &[Weak<Node>],
) -> Result<()> {
    let run =
        |roots: &[_], company: &[_]| Job { company, ..Job::new(ctx, roots, Goal::Store, pass) }.run_alone();
    match nodes {
        [] => return Ok(()),
        [first, rest @ ..] if rest.iter().all(|node| node.shape == first.shape) => {
            return run(nodes, company);
        }
        _ => {}
    }
    let scalars = nodes.iter().filter(|node| node.shape.rank() == 0);
    let company: Vec<_> = scalars.clone().map(Arc::downgrade).chain(company.iter().cloned()).collect();
    let mut shapes: Vec<_> =
        nodes.iter().filter(|node| node.shape.rank() > 0).chain(scalars).map(|node| node.shape).collect();
    while let Some(&shape) = shapes.first() {
        shapes.retain(|other| *other != shape);
        run(&nodes.iter().filter(|node| node.shape == shape).cloned().collect::<Vec<_>>(), &company)?;
    }
    Ok(())
}

/// How many of the first roots one kernel can store.
pub(super) fn count_that_fit(ctx: &Context, roots: &[Arc<Node>]) -> usize {
    let mut snapshot = Snapshot::new(Budget::of(ctx));
    roots.iter().take_while(|root| !root.is_pending() || snapshot.add_stored(root).is_ok()).count()
}

/// What a job has done so far.
#[derive(Default)]
pub(super) struct Trail {
    /// These reach the ledger only at the end, or one that the job still needs might be given up.
    pub spares: Vec<Weak<Node>>,
    /// Whether it may have held or asked for memory that it can do without.
    pub had_options: bool,
}

impl Trail {
    fn give_up_spares(&mut self) {
        self.spares.drain(..).filter_map(|node| node.upgrade()).for_each(|node| node.set_spare(None));
    }
}

pub(super) enum Next<T> {
    /// With nothing, if there was nothing to do.
    Done(Option<T>),
    /// These nodes, which have one shape, must be stored first.
    First(Vec<Arc<Node>>),
}

impl<'a> Job<'a> {
    pub fn new(ctx: &'a Context, roots: &'a [Arc<Node>], goal: Goal<'a>, pass: Pass) -> Self {
        Self {
            ctx,
            roots,
            goal,
            stores_extras: pass == Pass::First,
            company: &[],
            number: ctx.ledger().next_job(),
        }
    }

    pub fn run(self) -> Result<()> {
        if self.stores_extras {
            in_company(self.ctx, self.roots, |company| Job { company, ..self }.run_alone())
        } else {
            self.ctx.start_deferred();
            self.run_alone()
        }
    }

    fn run_alone(self) -> Result<()> {
        self.ctx.check_not_lost()?;
        let mut trail = Trail::default();
        let mut result = self.run_after_needs(&mut trail);
        let was_full = result.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfMemory);
        if was_full && trail.had_options || result.is_err() && !self.company.is_empty() {
            // What was only to save work is gone by now, and is not tried again.
            trail.give_up_spares();
            result = Self { stores_extras: false, company: &[], ..self }.run_after_needs(&mut trail);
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
        self.launch_when_ready(trail)
    }

    /// Whether kernels can hold all that it takes. What it needs first is evaluated to find that out.
    pub fn fits(self) -> bool {
        loop {
            match self.rehearse(|_| ()) {
                Ok(Next::First(nodes))
                    if Job { roots: &nodes, goal: Goal::Provide, ..self }.run_alone().is_ok() => {}
                outcome => return outcome.is_ok(),
            }
        }
    }

    /// Looks at the plan, and launches nothing.
    fn rehearse<T>(self, look: impl FnOnce(Plan<'_>) -> T) -> Result<Next<T>> {
        let mut snapshot = Snapshot::new(Budget::of(self.ctx));
        let planned =
            self.take_snapshot(&mut snapshot).and_then(|wanted| Plan::new(&self, &snapshot, &wanted));
        planned
            .map(|plan| Next::Done(plan.map(look)))
            .or_else(|blocked| self.first_for(blocked).map(Next::First))
    }

    pub fn take_snapshot(self, snapshot: &mut Snapshot) -> Result<Wanted, Blocked> {
        let mut wanted = Wanted::default();
        for root in self.roots {
            if matches!(self.goal, Goal::Store) {
                root.keep_spare();
            }
            match self.goal.stores_roots() {
                true if !root.is_pending() => {}
                true => wanted.roots.push(snapshot.add_stored(root)?),
                false => wanted.roots.push(snapshot.add(root)?),
            }
        }
        let own = snapshot.members.len();
        let has_shape = |node: &Arc<Node>| {
            node.shape.rank() == 0 || snapshot.members.iter().any(|member| member.node.shape == node.shape)
        };
        let company: Few<_, 8> = self
            .company
            .iter()
            .filter_map(Weak::upgrade)
            .filter(|node| own > 0 && node.is_pending() && has_shape(node))
            .collect();
        for node in &company {
            snapshot.has_shared_work = true;
            wanted.company.push(snapshot.add_stored(node).map_err(|_| Blocked::Company(company.to_vec()))?);
        }
        // These references were counted as uses.
        wanted.references = company;
        Ok(wanted)
    }

    /// The nodes to store before the job is tried again.
    pub fn first_for(self, blocked: Blocked) -> Result<Vec<Arc<Node>>> {
        match blocked {
            Blocked::Needs(nodes) | Blocked::Company(nodes) => Ok(self.first_of(nodes)),
            Blocked::TooLarge => self.smaller_part().ok_or_else(|| {
                error!(Unsupported, "{} has too little space for a kernel's arguments", self.ctx.device())
            }),
        }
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
            return part;
        }
        let shape = needs[0].shape;
        needs.retain(|node| node.shape == shape);
        needs
    }

    /// Some of several pending roots, or else a node under the only one. A loop's outcomes stay together.
    fn smaller_part(self) -> Option<Vec<Arc<Node>>> {
        let mut pending: Vec<_> = self.roots.iter().filter(|root| root.is_pending()).cloned().collect();
        let deepest = pending.iter().max_by_key(|root| root.summary().depth)?.clone();
        let is_alone = pending.iter().all(|root| Arc::ptr_eq(root, &deepest));
        if is_alone
            || pending.iter().all(|root| matches!(root.recipe, Some(Recipe::Outcome(_))))
                && self.has_one_loop()
        {
            return split_point(&deepest, Budget::of(self.ctx)).map(|node| vec![node]);
        }
        if !self.goal.stores_roots() {
            return Some(vec![deepest]);
        }
        let first = pending[0].clone();
        pending.retain(|root| !Arc::ptr_eq(root, &first));
        pending.insert(0, first);
        pending.truncate(count_that_fit(self.ctx, &pending).clamp(1, pending.len() - 1));
        Some(pending)
    }

    fn has_one_loop(self) -> bool {
        let mut loops = self.roots.iter().filter_map(|root| root.inputs().pop());
        loops.next().is_some_and(|first| loops.all(|other| Arc::ptr_eq(&first, &other)))
    }
}

/// The members for a job's roots, but for those that it need not store again, and for its company.
#[derive(Default)]
pub(super) struct Wanted {
    pub roots: Few<usize, 4>,
    pub company: Few<usize, 8>,
    references: Few<Arc<Node>, 8>,
}
